package trust_test

import (
	"testing"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/receipt"
	"github.com/chandler-catalog/chandler/internal/trust"
)

func TestAnIDThatHadAReceiptIsNeverLeftAsAFailedOne(t *testing.T) {
	record := lifecycle.Record{Resources: []lifecycle.Resource{
		{Seed: lifecycle.Seed{Cluster: "east", UID: "old"}, Role: lifecycle.Candidate, State: lifecycle.MayExist, GivenUp: true},
	}}
	for held, want := range map[string]receipt.Reason{"": receipt.CreateFailed, record.ID(&record.Resources[0]): receipt.Abandoned} {
		record.Held = held
		if got := (trust.Review{Source: trust.Status}).ReceiptsFor(record, receipt.CreateFailed); len(got) != 1 || got[0].Reason != want {
			t.Errorf("holding %q: got %+v, want one receipt with the reason %s", held, got, want)
		}
	}
}
