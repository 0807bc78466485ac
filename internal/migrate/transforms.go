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

// A value is what a key holds: one of the broker's credentials, or else the output of a template.
type value struct{ credential, template string }

// at returns the template for the part of a value at a path, if it can have one.
func (v value) at(path ...string) (string, bool) {
	if v.credential == "" {
		return v.template, len(path) == 0
	}
	return "{{ index . " + strings.Join(append([]string{strconv.Quote(v.credential)}, path...), " ") + " }}", true
}

// layout tracks a Secret's keys through the old transforms, each of which sees the result of those before it. Chandler's
// templates all see the broker's own credentials, so each key is traced back to those.
type layout struct {
	made    map[string]value
	removed map[string]bool
}

func (l layout) get(key string) (value, bool) {
	if v, ok := l.made[key]; ok {
		return v, true
	}
	return value{credential: key}, !l.removed[key]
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
	l := layout{map[string]value{}, map[string]bool{}}
	for i, t := range transforms {
		path := "spec.secretTransforms." + strconv.Itoa(i)
		if given := t.operations(); len(given) > 1 {
			c.note(path, "only %s counts, as in Service Catalog, and %s is left out; give each its own item", given[0], strings.Join(given[1:], ", "))
		}
		switch add := t.AddKey; {
		case add != nil && add.JSONPathExpression != nil:
			if template, ok := l.jsonPath(*add.JSONPathExpression); ok {
				l.made[add.Key] = value{template: template}
			} else {
				c.note(path+".addKey.jsonPathExpression", "only fields and indexes convert, so new credentials will lack the key %q; write it in spec.secret.template", add.Key)
			}
		case add != nil && add.StringValue != nil:
			l.made[add.Key] = value{template: literal(*add.StringValue)}
		case add != nil:
			data, err := base64.StdEncoding.DecodeString(add.Value)
			if l.made[add.Key] = (value{template: literal(string(data))}); err != nil {
				c.fail(path+".addKey.value", "is not base64; for text, use stringValue")
			}
		case t.RenameKey != nil:
			if v, ok := l.get(t.RenameKey.From); ok {
				l.made[t.RenameKey.To] = v
				l.remove(t.RenameKey.From)
			}
		case t.AddKeysFrom != nil:
			ref := t.AddKeysFrom.SecretRef
			c.note(path+".addKeysFrom", "has no equivalent, so new credentials will lack the keys of Secret %s/%s; have the application read that Secret too", ref.Namespace, ref.Name)
		case t.RemoveKey != nil:
			l.remove(t.RemoveKey.Key)
		}
	}
	secret := v1.BindingSecret{Omit: slices.Sorted(maps.Keys(l.removed))}
	if len(l.made) > 0 {
		secret.Template = map[string]v1.SecretTemplate{}
	}
	for _, key := range slices.Sorted(maps.Keys(l.made)) {
		template, _ := l.made[key].at()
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
	v, present := l.get(first.Value)
	template, ok := v.at(path...)
	return template, present && ok
}
