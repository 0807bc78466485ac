package binding

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/controller/remote"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
)

// parent is what a binding may know of its instance.
type parent struct {
	name types.NamespacedName
	// id and record are set once the instance has a service that Chandler has checked.
	id     string
	record lifecycle.Record
	// problem says why nothing can be bound now.
	problem *condition.Problem
	// withdrawn says that the instance's owners no longer allow this binding.
	withdrawn bool
}

// parentChanged passes over changes to an instance's annotations, which tell a binding nothing.
var parentChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	was, is := e.ObjectOld.(*v1.ServiceInstance), e.ObjectNew.(*v1.ServiceInstance)
	return was.UID != is.UID || was.Generation != is.Generation || was.Status.Record != is.Status.Record ||
		!slices.Equal(was.Status.Conditions, is.Status.Conditions)
}}

// findParent looks up the instance that the binding is bound to, or else the one that it asks for.
func (w *work) findParent(ctx context.Context) (parent, error) {
	p := parent{name: cluster.InstanceOf(w.binding)}
	if w.Record.Live() {
		p.name = types.NamespacedName(w.Record.Instance.Name)
	}
	local := p.name.Namespace == w.Name.Namespace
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

	var current *lifecycle.Resource
	if record, ok := cluster.RecordOf(instance); ok && instance.Status.Record != "" &&
		record.Holder.Cluster == w.ID && record.Holder.UID == string(instance.UID) {
		if current = record.Find(lifecycle.Current); current != nil {
			p.id, p.record = record.ID(current), record
		}
	}
	switch headline := condition.Headline(instance.Status.CommonStatus); {
	case !local && !slices.Contains(instance.Spec.ShareWith, v1.Share{Namespace: w.Name.Namespace}):
		p.problem, p.withdrawn = notShared, true
	case instance.DeletionTimestamp != nil:
		p.problem = condition.Stall(condition.WaitingForInstance, "instance %s is being deleted; delete this binding, or name another instance", p.name)
		if !local {
			going, err := w.TypeIsGoing(ctx, lifecycle.Instance)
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
func (b *body) Destination(ctx context.Context, s *remote.Subject) types.NamespacedName {
	instance := &v1.ServiceInstance{}
	if b.Client.Get(ctx, cluster.InstanceOf(s.Object.(*v1.ServiceBinding)), instance, client.UnsafeDisableDeepCopy) != nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName(cluster.UseOf(instance).Broker)
}

// checkRecord says why a record that came from the annotation cannot be trusted yet: users can
// write one, and it names an instance's id outright.
func (w *work) checkRecord() *condition.Problem {
	record, p := w.Record, w.parent
	adopted := slices.ContainsFunc(record.Resources, func(r lifecycle.Resource) bool { return r.Adopted != "" })
	local := p.name.Namespace == w.Name.Namespace
	switch {
	case w.Trusted || !record.Live():
	case p.id == record.Instance.ID && p.record.Broker == record.Broker && (local || !adopted):
	case w.Deleting() && !adopted && (record.Broker.Namespace == w.GlobalNamespace || record.Broker.Namespace == w.Name.Namespace):
		// Its ids can only be its own, so deleting them harms nobody.
	case p.id == "" || p.withdrawn:
		return p.problem
	default:
		return condition.Stall(condition.RecordRejected,
			"the record is not of a binding to instance %s as it is now. Create the binding again without the annotation %s", p.name, v1.RecordAnnotation)
	}
	w.Trusted = true
	return nil
}
