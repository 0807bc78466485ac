package trust_test

import (
	"testing"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

func TestAnIDThatHadAReceiptIsNeverLeftAsAFailedOne(t *testing.T) {
	rec := record.Record{Resources: []record.Resource{
		{Seed: record.Seed{Cluster: "east", UID: "old"}, Role: record.Candidate, State: record.MayExist, GivenUp: true},
	}}
	for held, want := range map[string]receipt.Reason{"": receipt.CreateFailed, rec.ID(&rec.Resources[0]): receipt.Abandoned} {
		rec.HeldID = held
		if got := (trust.Review{Source: record.FromStatus}).ReceiptsFor(rec, receipt.CreateFailed); len(got) != 1 || got[0].Reason != want {
			t.Errorf("holding %q: got %+v, want one receipt with the reason %s", held, got, want)
		}
	}
}
