package broker

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
)

// ReasonInvalidOffer means that a rule in the broker's spec.offers is invalid.
const ReasonInvalidOffer condition.Reason = "InvalidOffer"

// storeWithOffers applies spec.offers and spec.schemaValidation to the entries, stores them, and returns their digest.
func (r *reconciler) storeWithOffers(ctx context.Context, b *v1.ServiceBroker, state *brokerState, found catalog.Entries) (string, error) {
	published := found.PublishedBy(b.Spec)
	if err := r.store(ctx, client.ObjectKeyFromObject(b), &state.tracker, entriesOf(published)); err != nil {
		return "", err
	}
	state.offersGeneration, state.offersProblem = b.Generation, nil
	if err := catalog.CheckOffers(b.Spec.Offers, published.Plans); err != nil {
		state.offersProblem = condition.Stall(ReasonInvalidOffer, "%v", err)
	}
	return published.Digest(), nil
}

// applyEditedOffers applies a changed spec to the stored plans, so that it shows even while the broker is down.
func (r *reconciler) applyEditedOffers(ctx context.Context, b *v1.ServiceBroker, state *brokerState) error {
	if state.offersGeneration == b.Generation || state.catalog == nil || !state.tracker.initialized() {
		return nil
	}
	stored, err := r.cachedEntries(ctx, client.ObjectKeyFromObject(b))
	if err != nil {
		return err
	}
	// Wait for a stale cache to catch up, or the entries that it lacks would be treated as having left the catalog.
	if stored.Digest() != state.catalog.Digest {
		r.requeueAt(b, time.Now().Add(time.Second))
		return nil
	}
	digest, err := r.storeWithOffers(ctx, b, state, stored)
	if err == nil && digest != state.catalog.Digest {
		state.catalog.Digest, state.catalog.ChangedAt = digest, metav1.NewTime(time.Now().Truncate(time.Second))
	}
	return err
}
