package forms

import (
	"cmp"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
)

// A node is one JSON value in a schema. The validator's own tree is of no use to a form: it loses the order of the
// properties, and there is none for a schema that breaks the rules of its draft.
type node struct {
	raw json.RawMessage
	// names lists an object's members in the order in which they are written.
	names   []string
	members map[string]*node
	items   []*node
	// base is the address against which a reference in this node is resolved.
	base *url.URL
	// targets holds the nodes of the whole document that have an id or an anchor, by address.
	targets map[string]*node
}

// parseDocument returns the root of a schema, or nil if it is not JSON.
func parseDocument(schema string) *node {
	if !json.Valid([]byte(schema)) {
		return nil
	}
	source := []byte(schema)
	decoder := json.NewDecoder(strings.NewReader(schema))
	decoder.UseNumber()
	root := readNode(decoder, source)
	base := &url.URL{Scheme: "chandler", Path: "/parameters.json"}
	root.index(base, map[string]*node{base.String(): root})
	return root
}

// readNode reads the next value of a source that is known to be valid.
func readNode(decoder *json.Decoder, source []byte) *node {
	start := decoder.InputOffset()
	for strings.IndexByte(":, \t\r\n", source[start]) >= 0 {
		start++
	}
	n := &node{}
	token, _ := decoder.Token()
	if open, nested := token.(json.Delim); nested {
		n.members = map[string]*node{}
		for decoder.More() {
			if open == '[' {
				n.items = append(n.items, readNode(decoder, source))
				continue
			}
			token, _ = decoder.Token()
			name, _ := token.(string)
			if n.members[name] == nil {
				n.names = append(n.names, name)
			}
			n.members[name] = readNode(decoder, source)
		}
		_, _ = decoder.Token()
	}
	n.raw = source[start:decoder.InputOffset()]
	return n
}

// index gives each node its base, and records those that a reference can name.
func (n *node) index(base *url.URL, targets map[string]*node) {
	if id, err := base.Parse(cmp.Or(n.text("$id"), n.text("id"))); err == nil && targets[id.String()] == nil {
		if targets[id.String()] = n; id.Fragment == "" {
			base = id
		}
	}
	for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
		if anchor := n.text(keyword); anchor != "" {
			targets[base.String()+"#"+anchor] = n
		}
	}
	n.base, n.targets = base, targets
	for _, name := range n.names {
		n.members[name].index(base, targets)
	}
	for _, item := range n.items {
		item.index(base, targets)
	}
}

// resolve returns the node that a reference names, or nil if it is not in this document.
func (n *node) resolve(ref string) *node {
	address, err := n.base.Parse(ref)
	if err != nil {
		return nil
	}
	pointer := address.Fragment
	if !strings.HasPrefix(pointer, "/") {
		return n.targets[address.String()]
	}
	address.Fragment, address.RawFragment = "", ""
	target := n.targets[address.String()]
	for _, key := range rawjson.Keys(pointer) {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(target.list()) {
			target = target.items[i]
		} else {
			target = target.get(key)
		}
	}
	return target
}

// get returns a member of an object, or nil. Like the other accessors, it may be called on nil.
func (n *node) get(name string) *node {
	if n == nil {
		return nil
	}
	return n.members[name]
}

func (n *node) keys() []string {
	if n == nil {
		return nil
	}
	return n.names
}

func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

func (n *node) isObject() bool { return n != nil && n.raw[0] == '{' }

// value returns a member as JSON, or nil.
func (n *node) value(name string) json.RawMessage {
	if member := n.get(name); member != nil {
		return member.raw
	}
	return nil
}

// text returns a member that is a string, a number or a boolean.
func (n *node) text(name string) string { return rawjson.Scalar(n.value(name)) }
