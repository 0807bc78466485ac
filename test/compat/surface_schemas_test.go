package compat

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// A schema is the part of JSON Schema that CRDs and the chart's values have in common.
type schema struct {
	Type                 typeNames         `json:"type"`
	Enum                 []json.RawMessage `json:"enum"`
	Required             []string          `json:"required"`
	Properties           map[string]schema `json:"properties"`
	Items                *schema           `json:"items"`
	AdditionalProperties mapValues         `json:"additionalProperties"`
	Ref                  string            `json:"$ref"`
	Definitions          map[string]schema `json:"definitions"`
}

// typeNames is written as one name or as a list.
type typeNames []string

func (n *typeNames) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = []byte("[" + string(data) + "]")
	}
	return json.Unmarshal(data, (*[]string)(n))
}

// mapValues is written as a schema or as a boolean, which describes no value.
type mapValues struct{ values *schema }

func (m *mapValues) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return nil
	}
	return json.Unmarshal(data, &m.values)
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	must(t, yaml.Unmarshal(text, &value))
	return value
}

// addSchema adds a field and all that is below it.
func (s surface) addSchema(path string, field, root schema) {
	if name, ok := strings.CutPrefix(field.Ref, "#/definitions/"); ok {
		field = root.Definitions[name]
	}
	if len(field.Type) == 0 {
		s.add(path, hasType+anything)
	}
	for _, name := range field.Type {
		s.add(path, hasType+name)
	}
	if len(field.Enum) == 0 {
		s.add(path, hasValue+anything)
	}
	for _, value := range field.Enum {
		s.add(path, hasValue+string(value))
	}
	for name, property := range field.Properties {
		if !slices.Contains(field.Required, name) {
			s.add(path+"."+name, "is optional")
		}
		s.addSchema(path+"."+name, property, root)
	}
	if field.Items != nil {
		s.addSchema(path+"[]", *field.Items, root)
	}
	if values := field.AdditionalProperties.values; values != nil {
		s.addSchema(path+".*", *values, root)
	}
}

func listChartValues(t *testing.T, b build) surface {
	s, root := surface{}, decode[schema](t, readFile(t, b.file("charts/chandler/values.schema.json")))
	s.addSchema("value ", root, root)
	return s
}

func listKinds(t *testing.T, b build) surface {
	s := surface{}
	files, err := filepath.Glob(b.file("charts/chandler/files/crd/*.yaml"))
	must(t, err)
	for _, file := range files {
		crd := decode[apiextensionsv1.CustomResourceDefinition](t, readFile(t, file))
		names := crd.Spec.Names
		s.add(names.Kind, "is served as "+crd.Name, "has the scope "+string(crd.Spec.Scope))
		for _, name := range names.ShortNames {
			s.add(names.Kind, "has the short name "+name)
		}
		for _, category := range names.Categories {
			s.add(names.Kind, "is in the category "+category)
		}
		for _, version := range crd.Spec.Versions {
			if version.Served {
				s.addVersion(t, names.Kind+" "+version.Name, version)
			}
		}
	}
	return s
}

func (s surface) addVersion(t *testing.T, kind string, version apiextensionsv1.CustomResourceDefinitionVersion) {
	for _, field := range version.SelectableFields {
		s.add(kind, "can be selected by "+field.JSONPath)
	}
	for _, column := range version.AdditionalPrinterColumns {
		s.add(kind, "has the column "+column.Name)
	}
	text, err := json.Marshal(version.Schema.OpenAPIV3Schema)
	must(t, err)
	root := decode[schema](t, text)
	s.addSchema(kind+" ", root, root)
}
