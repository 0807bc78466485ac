package broker

import (
	"context"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// driftTracker holds a checksum of what each of a broker's entries should be, to distinguish the reconciler's writes from
// anyone else's. The event for an edit or a deletion carries the last good object, so restoring it needs neither the whole
// catalog in memory nor a call to the broker.
type driftTracker struct {
	mu sync.Mutex
	// sums is nil until the tracker is initialized.
	sums map[entryKey]catalog.Sum
	// removed holds the entries that have left the catalog but are still in use.
	removed entries
	drift   drift
}

// drift describes the changes that others have made to a broker's entries.
type drift struct {
	// restore holds the last good version of each entry that was edited or deleted.
	restore entries
	// unexpected is set if an entry exists that should not.
	unexpected bool
	// needsFetch is set if an entry is wrong and its last good version is unknown.
	needsFetch bool
}

// expect resets the tracker to expect exactly the wanted entries.
func (t *driftTracker) expect(wanted entries) {
	sums := make(map[entryKey]catalog.Sum, len(wanted))
	removed := entries{}
	for key, e := range wanted {
		sums[key] = sumOf(e)
		if _, _, isRemoved := identify(e); isRemoved {
			removed[key] = e.DeepCopyObject().(entry) // A pointer into a list would keep all of it alive.
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sums, t.removed, t.drift = sums, removed, drift{}
}

func (t *driftTracker) expectRemoved(e entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sums[keyOf(e)], t.removed[keyOf(e)] = sumOf(e), e
}

// forget must be called before an entry is deleted, or the deletion would count as drift.
func (t *driftTracker) forget(key entryKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.sums, key)
	delete(t.removed, key)
	delete(t.drift.restore, key)
}

func (t *driftTracker) initialized() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sums != nil
}

func (t *driftTracker) inCatalog(key entryKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, expected := t.sums[key]
	_, removed := t.removed[key]
	return expected && !removed
}

func (t *driftTracker) removedEntries() entries {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.removed)
}

// observe records a watch event, and reports whether it was drift. Either before or after may be nil.
func (t *driftTracker) observe(key entryKey, before, after entry) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	want, expected := t.sums[key]
	switch {
	case t.sums == nil:
		return false
	case !expected:
		t.drift.unexpected = t.drift.unexpected || after != nil
		return after != nil
	case after != nil && sumOf(after) == want:
		delete(t.drift.restore, key)
		return false
	case before != nil && sumOf(before) == want:
		t.drift.add(drift{restore: entries{key: before}})
	case t.drift.restore[key] == nil:
		t.drift.needsFetch = true
	}
	return true
}

// takeDrift returns the drift and clears it. The caller must pass what it cannot correct to returnDrift.
func (t *driftTracker) takeDrift() drift {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.drift
	t.drift = drift{}
	return d
}

func (t *driftTracker) returnDrift(d drift) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drift.add(d)
}

func (d *drift) add(more drift) {
	if d.restore == nil {
		d.restore = entries{}
	}
	maps.Copy(d.restore, more.restore)
	d.unexpected, d.needsFetch = d.unexpected || more.unexpected, d.needsFetch || more.needsFetch
}

// correctDrift reverts others' changes to the entries, and deletes removed entries that are no longer in use.
func (r *reconciler) correctDrift(ctx context.Context, b *v1.ServiceBroker, state *brokerState) (err error) {
	broker := client.ObjectKeyFromObject(b)
	if err := r.restoreTracker(ctx, broker, state); err != nil || !state.tracker.initialized() {
		return err
	}
	found := state.tracker.takeDrift()
	if found.needsFetch {
		r.pool.RequestRefresh(broker)
	}
	defer func() {
		if err != nil {
			found.needsFetch, found.unexpected = false, true
			state.tracker.returnDrift(found)
		}
	}()
	if err := r.apply(ctx, b.Namespace, found.restore); err != nil {
		return err
	}
	candidates := state.tracker.removedEntries()
	if found.unexpected {
		stored, err := r.cachedEntries(ctx, broker)
		if err != nil {
			return err
		}
		candidates = entriesOf(stored)
	}
	return r.prune(ctx, broker, &state.tracker, candidates)
}

// restoreTracker initializes the tracker from the stored entries after a restart, if they match the digest in the status.
// Drift is then corrected even while the broker is down or suspended.
func (r *reconciler) restoreTracker(ctx context.Context, broker types.NamespacedName, state *brokerState) error {
	if state.restoreTried || state.catalog == nil || state.tracker.initialized() {
		return nil
	}
	stored, err := r.cachedEntries(ctx, broker)
	if err != nil {
		return err
	}
	if state.restoreTried = true; stored.Digest() == state.catalog.Digest {
		state.tracker.expect(entriesOf(stored))
	}
	return nil
}
