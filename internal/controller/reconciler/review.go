package reconciler

import (
	"context"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
)

// Review returns the question whether the object may act on its record.
func (s *Request) Review(ctx context.Context) (trust.Review, error) {
	review := trust.Review{
		Filter: trust.Filter{Kind: s.kind, Now: time.Now()},
		Self:   s.Self(), Source: record.FromStatus, Deleting: s.Deleting(), GlobalNamespace: s.GlobalNamespace,
	}
	if s.Trusted {
		return review, nil
	}
	// A status with this uid is not trusted only if it is another cluster's.
	review.Source = min(record.SourceOf(s.Object), record.FromRestoredStatus)
	offer, err := s.CatalogRefsOf(ctx, s.Record)
	review.Timeout = offer.Abilities(s.kind).Timeout
	return review, err
}

// ReceiptReader returns where to read the receipts for a review. A record is accepted for good, so
// that decision must not rest on a cache that is behind.
func (s *Request) ReceiptReader() client.Reader {
	if s.Trusted {
		return s.Client
	}
	return s.APIReader
}

// Accept takes the record that a review allowed.
func (s *Request) Accept(rec record.Record) {
	if s.Record.Holder != rec.Holder && rec.Live() {
		s.Note(condition.Reattached, "took over %s from a backup, with no create call", strings.Join(rec.LiveIDs(), ", "))
	}
	s.Record, s.Trusted = rec, true
}
