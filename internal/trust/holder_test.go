package trust_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/receipt"
	"github.com/chandler-catalog/chandler/internal/trust"
)

func TestAnIDHasOneHolder(t *testing.T) {
	var (
		self      = types.NamespacedName{Namespace: "shop", Name: "orders"}
		neighbour = types.NamespacedName{Namespace: "shop", Name: "carts"}
		stranger  = types.NamespacedName{Namespace: "billing", Name: "ledger"}
	)
	grantedTo := func(name types.NamespacedName) *receipt.Receipt { return &receipt.Receipt{Instance: name} }
	for name, c := range map[string]struct {
		source  trust.Source
		adopted bool
		trust.Evidence
		allowed bool
	}{
		"a backup of an id that nobody has":     {trust.Annotation, false, trust.Evidence{}, true},
		"an adopted id with no receipt":         {trust.Annotation, true, trust.Evidence{}, false},
		"an adopter whose receipt is lost":      {trust.Status, true, trust.Evidence{}, true},
		"a receipt of another namespace":        {trust.Status, false, trust.Evidence{Receipt: grantedTo(stranger)}, false},
		"a receipt that cannot be read":         {trust.Status, false, trust.Evidence{Receipt: &receipt.Receipt{}}, false},
		"a receipt that a neighbour left":       {trust.Annotation, true, trust.Evidence{Receipt: grantedTo(neighbour)}, true},
		"a receipt that a neighbour is taking":  {trust.Annotation, true, trust.Evidence{Receipt: grantedTo(neighbour), Adopting: true}, false},
		"a neighbour that is being retained":    {trust.Annotation, true, trust.Evidence{Receipt: grantedTo(neighbour), Holders: []trust.Holder{{Name: neighbour, Deleting: true}}}, true},
		"a backup of an id that another has":    {trust.Annotation, false, trust.Evidence{Holders: []trust.Holder{{Name: stranger, Deleting: true}}}, false},
		"a restored status against a holder":    {trust.RestoredStatus, true, trust.Evidence{Holders: []trust.Holder{{Name: stranger}}}, false},
		"an old receipt against a holder":       {trust.Annotation, false, trust.Evidence{Receipt: grantedTo(self), Holders: []trust.Holder{{Name: stranger}}}, false},
		"two holders, and the receipt is ours":  {trust.Status, false, trust.Evidence{Receipt: grantedTo(self), Holders: []trust.Holder{{Name: stranger}}}, true},
		"the adopter against the one that made": {trust.Status, true, trust.Evidence{Holders: []trust.Holder{{Name: stranger}}}, true},
		"the one that made against the adopter": {trust.Status, false, trust.Evidence{Holders: []trust.Holder{{Name: stranger, Adopted: true}}}, false},
		"two adopters":                          {trust.Status, true, trust.Evidence{Holders: []trust.Holder{{Name: stranger, Adopted: true}}}, false},
	} {
		review := trust.Review{Self: lifecycle.Holder{Namespace: self.Namespace, Name: self.Name}, Source: c.source}
		problem := review.MayUse("x", c.adopted, c.Evidence)
		if (problem == nil) != c.allowed {
			t.Errorf("%s: got %v, want allowed %v", name, problem, c.allowed)
		}
		if problem != nil && (strings.Contains(problem.Message, stranger.Namespace) || strings.Contains(problem.Message, stranger.Name)) {
			t.Errorf("%s: the message tells of another namespace: %s", name, problem.Message)
		}
	}
}
