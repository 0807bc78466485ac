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

// stored returns a broker's cached entries, which must not be changed.
func (r *reconciler) stored(ctx context.Context, broker types.NamespacedName) (catalog.Entries, error) {
	var classes v1.ServiceClassList
	var plans v1.ServicePlanList
	err := errors.Join(r.List(ctx, &classes, kube.BrokerKey(broker)), r.List(ctx, &plans, kube.BrokerKey(broker)))
	return catalog.Entries{Classes: pointers(classes.Items), Plans: pointers(plans.Items)}, err
}

func pointers[T any](items []T) []*T {
	out := make([]*T, len(items))
	for i := range items {
		out[i] = &items[i]
	}
	return out
}

// store makes the wanted entries the broker's live ones.
func (r *reconciler) store(ctx context.Context, broker types.NamespacedName, m *mirror, wanted entries) error {
	if err := r.checkRoom(ctx, broker, wanted); err != nil {
		return err
	}
	// In this order, a change is either in the list below or reaches the mirror as an event.
	m.expect(wanted)
	stored, err := r.stored(ctx, broker)
	if err != nil {
		return err
	}
	changes, err := r.departures(ctx, broker, m, entriesOf(stored))
	if err != nil {
		return err
	}
	maps.Copy(changes, wanted)
	return r.apply(ctx, broker.Namespace, changes)
}

// sweep marks or deletes those of the candidates that are not in the catalog.
func (r *reconciler) sweep(ctx context.Context, broker types.NamespacedName, m *mirror, candidates entries) error {
	changes, err := r.departures(ctx, broker, m, candidates)
	if err != nil {
		return err
	}
	return r.apply(ctx, broker.Namespace, changes)
}

// departures decides about the candidates that are not in the catalog, and tells the mirror. One in
// use is marked removed. One that the API server confirms to be unused maps to nil, for deletion.
func (r *reconciler) departures(ctx context.Context, broker types.NamespacedName, m *mirror, candidates entries) (entries, error) {
	changes := entries{}
	var live map[kube.Key]bool
	for key, e := range candidates {
		if m.offers(key) {
			continue
		}
		_, o, _ := describe(e)
		used, err := r.Used(o.key(broker))
		if err == nil && !used && live == nil {
			live, err = r.liveUse(ctx)
		}
		if err != nil {
			return nil, err
		}
		if used || live[o.key(broker)] {
			changes[key] = markedRemoved(e)
			m.keep(changes[key])
		} else {
			changes[key] = nil
			m.drop(key)
		}
	}
	return changes, nil
}

// mend undoes what others did to the entries, and deletes removed ones that have lost their last user.
func (r *reconciler) mend(ctx context.Context, b *v1.ServiceBroker, m *memory) (err error) {
	broker := client.ObjectKeyFromObject(b)
	if err := r.recall(ctx, broker, m); err != nil || !m.mirror.known() {
		return err
	}
	damage := m.mirror.takeDamage()
	if damage.lost {
		r.pool.RequestRefresh(broker)
	}
	defer func() {
		if err != nil {
			damage.lost, damage.strays = false, true
			m.mirror.giveBack(damage)
		}
	}()
	if err := r.apply(ctx, b.Namespace, damage.repairs); err != nil {
		return err
	}
	candidates := m.mirror.kept()
	if damage.strays {
		stored, err := r.stored(ctx, broker)
		if err != nil {
			return err
		}
		candidates = entriesOf(stored)
	}
	return r.sweep(ctx, broker, &m.mirror, candidates)
}

// recall trusts the stored entries after a restart if they are what the status describes, so that
// they are looked after even while the broker is down or suspended.
func (r *reconciler) recall(ctx context.Context, broker types.NamespacedName, m *memory) error {
	if m.recalled || m.catalog == nil || m.mirror.known() {
		return nil
	}
	stored, err := r.stored(ctx, broker)
	if err != nil {
		return err
	}
	if m.recalled = true; stored.Digest() == m.catalog.Digest {
		m.mirror.expect(entriesOf(stored))
	}
	return nil
}

// apply writes each entry that differs, and deletes those that map to nil. Plans go first, so that
// whoever sees a class can tell from its count whether its plans have all arrived.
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
		return client.IgnoreNotFound(r.Client.Delete(ctx, key.blank(namespace)))
	}
	stale := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	}
	var reader client.Reader = r.Client
	err := retry.OnError(retry.DefaultRetry, stale, func() error {
		have := key.blank(namespace)
		err := reader.Get(ctx, client.ObjectKeyFromObject(have), have)
		reader = r.APIReader
		switch {
		case apierrors.IsNotFound(err):
			return r.Client.Create(ctx, withContent(key.blank(namespace), want))
		case err != nil || sumOf(have) == sumOf(want):
			return err
		}
		return r.Client.Update(ctx, withContent(have, want))
	})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil // The broker is on its way out too, and its users need only their records.
	}
	return err
}
