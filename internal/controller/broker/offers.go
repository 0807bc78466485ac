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

// ReasonInvalidOffer means that one of the broker's rules cannot be meant as it stands.
const ReasonInvalidOffer condition.Reason = "InvalidOffer"

// publish stores the entries with the broker's rules on them, and returns their digest.
func (r *reconciler) publish(ctx context.Context, b *v1.ServiceBroker, m *memory, found catalog.Entries) (string, error) {
	published := found.Published(b.Spec.Offers)
	if err := r.store(ctx, client.ObjectKeyFromObject(b), &m.mirror, entriesOf(published)); err != nil {
		return "", err
	}
	m.published, m.badOffer = b.Generation, nil
	if err := catalog.CheckOffers(b.Spec.Offers, published.Plans); err != nil {
		m.badOffer = condition.Stall(ReasonInvalidOffer, "%v", err)
	}
	return published.Digest(), nil
}

// republish puts edited rules on the stored plans, so that they show while the broker is down.
func (r *reconciler) republish(ctx context.Context, b *v1.ServiceBroker, m *memory) error {
	if m.published == b.Generation || m.catalog == nil || !m.mirror.known() {
		return nil
	}
	stored, err := r.stored(ctx, client.ObjectKeyFromObject(b))
	if err != nil {
		return err
	}
	// A cache that is behind would make the entries that it lacks look as if they had left the catalog.
	if stored.Digest() != m.catalog.Digest {
		r.wakeAt(b, time.Now().Add(time.Second))
		return nil
	}
	digest, err := r.publish(ctx, b, m, stored)
	if err == nil && digest != m.catalog.Digest {
		m.catalog.Digest, m.catalog.ChangedAt = digest, metav1.NewTime(time.Now().Truncate(time.Second))
	}
	return err
}
