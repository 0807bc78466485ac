package binding

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// parent is what a binding is allowed to know of its instance.
type parent struct {
	name types.NamespacedName
	// id and record are set once the instance has a service, and Chandler has accepted its record.
	id     string
	record record.Record
	// problem says why no bind is possible now.
	problem *condition.Problem
	// accessible is set if the instance is in the binding's namespace, or is shared with it.
	accessible bool
	// revoked is set if the instance's owners no longer allow this binding, whose credentials are then revoked.
	revoked bool
}

// recordRef returns the instance as a binding's record names it.
func (p *parent) recordRef() record.Parent { return record.Parent{Name: record.Name(p.name), ID: p.id} }

// parentChanged ignores changes to an instance's annotations and condition messages. A message can list
// the bindings, so each deleted binding would otherwise enqueue all the others.
var parentChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*v1.ServiceInstance), e.ObjectNew.(*v1.ServiceInstance)
	return before.UID != after.UID || before.Generation != after.Generation || before.Status.Record != after.Status.Record ||
		!slices.EqualFunc(before.Status.Conditions, after.Status.Conditions, func(a, b metav1.Condition) bool {
			return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
		})
}}

// findParent looks up the instance that the binding is bound to, or else the one that its spec names.
func (w *work) findParent(ctx context.Context) (parent, error) {
	p := parent{name: naming.InstanceOf(w.binding)}
	if w.req.Record.Live() {
		p.name = types.NamespacedName(w.req.Record.Instance.Name)
	}
	local := p.name.Namespace == w.binding.Namespace
	p.accessible = local
	// A missing instance gets the same message as one that is not shared, so as to reveal nothing of another namespace.
	notShared := condition.Stall(condition.NotShared,
		"no instance %s is shared with namespace %s; its owners must name that namespace in its spec.shareWith", p.name, w.binding.Namespace)

	instance := &v1.ServiceInstance{}
	switch err := w.cluster.Client.Get(ctx, p.name, instance, client.UnsafeDisableDeepCopy); {
	case apierrors.IsNotFound(err) && local:
		p.problem = condition.Wait(condition.WaitingForInstance, "instance %q does not exist; create it, or correct spec.instanceRef", p.name.Name)
		return p, nil
	case apierrors.IsNotFound(err):
		p.problem = notShared
		return p, nil
	case err != nil:
		return p, err
	}

	var current *record.Resource
	if rec, ok := record.Of(instance); ok && record.SourceOf(instance) == record.FromStatus && rec.Holder.Cluster == w.cluster.ID {
		if current = rec.Find(record.Current); current != nil {
			p.id, p.record = rec.ID(current), rec
		}
	}
	p.accessible = rules.SharedWith(instance, w.binding.Namespace)
	switch headline := condition.Headline(instance.Status.CommonStatus); {
	case !p.accessible:
		p.problem, p.revoked = notShared, true
	case instance.DeletionTimestamp != nil:
		p.problem = condition.Stall(condition.WaitingForInstance, "instance %s is being deleted; delete this binding, or name another instance", p.name)
		if !local {
			uninstalling, err := w.req.CRDTerminating(ctx, instance)
			p.revoked = !uninstalling
			return p, err
		}
	case headline.Type == v1.ConditionStalled && !condition.IsReady(instance.Status.CommonStatus):
		p.problem = condition.Wait(condition.WaitingForInstance,
			"instance %q is stalled (%s); see: kubectl describe serviceinstances.chandler.dev %s -n %s", p.name.Name, headline.Reason, p.name.Name, p.name.Namespace)
	case current == nil || !condition.IsReady(instance.Status.CommonStatus):
		p.problem = condition.Wait(condition.WaitingForInstance, "waiting for instance %q to be ready", p.name.Name)
	}
	return p, nil
}

// WantedBroker implements reconciler.Handler.
func (h *handler) WantedBroker(ctx context.Context, req *reconciler.Request) types.NamespacedName {
	instance := &v1.ServiceInstance{}
	if h.cluster.Client.Get(ctx, naming.InstanceOf(req.Object.(*v1.ServiceBinding)), instance, client.UnsafeDisableDeepCopy) != nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName(record.UseOf(instance).Broker)
}

// checkRecord accepts the binding's record, or returns why the binding may not use it.
func (w *work) checkRecord(ctx context.Context) (*condition.Problem, error) {
	review, err := w.req.TrustReview(ctx)
	if err != nil {
		return nil, err
	}
	p, err := w.parentEvidence(ctx, w.req.Record)
	if err != nil {
		return nil, err
	}
	rec, problem := review.Binding(w.req.Record, p)
	if problem == nil {
		w.req.Accept(rec)
	}
	return problem, nil
}

// parentEvidence returns what the trust checks need to know of the instance and the service that a record names.
func (w *work) parentEvidence(ctx context.Context, rec record.Record) (p trust.Parent, err error) {
	p = trust.Parent{ID: w.parent.id, Broker: w.parent.record.Broker, Accessible: w.parent.accessible, Problem: w.parent.problem}
	if id := rec.Instance.ID; id != "" {
		p.Evidence, _, err = w.cluster.Evidence(ctx, w.req.ReceiptReader(), id, w.binding)
	}
	return p, err
}
