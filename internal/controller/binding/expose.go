package binding

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// exposePoll is how often to retry an object of spec.expose whose obstacle causes no watch event when it
// ends: a missing permission, a quota, or an unlabelled object of the same name.
const exposePoll = 5 * time.Second

func (w *work) exposure(reply osb.Binding) *child.Exposure {
	return child.NewExposure(w.owner(), w.handler.watches, reply, w.checkAddressSource)
}

// checkAddressSource refuses to make an EndpointSlice from a reply that a tenant could have written. Tenants
// can edit Secrets and run private brokers, and an EndpointSlice of their choosing could bypass a network policy.
func (w *work) checkAddressSource() *condition.Problem {
	rec, key := w.req.Record, w.cluster.FingerprintKey
	if rec.Broker.Namespace != w.cluster.GlobalNamespace {
		return condition.Stall(condition.AddressUntrusted,
			"broker %s is private, and only one in namespace %s may give IP addresses; have it give a host name, or ask an operator to register it there",
			rec.Broker.Name, w.cluster.GlobalNamespace)
	}
	id := rec.ID(rec.Find(record.Current))
	if stored := w.replies.find(id); stored.Origin == origin(key, rec, seal(key, id, stored.Reply)) {
		return nil
	}
	return condition.Stall(condition.AddressUntrusted,
		"the kept reply was not sealed by this controller, so its IP addresses are not used. Get a new one with: %s", w.req.Command("rotate"))
}

// pruneExposure deletes the objects that spec.expose no longer asks for. It then separates the errors of
// spec.expose from the other errors of control.Run.
func pruneExposure(ctx context.Context, e *child.Exposure, runErr error) (exposeErrs []error, rest error) {
	var others []error
	for _, failure := range slices.Concat([]error{e.Limitation()}, splitErrors(runErr), []error{e.Prune(ctx)}) {
		if _, ok := errors.AsType[*child.ExposeError](failure); ok {
			exposeErrs = append(exposeErrs, failure)
		} else {
			others = append(others, failure)
		}
	}
	return exposeErrs, errors.Join(others...)
}

// setExposeStatus fills in the status of spec.expose. Its errors leave the binding ready, and are listed
// after any problem with the credentials.
func (w *work) setExposeStatus(result *reconciler.Result, e *child.Exposure, exposeErrs []error) {
	status, report := &w.binding.Status, &result.Report
	status.ExposeStatus, status.Warnings = e.Status(), slices.Concat(status.Warnings, e.Warnings())
	if len(exposeErrs) == 0 {
		return
	}
	worst, messages := report.Problem, []string{}
	if worst != nil {
		messages = append(messages, worst.Message)
	}
	for _, failure := range exposeErrs {
		cause, _ := errors.AsType[*child.ExposeError](failure)
		worst, messages = condition.Worst(worst, cause.Problem), append(messages, failure.Error())
		if cause.Poll {
			result.RequeueBy(time.Now().Add(exposePoll))
		}
	}
	report.Problem, report.InEffect = &condition.Problem{Reason: worst.Reason, Message: strings.Join(messages, ". Also, "), Stalled: worst.Stalled}, false
}
