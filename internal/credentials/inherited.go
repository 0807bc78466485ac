package credentials

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/osb"
)

// Inherited is a Secret that Service Catalog rendered. It is used in place of the broker's reply, which was not kept.
type Inherited struct {
	Type corev1.SecretType `json:"type"`
	Data map[string][]byte `json:"data"`
	// Template and Omit are in Data already, and must not be applied twice.
	Template map[string]v1.SecretTemplate `json:"template,omitempty"`
	Omit     []string                     `json:"omit,omitempty"`
}

// Reply returns the Secret's keys as credentials.
func (in *Inherited) Reply() osb.Binding {
	values := map[string]string{}
	for key, value := range in.Data {
		values[key] = string(value)
	}
	encoded, _ := json.Marshal(values) // Strings always encode.
	return osb.Binding{Credentials: encoded}
}

// render returns the inherited data unchanged, except for the edits made to the spec since the migration.
func (in *Inherited) render(spec v1.BindingSecret, source Source) (Rendered, error) {
	data, made := map[string][]byte{}, spec.Template
	spec.Template = maps.Clone(made)
	maps.DeleteFunc(spec.Template, func(key string, t v1.SecretTemplate) bool {
		applied, was := in.Template[key]
		return was && sameTransform(applied, t)
	})
	asKeys := cmp.Or(spec.Format, v1.FormatKeys) == v1.FormatKeys
	omitted := func(key string) bool { return slices.Contains(spec.Omit, key) && !slices.Contains(in.Omit, key) }
	for key, value := range in.Data {
		if _, ok := made[key]; ok || asKeys && !omitted(key) && !omitted(omitAll) {
			data[key] = append([]byte{}, value...)
		}
	}
	if spec.Type != "" {
		data[typeKey] = []byte(spec.Type)
	}
	if asKeys {
		// Only the templates are left to render.
		spec.Omit = []string{omitAll, typeKey, providerKey}
	}
	source.Inherited, source.Borrowed = nil, nil
	later, err := Render(spec, source)
	if err != nil {
		return Rendered{}, err
	}
	maps.Copy(data, later.Data)
	return Rendered{Data: data, Type: in.Type}, checkSize(data)
}
