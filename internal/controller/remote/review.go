package remote

import (
	"context"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/trust"
)

// Review returns the question whether the object may act on its record.
func (s *Subject) Review(ctx context.Context) (trust.Review, error) {
	review := trust.Review{
		Filter: trust.Filter{Kind: s.kind, Now: time.Now()},
		Self:   s.Self(), Source: trust.Status, Deleting: s.Deleting(), GlobalNamespace: s.GlobalNamespace,
	}
	if s.Trusted {
		return review, nil
	}
	// A status with this uid is not trusted only if it is another cluster's.
	review.Source = min(cluster.SourceOf(s.Object), trust.RestoredStatus)
	offer, err := s.OfferOf(ctx, s.Record)
	review.Timeout = offer.Abilities(s.kind).Timeout
	return review, err
}

// ReceiptReader returns where to read the receipts for a review. A record is accepted for good, so
// that decision must not rest on a cache that is behind.
func (s *Subject) ReceiptReader() client.Reader {
	if s.Trusted {
		return s.Client
	}
	return s.Live
}

// Accept takes the record that a review allowed.
func (s *Subject) Accept(record lifecycle.Record) {
	if s.Record.Holder != record.Holder && record.Live() {
		s.Note(condition.Reattached, "took over %s from a backup, with no create call", strings.Join(record.LiveIDs(), ", "))
	}
	s.Record, s.Trusted = record, true
}
