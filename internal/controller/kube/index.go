package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// keyField is the one index of each cached kind. An object is indexed under many keys.
const keyField = "chandler.dev/keys"

// A Key finds the cached objects that depend on something, or belong to it.
type Key string

func key(parts ...string) Key { return Key(strings.Join(parts, "\x00")) }

// BrokerKey indexes a broker's classes and plans, and the instances and bindings that use it.
func BrokerKey(broker types.NamespacedName) Key { return key("broker", broker.Namespace, broker.Name) }

// ClassKey indexes a class, its plans, and the instances and bindings that use it.
func ClassKey(broker types.NamespacedName, classID string) Key {
	return key("class", broker.Namespace, broker.Name, classID)
}

// PlanKey indexes a plan, and the instances and bindings that use it or are moving to it.
func PlanKey(broker types.NamespacedName, classID, planID string) Key {
	return key("plan", broker.Namespace, broker.Name, classID, planID)
}

// SecretKey indexes the instances and bindings that read or write a Secret.
func SecretKey(name types.NamespacedName) Key { return key("secret", name.Namespace, name.Name) }

// ConfigMapKey indexes the instances and bindings that read a ConfigMap.
func ConfigMapKey(name types.NamespacedName) Key { return key("configmap", name.Namespace, name.Name) }

// WorkloadKey indexes the bindings that restart a workload of that name.
func WorkloadKey(name types.NamespacedName) Key { return key("workload", name.Namespace, name.Name) }

// ExposeKey indexes the bindings whose spec.expose asks for a kind.
func ExposeKey(kind string) Key { return key("expose", kind) }

// InstanceKey indexes an instance's bindings and receipts.
func InstanceKey(name types.NamespacedName) Key { return key("instance", name.Namespace, name.Name) }

// ExternalIDKey indexes the instances that ask to adopt an id, or have it.
func ExternalIDKey(id string) Key { return key("id", id) }

// OverQuotaKey indexes the instances that wait for quota in a namespace.
func OverQuotaKey(namespace string) Key { return key("over quota", namespace) }

// UnsettledKey indexes the instances and bindings that are not yet in their wanted state, and
// so may be waiting for a change to any broker.
const UnsettledKey Key = "unsettled"

// List fills list with the cached objects under a key. They are shared, and must not be changed.
func (c *Cluster) List(ctx context.Context, list client.ObjectList, k Key) error {
	switch l := list.(type) {
	case *v1.ServiceClassList:
		return byKey(c.indexes.classes, k, &l.Items)
	case *v1.ServicePlanList:
		return byKey(c.indexes.plans, k, &l.Items)
	case *v1.ServiceInstanceList:
		return byKey(c.indexes.instances, k, &l.Items)
	case *v1.ServiceBindingList:
		return byKey(c.indexes.bindings, k, &l.Items)
	}
	return c.Client.List(ctx, list, client.MatchingFields{keyField: string(k)}, client.UnsafeDisableDeepCopy)
}

func byKey[T any](index toolscache.Indexer, k Key, items *[]T) error {
	found, err := index.ByIndex(keyField, string(k))
	*items = make([]T, len(found))
	for i, obj := range found {
		(*items)[i] = *obj.(*T)
	}
	return err
}

// A user is where an instance or a binding is in the cache.
type user struct {
	index toolscache.Indexer
	name  string
}

// Used reports whether the cache has an instance or a binding under a key. An index can only list
// them all, which is slow when asked often, so the one that was last found is tried first.
func (c *Cluster) Used(k Key) (bool, error) {
	if last, ok := c.users.Load(k); ok {
		if obj, exists, _ := last.(user).index.GetByKey(last.(user).name); exists && slices.Contains(c.Keys(obj.(client.Object)), k) {
			return true, nil
		}
		c.users.Delete(k)
	}
	for _, index := range []toolscache.Indexer{c.indexes.instances, c.indexes.bindings} {
		found, err := index.ByIndex(keyField, string(k))
		if err != nil {
			return false, err
		}
		if len(found) > 0 {
			c.users.Store(k, user{index, client.ObjectKeyFromObject(found[0].(client.Object)).String()})
			return true, nil
		}
	}
	return false, nil
}

// addIndexes indexes the numerous kinds directly in their informers. controller-runtime's field index
// would store each key twice, with and without the namespace.
func (c *Cluster) addIndexes(ctx context.Context) error {
	keysOf := func(obj client.Object) []string {
		var keys []string
		for _, k := range c.Keys(obj) {
			keys = append(keys, string(k))
		}
		return keys
	}
	for index, kind := range map[*toolscache.Indexer]client.Object{
		&c.indexes.classes: &v1.ServiceClass{}, &c.indexes.plans: &v1.ServicePlan{},
		&c.indexes.instances: &v1.ServiceInstance{}, &c.indexes.bindings: &v1.ServiceBinding{},
	} {
		informer, err := c.Cache.GetInformer(ctx, kind)
		if err == nil {
			*index = informer.(toolscache.SharedIndexInformer).GetIndexer()
			err = informer.AddIndexers(toolscache.Indexers{keyField: func(obj any) ([]string, error) { return keysOf(obj.(client.Object)), nil }})
		}
		if err != nil {
			return fmt.Errorf("indexing %T: %w", kind, err)
		}
	}
	return c.Cache.IndexField(ctx, &corev1.ConfigMap{}, keyField, keysOf)
}

// Keys returns the keys that an object is indexed under.
func (c *Cluster) Keys(obj client.Object) []Key {
	local := func(name string) types.NamespacedName {
		return types.NamespacedName{Namespace: obj.GetNamespace(), Name: name}
	}
	switch o := obj.(type) {
	case *v1.ServiceClass:
		broker := local(o.Spec.Broker)
		return []Key{BrokerKey(broker), ClassKey(broker, o.Spec.ID)}
	case *v1.ServicePlan:
		return catalogKeys(local(o.Spec.Broker), o.Spec.Class.ID, o.Spec.ID)
	case *v1.ServiceInstance:
		keys := append(c.recordKeys(o), sourceKeys(o.Namespace, o.Spec.ParametersFrom)...)
		ids := []string{o.Spec.ExternalID, o.Status.ExternalID}
		if rec, ok := record.ReadOnly(o); ok {
			ids = append(ids, rec.LiveIDs()...)
		}
		for _, id := range slices.Compact(ids) {
			if id != "" {
				keys = append(keys, ExternalIDKey(id))
			}
		}
		keys = append(keys, unsettledKeys(o, o.Status.CommonStatus)...)
		if condition.Headline(o.Status.CommonStatus).Reason == string(condition.QuotaExceeded) {
			keys = append(keys, OverQuotaKey(o.Namespace))
		}
		return keys
	case *v1.ServiceBinding:
		keys := append(c.recordKeys(o), sourceKeys(o.Namespace, o.Spec.ParametersFrom)...)
		keys = slices.Concat(keys, exposeKeys(o.Spec.Expose), unsettledKeys(o, o.Status.CommonStatus))
		for _, workload := range o.Spec.Restart {
			keys = append(keys, WorkloadKey(local(workload.Name)))
		}
		return append(keys, InstanceKey(naming.InstanceOf(o)), SecretKey(local(naming.SecretNameOf(o))))
	case *corev1.ConfigMap:
		if r, err := receipt.Parse(o); err == nil {
			return []Key{InstanceKey(r.Instance)}
		}
	}
	return nil
}

func unsettledKeys(obj client.Object, status v1.CommonStatus) []Key {
	if len(status.Conditions) == 1 && status.ObservedGeneration == obj.GetGeneration() {
		return nil
	}
	return []Key{UnsettledKey}
}

func exposeKeys(expose *v1.Expose) []Key {
	if expose == nil || expose.Service == nil {
		return nil
	}
	keys := []Key{ExposeKey("Service"), ExposeKey("EndpointSlice")}
	if expose.Ingress != nil {
		keys = append(keys, ExposeKey("Ingress"))
	}
	if expose.ServiceMonitor != nil {
		keys = append(keys, ExposeKey("ServiceMonitor"))
	}
	return keys
}

func catalogKeys(broker types.NamespacedName, classID, planID string) []Key {
	return []Key{BrokerKey(broker), ClassKey(broker, classID), PlanKey(broker, classID, planID)}
}

func (c *Cluster) recordKeys(obj client.Object) []Key {
	// Anyone can write an annotation, so one must not block the deletion of another team's private broker.
	if record.StatusOf(obj).Record == "" {
		if home := record.UseOf(obj).Broker.Namespace; home != c.GlobalNamespace && home != obj.GetNamespace() {
			return nil
		}
	}
	rec, ok := record.ReadOnly(obj)
	if !ok {
		if use := record.UseOf(obj); use.Broker.Name != "" {
			return catalogKeys(types.NamespacedName(use.Broker), use.Service.ID, use.Plan.ID)
		}
		return nil
	}
	if len(rec.Resources) == 0 {
		return nil
	}
	broker := types.NamespacedName(rec.Broker)
	keys := catalogKeys(broker, rec.Service.ID, rec.Plan.ID)
	for _, r := range rec.Resources {
		if r.Change != nil {
			keys = append(keys, PlanKey(broker, rec.Service.ID, r.Change.Plan.ID))
		}
	}
	if rec.Instance.ID != "" {
		keys = append(keys, InstanceKey(types.NamespacedName(rec.Instance.Name)))
	}
	return keys
}

func sourceKeys(namespace string, sources []v1.ParameterSource) []Key {
	var keys []Key
	for _, s := range sources {
		if ref := s.SecretKeyRef; ref != nil {
			keys = append(keys, SecretKey(types.NamespacedName{Namespace: namespace, Name: ref.Name}))
		}
		if ref := s.ConfigMapKeyRef; ref != nil {
			keys = append(keys, ConfigMapKey(types.NamespacedName{Namespace: namespace, Name: ref.Name}))
		}
	}
	return keys
}
