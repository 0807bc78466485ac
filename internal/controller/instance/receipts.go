package instance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/internal/text"
)

// retain lets a deleted instance go without its service, where that is what the deletion means.
func (w *work) retain(ctx context.Context) (result reconciler.Result, kept bool, err error) {
	if !w.Record.Live() {
		return result, false, nil
	}
	spec, reason, event := w.instance.Spec, receipt.Retained, condition.Retained
	going, err := w.DeletedWithItsType(ctx, w.instance)
	switch {
	case w.Abandoned():
		reason, event = receipt.Abandoned, condition.Abandoned
	case err != nil:
		return result, false, err
	case going:
	case spec.DeletionProtection || rules.Retains(spec.DeletionPolicy, spec.ExternalID, w.Record):
		for _, id := range w.Record.LiveIDs() {
			if problem, err := w.checkNoBindings(ctx, id); problem != nil || err != nil {
				return w.unchanged(reconciler.Blocked(problem)), true, err
			}
		}
	default:
		return result, false, nil
	}

	var reader client.Reader = w.Client
	if w.wroteReceipt {
		reader = w.APIReader
	}
	if written, err := w.body.leaveReceipts(ctx, reader, w.instance, w.body.receiptsFor(w.instance, record.FromStatus, w.Record, reason)); !written || err != nil {
		return w.unchanged(reconciler.AwaitReceipts(err)), true, err
	}
	w.Leave(ctx, event, "%s stays at broker %s; see: chandler get receipts", some(w.Record.LiveIDs()), w.Record.Broker.Name)
	return reconciler.Result{Release: true}, true, nil
}

// unchanged reports a wait that leaves the service as usable as it was.
func (w *work) unchanged(result reconciler.Result) reconciler.Result {
	result.Ready = condition.IsReady(w.instance.Status.CommonStatus)
	return result
}

// AbandonUnread implements remote.Body. The status still says enough for a receipt.
func (b *body) AbandonUnread(ctx context.Context, obj client.Object) (bool, error) {
	id, use := record.StatusOf(obj).ExternalID, record.UseOf(obj)
	if id == "" || use.Service.ID == "" || use.Plan.ID == "" {
		return true, nil
	}
	return b.leaveReceipts(ctx, b.Client, obj, []receipt.Receipt{{
		ID: id, Broker: types.NamespacedName(use.Broker), Class: use.Service, Plan: use.Plan,
		Instance: client.ObjectKeyFromObject(obj), Reason: receipt.Abandoned,
	}})
}

func (b *body) receiptsFor(obj client.Object, source record.Source, rec record.Record, reason receipt.Reason) []receipt.Receipt {
	return trust.Review{
		Filter: trust.Filter{Kind: record.Instance, Now: time.Now()}, Source: source, GlobalNamespace: b.GlobalNamespace,
		Self: record.Holder{Cluster: b.ID, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: string(obj.GetUID())},
	}.ReceiptsFor(rec, reason)
}

// leaveReceipts writes the receipts of an instance that leaves services behind. It reports true only
// once the cache shows them, so that a new instance of the same name cannot miss one.
func (b *body) leaveReceipts(ctx context.Context, reader client.Reader, leaver client.Object, receipts []receipt.Receipt) (bool, error) {
	written := true
	for _, left := range receipts {
		ev, stored, err := b.Evidence(ctx, reader, left.ID, leaver)
		if err != nil {
			return false, err
		}
		want, needed := trust.Merge(left, ev)
		if !needed {
			continue
		}
		if stored == nil && want.Unchecked {
			if room, err := roomForUnchecked(ctx, b.Cluster, want); err != nil {
				return false, err
			} else if !room {
				log.FromContext(ctx).Info("the record was never checked, and is too large or one too many, so this line is the only receipt",
					"id", want.ID, "broker", text.Clean(want.Broker.String(), maxUncheckedBytes))
				continue
			}
		}
		switch err := putReceipt(ctx, b.Cluster, want, stored); {
		case stored == nil && globalNamespaceIsGoing(err):
			// That namespace waits for its brokers, which wait for this instance.
			log.FromContext(ctx).Error(err, "the global namespace is going, so this line is the only receipt", "receipt", want.ConfigMap("").Data)
		case client.IgnoreAlreadyExists(err) != nil:
			return false, err
		default:
			written = false
		}
	}
	return written, nil
}

// globalNamespaceIsGoing reports whether that is why a receipt could not be created.
func globalNamespaceIsGoing(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// A tenant can make up any number of records, so the receipts of unchecked ones are bounded.
const (
	maxUncheckedReceipts = 500
	maxUncheckedBytes    = 4096
)

func roomForUnchecked(ctx context.Context, c *kube.Cluster, r receipt.Receipt) (bool, error) {
	var list corev1.ConfigMapList
	err := c.Client.List(ctx, &list, client.InNamespace(c.GlobalNamespace), client.MatchingLabels{receipt.Label: r.Instance.Namespace}, client.UnsafeDisableDeepCopy)
	unchecked := 0
	for i := range list.Items {
		if other, err := receipt.Parse(&list.Items[i]); err == nil && other.Unchecked {
			unchecked++
		}
	}
	return unchecked < maxUncheckedReceipts && r.ConfigMap("").Size() <= maxUncheckedBytes, err
}

// putReceipt writes a receipt over the stored one, under a version check.
func putReceipt(ctx context.Context, c *kube.Cluster, r receipt.Receipt, stored *corev1.ConfigMap) error {
	var err error
	if stored == nil {
		err = c.Client.Create(ctx, r.ConfigMap(c.GlobalNamespace))
	} else {
		r.Overwrite(stored)
		err = c.Client.Update(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("writing the receipt for %s: %w", r.ID, err)
	}
	return nil
}

// receipts returns those of the services that earlier instances of this name kept.
func (w *work) receipts(ctx context.Context) ([]receipt.Receipt, error) {
	var list corev1.ConfigMapList
	if err := w.List(ctx, &list, kube.InstanceKey(w.Name)); err != nil {
		return nil, err
	}
	var receipts []receipt.Receipt
	for i := range list.Items {
		if r, err := receipt.Parse(&list.Items[i]); err == nil && r.Reason != receipt.CreateFailed {
			receipts = append(receipts, r)
		}
	}
	return receipts, nil
}

// discardReceipt deletes the receipt of a service that this instance held and has deleted.
func (w *work) discardReceipt(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	err := w.Client.Delete(ctx, receipt.Receipt{ID: id}.ConfigMap(w.GlobalNamespace))
	return client.IgnoreNotFound(err)
}

// checkNoReceipt keeps a new, empty service from quietly taking the place of one that was kept.
func (w *work) checkNoReceipt(ctx context.Context) (*condition.Problem, error) {
	receipts, err := w.receipts(ctx)
	if len(receipts) == 0 || err != nil {
		return nil, err
	}
	id := slices.MinFunc(receipts, func(a, b receipt.Receipt) int { return strings.Compare(a.ID, b.ID) }).ID
	return condition.Stall(condition.ReceiptExists,
		"an earlier instance of this name left service %s at its broker. To use it again, set spec.externalID to that id, or run: "+
			"chandler adopt %s -n %s. To get a new, empty one, an operator runs: chandler discard %s", id, w.Name.Name, w.Name.Namespace, id), nil
}

// forReceipt wakes the instances that a receipt concerns.
func (b *body) forReceipt(ctx context.Context, obj client.Object) []reconcile.Request {
	r, err := receipt.Parse(obj.(*corev1.ConfigMap))
	if err != nil {
		return nil
	}
	requests := append(b.loop.Requests(ctx, kube.ExternalIDKey(r.ID)), b.loop.Requests(ctx, kube.OverQuotaKey(r.Instance.Namespace))...)
	if r.Instance.Name != "" {
		requests = append(requests, reconcile.Request{NamespacedName: r.Instance})
	}
	return requests
}
