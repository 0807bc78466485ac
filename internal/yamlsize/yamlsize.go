// Package yamlsize guards every reader of YAML against aliases that multiply: a small file that
// names one value many times can stand for gigabytes.
package yamlsize

import "go.yaml.in/yaml/v3"

// An Allowance is how many more bytes documents may take once their aliases are expanded. It limits the total of all the
// documents that are charged to it.
type Allowance int

// Spend charges a parsed document to the allowance, and reports whether it fits. One that does not fit is not charged. The
// size is about that of the document's JSON. No alias is expanded, so the time is linear in the document's text.
func (a *Allowance) Spend(document *yaml.Node) bool {
	m := meter{limit: int(*a), anchors: map[*yaml.Node]int{}}
	size := m.size(document)
	if size > m.limit {
		return false
	}
	*a -= Allowance(size)
	return true
}

type meter struct {
	limit int
	// anchors holds the size of each anchored node that has been measured to its end.
	anchors map[*yaml.Node]int
}

// size stops counting just past the limit.
func (m meter) size(node *yaml.Node) int {
	if node.Kind == yaml.AliasNode {
		if size, ended := m.anchors[node.Alias]; ended {
			return size
		}
		return m.limit + 1 // The alias is inside the value that it names, so it expands without end.
	}
	size := len(node.Value) + 1
	for _, child := range node.Content {
		size = min(size+m.size(child), m.limit+1)
	}
	if node.Anchor != "" {
		m.anchors[node] = size
	}
	return size
}
