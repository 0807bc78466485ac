package binding

import (
	"context"
	"slices"
	"strings"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
)

// input works out what the spec asks for. Where it cannot, it says why, and the engine still
// finishes what is under way.
func (w *work) input(ctx context.Context) (lifecycle.Input, error) {
	spec, rec := w.binding.Spec, &w.Record
	in := lifecycle.Input{Delete: w.Deleting() || w.parent.withdrawn && w.parent.id == rec.Instance.ID && rec.Instance.ID != ""}
	var err error
	if w.replies, err = w.body.vault.open(ctx, w.owner(), *rec); err != nil {
		if !in.Delete || !rec.Live() {
			return in, err
		}
		// Whoever holds the Secret must not be able to put off a revocation by spoiling it.
		w.replies = &replies{owner: w.owner()}
	}
	var unreadable *condition.Problem
	if w.parameters, unreadable, err = w.Parameters(ctx, spec.Parameters, spec.ParametersFrom); err != nil {
		return in, err
	}
	request := record.Request{Parameters: w.Fingerprinter().Of(w.parameters.Values), InstanceUpdates: w.parent.record.Updates}
	if asked := w.binding.Annotations[v1.RotateAnnotation]; asked != "" {
		request.Rotate = record.Digest(asked)
	}

	switch {
	case in.Delete:
	case rec.Live():
		in.Blocked = condition.Worst(w.checkEdit(), unreadable, w.checkTemplates())
	default:
		if in.Blocked = condition.Worst(w.parent.problem, unreadable, w.checkTemplates()); in.Blocked == nil {
			if in.Blocked, err = w.checkNotInUse(ctx); err != nil {
				return in, err
			}
		}
		if in.Blocked == nil {
			in.Blocked = w.begin(request)
		}
	}
	// A record can name any instance, and must not hold up one that has not let this binding in.
	w.Apart = w.parent.withdrawn || rec.Instance != record.Parent{Name: record.Name(w.parent.name), ID: w.parent.id}
	if err := w.followParent(ctx); err != nil {
		return in, err
	}
	if w.parent.id != rec.Instance.ID && rec.Main() != nil {
		request.InstanceUpdates = rec.Main().Sent.InstanceUpdates
	}
	if in.Blocked == nil && !in.Delete {
		in.Want = &record.Change{Plan: rec.Plan, Request: request}
	}
	in.Capabilities, in.Stored = w.offer.Abilities(record.Binding), w.replies.lifetimes()
	in.Rotation, err = w.rotation(ctx)
	return in, err
}

// checkNotInUse keeps a binding from adopting credentials that another still has, and would lose at a rotation.
func (w *work) checkNotInUse(ctx context.Context) (*condition.Problem, error) {
	id := w.binding.Spec.ExternalID
	if id == "" {
		return nil, nil
	}
	var others v1.ServiceBindingList
	if err := w.List(ctx, &others, kube.InstanceKey(w.parent.name)); err != nil {
		return nil, err
	}
	for i := range others.Items {
		other := &others.Items[i]
		if rec, ok := record.Of(other); ok && other.UID != w.binding.UID && other.Status.Record != "" && slices.Contains(rec.LiveIDs(), id) {
			return condition.Stall(condition.NotGranted,
				"binding %s/%s has the credentials %s. Remove spec.externalID to get new ones; or delete that binding under the policy Retain, and then: %s",
				other.Namespace, other.Name, id, w.Command("retry")), nil
		}
	}
	return nil, nil
}

// begin points a record that holds nothing at the instance, and adopts if the spec asks.
func (w *work) begin(request record.Request) *condition.Problem {
	rec, p, id := &w.Record, w.parent, w.binding.Spec.ExternalID
	if retained := w.replies.Retained; len(retained) > 0 && !w.replies.retains(id) {
		return condition.Stall(condition.ReceiptExists,
			"an earlier binding of this name left %s at the broker. To use it again, set spec.externalID to %s. "+
				"To forget it and get new credentials: kubectl delete secret %s -n %s",
			strings.Join(retained, ", "), retained[len(retained)-1], vaultName(w.Name.Name), w.Name.Namespace)
	}
	if id != "" && p.name.Namespace != w.Name.Namespace {
		return condition.Stall(condition.NotGranted, "spec.externalID works only in the instance's own namespace; remove it to get new credentials")
	}
	if instance := (record.Parent{Name: record.Name(p.name), ID: p.id}); rec.Instance != instance {
		rec.Instance, rec.Resources = instance, nil
	}
	// The class and plan are left to followParent, since the binding may have relinked before its instance.
	rec.Broker = p.record.Broker
	if id != "" {
		rec.Adopt(id, request, time.Now())
		// Those that were in their overlap when the binding was retained are still to be revoked.
		for _, older := range w.replies.Retained {
			if older != id {
				rec.Resources = append(rec.Resources, record.Resource{Adopted: older, Role: record.Retired, State: record.Exists})
			}
		}
		w.Note(condition.Adopted, "adopted %s, with no bind call", id)
	}
	return nil
}

// checkEdit refuses the edits that could only be met by revoking the credentials.
func (w *work) checkEdit() *condition.Problem {
	rec, id := &w.Record, w.binding.Spec.ExternalID
	switch {
	case naming.InstanceOf(w.binding) != w.parent.name:
		return condition.Stall(condition.ImpossibleEdit,
			"this binding belongs to instance %s, and cannot move. Nothing was revoked: put spec.instanceRef back, and create a second binding", w.parent.name)
	case w.parent.id != "" && w.parent.id != rec.Instance.ID:
		return condition.Stall(condition.ImpossibleEdit,
			"instance %s is now another service than the one that was bound (%s); delete this binding and create it again", w.parent.name, rec.Instance.ID)
	case id != "" && id != rec.HeldID && !w.holds(id):
		return condition.Stall(condition.ImpossibleEdit,
			"this binding has credentials already, so it cannot adopt %s; put spec.externalID back, and adopt under another name", id)
	}
	// It is remembered, so that the spec still fits once a rotation has replaced the id.
	rec.HeldID = id
	return nil
}

func (w *work) holds(id string) bool {
	main := w.Record.Main()
	return main != nil && w.Record.ID(main) == id
}

// followParent keeps the record on the instance's current plan, and looks that up.
func (w *work) followParent(ctx context.Context) error {
	rec := w.Record
	if p := w.parent; p.id != "" && p.id == rec.Instance.ID {
		rec.Service, rec.Plan = p.record.Service, p.record.Plan
	}
	offer, err := w.CatalogRefsOf(ctx, rec)
	if err != nil {
		return err
	}
	if next := offer.Successor; next != nil && next.Service.ID == w.Record.Service.ID && next.Plan.ID == w.Record.Plan.ID {
		// The broker refused the instance's ids to this binding, before the instance found out.
		w.offer, err = w.CatalogRefsOf(ctx, w.Record)
		return err
	}
	w.Record, w.offer = rec, offer
	return nil
}
