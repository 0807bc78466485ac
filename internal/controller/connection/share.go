package connection

import "k8s.io/apimachinery/pkg/types"

// A share bounds the workers that private brokers can keep waiting. Their own limits cannot, since
// a tenant sets those, and can register any number of brokers.
type share struct {
	namespaces, all     *gates
	perNamespace, inAll int
}

func newShare(perNamespace, inAll int) *share {
	return &share{namespaces: newGates(nil), all: newGates(nil), perNamespace: perNamespace, inAll: inAll}
}

// acquire is [gates.acquire] for both gates. A waiter keeps its namespace's slot while it waits for a
// common one, or it could go from the back of one queue to the back of the other for ever.
func (s *share) acquire(namespace string, w waiter) (release func(), ok bool) {
	key := types.NamespacedName{Namespace: namespace}
	if !s.namespaces.reserve(key, s.perNamespace, w) {
		return nil, false
	}
	common, ok := s.all.acquire(types.NamespacedName{}, s.inAll, w)
	if !ok {
		return nil, false
	}
	own, _ := s.namespaces.acquire(key, s.perNamespace, w) // It is reserved, and the limit never changes.
	return func() { common(); own() }, true
}

func (s *share) leave(w waiter) {
	s.namespaces.leave(w)
	s.all.leave(w)
}
