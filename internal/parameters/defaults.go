package parameters

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// WithDefaults returns the set with defaults added for the values that it lacks. Objects are filled in at any depth. A
// list or a null counts as a value, and is kept.
func (s Set) WithDefaults(defaults json.RawMessage) (Set, error) {
	if len(defaults) == 0 {
		return s, nil
	}
	var fallback map[string]json.RawMessage
	if err := json.Unmarshal(defaults, &fallback); err != nil {
		return s, fmt.Errorf("the default parameters are not a JSON object: %w", err)
	}
	s.flaws = slices.Clone(s.flaws)
	values := map[string]json.RawMessage{}
	maps.Copy(values, s.Values)
	values = s.fillIn(values, fallback, nil)
	s.Values = values
	if size := len(s.JSON()); size > MaxBytes {
		return s, fmt.Errorf("with their defaults the parameters take %d KiB, and the limit is %d KiB; send less", size>>10+1, MaxBytes>>10)
	}
	return s, nil
}

// fillIn adds the fallback's values to the object at a path.
func (s *Set) fillIn(given, fallback map[string]json.RawMessage, path []string) map[string]json.RawMessage {
	for _, name := range slices.Sorted(maps.Keys(fallback)) {
		var inner, innerFallback map[string]json.RawMessage
		at := append(slices.Clip(path), name)
		if _, ok := given[name]; !ok {
			// Encoding it again gives a default the same canonical form as a value that the user wrote.
			if decoded, err := decodeJSON(fallback[name]); err == nil {
				given[name] = encode(decoded)
				s.noteLongNumbers(at, decoded, "the operator's default for %s is a number that is too long for Kubernetes to store exactly; "+LongNumberAdvice)
			}
		} else if json.Unmarshal(given[name], &inner) == nil && inner != nil && json.Unmarshal(fallback[name], &innerFallback) == nil {
			given[name] = encode(s.fillIn(inner, innerFallback, at))
		}
	}
	return given
}
