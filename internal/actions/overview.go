package actions

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
)

// An Overview is an instance with its broker, bindings and events, as far as the caller may read them.
type Overview struct {
	InstanceSummary
	Object *v1.ServiceInstance
	// Broker has no name until one is chosen. BrokerState is Unknown until then, and also if the broker cannot be read.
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

// Overview reads an instance and its related objects. It needs only the right to read the instance.
func (c *Client) Overview(ctx context.Context, ref Ref) (*Overview, error) {
	ref.Kind = Instance
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	instance := obj.(*v1.ServiceInstance)
	o := &Overview{InstanceSummary: summaryOf(instance), Object: instance, BrokerState: State{Phase: Unknown}}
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
	if err = o.forbiddenAsCaveat(err); err != nil {
		return nil, err
	}
	objects := []client.Object{instance}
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
			objects = append(objects, binding)
		}
	}
	for _, obj := range objects {
		events, err := c.Events(ctx, obj)
		if err = o.forbiddenAsCaveat(err); err != nil {
			return nil, err
		}
		o.History = append(o.History, events...)
	}
	slices.SortStableFunc(o.History, func(a, b Event) int { return a.Time.Compare(b.Time) })
	slices.Reverse(o.History)
	return o, nil
}

// forbiddenAsCaveat records a Forbidden error as a caveat, and returns any other error.
func (o *Overview) forbiddenAsCaveat(err error) error {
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

// An InstanceSummary is what a list shows of an instance.
type InstanceSummary struct {
	Ref
	State State
	// Class and Plan are those in effect, or else those that the instance asks for.
	Class, Plan string
	// Upgrade is the version that the instance can be upgraded to, if any.
	Upgrade string
	Created time.Time
}

func summaryOf(instance *v1.ServiceInstance) InstanceSummary {
	use := record.UseOf(instance)
	line := InstanceSummary{
		Ref: RefOf(instance), State: StateOf(instance), Created: instance.CreationTimestamp.Time,
		Class: cmp.Or(use.Service.Name, instance.Spec.Class), Plan: cmp.Or(use.Plan.Name, instance.Spec.Plan),
	}
	if maintenance := instance.Status.Maintenance; maintenance != nil {
		line.Upgrade = maintenance.Available
	}
	return line
}
