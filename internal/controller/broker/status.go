package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/rollout"
	"github.com/chandler-catalog/chandler/internal/record"
)

// The reasons that only a broker has.
const (
	ReasonCatalogStored   condition.Reason = "CatalogStored"
	ReasonCatalogTooLarge condition.Reason = "CatalogTooLarge"
	ReasonInUse           condition.Reason = "InUse"
	ReasonSecretInUse     condition.Reason = "SecretInUse"
	// ReasonCatalogChanged is for events only.
	ReasonCatalogChanged condition.Reason = "CatalogChanged"
)

const (
	nextTry = "; next try at "
	// userListInterval limits how often the list of users in the status changes, since each write enqueues all of them.
	userListInterval = 2 * time.Second
)

var (
	fetching       = condition.Wait(condition.FetchingCatalog, "fetching the catalog")
	failureReasons = []condition.Reason{
		condition.Unauthorized, condition.VersionRefused, condition.BrokerRefused, condition.BrokerUnreachable,
		condition.BrokerBusy, condition.BrokerError, condition.WriteFailed, ReasonCatalogTooLarge, connection.ReasonAddressRefused,
	}
)

// updateStatus renders the status from state, and writes it if it has changed. Exactly one of conn and connProblem is nil.
func (r *reconciler) updateStatus(ctx context.Context, b *v1.ServiceBroker, conn *connection.Connection, connProblem *condition.Problem, state *brokerState) error {
	deletion, err := r.blockedDeletion(ctx, b, state)
	if err != nil {
		return err
	}
	after := b.DeepCopy()
	status := &after.Status
	status.APIVersion, status.Catalog, status.Retry = state.apiVersion, state.catalog.DeepCopy(), state.retry.DeepCopy()
	if conn != nil {
		status.Connection = conn.Version
	} else if connProblem.Stalled { // A transient read error does not mean that the Secret has changed.
		status.Connection = ""
	}
	condition.Set(&status.CommonStatus, b.Generation, time.Now(), summarize(b, state, deletion, connProblem, r.failingCalls(b)))
	if err := r.patchStatus(ctx, b, after); err != nil {
		return err
	}
	r.recordTransition(b, after)
	return nil
}

// reportFinalizerFailure shows in the status that the broker lacks its finalizer, and so accepts no new instances.
// It returns the failure.
func (r *reconciler) reportFinalizerFailure(ctx context.Context, b *v1.ServiceBroker, failure error) error {
	if failure == nil {
		return nil
	}
	report := condition.Report{Ready: b.Status.Catalog != nil, Problem: condition.Wait(condition.WriteFailed, "%v; trying again", failure)}
	return errors.Join(failure, ignoreStaleCache(r.setConditions(ctx, b, report)))
}

// setConditions writes only the conditions, and updates b in place.
func (r *reconciler) setConditions(ctx context.Context, b *v1.ServiceBroker, report condition.Report) error {
	before := b.DeepCopy()
	condition.Set(&b.Status.CommonStatus, b.Generation, time.Now(), report)
	return r.patchStatus(ctx, before, b)
}

// patchStatus writes a changed status under a resourceVersion check, and leaves the stored object in after.
func (r *reconciler) patchStatus(ctx context.Context, before, after *v1.ServiceBroker) error {
	if equality.Semantic.DeepEqual(before.Status, after.Status) {
		return nil
	}
	return r.cluster.Client.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// failingCalls returns a problem while the calls for a broker's instances and bindings fail. Its message stays the same
// throughout an outage, so that the calls cause no writes.
func (r *reconciler) failingCalls(b *v1.ServiceBroker) *condition.Problem {
	outage, ok := r.pool.Health.Outage(client.ObjectKeyFromObject(b), time.Now())
	if !ok {
		return nil
	}
	r.requeueAt(b, outage.Until)
	return condition.Wait(condition.CallsFailing, "calls to the broker have been failing since %s (%v); check that it runs, and see its log",
		condition.Time(outage.Since), outage.Cause)
}

func summarize(b *v1.ServiceBroker, state *brokerState, deletion, connProblem, failingCalls *condition.Problem) condition.Report {
	problem := connProblem
	switch {
	case connProblem != nil:
	case b.Spec.Suspend && state.catalog == nil:
		problem = condition.Stall(condition.Suspended, "the broker is suspended, so its catalog has not been fetched; set spec.suspend to false")
	case b.Spec.Suspend:
	case state.retry != nil:
		problem = new(*state.failure)
		problem.Message += nextTry + condition.Time(state.retry.At.Time)
	case rollout.Pending(b):
		problem = condition.Wait(condition.FetchingCatalog, "the catalog is fetched again once the Deployment %s has rolled out; if this lasts, see its pods", rollout.Deployment(b))
	case state.catalog == nil || state.nextFetch.IsZero():
		problem = fetching
	default:
		problem = state.offersProblem
	}
	report := condition.Report{Ready: state.catalog != nil, Problem: problem, InEffect: problem == nil}
	if problem == nil && !b.Spec.Suspend {
		report.Problem = failingCalls
	}
	if deletion != nil {
		if report.Problem != nil {
			deletion.Message += ". Also, " + report.Problem.Message
		}
		report.Problem = deletion
	}
	switch {
	case state.catalog == nil:
	case b.Spec.Suspend:
		report.Reason, report.Message = condition.Suspended, "no calls are made until spec.suspend is false; the last catalog has "+describeCatalog(state.catalog)
	case problem != nil:
		report.Reason, report.Message = ReasonCatalogStored, "the last good catalog has "+describeCatalog(state.catalog)
	default:
		report.Reason, report.Message = ReasonCatalogStored, "the catalog has "+describeCatalog(state.catalog)
	}
	return report
}

func describeCatalog(c *v1.CatalogStatus) string {
	count := func(n int32, one, many string) string {
		if n == 1 {
			return "1 " + one
		}
		return fmt.Sprintf("%d %s", n, many)
	}
	s := count(c.Classes, "class", "classes") + " and " + count(c.Plans, "plan", "plans")
	if len(c.Warnings) > 0 {
		s += "; parts were not used (see status.catalog.warnings): " + c.Warnings[0]
	}
	return s
}

// recordTransition emits an event if the main reason in the status, or else the catalog, has changed.
func (r *reconciler) recordTransition(before, after *v1.ServiceBroker) {
	was, is := condition.Headline(before.Status.CommonStatus), condition.Headline(after.Status.CommonStatus)
	kind, reason := corev1.EventTypeNormal, is.Reason
	switch old, now := before.Status.Catalog, after.Status.Catalog; {
	case is.Reason == string(condition.FetchingCatalog):
		return
	case was.Reason != is.Reason:
		if is.Type != v1.ConditionReady {
			kind = corev1.EventTypeWarning
		}
	case old != nil && now != nil && old.Digest != now.Digest:
		reason, is.Message = string(ReasonCatalogChanged), "the catalog now has "+describeCatalog(now)
	default:
		return
	}
	r.cluster.Events.Emit(after, kind, condition.Reason(reason), is.Message)
}

// warnOnce emits a warning event on a broker, once for each distinct error.
func (r *reconciler) warnOnce(ctx context.Context, broker types.NamespacedName, failure error) {
	b := &v1.ServiceBroker{}
	if failure == nil || ctx.Err() != nil || r.cluster.Client.Get(ctx, broker, b, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	cause := record.Digest(string(b.UID), failure.Error())
	if _, reported := r.memory.failures.Get(cause); !reported {
		r.memory.failures.Add(cause, nil)
		r.cluster.Events.Emit(b, corev1.EventTypeWarning, condition.WriteFailed, failure.Error()+"; trying again")
	}
}
