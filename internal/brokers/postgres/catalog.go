package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chandler-catalog/chandler/osb"
)

type instanceParameters struct {
	Extensions []string `json:"extensions"`
}

// instanceSchema, like bindingSchema, keeps to JSON Schema draft 4, which is the one that every platform must accept.
func (p plan) instanceSchema() string {
	allowed := `"maxItems": 0`
	if len(p.extensions) > 0 {
		// The configuration admits no name that JSON would escape.
		allowed = `"items": {"type": "string", "enum": ["` + strings.Join(p.extensions, `", "`) + `"]}`
	}
	return `{
		"$schema": "http://json-schema.org/draft-04/schema#",
		"type": "object",
		"additionalProperties": false,
		"properties": {
			"extensions": {
				"description": "Extensions to install. One that leaves the list stays installed, since data may depend on it.",
				"type": "array", "uniqueItems": true, ` + allowed + `
			}
		}
	}`
}

// extensionsFrom returns the extensions that an instance is to have on this plan. Their order is kept, since a
// platform that fetches the instance would report a different order as drift.
func (p plan) extensionsFrom(parameters json.RawMessage, current []string) ([]string, error) {
	requested := instanceParameters{Extensions: slices.Clone(current)}
	if err := decode(parameters, p.instanceSchema(), &requested); err != nil {
		return nil, badParameters(err)
	}
	for _, name := range requested.Extensions {
		if !slices.Contains(p.extensions, name) {
			return nil, osb.Errorf(osb.Refused, "plan %s does not allow the extension %.63q; set the parameter extensions to a list without it, such as [], or choose another plan", p.Name, name)
		}
	}
	return append([]string{}, requested.Extensions...), nil
}

type access string

const (
	readWrite access = "read-write"
	readOnly  access = "read-only"
)

type bindingParameters struct {
	Access   access `json:"access"`
	Lifetime string `json:"lifetime"`
}

const bindingSchema = `{
	"$schema": "http://json-schema.org/draft-04/schema#",
	"type": "object",
	"additionalProperties": false,
	"properties": {
		"access": {
			"description": "What the login may do.",
			"type": "string", "enum": ["read-write", "read-only"], "default": "read-write"
		},
		"lifetime": {
			"description": "How long the login works, such as 12h. The default, and the most, is the plan's.",
			"type": "string", "pattern": "^([0-9]+[hms])+$", "maxLength": 32
		}
	}
}`

// bindingOptions are a binding's parsed parameters. Two requests with equal options are identical.
type bindingOptions struct {
	access access
	// seconds is zero for the plan's lifetime.
	seconds int64
}

func bindingOptionsFrom(parameters json.RawMessage) (bindingOptions, error) {
	requested := bindingParameters{Access: readWrite}
	if err := decode(parameters, bindingSchema, &requested); err != nil {
		return bindingOptions{}, badParameters(err)
	}
	seconds, err := parseDuration("lifetime", requested.Lifetime, time.Second)
	if err != nil {
		return bindingOptions{}, badParameters(err)
	}
	return bindingOptions{requested.Access, seconds}, nil
}

func badParameters(err error) error { return osb.Errorf(osb.Refused, "bad parameters: %v", err) }

// Catalog lists the one service and its plans. It needs no server.
func (p *Provider) Catalog(context.Context, osb.CatalogRequest) (osb.Catalog, error) {
	service := osb.Service{
		ID: p.config.service.ID, Name: p.config.service.Name, Description: p.config.service.Description,
		Tags:     []string{"postgresql", "sql", "database"},
		Bindable: true, PlanUpdateable: true, InstancesRetrievable: true, BindingsRetrievable: true,
		Metadata: json.RawMessage(`{"displayName": "PostgreSQL", "documentationUrl": "https://www.postgresql.org/docs/"}`),
	}
	for _, plan := range p.config.plans {
		metadata, err := json.Marshal(planMetadata{
			Bullets: plan.limits.bullets(), Costs: plan.costs, BindingLifetime: formatDuration(plan.limits.BindingSeconds, time.Second),
		})
		if err != nil {
			return osb.Catalog{}, err
		}
		schema := osb.Schema{Parameters: json.RawMessage(plan.instanceSchema())}
		service.Plans = append(service.Plans, osb.Plan{
			ID: plan.ID, Name: plan.Name, Description: plan.Description, Free: plan.free(), BindingRotatable: true, Metadata: metadata,
			Schemas: osb.Schemas{
				Instance: osb.InstanceSchemas{Create: schema, Update: schema},
				Binding:  osb.BindingSchemas{Create: osb.Schema{Parameters: json.RawMessage(bindingSchema)}},
			},
		})
	}
	return osb.Catalog{Services: []osb.Service{service}}, nil
}

type planMetadata struct {
	Bullets []string `json:"bullets"`
	Costs   []cost   `json:"costs,omitempty"`
	// BindingLifetime is a Go duration. It lets a client say, before it binds, that the credentials will expire.
	BindingLifetime string `json:"bindingLifetime,omitempty"`
}

// free returns false for a plan with a price, and otherwise nil, which a catalog reads as true.
func (p plan) free() *bool {
	for _, c := range p.costs {
		for _, amount := range c.Amount {
			if amount > 0 {
				return new(false)
			}
		}
	}
	return nil
}

func (l limits) bullets() []string {
	bullets := []string{fmt.Sprintf("%d connections", l.Connections)}
	if l.StatementMillis > 0 {
		bullets = append(bullets, "Statements time out after "+formatDuration(l.StatementMillis, time.Millisecond))
	}
	if l.BindingSeconds > 0 {
		bullets = append(bullets, "Logins last "+formatDuration(l.BindingSeconds, time.Second))
	}
	return bullets
}

func (c Config) planByID(id string) (plan, bool) {
	if at := slices.IndexFunc(c.plans, func(p plan) bool { return p.ID == id }); at >= 0 {
		return c.plans[at], true
	}
	return plan{}, false
}

// findPlan returns the plan that a request names.
func (c Config) findPlan(serviceID, planID, maintenanceVersion string) (plan, error) {
	p, ok := c.planByID(planID)
	switch {
	case !ok || serviceID != c.service.ID:
		return p, osb.Errorf(osb.Refused, "the catalog has no plan %.100q of service %.100q; fetch it again, and choose one of its plans", planID, serviceID)
	case maintenanceVersion != "":
		return p, &osb.Error{Kind: osb.Refused, Code: osb.CodeMaintenanceInfoConflict, Description: "the plan has no maintenance_info; leave it out"}
	}
	return p, nil
}

// checkBindIDs refuses a bind that names a service or a plan that the catalog lacks, unless that is the instance's own
// plan. The id of a removed plan's service is not stored, so it cannot be checked.
func (c Config) checkBindIDs(req osb.BindRequest, in instance) error {
	// A rotation may leave out both ids.
	planID := cmp.Or(req.PlanID, in.planID)
	if _, listed := c.planByID(planID); !listed && planID == in.planID {
		return nil
	}
	_, err := c.findPlan(cmp.Or(req.ServiceID, c.service.ID), planID, "")
	return err
}
