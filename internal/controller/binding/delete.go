package binding

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/osb"
)

// cleanupPoll is how often a clean-up that is waiting is checked. A program's own control function has no watch.
const cleanupPoll = 2 * time.Second

// deleteWithoutUnbind removes a deleted binding without calling the broker, if the binding is abandoned or
// retained, its record was refused, or Chandler is being uninstalled. It reports false if the engine is to run.
func (w *work) deleteWithoutUnbind(ctx context.Context, refused bool) (result reconciler.Result, handled bool, err error) {
	rec := w.req.Record
	if !rec.Live() {
		return reconciler.Result{RemoveFinalizer: true}, refused, nil
	}
	left := fmt.Sprintf("binding %s of instance %s stays at broker %s", strings.Join(rec.LiveIDs(), ", "), rec.Instance.ID, rec.Broker.Name)
	uninstalling, err := w.req.CRDTerminating(ctx, w.binding)
	switch {
	case w.req.Abandoned():
		if result, err = w.deleteChildren(ctx); result.RemoveFinalizer {
			w.req.ReportNoBrokerCall(ctx, condition.Abandoned, "%s", left)
		}
		return result, true, err
	case err != nil:
		return result, false, err
	case uninstalling || refused || rules.RetainsBinding(w.binding, rec):
		if err := w.retainChildren(ctx); err != nil {
			return result, true, err
		}
		w.req.ReportNoBrokerCall(ctx, condition.Retained, "%s, and its Secret stays too", left)
		return reconciler.Result{RemoveFinalizer: true}, true, nil
	}
	return result, false, nil
}

// retainChildren removes the owner references, so that the garbage collector leaves the children. It also
// writes the ids to the reply Secret, which then serves as the binding's receipt.
func (w *work) retainChildren(ctx context.Context) error {
	if err := w.owner().Disown(ctx); err != nil {
		return err
	}
	if err := w.exposure(osb.Binding{}).Disown(ctx); err != nil {
		return err
	}
	return w.handler.replyStore.markRetained(ctx, w.binding, w.req.Record.LiveIDs())
}

// finishUnbind deletes the children once nothing is left at the broker. The binding itself stays if it
// was unbound because its instance is no longer shared with it.
func (w *work) finishUnbind(ctx context.Context) (reconciler.Result, error) {
	if rec := w.req.Record; rec.IDCount == 0 && rec.Instance.ID == "" || len(w.replies.Retained) > 0 {
		// This binding never had credentials. Any children belong to an earlier binding of this name.
		return reconciler.Result{RemoveFinalizer: w.req.Deleting(), Report: condition.Report{Problem: w.parent.problem}}, nil
	}
	result, err := w.deleteChildren(ctx)
	if result.RemoveFinalizer && w.req.Deleting() {
		w.req.AddEvent(condition.Unbound, "the credentials are revoked")
	} else if result.RemoveFinalizer {
		result = reconciler.Blocked(w.parent.problem)
	}
	return result, err
}

// deleteChildren deletes the children and then the reply Secret. It sets RemoveFinalizer when all are gone.
func (w *work) deleteChildren(ctx context.Context) (reconciler.Result, error) {
	var reply osb.Binding
	if w.replies != nil && len(w.replies.Replies) > 0 {
		reply = w.replies.Replies[len(w.replies.Replies)-1].Reply
	}
	waitingFor, err := control.Cleanup(ctx, w.allFunctions(w.children(reply), reply)...)
	if waitingFor != "" {
		result := reconciler.Blocked(condition.Wait(condition.CleaningUp, "waiting for %s to be deleted; if it stays, look at its finalizers", waitingFor))
		result.RequeueAt = time.Now().Add(cleanupPoll)
		return result, err
	}
	w.binding.Status = v1.ServiceBindingStatus{ResourceStatus: w.binding.Status.ResourceStatus}
	err = w.handler.replyStore.delete(ctx, w.binding)
	return reconciler.Result{RemoveFinalizer: err == nil}, err
}

// AbandonUnreadable implements reconciler.Handler. It deletes the reply Secret, which has no owner reference.
func (h *handler) AbandonUnreadable(ctx context.Context, obj client.Object) (bool, error) {
	return true, h.replyStore.delete(ctx, obj.(*v1.ServiceBinding))
}

// HandleVanished implements reconciler.Handler. It logs the ids, and deletes the reply Secret unless the binding is retained.
func (h *handler) HandleVanished(ctx context.Context, obj client.Object, rec record.Record) (bool, error) {
	b := obj.(*v1.ServiceBinding)
	log.FromContext(ctx).Info("the binding was removed without its finalizer, and stays at the broker",
		"ids", rec.LiveIDs(), "instance", rec.Instance.ID, "broker", rec.Broker.Name)
	if rules.RetainsBinding(b, rec) {
		return true, h.replyStore.markRetained(ctx, b, rec.LiveIDs())
	}
	return true, h.replyStore.delete(ctx, b)
}

// OnDeleteEvent implements reconciler.Handler.
func (*handler) OnDeleteEvent(client.Object) {}

// Forget implements reconciler.Handler. It drops the binding's credentials from memory.
func (h *handler) Forget(_ context.Context, name types.NamespacedName) { h.replyStore.forget(name) }
