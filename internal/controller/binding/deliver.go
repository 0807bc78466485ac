package binding

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// children are Chandler's control functions for one binding. all lists them in the order in which they run.
type children struct {
	secret   *child.Secret
	restarts []*child.Restart
	exposure *child.Exposure
	all      []control.Function
}

// children returns the binding's control functions, with one for each workload to restart.
func (w *work) children(reply osb.Binding, restart ...v1.Workload) children {
	c := children{secret: child.NewSecret(w.owner(), w.credentialSource(reply))}
	c.all = []control.Function{c.secret}
	for _, target := range restart {
		function := child.NewRestart(w.owner(), target, c.secret, w.awaitsDelivery())
		c.restarts, c.all = append(c.restarts, function), append(c.all, function)
	}
	c.exposure = w.exposure(reply)
	c.all = append(c.all, c.exposure.Functions()...)
	return c
}

// allFunctions returns Chandler's own control functions and then the program's.
func (w *work) allFunctions(own children, reply osb.Binding) []control.Function {
	all := slices.Clone(own.all)
	for _, factory := range w.handler.controls {
		all = append(all, callFactory(factory, control.Binding{Object: w.binding, Reply: reply, Client: w.handler.controlClient}))
	}
	return all
}

// callFactory recovers from a panic, which would end the reconcile before its record is saved. It reports
// only the type of the panic's value, since that may hold credentials.
func callFactory(factory control.Factory, b control.Binding) (made control.Function) {
	defer func() {
		if value := recover(); value != nil {
			made = failedFunction{fmt.Errorf("its factory panicked with a %T", value)}
		}
	}()
	return factory(b)
}

// failedFunction takes the place of a control function whose factory panicked.
type failedFunction struct{ err error }

func (failedFunction) Describe() string                        { return "a control function of the program" }
func (f failedFunction) Sense(context.Context) error           { return f.err }
func (failedFunction) Compare() bool                           { return false }
func (f failedFunction) Respond(context.Context) error         { return f.err }
func (f failedFunction) Cleanup(context.Context) (bool, error) { return false, f.err }

// deliver writes the Secret and the other children of a binding that has credentials, and decides whether
// it is ready. result and failure come from the engine.
func (w *work) deliver(ctx context.Context, result reconciler.Result, failure error) (reconciler.Result, error) {
	current := w.req.Record.Find(record.Current)
	if current == nil {
		return result, failure
	}
	status, report := &w.binding.Status, &result.Report
	reply, stored := w.replies.get(w.req.Record.ID(current))
	if !stored || w.namespace.DeletionTimestamp != nil {
		// The Secret is not changed, so the binding is as ready as before.
		report.Ready = condition.IsReady(status.CommonStatus) && current.Health != record.Missing
		report.Problem = condition.Worst(report.Problem, reconciler.CheckNotTerminating(w.namespace))
		return result, failure
	}

	restart, err := w.workloadsToRestart(ctx)
	if err != nil {
		report.Ready = condition.IsReady(status.CommonStatus)
		return result, errors.Join(failure, err)
	}
	c := w.children(reply, restart...)
	err = control.Run(ctx, w.allFunctions(c, reply)...)
	exposeErrs, err := pruneExposure(ctx, c.exposure, err)
	if problem := problemIn(err); problem != nil {
		report.Problem, report.InEffect = condition.Worst(problem, report.Problem), false
	}
	status.Warnings = slices.Concat(status.Warnings, c.secret.Warnings(), unsupportedFields(reply))
	if secret := c.secret.Current(); secret != nil {
		w.setSecretStatus(report, c)
		if report.Ready = current.Health != record.Missing && !current.DeleteSent; report.Ready {
			report.Reason, report.Message = condition.Bound, "the credentials are in Secret "+secret.Name
		}
		if report.Ready && current.Health == record.Unverified {
			report.Reason, report.Message = condition.Unverified, report.Message+", and the broker has not confirmed them"
		}
	}
	w.setRotationStatus(&result, c, reply, err == nil)
	w.setExposeStatus(&result, c.exposure, exposeErrs)
	return result, errors.Join(failure, withoutProblems(err), w.setWorkloadStatus(ctx, &result.Report))
}

// unsupportedFields returns a warning for each field of a reply that only Cloud Foundry can act on.
func unsupportedFields(reply osb.Binding) []string {
	var warnings []string
	for name, present := range map[string]bool{
		"route_service_url": reply.RouteServiceURL != "", "syslog_drain_url": reply.SyslogDrainURL != "", "volume_mounts": len(reply.VolumeMounts) > len("[]"),
	} {
		if present {
			warnings = append(warnings, "the broker's "+name+" is kept, but not applied")
		}
	}
	slices.Sort(warnings)
	return warnings
}

// splitErrors splits the error of control.Run into that of each function.
func splitErrors(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	return []error{err}
}

// problemIn returns the worst of the errors that are problems. Those need no retry, because a watch event follows their fix.
func problemIn(err error) *condition.Problem {
	var worst *condition.Problem
	for _, failure := range splitErrors(err) {
		if problem, ok := errors.AsType[*condition.Problem](failure); ok {
			worst = condition.Worst(worst, &condition.Problem{Reason: problem.Reason, Message: failure.Error(), Stalled: problem.Stalled})
		}
	}
	return worst
}

// withoutProblems returns the errors that need a retry.
func withoutProblems(err error) error {
	return errors.Join(slices.DeleteFunc(slices.Clone(splitErrors(err)), func(failure error) bool { return problemIn(failure) != nil })...)
}
