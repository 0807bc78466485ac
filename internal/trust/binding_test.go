package trust_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/receipt"
	"github.com/chandler-catalog/chandler/internal/trust"
)

func TestABindingStopsAtAServiceThatHasMoved(t *testing.T) {
	var (
		parent   = types.NamespacedName{Namespace: "shop", Name: "orders"}
		stranger = types.NamespacedName{Namespace: "billing", Name: "ledger"}
		ours     = &receipt.Receipt{Instance: parent}
		minter   = []trust.Holder{{Name: stranger}}
		adopter  = []trust.Holder{{Name: stranger, Adopted: true}}
	)
	record := lifecycle.Record{Instance: lifecycle.Parent{Name: lifecycle.Name(parent), ID: "x"}}
	for name, c := range map[string]struct {
		parentHas string
		trust.Evidence
		moved bool
	}{
		"nobody has it":                          {"", trust.Evidence{}, false},
		"it is retained here":                    {"", trust.Evidence{Receipt: ours}, false},
		"a receipt of another namespace":         {"x", trust.Evidence{Receipt: &receipt.Receipt{Instance: stranger}}, true},
		"a holder in another namespace":          {"", trust.Evidence{Holders: minter}, true},
		"an old receipt against a holder":        {"", trust.Evidence{Receipt: ours, Holders: adopter}, true},
		"two holders, and the receipt is ours":   {"x", trust.Evidence{Receipt: ours, Holders: adopter}, false},
		"two holders, and the other one adopted": {"x", trust.Evidence{Holders: adopter}, true},
		"two holders, and the other one minted":  {"x", trust.Evidence{Holders: minter}, false},
	} {
		if problem := (trust.Parent{ID: c.parentHas, Evidence: c.Evidence}).Moved(record); (problem != nil) != c.moved {
			t.Errorf("%s: got %v, want moved %v", name, problem, c.moved)
		}
	}
}
