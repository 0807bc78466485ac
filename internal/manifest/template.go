package manifest

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// IsTemplate reports whether the object is an OpenShift Template.
func (o *Object) IsTemplate() bool {
	return o.Kind == "Template" && (o.APIVersion == "v1" || o.APIVersion == "template.openshift.io/v1")
}

// templateObjects returns the objects of a template. One that cannot be read has only its JSON, since a parameter may
// yet complete it.
func templateObjects(template Object, raw json.RawMessage) (objects []Object) {
	var items []json.RawMessage
	_ = json.Unmarshal(raw, &items) // What is not a list has no objects.
	for i, item := range items {
		o := Object{File: template.File, JSON: item, position: template.position.item("objects", i)}
		if found, err := unpack(o); err == nil {
			objects = append(objects, found...)
		} else {
			objects = append(objects, o)
		}
	}
	return objects
}

// placeholder matches, in JSON, "${{NAME}}", which stands for any value, and ${NAME}, which stands for part of a string.
var placeholder = regexp.MustCompile(`"\$\{\{\w+\}\}"|\$\{\w+\}`)

// HasPlaceholder reports whether text refers to a parameter of a template.
func HasPlaceholder(text string) bool { return placeholder.MatchString(`"` + text + `"`) }

// FillIn returns one of a template's objects as `oc process` would give it with the parameters' own values. unset names the
// parameters that the object needs and that have none, in which case it is returned unchanged.
func (o *Object) FillIn(item Object) (filled Object, unset []string) {
	var template struct {
		Parameters []struct{ Name, Value string }
	}
	_ = json.Unmarshal(o.JSON, &template) // A value of the wrong type counts as unset.
	values := map[string]string{}
	for _, p := range template.Parameters {
		values[p.Name] = p.Value
	}
	filled = Object{File: item.File, position: item.position}
	filled.JSON = placeholder.ReplaceAllFunc(item.JSON, func(match []byte) []byte {
		name := strings.Trim(string(match), `"${}`)
		value, declared := values[name]
		quoted, _ := json.Marshal(value) // Strings always encode.
		switch {
		case !declared:
			return match
		case value == "":
			unset = append(unset, name)
			return match
		case match[0] != '"':
			return quoted[1 : len(quoted)-1]
		case json.Valid([]byte(value)):
			return []byte(value)
		}
		return quoted
	})
	found, err := unpack(filled)
	if err != nil || len(found) != 1 || unset != nil {
		slices.Sort(unset)
		return item, slices.Compact(unset)
	}
	if filled = found[0]; !HasPlaceholder(item.Namespace) {
		filled.Namespace = "" // OpenShift drops a namespace that is not a parameter.
	}
	return filled, nil
}
