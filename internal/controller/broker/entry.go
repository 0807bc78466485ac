package broker

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
)

// entryKey names a class or a plan in its broker's namespace.
type entryKey struct {
	plan bool
	name string
}

// An entry is a *v1.ServiceClass or a *v1.ServicePlan.
type entry = client.Object

type entries map[entryKey]entry

func entriesOf(e catalog.Entries) entries {
	all := make(entries, len(e.Classes)+len(e.Plans))
	for _, class := range e.Classes {
		all[keyOf(class)] = class
	}
	for _, plan := range e.Plans {
		all[keyOf(plan)] = plan
	}
	return all
}

func keyOf(e entry) entryKey {
	_, plan := e.(*v1.ServicePlan)
	return entryKey{plan, e.GetName()}
}

func sumOf(e entry) catalog.Sum {
	if plan, ok := e.(*v1.ServicePlan); ok {
		return catalog.PlanSum(plan)
	}
	return catalog.ClassSum(e.(*v1.ServiceClass))
}

// catalogID identifies a class by the broker's id, or a plan if planID is set.
type catalogID struct{ classID, planID string }

// key returns the index key under which the instances and bindings of the class or plan are found.
func (id catalogID) key(broker types.NamespacedName) kube.Key {
	if id.planID == "" {
		return kube.ClassKey(broker, id.classID)
	}
	return kube.PlanKey(broker, id.classID, id.planID)
}

func identify(e entry) (broker string, id catalogID, removed bool) {
	if plan, ok := e.(*v1.ServicePlan); ok {
		return plan.Spec.Broker, catalogID{plan.Spec.Class.ID, plan.Spec.ID}, plan.Status.Removed
	}
	class := e.(*v1.ServiceClass)
	return class.Spec.Broker, catalogID{classID: class.Spec.ID}, class.Status.Removed
}

// markedRemoved returns a copy of e with the status of an entry that has left the catalog.
func markedRemoved(e entry) entry {
	if plan, ok := e.(*v1.ServicePlan); ok {
		plan = plan.DeepCopy()
		plan.Status.Removed = true
		return plan
	}
	class := e.(*v1.ServiceClass).DeepCopy()
	class.Status = v1.ServiceClassStatus{Removed: true}
	return class
}

func (k entryKey) newEntry(namespace string) entry {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: k.name}
	if k.plan {
		return &v1.ServicePlan{ObjectMeta: meta}
	}
	return &v1.ServiceClass{ObjectMeta: meta}
}

// withContent gives e a copy of the spec and status of from.
func withContent(e, from entry) entry {
	switch e := e.(type) {
	case *v1.ServicePlan:
		from := from.(*v1.ServicePlan).DeepCopy()
		e.Spec, e.Status = from.Spec, from.Status
	case *v1.ServiceClass:
		from := from.(*v1.ServiceClass).DeepCopy()
		e.Spec, e.Status = from.Spec, from.Status
	}
	return e
}
