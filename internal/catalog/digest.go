package catalog

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// Digest identifies the content of the entries that are not removed, in any order. Stored entries have the same
// digest as the imported catalog exactly when they are up to date.
func (e Entries) Digest() string {
	sums := make([]Sum, 0, len(e.Classes)+len(e.Plans))
	for _, class := range e.Classes {
		if !class.Status.Removed {
			sums = append(sums, ClassSum(class))
		}
	}
	for _, plan := range e.Plans {
		if !plan.Status.Removed {
			sums = append(sums, PlanSum(plan))
		}
	}
	slices.SortFunc(sums, func(a, b Sum) int { return bytes.Compare(a[:], b[:]) })
	digest := sha256.New()
	for _, sum := range sums {
		digest.Write(sum[:])
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// Sum identifies the spec and status of one entry. A trip through the API server leaves it the same.
type Sum [sha256.Size]byte

// ClassSum returns the sum of a class.
func ClassSum(class *v1.ServiceClass) Sum {
	spec := class.Spec
	spec.Metadata = canonical(spec.Metadata)
	return sumOf(v1.ServiceClass{Spec: spec, Status: class.Status})
}

// PlanSum returns the sum of a plan.
func PlanSum(plan *v1.ServicePlan) Sum {
	spec := plan.Spec
	spec.Metadata = canonical(spec.Metadata)
	status := plan.Status
	status.Offers = slices.Clone(status.Offers)
	for i := range status.Offers {
		status.Offers[i].DefaultParameters = canonical(status.Offers[i].DefaultParameters)
	}
	return sumOf(v1.ServicePlan{Spec: spec, Status: status})
}

func sumOf[T v1.ServiceClass | v1.ServicePlan](entry T) Sum {
	encoded, _ := json.Marshal(entry) // Only metadata could fail, and canonical has encoded it already.
	return sha256.Sum256(encoded)
}
