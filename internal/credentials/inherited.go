package credentials

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/osb"
)

// Inherited is a Secret that another controller rendered. It stands in for a reply that nobody kept.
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

// render returns the very bytes that were inherited, with only the later edits of the spec applied.
func (in *Inherited) render(spec v1.BindingSecret) (Rendered, error) {
	omitted := func(key string) bool { return slices.Contains(spec.Omit, key) && !slices.Contains(in.Omit, key) }
	data, templates := map[string][]byte{}, maps.Clone(spec.Template)
	for key, value := range in.Data {
		if _, made := spec.Template[key]; made || !omitted(key) && !omitted(omitAll) {
			data[key] = append([]byte{}, value...)
		}
	}
	maps.DeleteFunc(templates, func(key string, t v1.SecretTemplate) bool {
		applied, was := in.Template[key]
		return was && applied == t
	})
	if spec.Type != "" {
		data[typeKey] = []byte(spec.Type)
	}
	if err := addTemplates(data, templates, in.Reply()); err != nil {
		return Rendered{}, err
	}
	return Rendered{Data: data, Type: in.Type}, checkSize(data)
}
