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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
)

// listOf lists a namespace's objects, or all if the name is empty, sorted by namespace and name.
func listOf[T client.Object](ctx context.Context, c *Client, list client.ObjectList, what, namespace, selector string) ([]T, error) {
	matching, err := labels.Parse(selector)
	if err != nil {
		return nil, fmt.Errorf("the selector %q cannot be read (%w); write it like team=shop,tier!=dev", selector, err)
	}
	do, who := "list the "+what+" of every namespace", "an operator"
	if namespace != "" {
		do, who = "list the "+what+" of namespace "+namespace, c.adminOf(Ref{Namespace: namespace})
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

// Instances lists the instances that match a label selector in a namespace, or in all namespaces if the name is empty.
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

// Classes is like [Client.Instances]. It includes those that cannot be ordered.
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
	// Time is when the event last happened, and Count is how often it did.
	Time            time.Time
	Count           int32
	Warning         bool
	Reason, Message string
}

// Events lists an object's recent events, oldest first.
func (c *Client) Events(ctx context.Context, obj client.Object) ([]Event, error) {
	var list corev1.EventList
	if err := c.api.List(ctx, &list, client.InNamespace(obj.GetNamespace()), client.MatchingFields{"involvedObject.uid": string(obj.GetUID())}); err != nil {
		return nil, explain(err, "read the events of namespace "+obj.GetNamespace(), c.adminOf(RefOf(obj)))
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

// Credentials reads a binding's Secret. The caller needs the right to read it.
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
	return secret.Data, explain(err, "read Secret "+name.String(), c.adminOf(ref))
}

// LacksSecret reports whether a Secret is known not to exist.
func (c *Client) LacksSecret(ctx context.Context, namespace, name string) bool {
	return apierrors.IsNotFound(c.api.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, &corev1.Secret{}))
}

// Get reads an instance, a binding or a broker.
func (c *Client) Get(ctx context.Context, ref Ref) (client.Object, error) {
	obj := ref.Kind.object()
	err := c.api.Get(ctx, ref.key(), obj)
	if apierrors.IsNotFound(err) {
		names, _ := c.Names(ctx, ref.Kind, ref.Namespace) // A failure only means no suggestion.
		if len(names) == 0 {
			if absent := c.CheckNamespace(ctx, ref.Namespace); absent != nil {
				return nil, absent
			}
		}
		return nil, reword(err, "namespace %s has no %s %q%s See: chandler get %ss -n %s",
			ref.Namespace, ref.Kind, ref.Name, catalog.Suggestion(ref.Name, names), ref.Kind, ref.Namespace)
	}
	return obj, explain(err, "read "+ref.String(), c.adminOf(ref))
}

// Names lists the objects of a kind in a namespace.
func (c *Client) Names(ctx context.Context, kind Kind, namespace string) ([]string, error) {
	gvk, err := c.api.GroupVersionKindFor(kind.object())
	if err != nil {
		return nil, err
	}
	return c.namesOf(ctx, gvk, namespace)
}

// Namespaces lists the cluster's namespaces.
func (c *Client) Namespaces(ctx context.Context) ([]string, error) {
	return c.namesOf(ctx, corev1.SchemeGroupVersion.WithKind("Namespace"), "")
}

func (c *Client) namesOf(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (names []string, err error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	err = c.api.List(ctx, &list, client.InNamespace(namespace))
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names, explain(err, "list each "+gvk.Kind, "an operator")
}

// CheckNamespace fails if a namespace is known not to exist, so that a misspelt name is not mistaken for an empty namespace.
func (c *Client) CheckNamespace(ctx context.Context, namespace string) error {
	if namespace == "" {
		return nil
	}
	if err := c.api.Get(ctx, types.NamespacedName{Name: namespace}, &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}); apierrors.IsNotFound(err) {
		return c.noNamespace(ctx, err, namespace)
	}
	return nil
}

// FindBroker returns the broker of a name that serves a namespace: its own, or else the global one.
func (c *Client) FindBroker(ctx context.Context, namespace, name string) (Ref, error) {
	ref := Ref{Kind: Broker, Namespace: namespace, Name: name}
	_, err := c.Get(ctx, ref)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		ref.Namespace = c.globalNamespace
		_, err = c.Get(ctx, ref)
	}
	return ref, err
}

// FindInstance returns an instance, or nil if there is none of that name.
func (c *Client) FindInstance(ctx context.Context, name types.NamespacedName) (*v1.ServiceInstance, error) {
	instance := &v1.ServiceInstance{}
	if err := c.api.Get(ctx, name, instance); err != nil {
		ref := Ref{Kind: Instance, Namespace: name.Namespace, Name: name.Name}
		return nil, explain(client.IgnoreNotFound(err), "read "+ref.String(), c.adminOf(ref))
	}
	return instance, nil
}

// activeInstance reads an instance that is not being deleted.
func (c *Client) activeInstance(ctx context.Context, ref Ref) (*v1.ServiceInstance, error) {
	ref.Kind = Instance
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if obj.GetDeletionTimestamp() != nil {
		return nil, fmt.Errorf("%s is being deleted; see: chandler describe instance %s -n %s", ref, ref.Name, ref.Namespace)
	}
	return obj.(*v1.ServiceInstance), nil
}
