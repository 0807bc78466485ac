package broker

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/osb"
)

// memory is what the loop keeps of a broker between reconciles. The status is rendered from it, so
// a stale read or a failed write repeats no fetch. Losing it costs one fetch. Only the mirror is
// shared with event handlers.
type memory struct {
	uid    types.UID
	mirror mirror
	// recalled says that the stored entries have been compared with the status.
	recalled bool
	// published is the generation whose rules are on the plans, and badOffer what is wrong with them.
	published int64
	badOffer  *condition.Problem

	// tried and request are the connection and the retry annotation of the last fetch.
	tried   *connection.Connection
	request string
	// next is when to fetch again. The zero time means at once.
	next       time.Time
	validators osb.Validators

	apiVersion string
	catalog    *v1.CatalogStatus
	retry      *v1.RetryStatus
	// failure is set along with retry.
	failure *condition.Problem

	// users is how the status names the broker's users, as of usersAt.
	users   string
	usersAt time.Time
}

type memories struct {
	brokers sync.Map // types.NamespacedName to *memory
	fetches sync.Map // types.NamespacedName to context.CancelFunc
}

// of returns a broker's memory, which starts from its status.
func (ms *memories) of(b *v1.ServiceBroker) *memory {
	name := client.ObjectKeyFromObject(b)
	if m := ms.find(name); m != nil && m.uid == b.UID {
		return m
	}
	status := b.Status.DeepCopy()
	m := &memory{uid: b.UID, apiVersion: status.APIVersion, catalog: status.Catalog, retry: status.Retry}
	if m.retry != nil {
		m.next, m.failure = m.retry.At.Time, failureIn(status.CommonStatus)
	}
	ms.brokers.Store(name, m)
	return m
}

func (ms *memories) find(name types.NamespacedName) *memory {
	found, _ := ms.brokers.Load(name)
	m, _ := found.(*memory)
	return m
}

func (ms *memories) forget(name types.NamespacedName) { ms.brokers.Delete(name) }

// interruptible returns the context for a reconcile's fetch. It is taken before any input is read,
// so that no change goes unnoticed.
func (ms *memories) interruptible(ctx context.Context, name types.NamespacedName) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	ms.fetches.Store(name, cancel)
	return ctx, func() {
		ms.fetches.Delete(name)
		cancel()
	}
}

// interrupt ends a fetch whose inputs have changed, so that a fix does not wait for a hanging
// broker. The grace lets a healthy fetch finish, which may have seen the change already.
func (ms *memories) interrupt(name types.NamespacedName) {
	const grace = time.Second
	if cancel, ok := ms.fetches.Load(name); ok {
		time.AfterFunc(grace, cancel.(context.CancelFunc))
	}
}
