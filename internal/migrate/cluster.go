package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// migrated is a label on each object that a migration creates, and an annotation on each old object that it has released.
const migrated = "chandler.dev/migrated"

// Cluster is the cluster to migrate.
type Cluster struct {
	API             client.Client
	GlobalNamespace string
	// Explain turns the error of an API request into a message for the user. do names the request. It returns nil for nil.
	Explain func(err error, do string) error
}

// listEach visits the items of a list, a page at a time.
func listEach[Item client.Object](ctx context.Context, c Cluster, empty client.ObjectList, visit func(Item), opts ...client.ListOption) error {
	const pageSize = 500
	for next := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		err := c.API.List(ctx, page, append(slices.Clone(opts), client.Limit(pageSize), client.Continue(next))...)
		if err == nil {
			err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error { visit(item.(Item)); return nil })
		}
		if next = page.GetContinue(); err != nil || next == "" {
			return err
		}
	}
}

// list reads every object of a kind that the client has no Go type for.
func (c Cluster) list(ctx context.Context, apiVersion, kind string, opts ...client.ListOption) (items []*unstructured.Unstructured, err error) {
	empty := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
	err = listEach(ctx, c, empty, func(item *unstructured.Unstructured) { items = append(items, item) }, opts...)
	return items, c.Explain(err, "list each "+kind+" of "+apiVersion)
}

func byName[Item client.Object](ctx context.Context, c Cluster, empty client.ObjectList, what string, opts ...client.ListOption) (map[types.NamespacedName]Item, error) {
	items := map[types.NamespacedName]Item{}
	err := listEach(ctx, c, empty, func(item Item) { items[client.ObjectKeyFromObject(item)] = item }, opts...)
	return items, c.Explain(err, "list "+what)
}

func toTyped(raw *unstructured.Unstructured, typed any) error {
	data, err := raw.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(data, typed)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w", describe(raw), err)
	}
	return nil
}

func describe(obj client.Object) string {
	kind := obj.GetObjectKind().GroupVersionKind().Kind
	switch obj.(type) {
	case *corev1.Secret:
		kind = "Secret"
	case *corev1.ConfigMap:
		kind = "ConfigMap"
	}
	return kind + " " + nameOf(obj)
}

func nameOf(obj client.Object) string {
	return strings.TrimPrefix(client.ObjectKeyFromObject(obj).String(), "/")
}

// oldKinds is in the order in which objects can be restored.
var oldKinds = []string{
	"ClusterServiceBroker", "ServiceBroker", "ClusterServiceClass", "ServiceClass", "ClusterServicePlan", "ServicePlan", "ServiceInstance", "ServiceBinding",
}

func (c Cluster) oldObjects(ctx context.Context) (objects []*unstructured.Unstructured, err error) {
	for _, kind := range oldKinds {
		found, err := c.list(ctx, oldAPIVersion, kind)
		switch unserved := meta.IsNoMatchError(err); {
		case unserved && kind == "ServiceInstance":
			return nil, errors.New("this cluster does not serve " + oldAPIVersion + ", so it has nothing to migrate; check --context")
		case err != nil && !unserved: // The namespaced kinds of the catalog can be turned off.
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// released reports whether an earlier run released an old object. Putting the finalizer back undoes that.
func released(obj client.Object) bool {
	return obj.GetAnnotations()[migrated] != "" && !slices.Contains(obj.GetFinalizers(), oldFinalizer)
}

func isOld(ref metav1.OwnerReference) bool { return strings.HasPrefix(ref.APIVersion, oldGroup+"/") }

// snapshot is the cluster as it was when the plan was made.
type snapshot struct {
	old       []*unstructured.Unstructured
	brokers   map[types.NamespacedName]*v1.ServiceBroker
	instances map[types.NamespacedName]*v1.ServiceInstance
	bindings  map[types.NamespacedName]*v1.ServiceBinding
	// configMaps are those of the global namespace, receipts among them.
	configMaps map[types.NamespacedName]*corev1.ConfigMap
	// secretMetadata has every Secret's metadata, and secrets has the few whose data was read too.
	secretMetadata map[types.NamespacedName]*metav1.PartialObjectMetadata
	secrets        map[types.NamespacedName]*corev1.Secret
}

func (c Cluster) readSnapshot(ctx context.Context) (s snapshot, err error) {
	s.secrets = map[types.NamespacedName]*corev1.Secret{}
	if s.old, err = c.oldObjects(ctx); err != nil {
		return s, err
	}
	if s.brokers, err = byName[*v1.ServiceBroker](ctx, c, &v1.ServiceBrokerList{}, "Chandler's brokers"); err != nil {
		return s, err
	}
	if s.instances, err = byName[*v1.ServiceInstance](ctx, c, &v1.ServiceInstanceList{}, "Chandler's instances"); err != nil {
		return s, err
	}
	if s.bindings, err = byName[*v1.ServiceBinding](ctx, c, &v1.ServiceBindingList{}, "Chandler's bindings"); err != nil {
		return s, err
	}
	if s.configMaps, err = byName[*corev1.ConfigMap](ctx, c, &corev1.ConfigMapList{}, "receipts", client.InNamespace(c.GlobalNamespace)); err != nil {
		return s, err
	}
	secrets := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	s.secretMetadata, err = byName[*metav1.PartialObjectMetadata](ctx, c, secrets, "every namespace's Secrets")
	return s, err
}

// secret returns a Secret, which must not be changed, or nil if there is none.
func (p *Plan) secret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if p.snapshot.secretMetadata[key] != nil && p.snapshot.secrets[key] == nil {
		secret := &corev1.Secret{}
		if err := p.cluster.API.Get(ctx, key, secret); err != nil {
			return nil, p.cluster.Explain(client.IgnoreNotFound(err), "read Secret "+key.String())
		}
		p.snapshot.secrets[key] = secret
	}
	return p.snapshot.secrets[key], nil
}
