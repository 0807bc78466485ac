package actions

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
)

// A Brochure is what a broker gives for a page about a class. None of it is checked.
type Brochure struct{ Title, Provider, LongDescription, ImageURL, SupportURL string }

// Brochure reads the class's metadata. The title is never empty.
func (c ClassOffer) Brochure() Brochure {
	m := membersOf(c.Object.Spec.Metadata)
	return Brochure{
		Title: cmp.Or(c.DisplayName, c.Name, c.ID), Provider: rawjson.Scalar(m["providerDisplayName"]),
		LongDescription: rawjson.Scalar(m["longDescription"]), ImageURL: rawjson.Scalar(m["imageUrl"]), SupportURL: rawjson.Scalar(m["supportUrl"]),
	}
}

// Title is the plan's name for display.
func (p PlanOffer) Title() string {
	return cmp.Or(rawjson.Scalar(membersOf(p.Object.Spec.Metadata)["displayName"]), p.Name, p.ID)
}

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
	members := rawjson.ObjectOf(value)
	if value != nil && len(members) == 0 {
		return []string{pointer}
	}
	for inner := range members.Leaves() {
		pointers = append(pointers, pointer+inner)
	}
	return pointers
}
