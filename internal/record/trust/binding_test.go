package trust_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

func TestABindingStopsAtAServiceThatHasMoved(t *testing.T) {
	var (
		parent   = types.NamespacedName{Namespace: "shop", Name: "orders"}
		stranger = types.NamespacedName{Namespace: "billing", Name: "ledger"}
		ours     = &receipt.Receipt{Instance: parent}
		creator  = []trust.Holder{{Name: stranger}}
		adopter  = []trust.Holder{{Name: stranger, Adopted: true}}
	)
	rec := record.Record{Instance: record.Parent{Name: record.Name(parent), ID: "x"}}
	for name, c := range map[string]struct {
		parentHas string
		trust.Evidence
		moved bool
	}{
		"nobody has it":                          {"", trust.Evidence{}, false},
		"it is retained here":                    {"", trust.Evidence{Receipt: ours}, false},
		"a receipt of another namespace":         {"x", trust.Evidence{Receipt: &receipt.Receipt{Instance: stranger}}, true},
		"a holder in another namespace":          {"", trust.Evidence{Holders: creator}, true},
		"an old receipt against a holder":        {"", trust.Evidence{Receipt: ours, Holders: adopter}, true},
		"two holders, and the receipt is ours":   {"x", trust.Evidence{Receipt: ours, Holders: adopter}, false},
		"two holders, and the other one adopted": {"x", trust.Evidence{Holders: adopter}, true},
		"two holders, and the other one created": {"x", trust.Evidence{Holders: creator}, false},
	} {
		if problem := (trust.Parent{ID: c.parentHas, Evidence: c.Evidence}).Moved(rec); (problem != nil) != c.moved {
			t.Errorf("%s: got %v, want moved %v", name, problem, c.moved)
		}
	}
}
