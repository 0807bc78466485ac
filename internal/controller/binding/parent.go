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
)

// parent is what a binding may know of its instance.
type parent struct {
	name types.NamespacedName
	// id and record are set once the instance has a service that Chandler has checked.
	id     string
	record record.Record
	// problem says why nothing can be bound now.
	problem *condition.Problem
	// open says that the instance is in the binding's namespace, or is shared with that.
	open bool
	// withdrawn says that the instance's owners no longer allow this binding.
	withdrawn bool
}

// parentChanged passes over changes to an instance's annotations and messages, which tell a binding
// nothing. A message can name the bindings, so each one that went would wake all the others.
var parentChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	was, is := e.ObjectOld.(*v1.ServiceInstance), e.ObjectNew.(*v1.ServiceInstance)
	return was.UID != is.UID || was.Generation != is.Generation || was.Status.Record != is.Status.Record ||
		!slices.EqualFunc(was.Status.Conditions, is.Status.Conditions, func(a, b metav1.Condition) bool {
			return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
		})
}}

// findParent looks up the instance that the binding is bound to, or else the one that it asks for.
func (w *work) findParent(ctx context.Context) (parent, error) {
	p := parent{name: naming.InstanceOf(w.binding)}
	if w.Record.Live() {
		p.name = types.NamespacedName(w.Record.Instance.Name)
	}
	local := p.name.Namespace == w.Name.Namespace
	p.open = local
	// One message for "absent" and "not shared" tells nothing of another team's namespace.
	notShared := condition.Stall(condition.NotShared,
		"no instance %s is shared with namespace %s; its owners must name that namespace in its spec.shareWith", p.name, w.Name.Namespace)

	instance := &v1.ServiceInstance{}
	switch err := w.Client.Get(ctx, p.name, instance, client.UnsafeDisableDeepCopy); {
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
	if rec, ok := record.Of(instance); ok && instance.Status.Record != "" &&
		rec.Holder.Cluster == w.ID && rec.Holder.UID == string(instance.UID) {
		if current = rec.Find(record.Current); current != nil {
			p.id, p.record = rec.ID(current), rec
		}
	}
	p.open = local || slices.Contains(instance.Spec.ShareWith, v1.Share{Namespace: w.Name.Namespace})
	switch headline := condition.Headline(instance.Status.CommonStatus); {
	case !p.open:
		p.problem, p.withdrawn = notShared, true
	case instance.DeletionTimestamp != nil:
		p.problem = condition.Stall(condition.WaitingForInstance, "instance %s is being deleted; delete this binding, or name another instance", p.name)
		if !local {
			going, err := w.DeletedWithItsType(ctx, instance)
			p.withdrawn = !going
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

// Destination implements remote.Body.
func (b *body) Destination(ctx context.Context, s *reconciler.Request) types.NamespacedName {
	instance := &v1.ServiceInstance{}
	if b.Client.Get(ctx, naming.InstanceOf(s.Object.(*v1.ServiceBinding)), instance, client.UnsafeDisableDeepCopy) != nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName(record.UseOf(instance).Broker)
}

// checkRecord says why the binding may not act on its record.
func (w *work) checkRecord(ctx context.Context) (*condition.Problem, error) {
	review, err := w.Review(ctx)
	if err != nil {
		return nil, err
	}
	p, err := w.knownParent(ctx, w.Record)
	if err != nil {
		return nil, err
	}
	rec, problem := review.Binding(w.Record, p)
	if problem == nil {
		w.Accept(rec)
	}
	return problem, nil
}

// knownParent returns what the cluster knows of the instance and the service that a record names.
func (w *work) knownParent(ctx context.Context, rec record.Record) (p trust.Parent, err error) {
	p = trust.Parent{ID: w.parent.id, Broker: w.parent.record.Broker, Open: w.parent.open, Problem: w.parent.problem}
	if id := rec.Instance.ID; id != "" {
		p.Evidence, _, err = w.Evidence(ctx, w.ReceiptReader(), id, w.binding)
	}
	return p, err
}
