package limits

import "k8s.io/apimachinery/pkg/types"

// A PrivateBrokerLimit limits how many workers may wait for tenants' private brokers, for each namespace and
// in total. The brokers' own limits are not enough, since a tenant sets those, and can register any number of brokers.
type PrivateBrokerLimit struct {
	namespaces, all     *Semaphores
	perNamespace, total int
}

// NewPrivateBrokerLimit returns a limit with all its slots free.
func NewPrivateBrokerLimit(perNamespace, total int) *PrivateBrokerLimit {
	return &PrivateBrokerLimit{namespaces: NewSemaphores(nil), all: NewSemaphores(nil), perNamespace: perNamespace, total: total}
}

// Acquire is [Semaphores.Acquire] for both limits. A waiter keeps its namespace's slot while it waits for one of
// the total, or it could move between the ends of the two lines for ever.
func (l *PrivateBrokerLimit) Acquire(namespace string, w waiter) (release func(), ok bool) {
	key := types.NamespacedName{Namespace: namespace}
	if !l.namespaces.Reserve(key, l.perNamespace, w) {
		return nil, false
	}
	releaseTotal, ok := l.all.Acquire(types.NamespacedName{}, l.total, w)
	if !ok {
		return nil, false
	}
	releaseNamespace, _ := l.namespaces.Acquire(key, l.perNamespace, w) // It is reserved, and the limit never changes.
	return func() { releaseTotal(); releaseNamespace() }, true
}

// Leave is [Semaphores.Leave] for both limits.
func (l *PrivateBrokerLimit) Leave(w waiter) {
	l.namespaces.Leave(w)
	l.all.Leave(w)
}
