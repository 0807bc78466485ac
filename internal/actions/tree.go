package actions

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
)

// SecretKind is the kind of a binding's child in a tree.
const SecretKind Kind = "secret"

// A Tree holds brokers, with their instances, those instances' bindings, and the bindings' Secrets.
type Tree struct {
	// Roots are the brokers, followed by the instances whose broker is not known.
	Roots   []*Node  `json:"roots"`
	Caveats []string `json:"caveats,omitempty"`
}

// A Node is one object of a tree. Its text may come from a user or a broker.
type Node struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Phase     Phase  `json:"phase"`
	Reason    string `json:"reason,omitempty"`
	Message   string `json:"message,omitempty"`
	Usable    bool   `json:"usable"`
	Deleting  bool   `json:"deleting,omitempty"`
	// Warning means that the object works now, and that its message says what will break.
	Warning bool `json:"warning,omitempty"`
	// Class and Plan are an instance's: those in effect, or else those that it asks for.
	Class      string `json:"class,omitempty"`
	Plan       string `json:"plan,omitempty"`
	ExternalID string `json:"externalID,omitempty"`
	// Children are sorted by namespace and name.
	Children []*Node `json:"children,omitempty"`
}

// Ref names the node's object.
func (n *Node) Ref() Ref { return Ref{n.Kind, n.Namespace, n.Name} }

func nodeOf(obj client.Object) *Node {
	ref, s := RefOf(obj), StateOf(obj)
	node := &Node{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Phase: s.Phase, Reason: s.Reason, Message: s.Message, Usable: s.Usable, Deleting: s.Deleting}
	if ref.Kind != Broker {
		node.ExternalID, node.Warning = record.StatusOf(obj).ExternalID, AtRisk(obj)
	}
	return node
}

type treeBuilder struct {
	tree  Tree
	nodes map[Ref]*Node
}

// parent returns the node of an object. If there is none, it adds a root with the given phase as a placeholder.
func (f *treeBuilder) parent(kind Kind, name types.NamespacedName, absent Phase) *Node {
	ref := Ref{kind, name.Namespace, name.Name}
	if f.nodes[ref] == nil {
		f.add(nil, &Node{Kind: kind, Namespace: name.Namespace, Name: name.Name, Phase: absent})
	}
	return f.nodes[ref]
}

func (f *treeBuilder) add(parent, node *Node) {
	if f.nodes[node.Ref()] = node; parent == nil {
		f.tree.Roots = append(f.tree.Roots, node)
	} else {
		parent.Children = append(parent.Children, node)
	}
}

// Tree returns the objects of a namespace, or of the whole cluster if the name is empty. The selector filters instances. A
// broker that serves none of them is shown only if it is in that namespace and there is no selector.
func (c *Client) Tree(ctx context.Context, namespace, selector string) (Tree, error) {
	// Children are read first, so that a parent that is created meanwhile is not reported as missing.
	bindings, err := c.Bindings(ctx, namespace, "")
	if err != nil {
		return Tree{}, err
	}
	instances, err := c.Instances(ctx, namespace, selector)
	if err != nil {
		return Tree{}, err
	}
	f := &treeBuilder{Tree{Roots: []*Node{}}, map[Ref]*Node{}}
	hidden, err := c.addBrokers(ctx, f, namespace)
	if err != nil {
		return Tree{}, err
	}
	for _, instance := range instances {
		node, use := nodeOf(instance), record.UseOf(instance)
		node.Class, node.Plan = cmp.Or(use.Service.Name, instance.Spec.Class), cmp.Or(use.Plan.Name, instance.Spec.Plan)
		var broker *Node
		if use.Broker.Name != "" {
			broker = f.parent(Broker, types.NamespacedName(use.Broker), absentPhase(!slices.Contains(hidden, use.Broker.Namespace)))
		}
		f.add(broker, node)
	}
	if err := c.addBindings(ctx, f, bindings, namespace, selector); err != nil {
		return Tree{}, err
	}
	f.tree.Roots = slices.DeleteFunc(f.tree.Roots, func(n *Node) bool {
		return n.Kind == Broker && len(n.Children) == 0 && (selector != "" || namespace != "" && n.Namespace != namespace)
	})
	slices.SortFunc(f.tree.Roots, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	if len(f.tree.Roots) == 0 {
		err = c.CheckNamespace(ctx, namespace)
	}
	return f.tree, err
}

func absentPhase(sure bool) Phase {
	if sure {
		return Missing
	}
	return Unknown
}

// addBrokers adds the brokers as roots, and returns the namespaces whose brokers the caller may not read. That is
// normal for a tenant, and gets no caveat.
func (c *Client) addBrokers(ctx context.Context, f *treeBuilder, namespace string) (hidden []string, err error) {
	namespaces := c.servingNamespaces(namespace)
	if namespace == "" {
		namespaces = []string{""}
	}
	for _, from := range namespaces {
		brokers, err := c.Brokers(ctx, from, "")
		if apierrors.IsForbidden(err) && from != "" {
			hidden = append(hidden, from)
		} else if err != nil {
			return nil, err
		}
		for _, broker := range brokers {
			f.add(nil, nodeOf(broker))
		}
	}
	return hidden, nil
}

func (c *Client) addBindings(ctx context.Context, f *treeBuilder, bindings []*v1.ServiceBinding, namespace, selector string) error {
	if len(bindings) == 0 {
		return nil
	}
	// Only names are asked for, so no credential leaves the cluster.
	secrets := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	unlisted := c.api.List(ctx, secrets, client.InNamespace(namespace), client.HasLabels{ownership.Label})
	if apierrors.IsForbidden(unlisted) {
		f.tree.Caveats = append(f.tree.Caveats, "you may not list Secrets, so their state is unknown")
	} else if unlisted != nil {
		return explain(unlisted, "list Secrets", "an operator")
	}
	present := map[types.NamespacedName]bool{}
	for i := range secrets.Items {
		present[client.ObjectKeyFromObject(&secrets.Items[i])] = true
	}
	for _, binding := range bindings {
		bound := boundInstance(binding)
		if selector != "" && f.nodes[Ref{Instance, bound.Namespace, bound.Name}] == nil {
			continue
		}
		node := nodeOf(binding)
		f.add(f.parent(Instance, bound, absentPhase(namespace == "" || bound.Namespace == namespace)), node)
		if held := binding.Status.Binding; held != nil {
			secret := &Node{Kind: SecretKind, Namespace: binding.Namespace, Name: held.Name, Phase: absentPhase(unlisted == nil)}
			if present[secret.Ref().key()] {
				secret.Phase, secret.Usable = Ready, node.Usable
			}
			f.add(node, secret)
		}
	}
	return nil
}
