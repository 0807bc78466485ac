package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
)

const parallelWrites = 16

// cachedEntries returns a broker's cached entries, which must not be changed.
func (r *reconciler) cachedEntries(ctx context.Context, broker types.NamespacedName) (catalog.Entries, error) {
	var classes v1.ServiceClassList
	var plans v1.ServicePlanList
	err := errors.Join(r.cluster.List(ctx, &classes, kube.BrokerKey(broker)), r.cluster.List(ctx, &plans, kube.BrokerKey(broker)))
	return catalog.Entries{Classes: pointers(classes.Items), Plans: pointers(plans.Items)}, err
}

func pointers[T any](items []T) []*T {
	out := make([]*T, len(items))
	for i := range items {
		out[i] = &items[i]
	}
	return out
}

// store writes the wanted entries, and deletes the broker's others or marks them removed.
func (r *reconciler) store(ctx context.Context, broker types.NamespacedName, tracker *driftTracker, wanted entries) error {
	if err := r.checkPrivateSize(ctx, broker, wanted); err != nil {
		return err
	}
	// Reset the tracker first, so that a concurrent change either shows in the list or reaches it as an event.
	tracker.expect(wanted)
	stored, err := r.cachedEntries(ctx, broker)
	if err != nil {
		return err
	}
	changes, err := r.planRemovals(ctx, broker, tracker, entriesOf(stored))
	if err != nil {
		return err
	}
	maps.Copy(changes, wanted)
	return r.apply(ctx, broker.Namespace, changes)
}

// prune deletes, or marks removed, the candidates that are not in the catalog.
func (r *reconciler) prune(ctx context.Context, broker types.NamespacedName, tracker *driftTracker, candidates entries) error {
	changes, err := r.planRemovals(ctx, broker, tracker, candidates)
	if err != nil {
		return err
	}
	return r.apply(ctx, broker.Namespace, changes)
}

// planRemovals returns the changes for the candidates that are not in the catalog, and updates the tracker to match. An
// entry that is in use is marked removed. One that the API server confirms to be unused maps to nil, for deletion.
func (r *reconciler) planRemovals(ctx context.Context, broker types.NamespacedName, tracker *driftTracker, candidates entries) (entries, error) {
	changes := entries{}
	var usedKeys map[kube.Key]bool
	for key, e := range candidates {
		if tracker.inCatalog(key) {
			continue
		}
		_, id, _ := identify(e)
		used, err := r.cluster.Used(id.key(broker))
		if err == nil && !used && usedKeys == nil {
			usedKeys, err = r.keysInUse(ctx)
		}
		if err != nil {
			return nil, err
		}
		if used || usedKeys[id.key(broker)] {
			changes[key] = markedRemoved(e)
			tracker.expectRemoved(changes[key])
		} else {
			changes[key] = nil
			tracker.forget(key)
		}
	}
	return changes, nil
}

// apply writes each entry that differs, and deletes those that map to nil. Plans are written first, so that a reader who
// sees a class can use its plan count to check that all of its plans have arrived.
func (r *reconciler) apply(ctx context.Context, namespace string, changes entries) error {
	for _, plans := range []bool{true, false} {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelWrites)
		for key, want := range changes {
			if key.plan != plans {
				continue
			}
			group.Go(func() error {
				if err := r.write(ctx, namespace, key, want); err != nil {
					return fmt.Errorf("writing %s: %w", key.name, err)
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) write(ctx context.Context, namespace string, key entryKey, want entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if want == nil {
		return client.IgnoreNotFound(r.cluster.Client.Delete(ctx, key.newEntry(namespace)))
	}
	stale := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	}
	var reader client.Reader = r.cluster.Client
	err := retry.OnError(retry.DefaultRetry, stale, func() error {
		have := key.newEntry(namespace)
		err := reader.Get(ctx, client.ObjectKeyFromObject(have), have)
		reader = r.cluster.APIReader // A retry means that the cache was stale.
		switch {
		case apierrors.IsNotFound(err):
			return r.cluster.Client.Create(ctx, withContent(key.newEntry(namespace), want))
		case err != nil || sumOf(have) == sumOf(want):
			return err
		}
		return r.cluster.Client.Update(ctx, withContent(have, want))
	})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil // The broker is being deleted too, and its users need only their records.
	}
	return err
}
