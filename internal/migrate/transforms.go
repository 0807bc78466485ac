package migrate

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/jsonpath"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// A value is what a key holds: the first of some credentials that the broker sends, or else the output of a template.
// Service Catalog ignored the renaming of a key that was not there, so a renamed key can have several sources.
type value struct {
	credentials []string
	// fallback is nil if the key is absent without those credentials.
	fallback *string
}

func (v value) absent() bool { return len(v.credentials) == 0 && v.fallback == nil }

// or returns the value that is v if that is present, and otherwise other.
func (v value) or(other value) value {
	if v.fallback != nil {
		return v
	}
	return value{slices.Concat(v.credentials, other.credentials), other.fallback}
}

// template returns the template for the part of the value at a path, if it can have one. A missing credential is an error
// if required is set, and otherwise leaves the key out.
func (v value) template(required bool, path ...string) (string, bool) {
	if v.absent() || v.fallback != nil && len(path) > 0 {
		return "", false
	}
	var lookups []string
	for _, name := range v.credentials {
		lookups = append(lookups, strings.Join(append([]string{"index .", strconv.Quote(name)}, path...), " "))
	}
	switch {
	case v.fallback != nil:
		template := *v.fallback
		for _, name := range slices.Backward(v.credentials) {
			template = fmt.Sprintf("{{ if ne (get . %q) nil }}{{ get . %[1]q }}{{ else }}%s{{ end }}", name, template)
		}
		return template, true
	case len(lookups) > 1:
		return "{{ optional (" + strings.Join(lookups, ") (") + ") }}", true
	case required:
		return "{{ " + lookups[0] + " }}", true
	}
	return "{{ " + lookups[0] + " | optional }}", true
}

// layout tracks a Secret's keys through the old transforms, each of which sees the result of those before it. Chandler's
// templates all see the broker's own credentials, so each key is traced back to those.
type layout struct {
	made    map[string]value
	removed map[string]bool
	// borrowed means that addKeysFrom has added keys, so a key that is read from here on may not be the broker's.
	borrowed bool
}

func (l layout) get(key string) value {
	if v, ok := l.made[key]; ok || l.removed[key] {
		return v
	}
	return value{credentials: []string{key}}
}

func (l layout) remove(key string) {
	delete(l.made, key)
	l.removed[key] = true
}

// operations names the operations that are set, in Service Catalog's order of precedence.
func (t oldTransform) operations() (names []string) {
	set := []bool{t.AddKey != nil, t.RenameKey != nil, t.AddKeysFrom != nil, t.RemoveKey != nil}
	for i, name := range []string{"addKey", "renameKey", "addKeysFrom", "removeKey"} {
		if set[i] {
			names = append(names, name)
		}
	}
	return names
}

func (c *converter) secret(transforms []oldTransform) v1.BindingSecret {
	l := layout{made: map[string]value{}, removed: map[string]bool{}}
	for i, t := range transforms {
		path := "spec.secretTransforms." + strconv.Itoa(i)
		if given := t.operations(); len(given) > 1 {
			c.note(path, "only %s counts, as in Service Catalog, and %s is left out; give each its own item", given[0], strings.Join(given[1:], ", "))
		}
		switch add := t.AddKey; {
		case add != nil && add.JSONPathExpression != nil:
			if template, ok := l.jsonPath(*add.JSONPathExpression); ok {
				l.made[add.Key] = value{fallback: &template}
			} else {
				c.note(path+".addKey.jsonPathExpression", "only fields and indexes convert, so new credentials will lack the key %q; write it in spec.secret.template", add.Key)
			}
		case add != nil && add.StringValue != nil:
			l.made[add.Key] = value{fallback: new(literal(*add.StringValue))}
		case add != nil:
			data, err := base64.StdEncoding.DecodeString(add.Value)
			if l.made[add.Key] = (value{fallback: new(literal(string(data)))}); err != nil {
				c.fail(path+".addKey.value", "is not base64; for text, use stringValue")
			}
		case t.RenameKey != nil:
			if v := l.get(t.RenameKey.From); !v.absent() {
				l.made[t.RenameKey.To] = v.or(l.get(t.RenameKey.To))
				l.remove(t.RenameKey.From)
			}
		case t.AddKeysFrom != nil:
			ref := t.AddKeysFrom.SecretRef
			l.borrowed = true
			c.note(path+".addKeysFrom", "has no equivalent, so a new binding will lack the keys of Secret %s/%s, and a migrated one keeps their present values; have the application read that Secret too", ref.Namespace, ref.Name)
		case t.RemoveKey != nil:
			l.remove(t.RemoveKey.Key)
		}
	}
	secret := v1.BindingSecret{Omit: slices.Sorted(maps.Keys(l.removed))}
	if len(l.made) > 0 {
		secret.Template = map[string]v1.SecretTemplate{}
	}
	for _, key := range slices.Sorted(maps.Keys(l.made)) {
		v := l.made[key]
		// A template that sets no key leaves the broker's own credential of that name in place.
		if last := len(v.credentials) - 1; v.fallback == nil && last > 0 && v.credentials[last] == key && !l.removed[key] {
			v.credentials = v.credentials[:last]
		}
		template, _ := v.template(false)
		if secret.Template[key] = v1.SecretTemplate(template); len(validation.IsConfigMapKey(key)) > 0 {
			c.fail("spec.secretTransforms", "%q cannot be a key of a Secret", key)
		}
	}
	return secret
}

// literal returns the template that gives exactly this text.
func literal(text string) string {
	if strings.ContainsAny(text, "{\x00") || !utf8.ValidString(text) {
		return fmt.Sprintf("{{ %q }}", text)
	}
	return text
}

func (l layout) jsonPath(expression string) (string, bool) {
	parsed, err := jsonpath.Parse("", expression)
	if err != nil {
		return "", false
	}
	var template strings.Builder
	for _, node := range parsed.Root.Nodes {
		part, ok := "", false
		switch n := node.(type) {
		case *jsonpath.TextNode:
			part, ok = literal(n.Text), true
		case *jsonpath.ListNode:
			part, ok = l.selection(n.Nodes)
		}
		if !ok {
			return "", false
		}
		template.WriteString(part)
	}
	return template.String(), true
}

// selection converts the part of a JSONPath expression between two braces.
func (l layout) selection(nodes []jsonpath.Node) (string, bool) {
	if len(nodes) == 0 {
		return "", false
	}
	if text, ok := nodes[0].(*jsonpath.TextNode); ok {
		return literal(text.Text), len(nodes) == 1
	}
	first, ok := nodes[0].(*jsonpath.FieldNode)
	if !ok || first.Value == "" {
		return "", false
	}
	var path []string
	for _, node := range nodes[1:] {
		if field, ok := node.(*jsonpath.FieldNode); ok {
			path = append(path, strconv.Quote(field.Value))
		} else if array, ok := node.(*jsonpath.ArrayNode); ok && array.Params[1].Derived && array.Params[0].Value >= 0 {
			path = append(path, strconv.Itoa(array.Params[0].Value))
		} else {
			return "", false
		}
	}
	return l.get(first.Value).template(!l.borrowed, path...)
}
