package instance

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
)

// checkNoBindings says which bindings to an id must go before it does.
func (w *work) checkNoBindings(ctx context.Context, id string) (*condition.Problem, error) {
	var bindings v1.ServiceBindingList
	if err := w.List(ctx, &bindings, kube.InstanceKey(w.Name)); err != nil {
		return nil, err
	}
	var bound []string
	note := func(b *v1.ServiceBinding) {
		switch {
		case !w.binds(b, id):
		case b.Namespace == w.Name.Namespace:
			bound = append(bound, b.Name)
		default:
			bound = append(bound, b.Namespace+"/"+b.Name)
		}
	}
	for i := range bindings.Items {
		note(&bindings.Items[i])
	}
	// The cache may be behind a bind that has just begun. That matters only if it shows no other.
	for i := 0; i < len(bindings.Items) && len(bound) == 0 && w.Deleting(); i++ {
		live := &v1.ServiceBinding{}
		if err := w.APIReader.Get(ctx, client.ObjectKeyFromObject(&bindings.Items[i]), live); client.IgnoreNotFound(err) != nil {
			return nil, err
		} else if err == nil {
			note(live)
		}
	}
	if len(bound) == 0 {
		return nil, nil
	}
	slices.Sort(bound)
	return condition.Wait(condition.WaitingForBindings,
		"the deletion waits for binding %s. Delete each with: kubectl delete servicebindings.chandler.dev NAME -n %s", some(bound), w.Name.Namespace), nil
}

// binds reports whether a binding may exist at the broker. A record that Chandler has not checked
// counts only in the instance's own namespace, or anyone could hold up its deletion.
func (w *work) binds(b *v1.ServiceBinding, id string) bool {
	rec, ok := record.Of(b)
	if !ok && record.Unreadable(b) {
		return b.Status.ExternalID != "" || b.Namespace == w.Name.Namespace
	}
	return ok && rec.Live() && rec.Instance.ID == id && rec.Holder.Cluster == w.ID &&
		(b.Status.Record != "" || b.Namespace == w.Name.Namespace)
}

// forBinding wakes an instance that may be waiting for a binding to go.
func (b *body) forBinding(ctx context.Context, obj client.Object) []reconcile.Request {
	name, instance := naming.InstanceOf(obj.(*v1.ServiceBinding)), &v1.ServiceInstance{}
	if rec, ok := record.Of(obj); ok && rec.Instance.ID != "" {
		name = types.NamespacedName(rec.Instance.Name)
	} else if !record.Unreadable(obj) {
		return nil
	}
	if err := b.Client.Get(ctx, name, instance, client.UnsafeDisableDeepCopy); err != nil ||
		instance.DeletionTimestamp == nil && condition.IsReady(instance.Status.CommonStatus) {
		return nil
	}
	return []reconcile.Request{{NamespacedName: name}}
}
