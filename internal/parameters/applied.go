package parameters

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// wideInteger matches as many digits as the first integer has that a float64 cannot hold.
var wideInteger = regexp.MustCompile(`\d{16}`)

// MayBeRoundedByApply reports whether [Set.WithLastApplied] can find anything in these inline parameters.
func MayBeRoundedByApply(inline []byte) bool { return wideInteger.Match(inline) }

// WithLastApplied returns the set with a flaw for each integer that `kubectl apply` has rounded. Without --server-side,
// kubectl works out its patch in float64, and only its annotation, which is given, keeps what the user wrote.
func (s Set) WithLastApplied(annotation string) Set {
	var applied struct {
		Spec struct{ Parameters map[string]json.RawMessage }
	}
	_ = json.Unmarshal([]byte(annotation), &applied) // Without it, nothing shows what was meant.
	s.flaws = slices.Clone(s.flaws)
	for _, name := range slices.Sorted(maps.Keys(applied.Spec.Parameters)) {
		stored := Leaves(s.Values[name])
		written := Leaves(applied.Spec.Parameters[name])
		slices.Sort(stored)
		slices.Sort(written)
		for _, literal := range written {
			integer, err := strconv.ParseInt(literal, 10, 64)
			rounded := strconv.FormatFloat(float64(integer), 'f', -1, 64)
			_, isStored := slices.BinarySearch(stored, rounded)
			if _, isWritten := slices.BinarySearch(written, rounded); err == nil && wideInteger.MatchString(literal) && isStored && !isWritten {
				s.flaws = append(s.flaws, flaw{name, "kubectl apply has rounded a number in the parameter %s; apply again with --server-side --force-conflicts, or " + LongNumberAdvice, Pointer(name)})
				break
			}
		}
	}
	return s
}
