package migrate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// plan returns an old plan in Chandler's form, as far as checking parameters needs it, or nil if it is not known.
func (e entries) plan(key entryKey) *v1.ServicePlan {
	entry, known := e[key]
	if !known {
		return nil
	}
	classKey := entryKey{classKind, key.namespace, cmp.Or(entry.ClusterServiceClassRef.Name, entry.ServiceClassRef.Name)}
	classID, _ := e.id(classKey) // An id that is not known matches no instance.
	return &v1.ServicePlan{Spec: v1.ServicePlanSpec{
		CatalogEntry: v1.CatalogEntry{ID: entry.ExternalID, Name: entry.ExternalName},
		Class:        v1.CatalogEntry{ID: classID, Name: e[classKey].ExternalName},
		Schemas:      v1.PlanSchemas{Create: compact(entry.CreateSchema), Update: compact(entry.UpdateSchema), Bind: compact(entry.BindSchema)},
	}}
}

func compact(schema json.RawMessage) string {
	var out bytes.Buffer
	_ = json.Compact(&out, schema) // An absent schema leaves it empty.
	return out.String()
}

// findPlan returns the first plan that a converted spec names, or nil. A spec may leave out the plan if its class has only one.
func findPlan(plans []*v1.ServicePlan, spec v1.ServiceInstanceSpec) *v1.ServicePlan {
	found := slices.DeleteFunc(slices.Clone(plans), func(plan *v1.ServicePlan) bool {
		return !rules.Names(spec.Class, plan.Spec.Class) || spec.Plan != "" && !rules.Names(spec.Plan, plan.Spec.CatalogEntry)
	})
	if len(found) == 0 || spec.Plan == "" && len(found) > 1 {
		return nil
	}
	return found[0]
}

// A review is the parameters of an old instance or binding, to be compared with what Chandler requires of them.
type review struct {
	binding bool
	// plan is nil if it is not known.
	plan   *v1.ServicePlan
	inline json.RawMessage
	all    parameters.Set
	// partial means that all lacks the values from Secrets.
	partial bool
}

// reviewParameters notes what Service Catalog let pass and Chandler does not, and the passwords that an old spec shows.
func (c *converter) reviewParameters(r review) {
	var schemas v1.PlanSchemas
	if r.plan != nil {
		schemas = r.plan.Spec.Schemas
	}
	schema := schemas.Create
	if r.binding {
		schema = schemas.Bind
	}
	passwords := forms.FromSchema(schema).Passwords(rawjson.ObjectOf(r.inline))
	for _, pointer := range passwords {
		c.note("spec.parameters", "%s holds a password, which anyone who can read the object can see; move it to a Secret that spec.parametersFrom names", pointer)
	}
	if err := r.all.CheckIntact(nil); err != nil {
		c.note("spec.parameters", "Chandler will not send these in a new request: %v", err)
	}
	if !rules.EnforcesSchemas(r.plan) {
		return
	}
	hidden := func(pointer string) bool { return r.all.IsSecret(pointer) || slices.Contains(passwords, pointer) }
	faults := r.faults(catalog.CheckParameters(schema, r.all.JSON(), hidden))
	if len(faults) == 0 && !r.binding {
		send, _ := rules.ParametersToUpdate(r.plan, r.all, func(string) bool { return true })
		faults = r.faults(catalog.CheckUpdateParameters(schemas.Update, send.JSON(), hidden))
	}
	if len(faults) > 0 {
		c.note("spec.parameters", "they do not fit the schema of plan %q (%v). Service Catalog sent them unchecked, and Chandler will refuse to. Correct them; or, %s",
			r.plan.Spec.Name, faults, rules.SchemaAdvice)
	}
}

// faults returns the faults of a schema check, less those that a Secret which was not read could cure.
func (r review) faults(checked error) catalog.FaultsError {
	faults, _ := errors.AsType[catalog.FaultsError](checked)
	return slices.DeleteFunc(faults, func(fault string) bool { return r.partial && strings.Contains(fault, " is required") })
}
