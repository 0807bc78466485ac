package instance

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
)

// checkRecord says why the instance may not act on its record. Package trust decides, and this
// gathers the evidence and carries the decision out.
func (w *work) checkRecord(ctx context.Context) (*condition.Problem, error) {
	review, err := w.Review(ctx)
	if err != nil {
		return nil, err
	}
	if !w.Trusted {
		if err := w.body.nameFromCatalog(ctx, &w.Record); err != nil {
			return nil, err
		}
	}
	evidence, stored := map[string]trust.Evidence{}, map[string]*corev1.ConfigMap{}
	for i := range w.Record.Resources {
		id := w.Record.ID(&w.Record.Resources[i])
		if evidence[id], stored[id], err = w.Evidence(ctx, w.ReceiptReader(), id, w.instance); err != nil {
			return nil, err
		}
	}
	d := review.Instance(w.Record, evidence)
	if problem, err := w.admitDecision(ctx, d); problem != nil || err != nil {
		return problem, err
	}
	if d.Receipt != nil {
		lost := stored[d.Receipt.ID] == nil
		w.wroteReceipt = true
		switch err := putReceipt(ctx, w.Cluster, *d.Receipt, stored[d.Receipt.ID]); {
		case err == nil && lost:
			w.Note(condition.ReceiptRestored, "the receipt for %s was missing, and has been written again", d.Receipt.ID)
		case lost && (globalNamespaceIsGoing(err) || client.IgnoreAlreadyExists(err) == nil):
		case review.Source == record.FromStatus:
			// The instance has the service already, so its work need not wait for the receipt.
			w.receiptFailure = err
		case err != nil:
			return nil, err
		}
	}
	w.Accept(d.Record)
	for i := range d.Record.Resources {
		if r := &d.Record.Resources[i]; r.Role == record.Orphan && stored[d.Record.ID(r)] != nil {
			w.orphansWithReceipts = append(w.orphansWithReceipts, d.Record.ID(r))
		}
	}
	return nil, nil
}

// nameFromCatalog replaces the names of a record's class and plan, which an edit can make up, if the catalog has their ids.
func (b *body) nameFromCatalog(ctx context.Context, rec *record.Record) error {
	plan, err := b.PlanOf(ctx, *rec, rec.Plan.ID)
	if plan != nil {
		rec.Service, rec.Plan = plan.Spec.Class, plan.Spec.CatalogEntry
	}
	return err
}

func (w *work) admitDecision(ctx context.Context, d trust.Decision) (*condition.Problem, error) {
	if d.Problem != nil || !d.Admit {
		return d.Problem, nil
	}
	return w.admitRestored(ctx, record.Record{Broker: d.Record.Broker, Service: d.Record.Service, Plan: d.Record.Plan, HeldID: d.Record.HeldID})
}

// checkHolder says why a call may not use its id. Another instance can get one while earlier calls run.
func (w *work) checkHolder(ctx context.Context, rec record.Record, id string) (*condition.Problem, error) {
	review, err := w.Review(ctx)
	if err != nil {
		return nil, err
	}
	ev, _, err := w.Evidence(ctx, w.Client, id, w.instance)
	if err != nil {
		return nil, err
	}
	main := rec.Main()
	return review.MayUse(id, main != nil && main.Adopted == id, ev), nil
}

// adopt takes over the service that spec.externalID names, with no call. Its parameters are taken
// to be those in the spec.
func (w *work) adopt(ctx context.Context) (*condition.Problem, error) {
	spec := w.instance.Spec
	review, err := w.Review(ctx)
	if err != nil {
		return nil, err
	}
	ev, stored, err := w.Evidence(ctx, w.Client, spec.ExternalID, w.instance)
	if err != nil {
		return nil, err
	}
	d := review.Adopt(w.Record.Clone(), spec.ExternalID, ev)
	if d.Problem != nil {
		return d.Problem, nil
	}
	rec := d.Record
	if w.offer, err = w.CatalogRefsOf(ctx, rec); err != nil {
		return nil, err
	}
	renamed := w.offer.Class != nil && names(spec.Class, w.offer.Class.Spec.CatalogEntry)
	if !names(spec.Class, rec.Service) && !renamed || !namesBroker(spec.Broker, rec.Broker) {
		return condition.Stall(condition.ImpossibleEdit, "service %s is of class %q at broker %s; set spec.class and spec.broker to match",
			spec.ExternalID, rec.Service.Name, rec.Broker.Name), nil
	}
	if problem, err := w.admitDecision(ctx, d); problem != nil || err != nil {
		return problem, err
	}
	// The version check keeps two instances from one service.
	if d.Receipt != nil {
		if err := putReceipt(ctx, w.Cluster, *d.Receipt, stored); err != nil {
			return nil, err
		}
	}
	rec.Requested = w.asked()
	rec.Requested.Plan = ""
	w.Record = rec
	w.Record.Main().Sent = w.request()
	w.Note(condition.Adopted, "adopted %s, with no create call", spec.ExternalID)
	return nil, nil
}
