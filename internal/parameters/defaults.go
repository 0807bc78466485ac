package parameters

import (
	"encoding/json"
	"fmt"
	"maps"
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
	values := map[string]json.RawMessage{}
	maps.Copy(values, s.Values)
	s.Values = fillIn(values, fallback)
	if size := len(s.JSON()); size > MaxBytes {
		return s, fmt.Errorf("with their defaults the parameters take %d KiB, and the limit is %d KiB; send less", size>>10+1, MaxBytes>>10)
	}
	return s, nil
}

func fillIn(given, fallback map[string]json.RawMessage) map[string]json.RawMessage {
	for name, value := range fallback {
		var inner, innerFallback map[string]json.RawMessage
		if _, ok := given[name]; !ok {
			// Encoding it again gives a default the same canonical form as a value that the user wrote.
			if decoded, err := decodeJSON(value); err == nil {
				given[name] = encode(decoded)
			}
		} else if json.Unmarshal(given[name], &inner) == nil && inner != nil && json.Unmarshal(value, &innerFallback) == nil {
			given[name] = encode(fillIn(inner, innerFallback))
		}
	}
	return given
}
