package child

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/osb"
)

// A ShortfallError is a part of spec.expose that is not in effect. The binding is usable without it.
type ShortfallError struct {
	Problem *condition.Problem
	// Poll says that no watch will report its end.
	Poll bool
}

func (s *ShortfallError) Error() string { return s.Problem.Message }

func shortfall(problem *condition.Problem) error { return &ShortfallError{Problem: problem} }
func unwatchable(problem *condition.Problem) error {
	return &ShortfallError{Problem: problem, Poll: true}
}

// Exposure keeps what spec.expose asks for, during one reconcile.
type Exposure struct {
	owner Owner
	spec  v1.Expose
	reply osb.Binding
	// distrust says why the reply's IP addresses may not go into an EndpointSlice, or returns nil.
	distrust func() *condition.Problem

	service *part
	// parts is in the order of creation.
	parts []*part

	// route and chosen, the Service's name, are set once the Service is planned.
	route  *route
	chosen string
	// flaw is what the Service cannot do, though it exists.
	flaw *condition.Problem
}

// NewExposure returns the exposure of a binding, which does nothing if none is asked for or left over.
func NewExposure(owner Owner, watches *Watches, reply osb.Binding, distrust func() *condition.Problem) *Exposure {
	e := &Exposure{owner: owner, reply: reply, distrust: distrust}
	if spec := owner.Binding.Spec.Expose; spec != nil {
		e.spec = *spec
	}
	e.service = &part{owner: owner, watch: watches.services, asked: e.spec.Service != nil}
	endpoints := &part{owner: owner, watch: watches.slices, asked: e.spec.Service != nil}
	ingress := &part{owner: owner, watch: watches.ingresses, asked: e.spec.Ingress != nil}
	monitor := &part{owner: owner, watch: watches.monitors, asked: e.spec.ServiceMonitor != nil}
	e.service.plan = e.planService
	endpoints.plan = e.behindService(endpoints, e.planSlices)
	ingress.plan = e.behindService(ingress, e.planIngress)
	monitor.plan = e.behindService(monitor, e.planMonitor)
	e.parts = []*part{e.service, endpoints, ingress, monitor}
	return e
}

// behindService holds a plan back until there is a Service with a usable address.
func (e *Exposure) behindService(p *part, plan func(context.Context, *part) ([]*object, error)) func(context.Context) ([]*object, error) {
	return func(ctx context.Context) ([]*object, error) {
		if e.route == nil || e.service.find(e.chosen) == nil {
			return nil, errLeaveAlone
		}
		return plan(ctx, p)
	}
}

// Functions returns a function for each part, in order. That of a part that is switched off only
// cleans up.
func (e *Exposure) Functions() []control.Function {
	var functions []control.Function
	for _, p := range e.parts {
		if p.asked {
			functions = append(functions, p)
		} else if p.made() {
			functions = append(functions, switchedOff{p})
		}
	}
	return functions
}

// switchedOff is a part that [Exposure.Prune] removes, since a run would do so in the wrong order.
type switchedOff struct{ *part }

func (switchedOff) Sense(context.Context) error { return nil }

// Prune removes the parts that are switched off, last first.
func (e *Exposure) Prune(ctx context.Context) error {
	var off []control.Function
	for _, p := range e.parts {
		if !p.asked {
			off = append(off, p)
		}
	}
	waitingFor, err := control.Cleanup(ctx, off...)
	if err == nil && waitingFor != "" {
		return unwatchable(condition.Wait(condition.CleaningUp, "waiting for %s to be deleted; if it stays, look at its finalizers", waitingFor))
	}
	return refusal(err)
}

// Disown takes the owner references off every part, so that they outlive the binding.
func (e *Exposure) Disown(ctx context.Context) error {
	var errs []error
	for _, p := range e.parts {
		errs = append(errs, p.disown(ctx))
	}
	return errors.Join(errs...)
}

// Flaw says what the Service cannot do, though it exists, or returns nil.
func (e *Exposure) Flaw() error {
	if e.flaw == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", e.service.Describe(), shortfall(e.flaw))
}

// Warnings describe the hosts that the Service leaves out.
func (e *Exposure) Warnings() []string {
	if e.route == nil || e.route.unused == 0 {
		return nil
	}
	return []string{fmt.Sprintf("a Service stands for one host name or for IP addresses, so it leaves out %d of the broker's endpoints", e.route.unused)}
}

// Status describes what exists. The Service's name outlasts the Service, until it is switched off.
func (e *Exposure) Status() v1.ExposeStatus {
	status := v1.ExposeStatus{Service: e.owner.Binding.Status.Service}
	for _, p := range e.parts {
		status.Exposed = append(status.Exposed, p.records()...)
	}
	switch services := e.service.records(); {
	case slices.ContainsFunc(services, func(r v1.ExposedObject) bool { return r.Name == e.chosen }):
		status.Service = &v1.ServiceStatus{Name: e.chosen}
		if requested := e.requestedName(); requested != e.chosen {
			status.Service.RequestedName = requested
		}
	case !e.service.asked && len(services) == 0:
		status.Service = nil
	}
	return status
}
