package forms

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

// passwordName matches the names that make a string or a number a password. Many plans have no schema that could say so.
var passwordName = regexp.MustCompile(`(?i)(password|passwd|pwd|passphrase|secret|token|(api|private|secret|access)[-_]?key)$`)

// Secret reports whether the field's whole value is kept in a Secret. A list cannot be split, so one password makes all of it secret.
func (f Field) Secret() bool {
	return f.Password || f.Item != nil && slices.ContainsFunc(append(f.Item.All(), *f.Item), Field.Secret)
}

// Passwords returns the pointers of the values in an object that must not be in a spec: each password, and each list
// that can hold one or does. It follows the values, so it finds those that lie deeper than the form's fields.
func (f Field) Passwords(object rawjson.Object) (pointers []string) {
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if member, _ := f.member(name); member.isSecret(object[name]) {
			pointers = append(pointers, member.Pointer)
		} else {
			pointers = append(pointers, member.Passwords(rawjson.ObjectOf(object[name]))...)
		}
	}
	return pointers
}

// isSecret reports whether the whole of a value of this field belongs in a Secret.
func (f Field) isSecret(value json.RawMessage) bool {
	switch kind := typeOf(value); {
	case f.rule.facts().password:
		return true
	case kind == lists:
		item := f.item()
		return f.Item != nil && f.Secret() || slices.ContainsFunc(rawjson.List(value), func(v json.RawMessage) bool {
			return item.isSecret(v) || len(item.Passwords(rawjson.ObjectOf(v))) > 0
		})
	default:
		// A password of digits is a number in JSON and YAML, and where the schema is not enforced it can be of any type.
		return kind&(texts|numbers) != 0 && len(f.Enum) == 0 && passwordName.MatchString(f.Name)
	}
}

// LongNumbers returns the pointers of the numbers that Kubernetes would round in a spec, and of the lists that hold one.
func LongNumbers(object rawjson.Object) (pointers []string) {
	for pointer, value := range object.Leaves() {
		if !parameters.FitsSpec(value) {
			pointers = append(pointers, pointer)
		}
	}
	slices.Sort(pointers)
	return pointers
}
