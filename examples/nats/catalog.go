package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/chandler-catalog/chandler/osb"
)

// Ids are for ever: platforms store them, and take a new id for a new service or plan.
const serviceID = "6f1c0f0e-8a54-4d0b-9d3e-2b7a41c5e901"

const mib = 1 << 20

type plan struct {
	id, name, title    string
	memoryMiB, diskMiB uint32
	streams            int
	dollarsPerMonth    int
}

var plans = []plan{
	{id: "0b9d6a52-3c17-4e88-a1f4-7d20c6b3e911", name: "small", title: "Small", memoryMiB: 4, diskMiB: 32, streams: 3},
	{id: "c4e27f90-51ab-4f36-8c0d-94e8a7d1f922", name: "medium", title: "Medium", memoryMiB: 16, diskMiB: 128, streams: 10, dollarsPerMonth: 5},
	{id: "7a38b1dc-e964-42c5-b7a9-15f03c8e6d33", name: "large", title: "Large", memoryMiB: 64, diskMiB: 512, streams: 50, dollarsPerMonth: 20},
}

type instanceParameters struct {
	MaxStreams int `json:"maxStreams,omitempty"`
}

// schema describes instanceParameters. The catalog publishes the very schema that requests are checked with.
func (p plan) schema() string {
	return fmt.Sprintf(`{
		"$schema": "http://json-schema.org/draft-04/schema#",
		"type": "object",
		"additionalProperties": false,
		"properties": {
			"maxStreams": {
				"description": "How many streams the account may have. The default is the most that the plan allows.",
				"type": "integer", "minimum": 1, "maximum": %d
			}
		}
	}`, p.streams)
}

type bindingParameters struct {
	SubscribeOnly bool `json:"subscribeOnly,omitempty"`
}

const bindingSchema = `{
	"$schema": "http://json-schema.org/draft-04/schema#",
	"type": "object",
	"additionalProperties": false,
	"properties": {
		"subscribeOnly": {
			"description": "Forbid publishing, and with it requests and the JetStream API.",
			"type": "boolean", "default": false
		}
	}
}`

// Catalog lists the one service and its plans.
func (*Provider) Catalog(context.Context, osb.CatalogRequest) (osb.Catalog, error) {
	service := osb.Service{
		ID: serviceID, Name: "nats", Description: "A NATS account with JetStream",
		Tags:     []string{"nats", "messaging", "streaming"},
		Bindable: true, PlanUpdateable: true, InstancesRetrievable: true, BindingsRetrievable: true,
		Metadata: json.RawMessage(`{
			"displayName": "NATS",
			"longDescription": "Publish, subscribe and keep streams, in an account that no other tenant can see.",
			"providerDisplayName": "Chandler examples",
			"documentationUrl": "https://docs.nats.io"
		}`),
	}
	for _, p := range plans {
		schema := osb.Schema{Parameters: json.RawMessage(p.schema())}
		service.Plans = append(service.Plans, osb.Plan{
			ID: p.id, Name: p.name,
			Description:      fmt.Sprintf("Up to %d streams in %d MiB of disk and %d MiB of memory", p.streams, p.diskMiB, p.memoryMiB),
			Free:             new(p.dollarsPerMonth == 0),
			BindingRotatable: true,
			Schemas: osb.Schemas{
				Instance: osb.InstanceSchemas{Create: schema, Update: schema},
				Binding:  osb.BindingSchemas{Create: osb.Schema{Parameters: json.RawMessage(bindingSchema)}},
			},
			Metadata: fmt.Appendf(nil, `{
				"displayName": %q,
				"bullets": ["%d streams", "%d MiB of disk", "%d MiB of memory"],
				"costs": [{"amount": {"usd": %d}, "unit": "MONTHLY"}]
			}`, p.title, p.streams, p.diskMiB, p.memoryMiB, p.dollarsPerMonth),
		})
	}
	return osb.Catalog{Services: []osb.Service{service}}, nil
}

func findPlan(ref osb.Ref) (plan, error) {
	for _, p := range plans {
		if ref.ServiceID == serviceID && ref.PlanID == p.id {
			return p, nil
		}
	}
	return plan{}, osb.Errorf(osb.Refused, "the catalog has no plan %q of service %q; fetch it again", ref.PlanID, ref.ServiceID)
}

// decode checks parameters against a schema, and sets the fields that they name.
// A platform may check them too, but the duty is the broker's.
func decode[T instanceParameters | bindingParameters](parameters json.RawMessage, schema string, into *T) error {
	if len(parameters) == 0 {
		return nil
	}
	const name = "urn:nats:parameters"
	compiler := jsonschema.NewCompiler()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	if err != nil {
		return err
	}
	if err := compiler.AddResource(name, document); err != nil {
		return err
	}
	compiled, err := compiler.Compile(name)
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(string(parameters)))
	if err == nil {
		err = compiled.Validate(value)
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		var faults []string
		for _, cause := range invalid.Causes {
			faults = append(faults, cause.Error())
		}
		return osb.Errorf(osb.Refused, "bad parameters: %s", strings.Join(faults, "; "))
	}
	if err == nil {
		err = json.Unmarshal(parameters, into)
	}
	if err != nil {
		return osb.Errorf(osb.Refused, "bad parameters: %v", err)
	}
	return nil
}
