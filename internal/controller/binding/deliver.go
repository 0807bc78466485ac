package binding

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// children are the control functions of one binding, in the order that they are kept.
type children struct {
	secret   *child.Secret
	restarts []*child.Restart
	exposure *child.Exposure
	all      []control.Function
}

func (w *work) children(reply osb.Binding) children {
	c := children{secret: child.NewSecret(w.owner(), w.source(reply))}
	c.all = []control.Function{c.secret}
	for _, workload := range w.binding.Spec.Restart {
		restart := child.NewRestart(w.owner(), workload, c.secret, w.undelivered())
		c.restarts, c.all = append(c.restarts, restart), append(c.all, restart)
	}
	c.exposure = w.exposure(reply)
	c.all = append(c.all, c.exposure.Functions()...)
	return c
}

// withExtra returns Chandler's own functions and then the program's.
func (w *work) withExtra(own children, reply osb.Binding) []control.Function {
	all := slices.Clone(own.all)
	for _, factory := range w.body.extra {
		all = append(all, build(factory, control.Binding{Object: w.binding, Reply: reply, Client: w.body.live}))
	}
	return all
}

// build keeps a factory's panic from costing the reconcile its record. The value may hold credentials.
func build(factory control.Factory, b control.Binding) (made control.Function) {
	defer func() {
		if value := recover(); value != nil {
			made = unmade{fmt.Errorf("its factory panicked with a %T", value)}
		}
	}()
	return factory(b)
}

// unmade stands in for a function whose factory failed.
type unmade struct{ err error }

func (unmade) Describe() string                        { return "a control function of the program" }
func (u unmade) Sense(context.Context) error           { return u.err }
func (unmade) Compare() bool                           { return false }
func (u unmade) Respond(context.Context) error         { return u.err }
func (u unmade) Cleanup(context.Context) (bool, error) { return false, u.err }

// deliver keeps the children of a binding that has credentials, and says whether it is usable.
func (w *work) deliver(ctx context.Context, result reconciler.Result, failure error) (reconciler.Result, error) {
	current := w.Record.Find(record.Current)
	if current == nil {
		return result, failure
	}
	status := &w.binding.Status
	reply, kept := w.replies.get(w.Record.ID(current))
	if !kept || w.namespace.DeletionTimestamp != nil {
		// The Secret is left as it is, and is as good as it was.
		result.Ready = condition.IsReady(status.CommonStatus) && current.Health != record.Missing
		result.Problem = condition.Worst(result.Problem, reconciler.Terminating(w.namespace))
		return result, failure
	}

	c := w.children(reply)
	err := control.Run(ctx, w.withExtra(c, reply)...)
	shortfalls, err := pruneExposure(ctx, c.exposure, err)
	if problem := problemIn(err); problem != nil {
		result.Problem, result.InEffect = condition.Worst(problem, result.Problem), false
	}
	status.Warnings = slices.Concat(status.Warnings, c.secret.Warnings(), unapplied(reply))
	if secret := c.secret.Current(); secret != nil {
		w.describeSecret(&result, c)
		if result.Ready = current.Health != record.Missing && !current.DeleteSent; result.Ready {
			result.Reason, result.Message = condition.Bound, "the credentials are in Secret "+secret.Name
		}
		if result.Ready && current.Health == record.Unverified {
			result.Reason, result.Message = condition.Unverified, result.Message+", and the broker has not confirmed them"
		}
	}
	w.describeRotation(&result, c, reply, err == nil)
	w.describeExposure(&result, c.exposure, shortfalls)
	return result, errors.Join(failure, withoutProblems(err))
}

// unapplied names the parts of a reply that only Cloud Foundry could act on.
func unapplied(reply osb.Binding) []string {
	var warnings []string
	for name, present := range map[string]bool{
		"route_service_url": reply.RouteServiceURL != "", "syslog_drain_url": reply.SyslogDrainURL != "", "volume_mounts": len(reply.VolumeMounts) > 2,
	} {
		if present {
			warnings = append(warnings, "the broker's "+name+" is kept, but not applied")
		}
	}
	slices.Sort(warnings)
	return warnings
}

// failures splits the error of a run into that of each function.
func failures(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	return []error{err}
}

// problemIn returns the worst of the failures that a watch will report the end of.
func problemIn(err error) *condition.Problem {
	var worst *condition.Problem
	for _, failure := range failures(err) {
		if problem, ok := errors.AsType[*condition.Problem](failure); ok {
			worst = condition.Worst(worst, &condition.Problem{Reason: problem.Reason, Message: failure.Error(), Stalled: problem.Stalled})
		}
	}
	return worst
}

// withoutProblems returns the failures that need a retry.
func withoutProblems(err error) error {
	return errors.Join(slices.DeleteFunc(slices.Clone(failures(err)), func(failure error) bool { return problemIn(failure) != nil })...)
}
