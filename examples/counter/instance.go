package counter

import (
	"context"
	"encoding/json"

	"github.com/chandler-catalog/chandler/osb"
)

// Ids are for ever. Make your own with uuidgen.
const (
	serviceID = "b1d5c7a4-6e0f-4a39-9c52-3f8e71d20a64"
	planID    = "4e92f0c8-17ab-4d65-8b3e-c05a9d6f1e27"
)

const schema = `{
	"$schema": "http://json-schema.org/draft-04/schema#",
	"type": "object",
	"properties": {"start": {"type": "integer", "description": "The first number"}}
}`

// Catalog lists what can be ordered.
func (*Provider) Catalog(context.Context, osb.CatalogRequest) (osb.Catalog, error) {
	plan := osb.Plan{ID: planID, Name: "basic", Description: "One counter"}
	plan.Schemas.Instance.Create.Parameters = json.RawMessage(schema)
	return osb.Catalog{Services: []osb.Service{{
		ID: serviceID, Name: "counter", Description: "Hands out numbers", Bindable: true, Plans: []osb.Plan{plan},
	}}}, nil
}

func checkPlan(ref osb.Ref) error {
	switch {
	case ref.ServiceID != serviceID:
		return osb.Errorf(osb.Refused, "the catalog has no service %q", ref.ServiceID)
	case ref.PlanID != planID:
		return osb.Errorf(osb.Refused, "the catalog has no plan %q", ref.PlanID)
	}
	return nil
}

// Provision makes a counter. A repeat finds the one that is there.
func (p *Provider) Provision(_ context.Context, req osb.ProvisionRequest) (osb.InstanceResult, error) {
	if err := checkPlan(req.Ref); err != nil {
		return osb.InstanceResult{}, err
	}
	var want struct{ Start int }
	if req.Parameters != nil && json.Unmarshal(req.Parameters, &want) != nil {
		return osb.InstanceResult{}, osb.Errorf(osb.Refused, "start must be a whole number")
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch c := p.counters[req.InstanceID]; {
	case c == nil:
		p.counters[req.InstanceID] = &counter{start: want.Start, value: want.Start, tokens: map[string]string{}}
		return osb.InstanceResult{}, nil
	case c.start == want.Start:
		return osb.InstanceResult{Result: osb.Result{Outcome: osb.Existed}}, nil
	}
	return osb.InstanceResult{}, osb.Errorf(osb.Conflict, "the counter exists with another start")
}

// Deprovision deletes a counter, and any token that it still has.
func (p *Provider) Deprovision(_ context.Context, req osb.DeleteRequest) (osb.Result, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.counters[req.InstanceID]
	if c == nil {
		return osb.Result{}, osb.Errorf(osb.Gone, "no such counter")
	}
	for _, token := range c.tokens {
		delete(p.byToken, token)
	}
	delete(p.counters, req.InstanceID)
	return osb.Result{}, nil
}

// LastOperation is asked even though nothing here is slow, by a platform that has lost a reply.
func (p *Provider) LastOperation(_ context.Context, req osb.PollRequest) (osb.Progress, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.counters[req.InstanceID]; c == nil || req.BindingID != "" && c.tokens[req.BindingID] == "" {
		return osb.Progress{}, osb.Errorf(osb.Gone, "it does not exist")
	}
	return osb.Progress{State: osb.StateSucceeded}, nil
}
