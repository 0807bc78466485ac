package validate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// knownParameters are an object's parameters, as far as its manifest shows them. Secrets and ConfigMaps are never read: CI
// seldom has the right to, and those in a repository are often encrypted.
type knownParameters struct {
	parameters.Set
	object  *object
	sources []v1.ParameterSource
	// inline holds what the manifest itself sets, and passwords the pointers of those values that are passwords.
	inline    rawjson.Object
	passwords []string
}

// merge merges the inline parameters with a stand-in for each source that has a path. It reports false on an error.
func merge(o *object, inline *runtime.RawExtension, from []v1.ParameterSource) (knownParameters, bool) {
	var sources []parameters.Source
	for i, source := range from {
		if source.Path != "" {
			sources = append(sources, parameters.Source{Name: fmt.Sprintf("spec.parametersFrom[%d]", i), Secret: true, Path: source.Path, Data: []byte("?")})
		}
	}
	set, err := parameters.Merge(rawOf(inline), sources)
	if err != nil {
		o.fail(stepsOfMessage(err.Error()), "%v", err)
	}
	return knownParameters{Set: set, object: o, sources: from, inline: rawjson.ObjectOf(rawOf(inline))}, err == nil
}

func stepsOfMessage(message string) []string {
	if rest, ok := strings.CutPrefix(message, "spec.parametersFrom["); ok {
		index, _, _ := strings.Cut(rest, "]")
		return spec("parametersFrom", index, "path")
	}
	return spec("parameters")
}

func rawOf(inline *runtime.RawExtension) []byte {
	if inline == nil {
		return nil
	}
	return inline.Raw
}

func (g *knownParameters) addDefaults(defaults json.RawMessage) bool {
	var err error
	if g.Set, err = g.WithDefaults(defaults); err != nil {
		g.object.fail(spec("parameters"), "%v", err)
	}
	return err == nil
}

// checkCreate checks the parameters that an order or a bind would send, against that schema of the plan's.
func (g *knownParameters) checkCreate(plan *v1.ServicePlan, schema string) {
	g.reportPasswords(forms.FromSchema(schema))
	if err := g.CheckIntact(nil); err != nil {
		g.object.fail(spec("parameters"), "%v", err)
	}
	g.reportViolations(plan, catalog.CheckParameters(schema, g.JSON(), g.isHidden))
}

// reportPasswords warns of each password that the manifest holds.
func (g *knownParameters) reportPasswords(form forms.Field) {
	g.passwords = form.Passwords(g.inline)
	for _, pointer := range g.passwords {
		g.object.warn(append(spec("parameters"), rawjson.Keys(pointer)...),
			"parameter %s holds a password, which anyone who can read this object can see; move it to a Secret that spec.parametersFrom names", pointer)
	}
}

// isHidden reports whether a finding must not show the value at a pointer.
func (g *knownParameters) isHidden(pointer string) bool {
	return g.IsSecret(pointer) || slices.Contains(g.passwords, pointer)
}

// reportViolations reports each violation of a plan's schema on its line, unless a source that was not read could resolve it.
func (g *knownParameters) reportViolations(plan *v1.ServicePlan, schemaErr error) {
	violations, _ := errors.AsType[catalog.FaultsError](schemaErr)
	for _, fault := range violations {
		var pointer string
		var steps []string
		if strings.HasPrefix(fault, "/") {
			pointer, _, _ = strings.Cut(fault, " ")
			steps = rawjson.Keys(pointer)
		}
		if !strings.HasPrefix(fault, pointer+" is not allowed") && g.sourceCouldResolve(pointer, steps, fault) {
			continue
		}
		if pointer != "" {
			fault = "parameter " + fault
		}
		if path := append(spec("parameters"), steps...); rules.EnforcesSchemas(plan) {
			g.object.fail(path, "%s", fault)
			g.object.report.caveat(rules.SchemaAdvice)
		} else {
			g.object.warn(path, "%s; it is sent anyway, since the broker's spec.schemaValidation is Warn", fault)
		}
	}
}

func (g *knownParameters) sourceCouldResolve(pointer string, steps []string, fault string) bool {
	return slices.ContainsFunc(g.sources, func(source v1.ParameterSource) bool {
		if source.Path == "" {
			return g.canGrowAt(steps)
		}
		// Whatever the source holds, it is a string.
		return strings.HasPrefix(source.Path+"/", pointer+"/") && !strings.HasPrefix(fault, pointer+" must be of type")
	})
}

// canGrowAt reports whether merging in an object could change the value at a path.
func (g *knownParameters) canGrowAt(steps []string) bool {
	members := g.Values
	for _, step := range steps {
		value, ok := members[step]
		if members = nil; !ok {
			return true
		}
		if json.Unmarshal(value, &members) != nil || members == nil {
			return false
		}
	}
	return true
}

// checkUpdate checks the parameters that an update would send.
func (g *knownParameters) checkUpdate(plan *v1.ServicePlan, existing *v1.ServiceInstance, defaults json.RawMessage) {
	before, err := parameters.Merge(rawOf(existing.Spec.Parameters), nil)
	if err == nil {
		before, err = before.WithDefaults(defaults)
	}
	// The cluster's spec shows what the broker has only while the instance is ready, and only for inline parameters.
	known := err == nil && actions.StateOf(existing).Phase == actions.Ready
	unchanged := func(name string) bool {
		if len(g.sources)+len(existing.Spec.ParametersFrom) > 0 && (before.Values[name] == nil || bytes.HasPrefix(g.Values[name], []byte("{"))) {
			return true
		}
		return g.IsSecret(parameters.Pointer(name)) || bytes.Equal(before.Values[name], g.Values[name])
	}
	g.reportPasswords(forms.ForUpdate(plan.Spec.Schemas))
	if err := g.CheckIntact(unchanged); err != nil {
		g.object.fail(spec("parameters"), "%v", err)
	}
	send, refused := rules.ParametersToUpdate(plan, g.Set, func(name string) bool { return !known || unchanged(name) })
	for _, name := range refused {
		g.object.fail(spec("parameters", name), "plan %q does not allow parameter %s to change once the service exists", plan.Spec.Name, parameters.Pointer(name))
	}
	if !known || slices.ContainsFunc(slices.Collect(maps.Keys(g.Values)), func(name string) bool { return !unchanged(name) }) {
		g.reportViolations(plan, catalog.CheckUpdateParameters(plan.Spec.Schemas.Update, send.JSON(), g.isHidden))
	}
}
