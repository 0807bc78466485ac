package trust_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

func TestAnIDHasOneHolder(t *testing.T) {
	var (
		self      = types.NamespacedName{Namespace: "shop", Name: "orders"}
		neighbour = types.NamespacedName{Namespace: "shop", Name: "carts"}
		stranger  = types.NamespacedName{Namespace: "billing", Name: "ledger"}
	)
	grantedTo := func(name types.NamespacedName) *receipt.Receipt { return &receipt.Receipt{Instance: name} }
	for name, c := range map[string]struct {
		source  record.Source
		adopted bool
		trust.Evidence
		allowed bool
	}{
		"a backup of an id that nobody has":     {record.FromAnnotation, false, trust.Evidence{}, true},
		"an adopted id with no receipt":         {record.FromAnnotation, true, trust.Evidence{}, false},
		"an adopter whose receipt is lost":      {record.FromStatus, true, trust.Evidence{}, true},
		"a receipt of another namespace":        {record.FromStatus, false, trust.Evidence{Receipt: grantedTo(stranger)}, false},
		"a receipt that cannot be read":         {record.FromStatus, false, trust.Evidence{Receipt: &receipt.Receipt{}}, false},
		"a receipt that a neighbour left":       {record.FromAnnotation, true, trust.Evidence{Receipt: grantedTo(neighbour)}, true},
		"a receipt that a neighbour is taking":  {record.FromAnnotation, true, trust.Evidence{Receipt: grantedTo(neighbour), Adopting: true}, false},
		"a neighbour that is being retained":    {record.FromAnnotation, true, trust.Evidence{Receipt: grantedTo(neighbour), Holders: []trust.Holder{{Name: neighbour, Deleting: true}}}, true},
		"a backup of an id that another has":    {record.FromAnnotation, false, trust.Evidence{Holders: []trust.Holder{{Name: stranger, Deleting: true}}}, false},
		"a restored status against a holder":    {record.FromRestoredStatus, true, trust.Evidence{Holders: []trust.Holder{{Name: stranger}}}, false},
		"an old receipt against a holder":       {record.FromAnnotation, false, trust.Evidence{Receipt: grantedTo(self), Holders: []trust.Holder{{Name: stranger}}}, false},
		"two holders, and the receipt is ours":  {record.FromStatus, false, trust.Evidence{Receipt: grantedTo(self), Holders: []trust.Holder{{Name: stranger}}}, true},
		"the adopter against the one that made": {record.FromStatus, true, trust.Evidence{Holders: []trust.Holder{{Name: stranger}}}, true},
		"the one that made against the adopter": {record.FromStatus, false, trust.Evidence{Holders: []trust.Holder{{Name: stranger, Adopted: true}}}, false},
		"two adopters":                          {record.FromStatus, true, trust.Evidence{Holders: []trust.Holder{{Name: stranger, Adopted: true}}}, false},
	} {
		review := trust.Review{Self: record.Holder{Namespace: self.Namespace, Name: self.Name}, Source: c.source}
		problem := review.MayUse("x", c.adopted, c.Evidence)
		if (problem == nil) != c.allowed {
			t.Errorf("%s: got %v, want allowed %v", name, problem, c.allowed)
		}
		if problem != nil && (strings.Contains(problem.Message, stranger.Namespace) || strings.Contains(problem.Message, stranger.Name)) {
			t.Errorf("%s: the message tells of another namespace: %s", name, problem.Message)
		}
	}
}
