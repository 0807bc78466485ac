// Package credentials turns a broker's reply into the data of a Secret. It does no I/O, and no
// error or warning from it holds the value of a credential.
package credentials

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	typeKey     = "type"
	providerKey = "provider"
	jsonKey     = "credentials.json"
	vcapKey     = "VCAP_SERVICES"
	omitAll     = "*"
	maxWarnings = 8
)

// Source is all that a Secret is made from, besides the binding's spec.
type Source struct {
	Reply osb.Binding
	// Inherited is set for a migrated binding, and is used in place of Reply.
	Inherited *Inherited
	// Borrowed holds keys that a migrated binding keeps beside the broker's credentials.
	Borrowed map[string][]byte
	// The names of the things that the reply came from.
	Binding, Instance, Broker, Class, Plan string

	InstanceID string
	Tags       []string
	// Existing is the binding's Secret, or nil if it has never had one. It has only a type if it was deleted or is being renamed.
	Existing *corev1.Secret
}

// Rendered is the content of a Secret.
type Rendered struct {
	// Data has no nil value.
	Data map[string][]byte
	// Type is the type to create the Secret with.
	Type corev1.SecretType
	// Warnings name the credentials that are not under their own name.
	Warnings []string
}

// Render returns the credentials in the spec's format, plus the servicebinding.io keys and the spec's templates.
func Render(spec v1.BindingSecret, source Source) (Rendered, error) {
	if source.Inherited != nil {
		return source.Inherited.render(spec, source)
	}
	if len(spec.Template) > 0 {
		defer memlimit.LockDecoding()()
	} else {
		defer memlimit.LockDecodingIfLarge(len(source.Reply.Credentials))()
	}
	values := map[string]json.RawMessage{}
	if raw := source.Reply.Credentials; len(raw) > 0 && json.Unmarshal(raw, &values) != nil {
		return Rendered{}, errors.New("the credentials are not a JSON object")
	}
	if values == nil {
		values = map[string]json.RawMessage{}
	}
	kind := cmp.Or(spec.Type, defaultKind(values, source))
	omitted := func(name string) bool { return slices.Contains(spec.Omit, name) }
	maps.DeleteFunc(values, func(name string, _ json.RawMessage) bool { return omitted(name) })

	data := map[string][]byte{typeKey: []byte(kind), providerKey: []byte(source.Broker)}
	var renamed []renamedKey
	var err error
	switch {
	case omitted(omitAll):
	case spec.Format == v1.FormatJSON:
		data[jsonKey], err = encode(values)
	case spec.Format == v1.FormatVCAP:
		data[vcapKey], err = vcap(values, source)
	default:
		renamed = addKeys(data, values)
	}
	if err != nil {
		return Rendered{}, err
	}
	for key, value := range source.Borrowed {
		if !omitted(omitAll) && (key != typeKey || spec.Type == "") {
			data[key] = append([]byte{}, value...)
		}
	}
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return omitted(key) })
	renamed = slices.DeleteFunc(renamed, func(m renamedKey) bool { return omitted(m.key) })

	if err := addTemplates(data, spec.Template, source.Reply); err != nil {
		return Rendered{}, err
	}
	if err := checkSize(data); err != nil {
		return Rendered{}, err
	}
	return Rendered{Data: data, Type: secretType(kind), Warnings: warningsOf(renamed)}, nil
}

func checkSize(data map[string][]byte) error {
	total, largest := 0, ""
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if total += len(key) + len(data[key]); len(data[key]) > len(data[largest]) {
			largest = key
		}
	}
	if total > corev1.MaxSecretSize {
		return fmt.Errorf("it would hold %d bytes, past the limit of 1 MiB; the largest key is %q. Leave some out with spec.secret.omit", total, largest)
	}
	return nil
}

func warningsOf(renamed []renamedKey) []string {
	var warnings []string
	for _, m := range renamed[:min(len(renamed), maxWarnings)] {
		warnings = append(warnings, fmt.Sprintf("credential %.64q is under the key %q, because %s", m.name, m.key, m.why))
	}
	if more := len(renamed) - maxWarnings; more > 0 {
		warnings = append(warnings, fmt.Sprintf("%d more credentials are not under their own name", more))
	}
	return warnings
}

// vcap returns the document that Cloud Foundry would give an application with this one binding.
// It has no log drain or volume, since Chandler applies neither.
func vcap(values map[string]json.RawMessage, source Source) ([]byte, error) {
	type service struct {
		Name         string                     `json:"name"`
		Label        string                     `json:"label"`
		Plan         string                     `json:"plan"`
		Tags         []string                   `json:"tags"`
		InstanceName string                     `json:"instance_name"`
		InstanceGUID string                     `json:"instance_guid"`
		BindingName  string                     `json:"binding_name"`
		Credentials  map[string]json.RawMessage `json:"credentials"`
		VolumeMounts [0]string                  `json:"volume_mounts"`
	}
	return encode(map[string][]service{source.Class: {{
		Name: source.Binding, Label: source.Class, Plan: source.Plan, Tags: append([]string{}, source.Tags...),
		InstanceName: source.Instance, InstanceGUID: source.InstanceID, BindingName: source.Binding, Credentials: values,
	}}})
}

// encode returns compact JSON in which <, > and & stand for themselves.
func encode(value any) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return nil, safeError("the value cannot be written as JSON")
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}
