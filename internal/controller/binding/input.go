package binding

import (
	"context"
	"slices"
	"strings"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
)

// input turns the spec into the engine's input. If the spec cannot be carried out, Input.Blocked says why,
// and the engine only finishes the work that is in progress.
func (w *work) input(ctx context.Context) (in lifecycle.Input, err error) {
	spec, rec, p := w.binding.Spec, &w.req.Record, w.parent
	in.Delete = w.req.Deleting() || p.revoked && p.id == rec.Instance.ID && rec.Instance.ID != ""
	if w.replies, err = w.handler.replyStore.load(ctx, w.binding, *rec); err != nil {
		if !in.Delete || !rec.Live() {
			return in, err
		}
		// Go on without it, or a tenant could block an unbind by damaging the reply Secret.
		w.replies = &replies{binding: w.binding}
	}
	var badParameters *condition.Problem
	if w.parameters, badParameters, err = w.req.Parameters(ctx, spec.Parameters, spec.ParametersFrom); err != nil {
		return in, err
	}
	want := record.Request{Parameters: w.req.Fingerprinter().Of(w.parameters.Values), InstanceUpdates: p.record.Updates}
	if rotate := w.binding.Annotations[v1.RotateAnnotation]; rotate != "" {
		want.Rotate = record.Digest(rotate)
	}

	switch {
	case in.Delete:
	case rec.Live():
		in.Blocked = condition.Worst(w.acceptEdit(), badParameters, w.checkTemplates())
	default:
		if in.Blocked = condition.Worst(p.problem, badParameters, w.checkTemplates()); in.Blocked == nil {
			if in.Blocked, err = w.checkNotInUse(ctx); err != nil {
				return in, err
			}
		}
		if in.Blocked == nil {
			in.Blocked = w.startBinding(want)
		}
	}
	// A forged record can name any instance, and must not delay one that this binding may not use.
	w.req.SeparateLock = p.revoked || rec.Instance != p.recordRef()
	if err := w.followParentPlan(ctx); err != nil {
		return in, err
	}
	if p.id != rec.Instance.ID && rec.Main() != nil {
		want.InstanceUpdates = rec.Main().Sent.InstanceUpdates
	}
	if in.Blocked == nil && !in.Delete {
		in.Want = &record.Change{Plan: rec.Plan, Request: want}
	}
	in.Capabilities, in.Stored = w.refs.Capabilities(record.Binding), w.replies.lifetimes()
	in.Rotation, err = w.rotation(ctx)
	return in, err
}

// checkNotInUse refuses to adopt credentials that another binding has, because a rotation of either would revoke them for both.
func (w *work) checkNotInUse(ctx context.Context) (*condition.Problem, error) {
	id := w.binding.Spec.ExternalID
	if id == "" {
		return nil, nil
	}
	var others v1.ServiceBindingList
	if err := w.cluster.List(ctx, &others, kube.InstanceKey(w.parent.name)); err != nil {
		return nil, err
	}
	for i := range others.Items {
		other := &others.Items[i]
		if rec, ok := record.Of(other); ok && other.UID != w.binding.UID && other.Status.Record != "" && slices.Contains(rec.LiveIDs(), id) {
			return condition.Stall(condition.NotGranted,
				"binding %s/%s has the credentials %s. Remove spec.externalID to get new ones; or delete that binding under the policy Retain, and then: %s",
				other.Namespace, other.Name, id, w.req.Command("retry")), nil
		}
	}
	return nil, nil
}

// startBinding puts the instance in the record of a binding that has nothing at a broker yet, and adopts
// the credentials that spec.externalID names.
func (w *work) startBinding(want record.Request) *condition.Problem {
	rec, id, retained := &w.req.Record, w.binding.Spec.ExternalID, w.replies.Retained
	if len(retained) > 0 && !slices.Contains(retained, id) {
		return condition.Stall(condition.ReceiptExists,
			"an earlier binding of this name left %s at the broker. To use it again, set spec.externalID to %s. "+
				"To forget it and get new credentials: kubectl delete secret %s -n %s",
			strings.Join(retained, ", "), retained[len(retained)-1], replysecret.Name(w.binding.Name), w.binding.Namespace)
	}
	if problem := rules.CheckBindingAdoption(w.binding); problem != nil {
		return problem
	}
	if instance := w.parent.recordRef(); rec.Instance != instance {
		rec.Instance, rec.Resources = instance, nil
	}
	// followParentPlan sets the class and the plan.
	rec.Broker = w.parent.record.Broker
	if id != "" {
		rec.Adopt(id, want, time.Now())
		// Older credentials that were in their overlap when the binding was retained still have to be revoked.
		for _, older := range retained {
			if older != id {
				rec.Resources = append(rec.Resources, record.Resource{Adopted: older, Role: record.Retired, State: record.Exists})
			}
		}
		w.req.AddEvent(condition.Adopted, "adopted %s, with no bind call", id)
	}
	return nil
}

// acceptEdit refuses an edit that could only be carried out by revoking the credentials.
func (w *work) acceptEdit() *condition.Problem {
	rec, id := &w.req.Record, w.binding.Spec.ExternalID
	switch main := rec.Main(); {
	case naming.InstanceOf(w.binding) != w.parent.name:
		return condition.Stall(condition.ImpossibleEdit,
			"this binding belongs to instance %s, and cannot move. Nothing was revoked: put spec.instanceRef back, and create a second binding", w.parent.name)
	case w.parent.id != "" && w.parent.id != rec.Instance.ID:
		return condition.Stall(condition.ImpossibleEdit,
			"instance %s is now another service than the one that was bound (%s); delete this binding and create it again", w.parent.name, rec.Instance.ID)
	case id != "" && id != rec.HeldID && (main == nil || rec.ID(main) != id):
		return condition.Stall(condition.ImpossibleEdit,
			"this binding has credentials already, so it cannot adopt %s; put spec.externalID back, and adopt under another name", id)
	}
	// Remember spec.externalID, so that it stays valid after a rotation has replaced that id.
	rec.HeldID = id
	return nil
}

// followParentPlan copies the instance's class and plan to the record, and sets w.refs.
func (w *work) followParentPlan(ctx context.Context) error {
	own, updated := w.req.Record, w.req.Record
	if p := w.parent; p.id != "" && p.id == own.Instance.ID {
		updated.FollowPlan(p.record.Service, p.record.Plan)
	}
	refs, err := reconciler.LookUp(ctx, w.cluster, updated)
	if err != nil {
		return err
	}
	if next := refs.Republished; next != nil && next.Service.ID == own.Service.ID && next.Plan.ID == own.Plan.ID {
		// The broker changed its catalog's ids, and this binding switched to the new ones before its instance did.
		w.refs, err = reconciler.LookUp(ctx, w.cluster, own)
		return err
	}
	w.req.Record, w.refs = updated, refs
	return nil
}
