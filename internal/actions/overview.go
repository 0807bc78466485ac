package actions

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
)

// An Overview is one instance with all that hangs on it, as far as the caller may read.
type Overview struct {
	InstanceLine
	Object *v1.ServiceInstance
	// Broker has no name until one is chosen. BrokerState is Unknown then, and if it cannot be read.
	Broker      Ref
	BrokerState State
	Bindings    []BindingOverview
	// History holds the events of the instance and of its first few bindings, newest first.
	History []Event
	Caveats []string
}

// A BindingOverview is a binding and its Secret.
type BindingOverview struct {
	Ref
	State  State
	Object *v1.ServiceBinding
	// Secret is the name that the Secret has, or will have.
	Secret string
	// SecretState is Unknown if the Secret cannot be read.
	SecretState State
}

// Each binding costs two requests, so only so many get their events and the state of their Secret.
const overviewBindings = 12

// Overview reads an instance and what surrounds it. It needs only the right to read the instance.
func (c *Client) Overview(ctx context.Context, ref Ref) (*Overview, error) {
	ref.Kind = Instance
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	instance := obj.(*v1.ServiceInstance)
	o := &Overview{InstanceLine: instanceLineOf(instance), Object: instance, BrokerState: State{Phase: Unknown}}
	if broker := record.UseOf(instance).Broker; broker.Name != "" {
		o.Broker = Ref{Broker, broker.Namespace, broker.Name}
		var found v1.ServiceBroker
		if err := c.api.Get(ctx, o.Broker.key(), &found); err == nil {
			o.BrokerState = StateOf(&found)
		} else if apierrors.IsNotFound(err) {
			o.BrokerState.Phase = Missing
		}
	}
	bindings, err := c.BindingsOf(ctx, instance)
	if err = o.tolerate(err); err != nil {
		return nil, err
	}
	subjects := []client.Object{instance}
	for i, binding := range bindings {
		b := BindingOverview{Ref: RefOf(binding), State: StateOf(binding), Object: binding, Secret: naming.SecretNameOf(binding), SecretState: State{Phase: Unknown}}
		if rotated(binding, b.State) {
			b.State.Phase = Ready
		}
		if held := binding.Status.Binding; held == nil {
			b.SecretState = State{Phase: Working, Reason: ReasonPending}
		} else if b.Secret = held.Name; i < overviewBindings {
			b.SecretState = c.secretState(ctx, types.NamespacedName{Namespace: binding.Namespace, Name: held.Name})
		}
		if o.Bindings = append(o.Bindings, b); i < overviewBindings {
			subjects = append(subjects, binding)
		}
	}
	for _, subject := range subjects {
		events, err := c.Events(ctx, subject)
		if err = o.tolerate(err); err != nil {
			return nil, err
		}
		o.History = append(o.History, events...)
	}
	slices.SortStableFunc(o.History, func(a, b Event) int { return a.Time.Compare(b.Time) })
	slices.Reverse(o.History)
	return o, nil
}

// tolerate turns a lack of rights into a caveat.
func (o *Overview) tolerate(err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	if !slices.Contains(o.Caveats, err.Error()) {
		o.Caveats = append(o.Caveats, err.Error())
	}
	return nil
}

// secretState asks only for metadata, so that no credential leaves the cluster.
func (c *Client) secretState(ctx context.Context, name types.NamespacedName) State {
	switch err := c.api.Get(ctx, name, &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}); {
	case err == nil:
		return State{Phase: Ready, Usable: true}
	case apierrors.IsNotFound(err):
		return State{Phase: Missing}
	}
	return State{Phase: Unknown}
}
