package actions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
)

// listOf reads a namespace's objects, or all for the empty name, in the order of namespace and name.
func listOf[T client.Object](ctx context.Context, c *Client, list client.ObjectList, what, namespace, selector string) ([]T, error) {
	matching, err := labels.Parse(selector)
	if err != nil {
		return nil, fmt.Errorf("the selector %q cannot be read (%w); write it like team=shop,tier!=dev", selector, err)
	}
	do, who := "list the "+what+" of every namespace", "an operator"
	if namespace != "" {
		do, who = "list the "+what+" of namespace "+namespace, c.keeperOf(Ref{Namespace: namespace})
	}
	if err := c.api.List(ctx, list, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: matching}); err != nil {
		return nil, explain(err, do, who)
	}
	var items []T
	err = meta.EachListItem(list, func(item runtime.Object) error {
		items = append(items, item.(T))
		return nil
	})
	slices.SortFunc(items, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return items, err
}

// Instances lists a namespace's instances, or all for the empty name, that match a label selector.
func (c *Client) Instances(ctx context.Context, namespace, selector string) ([]*v1.ServiceInstance, error) {
	return listOf[*v1.ServiceInstance](ctx, c, &v1.ServiceInstanceList{}, "instances", namespace, selector)
}

// Bindings is like [Client.Instances].
func (c *Client) Bindings(ctx context.Context, namespace, selector string) ([]*v1.ServiceBinding, error) {
	return listOf[*v1.ServiceBinding](ctx, c, &v1.ServiceBindingList{}, "bindings", namespace, selector)
}

// Brokers is like [Client.Instances].
func (c *Client) Brokers(ctx context.Context, namespace, selector string) ([]*v1.ServiceBroker, error) {
	return listOf[*v1.ServiceBroker](ctx, c, &v1.ServiceBrokerList{}, "brokers", namespace, selector)
}

// Classes is like [Client.Instances]. It includes those that are not on offer.
func (c *Client) Classes(ctx context.Context, namespace, selector string) ([]*v1.ServiceClass, error) {
	return listOf[*v1.ServiceClass](ctx, c, &v1.ServiceClassList{}, "classes", namespace, selector)
}

// Plans is like [Client.Classes].
func (c *Client) Plans(ctx context.Context, namespace, selector string) ([]*v1.ServicePlan, error) {
	return listOf[*v1.ServicePlan](ctx, c, &v1.ServicePlanList{}, "plans", namespace, selector)
}

// BindingsTo lists one namespace's bindings to an instance, which is by default in that namespace.
func (c *Client) BindingsTo(ctx context.Context, namespace string, instance v1.Reference) ([]*v1.ServiceBinding, error) {
	all, err := c.Bindings(ctx, namespace, "")
	return slices.DeleteFunc(all, func(b *v1.ServiceBinding) bool {
		return boundInstance(b) != types.NamespacedName{Namespace: cmp.Or(instance.Namespace, namespace), Name: instance.Name}
	}), err
}

// boundInstance prefers the record to the spec, because editing the spec does not move existing credentials.
func boundInstance(b *v1.ServiceBinding) types.NamespacedName {
	if rec, ok := record.Of(b); ok && rec.Live() {
		return types.NamespacedName(rec.Instance.Name)
	}
	return naming.InstanceOf(b)
}

// BindingsOf lists an instance's bindings: in its own namespace, and in those that it is shared
// with and that the caller may read.
func (c *Client) BindingsOf(ctx context.Context, instance *v1.ServiceInstance) ([]*v1.ServiceBinding, error) {
	ref := v1.Reference{Namespace: instance.Namespace, Name: instance.Name}
	all, err := c.BindingsTo(ctx, instance.Namespace, ref)
	if err != nil {
		return nil, err
	}
	for _, share := range instance.Spec.ShareWith {
		if share.Namespace == instance.Namespace {
			continue
		}
		more, err := c.BindingsTo(ctx, share.Namespace, ref)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		all = append(all, more...)
	}
	return all, nil
}

// InstancesOf lists the instances that use a broker.
func (c *Client) InstancesOf(ctx context.Context, broker Ref) ([]*v1.ServiceInstance, error) {
	namespace := broker.Namespace
	if namespace == c.globalNamespace {
		namespace = ""
	}
	all, err := c.Instances(ctx, namespace, "")
	return slices.DeleteFunc(all, func(i *v1.ServiceInstance) bool { return types.NamespacedName(record.UseOf(i).Broker) != broker.key() }), err
}

// An Event is something that happened to an object.
type Event struct {
	About Ref
	// Time is when it last happened, and Count how often.
	Time            time.Time
	Count           int32
	Warning         bool
	Reason, Message string
}

// Events lists what happened to an object lately, oldest first.
func (c *Client) Events(ctx context.Context, obj client.Object) ([]Event, error) {
	var list corev1.EventList
	if err := c.api.List(ctx, &list, client.InNamespace(obj.GetNamespace()), client.MatchingFields{"involvedObject.uid": string(obj.GetUID())}); err != nil {
		return nil, explain(err, "read the events of namespace "+obj.GetNamespace(), c.keeperOf(RefOf(obj)))
	}
	events := make([]Event, len(list.Items))
	for i := range list.Items {
		e := &list.Items[i]
		events[i] = Event{RefOf(obj), e.EventTime.Time, max(e.Count, 1), e.Type == corev1.EventTypeWarning, e.Reason, e.Message}
		if e.Series != nil {
			events[i].Time, events[i].Count = e.Series.LastObservedTime.Time, e.Series.Count
		} else if e.EventTime.IsZero() {
			events[i].Time = e.LastTimestamp.Time
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events, nil
}

// Credentials reads the Secret of a binding, with the caller's own right to do so.
func (c *Client) Credentials(ctx context.Context, binding *v1.ServiceBinding) (map[string][]byte, error) {
	ref := RefOf(binding)
	if binding.Status.Binding == nil {
		return nil, fmt.Errorf("%s has no credentials yet: %s", ref, StateOf(binding).Message)
	}
	var secret corev1.Secret
	name := types.NamespacedName{Namespace: ref.Namespace, Name: binding.Status.Binding.Name}
	err := c.api.Get(ctx, name, &secret)
	if apierrors.IsNotFound(err) {
		return nil, reword(err, "Secret %s of %s is missing; see: chandler describe binding %s -n %s", name.Name, ref, ref.Name, ref.Namespace)
	}
	return secret.Data, explain(err, "read Secret "+name.String(), c.keeperOf(ref))
}

// LacksSecret reports whether a Secret is known not to exist.
func (c *Client) LacksSecret(ctx context.Context, namespace, name string) bool {
	return apierrors.IsNotFound(c.api.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, &corev1.Secret{}))
}
