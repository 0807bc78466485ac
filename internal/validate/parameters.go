package validate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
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
}

// merge merges the inline parameters with an empty string for each source that has a path. It reports false on an error.
func merge(o *object, inline *runtime.RawExtension, from []v1.ParameterSource) (knownParameters, bool) {
	var sources []parameters.Source
	for i, source := range from {
		if source.Path != "" {
			sources = append(sources, parameters.Source{Name: fmt.Sprintf("spec.parametersFrom[%d]", i), Secret: true, Path: source.Path})
		}
	}
	set, err := parameters.Merge(rawOf(inline), sources)
	if err != nil {
		o.fail(stepsOfMessage(err.Error()), "%v", err)
	}
	return knownParameters{set, o, from}, err == nil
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

var unescapeToken = strings.NewReplacer("~1", "/", "~0", "~")

// reportViolations reports each violation of a schema on its line, unless a source that was not read could resolve it.
func (g *knownParameters) reportViolations(schemaErr error) {
	violations, ok := errors.AsType[catalog.FaultsError](schemaErr)
	if !ok {
		return
	}
	for _, fault := range violations {
		var pointer string
		var steps []string
		if strings.HasPrefix(fault, "/") {
			pointer, _, _ = strings.Cut(fault, " ")
			for _, token := range strings.Split(pointer, "/")[1:] {
				steps = append(steps, unescapeToken.Replace(token))
			}
		}
		if !strings.HasPrefix(fault, pointer+" is not allowed") && g.sourceCouldResolve(pointer, steps, fault) {
			continue
		}
		if pointer != "" {
			fault = "parameter " + fault
		}
		g.object.fail(append(spec("parameters"), steps...), "%s", fault)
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
		return g.IsSecret(parameters.Pointer(name)) || sameJSON(before.Values[name], g.Values[name])
	}
	send, refused := rules.UpdateParameters(plan.Spec.Schemas.Update, g.Set, func(name string) bool { return !known || unchanged(name) })
	for _, name := range refused {
		g.object.fail(spec("parameters", name), "plan %q does not allow parameter %s to change once the service exists", plan.Spec.Name, parameters.Pointer(name))
	}
	if !known || slices.ContainsFunc(slices.Collect(maps.Keys(g.Values)), func(name string) bool { return !unchanged(name) }) {
		g.reportViolations(catalog.CheckUpdateParameters(plan.Spec.Schemas.Update, send.JSON(), send.IsSecret))
	}
}

func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
