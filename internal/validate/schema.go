package validate

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/chandler-catalog/chandler/charts"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// A kindSchema validates objects of one kind with the API server's own code, in the server's order.
type kindSchema struct {
	structure *structural.Structural
	values    validation.SchemaValidator
	// rules are compiled on first use, which takes a while.
	rules func() *cel.Validator
}

// schemas holds the embedded CRDs, by kind.
var schemas = sync.OnceValues(func() (map[string]kindSchema, error) {
	files, err := fs.Glob(charts.CRDs, charts.CRDFiles)
	if err != nil {
		return nil, err
	}
	all := map[string]kindSchema{}
	for _, file := range files {
		data, err := charts.CRDs.ReadFile(file)
		if err != nil {
			return nil, err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err = yaml.Unmarshal(data, &crd); err == nil {
			all[crd.Spec.Names.Kind], err = newKindSchema(crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the embedded %s: %w", file, err)
		}
	}
	return all, nil
})

func newKindSchema(source *apiextensionsv1.JSONSchemaProps) (s kindSchema, err error) {
	var props apiextensions.JSONSchemaProps
	if err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(source, &props, nil); err != nil {
		return s, err
	}
	if s.structure, err = structural.NewStructural(&props); err != nil {
		return s, err
	}
	s.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(s.structure, true, celconfig.PerCallLimit) })
	s.values, _, err = validation.NewSchemaValidator(&props)
	return s, err
}

// check reports what a strict create would refuse. It returns the object as it would be stored, or nil if it reported
// anything. That includes an unknown field: the server could just drop it, but the later checks would then mislead.
func (s kindSchema) check(ctx context.Context, o *object) map[string]any {
	var written map[string]any
	if err := json.Unmarshal(o.JSON, &written); err != nil {
		o.fail(nil, "%v", err)
		return nil
	}
	body := runtime.DeepCopyJSON(written)
	meta, _, unknown, err := objectmeta.GetObjectMetaWithOptions(body, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	var faults field.ErrorList
	if err != nil {
		o.fail([]string{"metadata"}, "metadata has a value of the wrong type; labels and annotations are text, so put numbers and true in quotes: %v", err)
	} else {
		faults = checkMetadata(meta, o.Namespace)
	}
	unknown = append(unknown, pruning.PruneWithOptions(body, s.structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	for _, path := range unknown {
		steps := stepsTo(written, path)
		o.fail(steps, "unknown field %s%s", path, s.hint(steps))
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(body, s.structure)
	defaulting.Default(body, s.structure)
	delete(body, "status")

	faults = slices.Concat(faults, validation.ValidateCustomResource(nil, body, s.values), listtype.ValidateListSetsAndMaps(nil, s.structure, body))
	if !slices.ContainsFunc(faults, preventsCELRules) {
		violations, _ := s.rules().Validate(ctx, nil, s.structure, body, nil, celconfig.RuntimeCELCostBudget)
		faults = append(faults, violations...)
	}
	for _, fault := range faults {
		o.fail(stepsTo(written, fault.Field), "%s", describeError(fault))
	}
	if err != nil || len(unknown)+len(faults) > 0 {
		return nil
	}
	return body
}

func checkMetadata(meta *metav1.ObjectMeta, namespace string) field.ErrorList {
	if meta == nil {
		meta = &metav1.ObjectMeta{}
	}
	if meta.Namespace = namespace; meta.Name == "" && meta.GenerateName != "" {
		meta.Name = meta.GenerateName + "x"
	}
	return metavalidation.ValidateObjectMeta(meta, true, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
}

func preventsCELRules(fault *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, fault.Type)
}

// describeError formats a field error without its value, which may be a URL with a password.
func describeError(fault *field.Error) string {
	if _, rule, ok := strings.Cut(fault.Detail, " in body "); ok {
		if wanted, _, mistyped := strings.Cut(rule, `: "`); mistyped && fault.Type == field.ErrorTypeTypeInvalid {
			if rule = wanted; strings.HasSuffix(rule, "string") {
				rule += "; text that looks like a number or a boolean needs quotes"
			}
		}
		return fault.Field + " " + rule
	}
	// A rule that cannot be evaluated, as on a duration that does not parse, quotes the failure first.
	if _, rule, ok := strings.Cut(fault.Detail, " evaluating rule: "); ok {
		return fault.Field + ": " + rule
	}
	switch fault.Type {
	case field.ErrorTypeRequired:
		return fault.Field + " is required"
	case field.ErrorTypeDuplicate:
		return fault.Field + " repeats an earlier item"
	default:
		return fault.Field + ": " + fault.Detail
	}
}

// hint suggests what an unknown field was meant to be.
func (s kindSchema) hint(steps []string) string {
	if len(steps) == 0 {
		return ""
	}
	parent, name := s.structure, steps[len(steps)-1]
	for _, step := range steps[:len(steps)-1] {
		if inner, ok := parent.Properties[step]; ok {
			parent = &inner
		} else if parent = parent.Items; parent == nil {
			return ""
		}
	}
	known := slices.Sorted(maps.Keys(parent.Properties))
	if steps[0] == "metadata" {
		known = []string{"annotations", "finalizers", "labels", "name", "namespace"}
	}
	if _, ok := s.structure.Properties["spec"].Properties[name]; ok && len(steps) == 1 {
		return "; indent it below spec"
	}
	if suggestion := catalog.Suggestion(name, known); suggestion != "." {
		return suggestion
	}
	return "; the fields here are " + strings.Join(known, ", ")
}

// stepsTo splits a path such as spec.restart[0].name, as far as it exists. A key may hold dots and
// brackets itself, so the object decides where each step ends.
func stepsTo(value any, path string) (steps []string) {
	for path != "" {
		children := map[string]any{}
		switch parent := value.(type) {
		case map[string]any:
			children = parent
		case []any:
			for i, item := range parent {
				children[strconv.Itoa(i)] = item
			}
		}
		step, found := "", false
		for key := range children {
			if rest, ok := strings.CutPrefix(path, key); ok && len(key) > len(step) && (rest == "" || strings.ContainsAny(rest[:1], ".[]")) {
				step, found = key, true
			}
		}
		if !found {
			break
		}
		steps, value, path = append(steps, step), children[step], strings.TrimLeft(path[len(step):], ".[]")
	}
	return steps
}
