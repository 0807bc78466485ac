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

// An ExposeError explains why a part of spec.expose is not in effect. The binding is usable without that part.
type ExposeError struct {
	Problem *condition.Problem
	// Poll is set if no watch event will report that the cause is gone.
	Poll bool
}

func (s *ExposeError) Error() string { return s.Problem.Message }

func exposeError(problem *condition.Problem) error { return &ExposeError{Problem: problem} }

func polledError(problem *condition.Problem) error {
	return &ExposeError{Problem: problem, Poll: true}
}

// Exposure reconciles the objects that spec.expose asks for. It lasts for one reconcile.
type Exposure struct {
	owner Owner
	spec  v1.Expose
	reply osb.Binding
	// checkIPsAllowed returns a problem if the reply's IP addresses may not be put in an EndpointSlice.
	checkIPsAllowed func() *condition.Problem

	service *part
	// parts is in the order of creation.
	parts []*part

	// route and serviceName are set once the Service is planned.
	route       *route
	serviceName string
	// limitation is a problem that does not prevent the Service from being created.
	limitation *condition.Problem
}

// NewExposure returns a binding's Exposure, which does nothing if spec.expose is empty and no earlier objects remain.
func NewExposure(owner Owner, watches *Watches, reply osb.Binding, checkIPsAllowed func() *condition.Problem) *Exposure {
	e := &Exposure{owner: owner, reply: reply, checkIPsAllowed: checkIPsAllowed}
	if spec := owner.Binding.Spec.Expose; spec != nil {
		e.spec = *spec
	}
	e.service = &part{owner: owner, watch: watches.services, enabled: e.spec.Service != nil, plan: e.planService}
	e.parts = []*part{
		e.service,
		{owner: owner, watch: watches.slices, enabled: e.spec.Service != nil, plan: e.afterService(e.planEndpointSlices)},
		{owner: owner, watch: watches.ingresses, enabled: e.spec.Ingress != nil, plan: e.afterService(e.planIngress)},
		{owner: owner, watch: watches.monitors, enabled: e.spec.ServiceMonitor != nil, plan: e.afterService(e.planMonitor)},
	}
	return e
}

// afterService wraps a plan so that it changes nothing until there is a Service with a usable address.
func (e *Exposure) afterService(plan planFunc) planFunc {
	return func(ctx context.Context, p *part) ([]*object, error) {
		if e.route == nil || e.service.find(e.serviceName) == nil {
			return nil, errNoChange
		}
		return plan(ctx, p)
	}
}

// Functions returns a control function for each part, in order. The function of a disabled part only cleans up.
func (e *Exposure) Functions() []control.Function {
	var functions []control.Function
	for _, p := range e.parts {
		if p.enabled {
			functions = append(functions, p)
		} else if p.hasObjects() {
			functions = append(functions, disabledPart{p})
		}
	}
	return functions
}

// A disabledPart does nothing in [control.Run], which would delete parts in the wrong order. [Exposure.Prune] deletes it.
type disabledPart struct{ *part }

func (disabledPart) Sense(context.Context) error { return nil }

// Prune deletes the objects of disabled parts, in the reverse order of their creation.
func (e *Exposure) Prune(ctx context.Context) error {
	var off []control.Function
	for _, p := range e.parts {
		if !p.enabled {
			off = append(off, p)
		}
	}
	waitingFor, err := control.Cleanup(ctx, off...)
	if err == nil && waitingFor != "" {
		return polledError(condition.Wait(condition.CleaningUp, "waiting for %s to be deleted; if it stays, look at its finalizers", waitingFor))
	}
	return stallIfRefused(err)
}

// Disown removes the owner references from the objects of every part, so that they outlive the binding.
func (e *Exposure) Disown(ctx context.Context) error {
	var errs []error
	for _, p := range e.parts {
		errs = append(errs, p.disown(ctx))
	}
	return errors.Join(errs...)
}

// Limitation returns an [ExposeError] if the Service exists but cannot work as specified.
func (e *Exposure) Limitation() error {
	if e.limitation == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", e.service.Describe(), exposeError(e.limitation))
}

// Warnings describe the hosts that the Service leaves out, or cannot lead to.
func (e *Exposure) Warnings() (warnings []string) {
	if e.route == nil {
		return nil
	}
	if e.route.unused > 0 {
		warnings = append(warnings, fmt.Sprintf("a Service stands for one host name or for IP addresses, so it leaves out %d of the broker's endpoints", e.route.unused))
	}
	if e.route.shortName != "" {
		warnings = append(warnings, e.route.shortName)
	}
	return warnings
}

// Status lists the objects that exist. It keeps the name of a deleted Service for as long as spec.expose asks for one.
func (e *Exposure) Status() v1.ExposeStatus {
	status := v1.ExposeStatus{Service: e.owner.Binding.Status.Service}
	for _, p := range e.parts {
		status.Exposed = append(status.Exposed, p.statusEntries()...)
	}
	switch services := e.service.statusEntries(); {
	case slices.ContainsFunc(services, func(r v1.ExposedObject) bool { return r.Name == e.serviceName }):
		status.Service = &v1.ServiceStatus{Name: e.serviceName}
		if requested := e.requestedName(); requested != e.serviceName {
			status.Service.RequestedName = requested
		}
	case !e.service.enabled && len(services) == 0:
		status.Service = nil
	}
	return status
}
