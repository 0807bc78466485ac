package instance

import (
	"context"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// writePendingReceipts writes what an earlier instance of this name left unwritten. Until that is done
// the instance waits, or it would order a new, empty service in place of the one that is kept.
func (w *work) writePendingReceipts(ctx context.Context) (result reconciler.Result, waits bool, err error) {
	if !w.Trusted || len(w.Record.PendingReceipts) == 0 {
		return result, false, nil
	}
	receipts := pendingIn(w.Record)
	var ids []string
	for _, r := range receipts {
		ids = append(ids, r.ID)
	}
	switch written, err := w.body.leaveReceipts(ctx, w.Client, w.instance, receipts); {
	case err != nil && w.Abandoned():
		w.Leave(ctx, condition.Abandoned, "an earlier instance of this name left %s, and no receipt could be written", strings.Join(ids, ", "))
	case err != nil:
		return result, true, fmt.Errorf("an earlier instance of this name left service %s at its broker, and nothing is ordered until that has a receipt. "+
			"An operator must let Chandler write ConfigMaps in namespace %s: %w", some(ids), w.GlobalNamespace, err)
	case !written:
		return reconciler.AwaitReceipts(nil), true, nil
	}
	w.Record.PendingReceipts = nil
	return result, false, nil
}

func pendingIn(rec record.Record) (receipts []receipt.Receipt) {
	for _, data := range rec.PendingReceipts {
		if r, err := receipt.FromData(data); err == nil {
			receipts = append(receipts, r)
		}
	}
	return receipts
}

// Vanished implements remote.Body.
func (b *body) Vanished(ctx context.Context, obj client.Object, rec record.Record) (bool, error) {
	source := record.SourceOf(obj)
	if err := b.nameFromCatalog(ctx, &rec); err != nil {
		return false, err
	}
	receipts := b.receiptsFor(obj, source, rec, receipt.Vanished)
	if source == record.FromStatus {
		receipts = append(pendingIn(rec), receipts...)
	}
	written, err := b.leaveReceipts(ctx, b.Client, obj, receipts)
	if err != nil {
		unwritten := &reconciler.UnwrittenError{Err: err}
		for _, r := range receipts {
			if stored := r.ConfigMap(""); !r.Unchecked || stored.Size() <= maxUncheckedBytes {
				unwritten.Receipts = append(unwritten.Receipts, stored.Data)
			}
		}
		return false, unwritten
	}
	if written && len(receipts) > 0 {
		log.FromContext(ctx).Info("the instance went without its finalizer, and its service stays at the broker",
			"ids", rec.LiveIDs(), "broker", rec.Broker.Name)
	}
	return written, nil
}
