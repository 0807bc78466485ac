package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/chandler-catalog/chandler/internal/memlimit"
)

const (
	maxMetadata = 128 << 10
	maxDepth    = 100
)

var errLargeMetadata = fmt.Errorf("it is larger than %d KiB", maxMetadata>>10)

func (im *importer) metadata(what string, raw json.RawMessage) *runtime.RawExtension {
	if absent(raw) {
		return nil
	}
	stored, err := asStored(raw)
	if err != nil {
		im.warn("%s: its metadata was left out: %v", what, err)
	}
	return stored
}

// canonical returns metadata in a normal form, for comparison.
func canonical(metadata *runtime.RawExtension) *runtime.RawExtension {
	if metadata == nil {
		return nil
	}
	stored, _ := asStored(metadata.Raw) // What could not be imported compares as none.
	return stored
}

// asStored returns a JSON object as the API server would return it: keys sorted, and numbers passed through int64 or
// float64. It takes two round trips to reach a stable form, as -0.0 becomes -0 and then 0.
func asStored(raw []byte) (*runtime.RawExtension, error) {
	if len(raw) > maxMetadata {
		var compact bytes.Buffer
		// Avoid decoding what is certainly too large. A \u escape may shrink from six bytes to one.
		if json.Compact(&compact, raw) == nil && compact.Len()-5*bytes.Count(raw, []byte(`\u`)) > maxMetadata {
			return nil, errLargeMetadata
		}
	}
	defer memlimit.LockDecodingIfLarge(len(raw))()
	for range 2 {
		var object map[string]any
		if kubejson.Unmarshal(raw, &object) != nil {
			return nil, errors.New("it is not a JSON object that Kubernetes can store")
		}
		if len(object) == 0 {
			return nil, nil
		}
		if anyValue(object, 1, func(_ any, depth int) bool { return depth > maxDepth }) {
			return nil, fmt.Errorf("it is nested more than %d deep", maxDepth)
		}
		var err error
		if raw, err = json.Marshal(object); err != nil {
			return nil, err
		}
		if len(raw) > maxMetadata {
			return nil, errLargeMetadata
		}
	}
	return &runtime.RawExtension{Raw: raw}, nil
}

// anyValue says whether test holds for a decoded JSON value, or for one inside it.
func anyValue(value any, depth int, test func(value any, depth int) bool) bool {
	if test(value, depth) {
		return true
	}
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			if anyValue(child, depth+1, test) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, func(child any) bool { return anyValue(child, depth+1, test) })
	}
	return false
}
