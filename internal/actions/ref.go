package actions

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// Kind is a kind of object, as the command line names it.
type Kind string

// The kinds that can be acted on.
const (
	Instance Kind = "instance"
	Binding  Kind = "binding"
	Broker   Kind = "broker"
)

// shortNames are those of the CRDs, and svcat's.
var shortNames = map[Kind][]string{Instance: {"si", "sinstance", "inst"}, Binding: {"sb", "sbinding", "bnd"}, Broker: {"sbroker", "brk"}}

// ParseKind reads a kind as kubectl does: in any case, singular, plural or short, with or without
// the group. The prefix "service" is optional.
func ParseKind(word string) (Kind, bool) {
	word = strings.TrimSuffix(strings.ToLower(word), "."+v1.GroupVersion.Group)
	word = strings.TrimSuffix(strings.TrimSuffix(word, "."+v1.GroupVersion.Version), "s")
	for kind, short := range shortNames {
		if strings.TrimPrefix(word, "service") == string(kind) || slices.Contains(short, word) {
			return kind, true
		}
	}
	return "", false
}

func (k Kind) resource() string { return "service" + string(k) + "s." + v1.GroupVersion.Group }

func (k Kind) object() client.Object {
	switch k {
	case Instance:
		return &v1.ServiceInstance{}
	case Binding:
		return &v1.ServiceBinding{}
	default:
		return &v1.ServiceBroker{}
	}
}

// A Ref names an object.
type Ref struct {
	Kind      Kind
	Namespace string
	Name      string
}

func (r Ref) String() string { return string(r.Kind) + " " + r.key().String() }

func (r Ref) key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

// RefOf names an instance, a binding or a broker.
func RefOf(obj client.Object) Ref {
	kind := Broker
	switch obj.(type) {
	case *v1.ServiceInstance:
		kind = Instance
	case *v1.ServiceBinding:
		kind = Binding
	}
	return Ref{kind, obj.GetNamespace(), obj.GetName()}
}
