// Package credentials turns a broker's reply into the data of a Secret. It does no I/O.
package credentials

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

var unfit = regexp.MustCompile(`[^-._a-zA-Z0-9]`)

// Keys returns one entry for each credential. Strings are written raw, and other values as JSON.
// A name that Kubernetes would refuse is changed, and the warnings say so.
func Keys(credentials json.RawMessage) (data map[string][]byte, warnings []string, err error) {
	var values map[string]json.RawMessage
	if len(credentials) > 0 && json.Unmarshal(credentials, &values) != nil {
		return nil, nil, errors.New("the credentials are not a JSON object")
	}
	data = map[string][]byte{}
	var renamed []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if len(validation.IsConfigMapKey(name)) > 0 {
			renamed = append(renamed, name)
			continue
		}
		data[name] = textOf(values[name])
	}
	for _, name := range renamed {
		base := unfit.ReplaceAllString(name, "_")
		if base == "" || strings.HasPrefix(base, ".") {
			base = "_" + base
		}
		base = base[:min(len(base), 240)]
		key := base
		for n := 2; data[key] != nil; n++ {
			key = fmt.Sprintf("%s_%d", base, n)
		}
		data[key] = textOf(values[name])
		warnings = append(warnings, fmt.Sprintf("credential %q is under the key %q", name, key))
	}
	return data, warnings, nil
}

func textOf(value json.RawMessage) []byte {
	var text string
	if value[0] == '"' && json.Unmarshal(value, &text) == nil {
		return append([]byte{}, text...)
	}
	var compact bytes.Buffer
	if json.Compact(&compact, value) != nil {
		return value
	}
	return compact.Bytes()
}
