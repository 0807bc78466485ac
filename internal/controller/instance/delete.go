package instance

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/internal/text"
)

// retain removes a deleted instance and keeps its service, if the instance is abandoned or protected, its
// policy is Retain, or Chandler is being uninstalled. It reports false if the service is to be deleted.
func (w *work) retain(ctx context.Context) (result reconciler.Result, retained bool, err error) {
	rec, spec := w.req.Record, w.instance.Spec
	if !rec.Live() {
		return result, false, nil
	}
	reason, event := receipt.Retained, condition.Retained
	uninstalling, err := w.req.CRDTerminating(ctx, w.instance)
	switch {
	case w.req.Abandoned():
		reason, event = receipt.Abandoned, condition.Abandoned
	case err != nil:
		return result, false, err
	case uninstalling:
	case spec.DeletionProtection || rules.Retains(spec.DeletionPolicy, spec.ExternalID, rec):
		for _, id := range rec.LiveIDs() {
			if problem, err := w.checkNoBindings(ctx, id); problem != nil || err != nil {
				return w.keepReady(reconciler.Blocked(problem)), true, err
			}
		}
	default:
		return result, false, nil
	}

	var reader client.Reader = w.cluster.Client
	if w.wroteReceipt {
		reader = w.cluster.APIReader
	}
	if written, err := w.handler.writeReceipts(ctx, reader, w.instance, w.handler.receiptsFor(w.instance, record.FromStatus, rec, reason)); !written || err != nil {
		return w.keepReady(reconciler.AwaitReceipts(err)), true, err
	}
	w.req.ReportNoBrokerCall(ctx, event, "%s stays at broker %s; see: chandler get receipts", text.ShortList(rec.LiveIDs()), rec.Broker.Name)
	return reconciler.Result{RemoveFinalizer: true}, true, nil
}

// refuse returns the result for an instance that may not use its record. If it is deleted, it is removed
// without a call to the broker.
func (w *work) refuse(ctx context.Context, problem *condition.Problem) (reconciler.Result, error) {
	if !w.req.Deleting() {
		return reconciler.Blocked(problem), nil
	}
	review, err := w.req.TrustReview(ctx)
	if err != nil {
		return w.keepReady(reconciler.Result{}), err
	}
	if written, err := w.handler.writeReceipts(ctx, w.cluster.Client, w.instance, review.ReceiptsWhenRefused(w.req.Record)); !written || err != nil {
		return w.keepReady(reconciler.AwaitReceipts(err)), err
	}
	w.req.ReportNoBrokerCall(ctx, problem.Reason, "%s is not this instance's to delete", strings.Join(w.req.Record.LiveIDs(), ", "))
	return reconciler.Result{RemoveFinalizer: true}, nil
}

// finishDeletion runs once nothing is left at the broker.
func (w *work) finishDeletion(ctx context.Context) (reconciler.Result, error) {
	if id := w.instance.Status.ExternalID; id != "" {
		w.req.AddEvent(condition.Deprovisioned, "%s is gone from the broker", id)
	}
	w.req.SetCommonStatus(lifecycle.Capabilities{}, lifecycle.Result{})
	return reconciler.Result{RemoveFinalizer: true}, w.deleteReceipt(ctx, w.req.Record.HeldID)
}

// checkNoBindings returns a problem that names the bindings which must be deleted before the service is.
func (w *work) checkNoBindings(ctx context.Context, id string) (*condition.Problem, error) {
	var bindings v1.ServiceBindingList
	if err := w.cluster.List(ctx, &bindings, kube.InstanceKey(w.req.Name)); err != nil {
		return nil, err
	}
	var bound []string
	add := func(b *v1.ServiceBinding) {
		if w.isBound(b, id) {
			bound = append(bound, strings.TrimPrefix(b.Namespace+"/"+b.Name, w.instance.Namespace+"/"))
		}
	}
	for i := range bindings.Items {
		add(&bindings.Items[i])
	}
	// The cache may not show a bind that has just begun, so ask the API server before concluding that there is none.
	for i := 0; i < len(bindings.Items) && len(bound) == 0 && w.req.Deleting(); i++ {
		fresh := &v1.ServiceBinding{}
		if err := w.cluster.APIReader.Get(ctx, client.ObjectKeyFromObject(&bindings.Items[i]), fresh); client.IgnoreNotFound(err) != nil {
			return nil, err
		} else if err == nil {
			add(fresh)
		}
	}
	if len(bound) == 0 {
		return nil, nil
	}
	slices.Sort(bound)
	return condition.Wait(condition.WaitingForBindings, "the deletion waits for binding %s. Delete each with: kubectl delete servicebindings.chandler.dev NAME -n %s",
		text.ShortList(bound), w.instance.Namespace), nil
}

// isBound reports whether a binding to the id may exist at the broker. A record that Chandler has not checked
// counts only in the instance's own namespace, or any tenant could forge one to block the deletion.
func (w *work) isBound(b *v1.ServiceBinding, id string) bool {
	local := b.Namespace == w.instance.Namespace
	rec, ok := record.Of(b)
	if !ok && record.Unreadable(b) {
		return b.Status.ExternalID != "" || local
	}
	return ok && rec.Live() && rec.Instance.ID == id && rec.Holder.Cluster == w.cluster.ID && (b.Status.Record != "" || local)
}

// forBinding returns the instance of a changed binding, if that instance may be waiting for its bindings to be deleted.
func (h *handler) forBinding(ctx context.Context, obj client.Object) []reconcile.Request {
	name, instance := naming.InstanceOf(obj.(*v1.ServiceBinding)), &v1.ServiceInstance{}
	if rec, ok := record.Of(obj); ok && rec.Instance.ID != "" {
		name = types.NamespacedName(rec.Instance.Name)
	} else if !record.Unreadable(obj) {
		return nil
	}
	if err := h.cluster.Client.Get(ctx, name, instance, client.UnsafeDisableDeepCopy); err != nil ||
		instance.DeletionTimestamp == nil && condition.IsReady(instance.Status.CommonStatus) {
		return nil
	}
	return []reconcile.Request{{NamespacedName: name}}
}
