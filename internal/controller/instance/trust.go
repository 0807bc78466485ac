package instance

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// Package trust decides which service an instance may use. This file collects the evidence for it, and
// carries out its decisions.

// checkRecord accepts the instance's record, or returns why the instance may not use it.
func (w *work) checkRecord(ctx context.Context) (*condition.Problem, error) {
	rec := &w.req.Record
	review, err := w.req.TrustReview(ctx)
	if err != nil {
		return nil, err
	}
	if !w.req.Trusted {
		if err := w.handler.useCatalogNames(ctx, rec); err != nil {
			return nil, err
		}
	}
	evidence, stored := map[string]trust.Evidence{}, map[string]*corev1.ConfigMap{}
	for i := range rec.Resources {
		id := rec.ID(&rec.Resources[i])
		if evidence[id], stored[id], err = w.cluster.Evidence(ctx, w.req.ReceiptReader(), id, w.instance); err != nil {
			return nil, err
		}
	}
	d := review.Instance(*rec, evidence)
	if problem, err := w.checkDecision(ctx, d); problem != nil || err != nil {
		return problem, err
	}
	if d.Receipt != nil {
		missing := stored[d.Receipt.ID] == nil
		w.wroteReceipt = true
		switch err := w.handler.putReceipt(ctx, *d.Receipt, stored[d.Receipt.ID]); {
		case err == nil && missing:
			w.req.AddEvent(condition.ReceiptRestored, "the receipt for %s was missing, and has been written again", d.Receipt.ID)
		case missing && (globalNamespaceDeleted(err) || client.IgnoreAlreadyExists(err) == nil):
		case review.Source == record.FromStatus:
			// The instance has the service already, so its work need not wait for the receipt.
			w.receiptErr = err
		case err != nil:
			return nil, err
		}
	}
	w.req.Accept(d.Record)
	for i := range rec.Resources {
		if r := &rec.Resources[i]; r.Role == record.Orphan && stored[rec.ID(r)] != nil {
			w.orphansWithReceipts = append(w.orphansWithReceipts, rec.ID(r))
		}
	}
	return nil, nil
}

// useCatalogNames replaces a record's class and plan names with the catalog's, since a user may have edited them.
func (h *handler) useCatalogNames(ctx context.Context, rec *record.Record) error {
	plan, err := h.cluster.Plan(ctx, rec.Broker, rec.Service.ID, rec.Plan.ID)
	if plan != nil {
		rec.Service, rec.Plan = plan.Spec.Class, plan.Spec.CatalogEntry
	}
	return err
}

// checkDecision returns the decision's problem. If only an annotation says that the service exists, it also
// applies the broker's offers as it would to a new order. Some brokers bind without checking that the
// instance exists, so a forged record would otherwise get around the offers.
func (w *work) checkDecision(ctx context.Context, d trust.Decision) (*condition.Problem, error) {
	if d.Problem != nil || !d.CheckOffers {
		return d.Problem, nil
	}
	order := record.Record{Broker: d.Record.Broker, Service: d.Record.Service, Plan: d.Record.Plan, HeldID: d.Record.HeldID}
	var err error
	if w.refs, err = reconciler.LookUp(ctx, w.cluster, order); err != nil {
		return nil, err
	}
	if w.refs.Broker == nil {
		return condition.Stall(condition.BrokerNotFound, "broker %s/%s does not exist; an operator must register it again",
			order.Broker.Namespace, order.Broker.Name), nil
	}
	problem, err := w.checkOffer(ctx, order, order.Plan)
	if problem != nil {
		problem.Message += ". If this instance was restored, an operator can vouch for it with: chandler adopt " + w.instance.Name + " -n " + w.instance.Namespace
	}
	return problem, err
}

// checkHolder returns a problem if the id now belongs to another instance. That can happen between two
// calls of one reconcile, so it is checked before each.
func (w *work) checkHolder(ctx context.Context, rec record.Record, id string) (*condition.Problem, error) {
	review, err := w.req.TrustReview(ctx)
	if err != nil {
		return nil, err
	}
	evidence, _, err := w.cluster.Evidence(ctx, w.cluster.Client, id, w.instance)
	if err != nil {
		return nil, err
	}
	main := rec.Main()
	return review.MayUse(id, main != nil && main.Adopted == id, evidence), nil
}

// adopt takes over the service that spec.externalID names, without calling the broker. It assumes that
// the service has the parameters of the spec.
func (w *work) adopt(ctx context.Context) (*condition.Problem, error) {
	spec := w.instance.Spec
	review, err := w.req.TrustReview(ctx)
	if err != nil {
		return nil, err
	}
	evidence, stored, err := w.cluster.Evidence(ctx, w.cluster.Client, spec.ExternalID, w.instance)
	if err != nil {
		return nil, err
	}
	d := review.Adopt(w.req.Record.Clone(), spec.ExternalID, evidence)
	if d.Problem != nil {
		return d.Problem, nil
	}
	rec := d.Record
	if w.refs, err = reconciler.LookUp(ctx, w.cluster, rec); err != nil {
		return nil, err
	}
	renamed := w.refs.Class != nil && rules.Names(spec.Class, w.refs.Class.Spec.CatalogEntry)
	if !rules.Names(spec.Class, rec.Service) && !renamed || !rules.NamesBroker(spec.Broker, rec.Broker) {
		return condition.Stall(condition.ImpossibleEdit, "service %s is of class %q at broker %s; set spec.class and spec.broker to match",
			spec.ExternalID, rec.Service.Name, rec.Broker.Name), nil
	}
	if problem, err := w.checkDecision(ctx, d); problem != nil || err != nil {
		return problem, err
	}
	// If two instances adopt at once, the write of the second fails with a conflict.
	if d.Receipt != nil {
		if err := w.handler.putReceipt(ctx, *d.Receipt, stored); err != nil {
			return nil, err
		}
	}
	rec.Requested = w.requested()
	rec.Requested.Plan = ""
	w.req.Record = rec
	rec.Main().Sent = w.wantedRequest()
	w.req.AddEvent(condition.Adopted, "adopted %s, with no create call", spec.ExternalID)
	return nil, nil
}
