package limits

import "k8s.io/apimachinery/pkg/types"

// A PrivateBrokerLimit bounds the workers that private brokers can keep waiting. Their own limits cannot, since
// a tenant sets those, and can register any number of brokers.
type PrivateBrokerLimit struct {
	namespaces, all     *Semaphores
	perNamespace, inAll int
}

func NewPrivateBrokerLimit(perNamespace, inAll int) *PrivateBrokerLimit {
	return &PrivateBrokerLimit{namespaces: NewSemaphores(nil), all: NewSemaphores(nil), perNamespace: perNamespace, inAll: inAll}
}

// Acquire is [gates.acquire] for both gates. A waiter keeps its namespace's slot while it waits for a
// common one, or it could go from the back of one queue to the back of the other for ever.
func (s *PrivateBrokerLimit) Acquire(namespace string, w waiter) (release func(), ok bool) {
	key := types.NamespacedName{Namespace: namespace}
	if !s.namespaces.Reserve(key, s.perNamespace, w) {
		return nil, false
	}
	common, ok := s.all.Acquire(types.NamespacedName{}, s.inAll, w)
	if !ok {
		return nil, false
	}
	own, _ := s.namespaces.Acquire(key, s.perNamespace, w) // It is reserved, and the limit never changes.
	return func() { common(); own() }, true
}

func (s *PrivateBrokerLimit) Leave(w waiter) {
	s.namespaces.Leave(w)
	s.all.Leave(w)
}
