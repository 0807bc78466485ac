package instance

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/internal/text"
)

// HandleVanished implements reconciler.Handler. It writes a receipt for each service that the instance left.
func (h *handler) HandleVanished(ctx context.Context, obj client.Object, rec record.Record) (bool, error) {
	source := record.SourceOf(obj)
	if err := h.useCatalogNames(ctx, &rec); err != nil {
		return false, err
	}
	receipts := h.receiptsFor(obj, source, rec, receipt.Vanished)
	if source == record.FromStatus {
		receipts = append(rules.PendingReceipts(rec), receipts...)
	}
	written, err := h.writeReceipts(ctx, h.cluster.Client, obj, receipts)
	if err != nil {
		unwritten := &reconciler.UnwrittenReceiptsError{Err: err}
		for _, r := range receipts {
			if stored := r.ConfigMap(""); !r.Unchecked || stored.Size() <= maxUncheckedBytes {
				unwritten.Receipts = append(unwritten.Receipts, stored.Data)
			}
		}
		return false, unwritten
	}
	if written && len(receipts) > 0 {
		log.FromContext(ctx).Info("the instance was removed without its finalizer, and its service stays at the broker", "ids", rec.LiveIDs(), "broker", rec.Broker.Name)
	}
	return written, nil
}

// writePendingReceipts writes the receipts that were inherited from a vanished instance of the same name.
// This instance waits until that is done, or it would order a new, empty service in place of the one that was kept.
func (w *work) writePendingReceipts(ctx context.Context) (result reconciler.Result, waits bool, err error) {
	if !w.req.Trusted || len(w.req.Record.PendingReceipts) == 0 {
		return result, false, nil
	}
	receipts := rules.PendingReceipts(w.req.Record)
	var ids []string
	for _, r := range receipts {
		ids = append(ids, r.ID)
	}
	switch written, err := w.handler.writeReceipts(ctx, w.cluster.Client, w.instance, receipts); {
	case err != nil && w.req.Abandoned():
		w.req.ReportNoBrokerCall(ctx, condition.Abandoned, "an earlier instance of this name left %s, and no receipt could be written", strings.Join(ids, ", "))
	case err != nil:
		return result, true, fmt.Errorf("an earlier instance of this name left service %s at its broker, and nothing is ordered until that has a receipt. "+
			"An operator must let Chandler write ConfigMaps in namespace %s: %w", text.ShortList(ids), w.cluster.GlobalNamespace, err)
	case !written:
		return reconciler.AwaitReceipts(nil), true, nil
	}
	w.req.Record.PendingReceipts = nil
	return result, false, nil
}

// AbandonUnreadable implements reconciler.Handler. The rest of the status says enough to write a receipt.
func (h *handler) AbandonUnreadable(ctx context.Context, obj client.Object) (bool, error) {
	id, use := record.StatusOf(obj).ExternalID, record.UseOf(obj)
	if id == "" || use.Service.ID == "" || use.Plan.ID == "" {
		return true, nil
	}
	return h.writeReceipts(ctx, h.cluster.Client, obj, []receipt.Receipt{{
		ID: id, Broker: types.NamespacedName(use.Broker), Class: use.Service, Plan: use.Plan,
		Instance: client.ObjectKeyFromObject(obj), Reason: receipt.Abandoned,
	}})
}
