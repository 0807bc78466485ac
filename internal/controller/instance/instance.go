// Package instance is the loop that keeps each ServiceInstance in step with its broker.
package instance

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// Setup adds the loop to a manager.
func Setup(mgr ctrl.Manager, shared reconciler.Dependencies) error {
	b := &body{Dependencies: shared, reserved: reservations{claims: map[types.NamespacedName]rules.PlanUse{}, last: map[string]map[string]holding{}}}
	b.loop = reconciler.New(shared, record.Instance, shared.Instances, b)
	return b.loop.Builder(mgr).
		Watches(&corev1.ConfigMap{}, kube.EnqueueRelated(b.forReceipt)).
		Watches(&v1.ServiceBinding{}, kube.EnqueueRelated(b.forBinding)).
		Watches(&v1.ServiceInstance{}, kube.EnqueueRelated(b.forFreedQuota), builder.WithPredicates(freesQuota)).
		Complete(b.loop)
}

type body struct {
	reconciler.Dependencies
	loop     *reconciler.Reconciler
	reserved reservations
}

func (*body) New() client.Object { return &v1.ServiceInstance{} }

// work is one reconcile of one instance.
type work struct {
	*reconciler.Request
	body      *body
	instance  *v1.ServiceInstance
	namespace *corev1.Namespace
	offer     reconciler.CatalogRefs
	// plan is the wanted plan, where the catalog has it.
	plan       *v1.ServicePlan
	parameters parameters.Set
	// toSend is the parameters of the call that was last prepared.
	toSend parameters.Set
	// orphansWithReceipts are the record's failed ids that have a receipt already.
	orphansWithReceipts []string
	// wroteReceipt says that this reconcile has changed a receipt, which the cache may not show yet.
	wroteReceipt bool
	// receiptFailure is why the receipt that the instance holds could not be kept up to date.
	receiptFailure error
}

func (b *body) Reconcile(ctx context.Context, s *reconciler.Request) (reconciler.Result, error) {
	w := &work{Request: s, body: b, instance: s.Object.(*v1.ServiceInstance)}
	b.settleReservation(ctx, w.instance, w.Record)
	var err error
	if w.namespace, err = w.Namespace(ctx); err != nil {
		return w.unchanged(reconciler.Result{}), err
	}
	if result, waits, err := w.writePendingReceipts(ctx); waits {
		return result, err
	}
	if problem, err := w.checkRecord(ctx); err != nil {
		return w.unchanged(reconciler.Result{}), err
	} else if problem != nil {
		return w.disowned(ctx, problem)
	}
	if w.Deleting() {
		if result, kept, err := w.retain(ctx); kept || err != nil {
			return result, err
		}
	}
	in, err := w.input(ctx)
	if err != nil {
		return w.unchanged(reconciler.Result{}), err
	}
	verdict, err := w.Run(ctx, w.offer, in, w)
	handedOn, unwritten := w.settleFailedIDs(ctx)
	if err = errors.Join(err, unwritten); verdict.Gone && !handedOn {
		return w.unchanged(reconciler.AwaitReceipts(err)), err
	} else if verdict.Gone && err == nil {
		return w.deprovisioned(ctx)
	}
	return w.describe(verdict), errors.Join(err, w.receiptFailure)
}

// disowned is the result for an instance that may not act on its record.
func (w *work) disowned(ctx context.Context, problem *condition.Problem) (reconciler.Result, error) {
	if !w.Deleting() {
		return reconciler.Blocked(problem), nil
	}
	review, err := w.Review(ctx)
	if err != nil {
		return w.unchanged(reconciler.Result{}), err
	}
	if written, err := w.body.leaveReceipts(ctx, w.Client, w.instance, review.ReceiptsWhenRefused(w.Record)); !written || err != nil {
		return w.unchanged(reconciler.AwaitReceipts(err)), err
	}
	w.Leave(ctx, problem.Reason, "%s is not this instance's to delete", strings.Join(w.Record.LiveIDs(), ", "))
	return reconciler.Result{Release: true}, nil
}

func (w *work) deprovisioned(ctx context.Context) (reconciler.Result, error) {
	if id := w.instance.Status.ExternalID; id != "" {
		w.Note(condition.Deprovisioned, "%s is gone from the broker", id)
	}
	w.Describe(lifecycle.Capabilities{}, lifecycle.Result{})
	return reconciler.Result{Release: true}, w.discardReceipt(ctx, w.Record.HeldID)
}

// describe fills in the status, and says whether the service is usable.
func (w *work) describe(verdict lifecycle.Result) reconciler.Result {
	rec, status := &w.Record, &w.instance.Status
	w.Describe(w.offer.Abilities(record.Instance), verdict)
	status.Broker, status.Class, status.Plan, status.Metadata, status.Maintenance = nil, nil, nil, nil, nil
	if len(rec.Resources) > 0 {
		status.Broker = &v1.Reference{Namespace: rec.Broker.Namespace, Name: rec.Broker.Name}
		status.Class, status.Plan = new(rec.Service), new(rec.Plan)
	}
	status.DashboardURL = rec.Dashboard
	if m := rec.Metadata; m != nil {
		status.Metadata = &v1.InstanceMetadata{Labels: m.Labels, Attributes: m.Attributes}
	}

	result := reconciler.Result{RequeueAt: verdict.RequeueAt, Report: condition.Report{Problem: verdict.Problem, InEffect: verdict.InEffect}}
	current := rec.Find(record.Current)
	if current == nil || w.Deleting() && current.DeleteSent {
		return result
	}
	if problem := w.describeMaintenance(current); problem != nil && result.Problem == nil {
		result.Problem, result.InEffect = problem, false
	}
	if len(current.Drift) > 0 {
		result.Drift = fmt.Sprintf("the broker reports other values for %s. Change the spec to match, or send it again with: %s",
			strings.Join(current.Drift, ", "), w.Command("retry"))
	}
	switch current.Health {
	case record.Missing:
		result.Reason, result.Message = condition.InstanceMissing, "the broker does not find the service"
	case record.Unusable:
		result.Reason, result.Message = condition.InstanceUnusable, "the broker says that a failed operation left the service unusable"
	case record.Unverified:
		result.Ready, result.Reason, result.Message = true, condition.Unverified, "attached to an existing service, which the broker has not confirmed"
	default:
		result.Ready, result.Reason, result.Message = true, condition.Provisioned, "the service is ready"
	}
	return result
}

// describeMaintenance reports an upgrade on offer, and a requested version that is not.
func (w *work) describeMaintenance(current *record.Resource) *condition.Problem {
	plan := w.offer.Plan
	if w.plan != nil && w.plan.Spec.ID == w.Record.Plan.ID {
		plan = w.plan
	}
	offered := w.offer.MaintenanceOf(plan)
	status := v1.MaintenanceStatus{Version: current.Sent.Maintenance}
	if offered.Version != status.Version {
		status.Available, status.Description = offered.Version, offered.Description
	}
	if status != (v1.MaintenanceStatus{}) {
		w.instance.Status.Maintenance = &status
	}
	switch m := w.instance.Spec.Maintenance; {
	case m == nil || m.Version == "" || m.Version == status.Version || m.Version == offered.Version:
		return nil
	case offered.Version == "":
		return condition.Stall(condition.MaintenanceUnavailable,
			"plan %q offers no maintenance version, so %q cannot be had; remove spec.maintenance", w.Record.Plan.Name, m.Version)
	default:
		return condition.Stall(condition.MaintenanceUnavailable,
			"plan %q offers maintenance version %q, not %q; change or remove spec.maintenance", w.Record.Plan.Name, offered.Version, m.Version)
	}
}
