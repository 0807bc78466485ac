package parameters

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/chandler-catalog/chandler/internal/memlimit"
)

// Differences returns the JSON Pointers at which the parameters that a broker reports differ from the set. Brokers omit,
// add and mask values, so a value is compared only if both have it and it is not secret.
func (s Set) Differences(reported json.RawMessage) []string {
	if len(s.Values) == 0 {
		return nil
	}
	defer memlimit.LockDecodingIfLarge(len(reported) + memlimit.SizeOf(s.Values))()
	theirs, err := decodeJSON(reported)
	if err != nil {
		return nil
	}
	ours, err := decodeJSON(s.JSON())
	if _, isObject := theirs.(object); err != nil || !isObject {
		return nil
	}
	return s.differences(nil, "", ours, theirs)
}

func (s Set) differences(found []string, pointer string, ours, theirs any) []string {
	if s.IsSecret(pointer) || theirs == nil {
		return found
	}
	switch o := ours.(type) {
	case object:
		if t, ok := theirs.(object); ok {
			for _, name := range slices.Sorted(maps.Keys(o)) {
				found = s.differences(found, pointer+Pointer(name), o[name], t[name])
			}
			return found
		}
	case []any:
		if t, ok := theirs.([]any); ok && len(t) == len(o) {
			for i := range o {
				found = s.differences(found, pointer+"/"+strconv.Itoa(i), o[i], t[i])
			}
			return found
		}
	case json.Number:
		if t, ok := theirs.(json.Number); ok && sameNumber(o, t) {
			return found
		}
	default:
		if ours == theirs {
			return found
		}
	}
	return append(found, pointer)
}

// sameNumber compares as floats, since most brokers store numbers as floats.
func sameNumber(a, b json.Number) bool {
	x, errA := a.Float64()
	y, errB := b.Float64()
	return a == b || errA == nil && errB == nil && x == y
}
