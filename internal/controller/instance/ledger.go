package instance

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// A quotaLedger holds the uses of quota that the cache does not show. Orders are counted and reserved
// under its lock, so that many at once cannot exceed a quota. It only makes up for the cache's lag, so a
// new process, whose cache is fresh, starts with an empty one.
type quotaLedger struct {
	mu sync.Mutex
	// reserved holds the orders that were allowed, until the cache shows them in a status.
	reserved map[types.NamespacedName]rules.PlanUse
	// lastSeen holds the plans that each instance last had, by namespace and name. A vanished instance
	// leaves the cache before its receipt is written, and is counted from here in between.
	lastSeen map[string]map[string]instancePlans
}

type instancePlans struct {
	uid   types.UID
	plans []rules.PlanUse
}

func newQuotaLedger() *quotaLedger {
	return &quotaLedger{reserved: map[types.NamespacedName]rules.PlanUse{}, lastSeen: map[string]map[string]instancePlans{}}
}

// plansOf returns the plans that an instance's stored record counts towards.
func plansOf(instance client.Object) []rules.PlanUse {
	rec, _ := record.Of(instance)
	return rules.PlansIn(rec)
}

// observe is called at the start of a reconcile, when the cache shows every write of the previous one.
// It drops the instance's reservation, and reports whether any quota has become free.
func (l *quotaLedger) observe(instance *v1.ServiceInstance, rec record.Record) (freed bool) {
	name := client.ObjectKeyFromObject(instance)
	l.mu.Lock()
	defer l.mu.Unlock()
	previous := l.lastSeen[name.Namespace][name.Name].uid
	l.setLastSeen(name, instancePlans{instance.UID, rules.PlansIn(rec)})
	freed = previous != "" && previous != instance.UID
	// Keep the reservation until the status has the record, since an edit of the annotation could hide the service.
	if use, ok := l.reserved[name]; ok && (!rec.Live() || instance.Status.Record != "") {
		delete(l.reserved, name)
		freed = freed || !slices.Contains(plansOf(instance), use)
	}
	return freed
}

// deleted keeps counting a removed instance's service until forget is called.
func (l *quotaLedger) deleted(instance client.Object) {
	if plans := plansOf(instance); len(plans) > 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.setLastSeen(client.ObjectKeyFromObject(instance), instancePlans{instance.GetUID(), plans})
	}
}

func (l *quotaLedger) forget(name types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.reserved, name)
	l.setLastSeen(name, instancePlans{})
}

// addUncached adds a namespace's reservations and vanished instances to its usage. The ledger must be locked.
func (l *quotaLedger) addUncached(usage map[string][]rules.PlanUse, namespace string, cached []v1.ServiceInstance) {
	for name, use := range l.reserved {
		if name.Namespace == namespace {
			usage[name.Name] = append(usage[name.Name], use)
		}
	}
	inCache := map[types.UID]bool{}
	for i := range cached {
		inCache[cached[i].UID] = true
	}
	for name, last := range l.lastSeen[namespace] {
		if !inCache[last.uid] {
			usage[name] = append(usage[name], last.plans...)
		}
	}
}

// setLastSeen removes the entry if there are no plans. The ledger must be locked.
func (l *quotaLedger) setLastSeen(name types.NamespacedName, last instancePlans) {
	if len(last.plans) == 0 {
		if delete(l.lastSeen[name.Namespace], name.Name); len(l.lastSeen[name.Namespace]) == 0 {
			delete(l.lastSeen, name.Namespace)
		}
		return
	}
	if l.lastSeen[name.Namespace] == nil {
		l.lastSeen[name.Namespace] = map[string]instancePlans{}
	}
	l.lastSeen[name.Namespace][name.Name] = last
}
