package actions

import (
	"cmp"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// A Brochure is what a broker gives for a page about a class. None of it is checked.
type Brochure struct{ Title, Provider, LongDescription, ImageURL, SupportURL string }

// Brochure reads the class's metadata. The title is never empty.
func (c ClassOffer) Brochure() Brochure {
	m := membersOf(c.Object.Spec.Metadata)
	return Brochure{
		Title: cmp.Or(c.DisplayName, c.Name, c.ID), Provider: scalarText(m["providerDisplayName"]),
		LongDescription: scalarText(m["longDescription"]), ImageURL: scalarText(m["imageUrl"]), SupportURL: scalarText(m["supportUrl"]),
	}
}

// Title is the plan's name for display.
func (p PlanOffer) Title() string {
	return cmp.Or(scalarText(membersOf(p.Object.Spec.Metadata)["displayName"]), p.Name, p.ID)
}

// Secret reports whether what is entered for the field goes to a Secret, and not into the spec.
func (f Field) Secret() bool { return f.holdsPassword() }

// JSONFault says what keeps an input's JSON from being read.
func (in Input) JSONFault() error {
	_, _, _, err := Input{JSON: in.JSON}.read(Field{})
	return err
}

// NameFault says what keeps a text from being the name of an instance or a binding.
func NameFault(name string) error {
	_, err := draftOf(&v1.ServiceInstance{ObjectMeta: metav1.ObjectMeta{Name: name}}, "ServiceInstance")
	return err
}

// InlinePointers returns the pointers of the inline values at or under a field. Unsetting these,
// unlike the field itself, spares what is kept in a Secret.
func (e *Editor) InlinePointers(pointer string) (pointers []string) {
	value := e.Value(pointer)
	members := documentOf(value)
	if value != nil && len(members) == 0 {
		return []string{pointer}
	}
	members.leaves(nil, func(keys []string, _ json.RawMessage) {
		pointers = append(pointers, pointer+pointerTo(keys))
	})
	return pointers
}
