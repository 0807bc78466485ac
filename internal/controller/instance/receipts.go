package instance

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/internal/text"
)

// A tenant can forge any number of records, so the receipts of unchecked ones are limited for each namespace.
const (
	maxUncheckedReceipts = 500
	maxUncheckedBytes    = 4096
)

// receiptsFor returns a receipt for each id that an instance leaves at its broker.
func (h *handler) receiptsFor(obj client.Object, source record.Source, rec record.Record, reason receipt.Reason) []receipt.Receipt {
	return trust.Review{
		Filter: trust.Filter{Kind: record.Instance, Now: time.Now()}, Source: source, GlobalNamespace: h.cluster.GlobalNamespace,
		Self: record.Holder{Cluster: h.cluster.ID, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: string(obj.GetUID())},
	}.ReceiptsFor(rec, reason)
}

// writeReceipts writes the receipts of an instance that leaves services behind. It reports true only on a
// later call, when the reader shows them all, so that a new instance of the same name cannot miss one.
func (h *handler) writeReceipts(ctx context.Context, reader client.Reader, instance client.Object, receipts []receipt.Receipt) (written bool, err error) {
	written = true
	for _, r := range receipts {
		evidence, stored, err := h.cluster.Evidence(ctx, reader, r.ID, instance)
		if err != nil {
			return false, err
		}
		want, needed := trust.Merge(r, evidence)
		if !needed {
			continue
		}
		if stored == nil && want.Unchecked {
			others, err := h.receiptsOf(ctx, want.Instance.Namespace)
			if err != nil {
				return false, err
			}
			unchecked := slices.DeleteFunc(others, func(other receipt.Receipt) bool { return !other.Unchecked })
			if len(unchecked) >= maxUncheckedReceipts || want.ConfigMap("").Size() > maxUncheckedBytes {
				log.FromContext(ctx).Info("the record was never checked, and is too large or one too many, so this line is the only receipt",
					"id", want.ID, "broker", text.Clean(want.Broker.String(), maxUncheckedBytes))
				continue
			}
		}
		switch err := h.putReceipt(ctx, want, stored); {
		case stored == nil && globalNamespaceDeleted(err):
			// Waiting would be a deadlock: that namespace waits for its brokers, which wait for this instance.
			log.FromContext(ctx).Error(err, "the global namespace is being deleted, so this line is the only receipt", "receipt", want.ConfigMap("").Data)
		case client.IgnoreAlreadyExists(err) != nil:
			return false, err
		default:
			written = false
		}
	}
	return written, nil
}

// globalNamespaceDeleted reports whether a receipt could not be created because its namespace is terminating or gone.
func globalNamespaceDeleted(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// putReceipt creates a receipt, or updates the stored one. It fails if that has changed since it was read.
func (h *handler) putReceipt(ctx context.Context, r receipt.Receipt, stored *corev1.ConfigMap) (err error) {
	if stored == nil {
		err = h.cluster.Client.Create(ctx, r.ConfigMap(h.cluster.GlobalNamespace))
	} else {
		r.Overwrite(stored)
		err = h.cluster.Client.Update(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("writing the receipt for %s: %w", r.ID, err)
	}
	return nil
}

// receiptsOf returns the cached receipts that grant a service to a namespace.
func (h *handler) receiptsOf(ctx context.Context, namespace string) ([]receipt.Receipt, error) {
	var list corev1.ConfigMapList
	err := h.cluster.Client.List(ctx, &list, client.InNamespace(h.cluster.GlobalNamespace), client.MatchingLabels{receipt.Label: namespace}, client.UnsafeDisableDeepCopy)
	return parseReceipts(list), err
}

// parseReceipts skips the receipts that cannot be read.
func parseReceipts(list corev1.ConfigMapList) (receipts []receipt.Receipt) {
	for i := range list.Items {
		if r, err := receipt.Parse(&list.Items[i]); err == nil {
			receipts = append(receipts, r)
		}
	}
	return receipts
}

// deleteReceipt deletes the receipt of a service that the broker has deleted.
func (w *work) deleteReceipt(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	return client.IgnoreNotFound(w.cluster.Client.Delete(ctx, receipt.Receipt{ID: id}.ConfigMap(w.cluster.GlobalNamespace)))
}

// writeFailedIDReceipts writes a receipt for each id that the engine gave up deleting, and then drops the id from
// the record. It reports whether none is left. It also deletes the receipts of failed ids that the broker has since deleted.
func (w *work) writeFailedIDReceipts(ctx context.Context) (written bool, err error) {
	rec := &w.req.Record
	for _, id := range w.orphansWithReceipts {
		if !slices.Contains(rec.LiveIDs(), id) {
			if err := w.deleteReceipt(ctx, id); err != nil {
				return false, err
			}
		}
	}
	rest := rec.Clone()
	ids := rest.TakeGivenUp()
	if len(ids) == 0 {
		return true, nil
	}
	receipts := slices.DeleteFunc(w.handler.receiptsFor(w.instance, record.FromStatus, *rec, receipt.CreateFailed),
		func(r receipt.Receipt) bool { return !slices.Contains(ids, r.ID) })
	if written, err := w.handler.writeReceipts(ctx, w.cluster.Client, w.instance, receipts); !written || err != nil {
		return false, err
	}
	*rec = rest
	if slices.Contains(ids, rec.HeldID) {
		rec.HeldID = ""
	}
	if slices.Contains(ids, w.instance.Status.ExternalID) {
		w.instance.Status.ExternalID = ""
	}
	w.req.AddEvent(condition.LeftAtBroker, "broker %s did not delete %s, whose create failed or was never answered, and which may not exist; see: chandler get receipts",
		rec.Broker.Name, text.ShortList(ids))
	return true, nil
}

// forReceipt returns the instances that a changed receipt can affect.
func (h *handler) forReceipt(ctx context.Context, obj client.Object) []reconcile.Request {
	r, err := receipt.Parse(obj.(*corev1.ConfigMap))
	if err != nil {
		return nil
	}
	requests := append(h.reconciler.Requests(ctx, kube.ExternalIDKey(r.ID)), h.reconciler.Requests(ctx, kube.OverQuotaKey(r.Instance.Namespace))...)
	if r.Instance.Name != "" {
		requests = append(requests, reconcile.Request{NamespacedName: r.Instance})
	}
	return requests
}
