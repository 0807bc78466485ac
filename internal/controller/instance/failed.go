package instance

import (
	"context"
	"slices"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// settleFailedIDs writes a receipt for each id that was given up on, and then drops it from the record.
// It reports whether none is left. It also discards the receipts of failed ids that the broker has deleted.
func (w *work) settleFailedIDs(ctx context.Context) (bool, error) {
	for _, id := range w.orphansWithReceipts {
		if !slices.Contains(w.Record.LiveIDs(), id) {
			if err := w.discardReceipt(ctx, id); err != nil {
				return false, err
			}
		}
	}
	rest := w.Record.Clone()
	ids := rest.TakeGivenUp()
	if len(ids) == 0 {
		return true, nil
	}
	receipts := slices.DeleteFunc(w.body.receiptsFor(w.instance, record.FromStatus, w.Record, receipt.CreateFailed),
		func(r receipt.Receipt) bool { return !slices.Contains(ids, r.ID) })
	if written, err := w.body.leaveReceipts(ctx, w.Client, w.instance, receipts); !written || err != nil {
		return false, err
	}
	if slices.Contains(ids, rest.HeldID) {
		rest.HeldID = ""
	}
	if w.Record = rest; slices.Contains(ids, w.instance.Status.ExternalID) {
		w.instance.Status.ExternalID = ""
	}
	w.Note(condition.LeftAtBroker, "broker %s did not delete %s, whose create failed or was never answered, and which may not exist; see: chandler get receipts",
		rest.Broker.Name, some(ids))
	return true, nil
}
