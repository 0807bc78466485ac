package migrate

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
)

// wholeOnly is the way out for a patch that has no equivalent by itself.
const wholeOnly = "convert the whole overlay with: chandler migrate -f FOLDER, and write this patch from the result"

// asPatch turns the conversion of a kustomize patch into a patch again: it sets only what the old one set.
func (f *fileConverter) asPatch(converted json.RawMessage) json.RawMessage {
	old, patch := rawjson.ObjectOf(f.source.JSON), rawjson.ObjectOf(converted)
	if directive := old.Take("/$patch"); directive != nil {
		patch["$patch"] = directive
	}
	// A patch replaces these, whereas what they become would be merged, or would replace more.
	for _, field := range []string{"secretTransforms", "catalogRestrictions"} {
		if old.Take("/spec/"+field) != nil {
			f.converter.fail("spec."+field, "cannot be converted apart from the object that it patches; "+wholeOnly)
		}
	}
	leaves := old.Leaves()
	for _, pointer := range slices.Sorted(maps.Keys(leaves)) {
		removes := string(leaves[pointer]) == "null" || strings.HasSuffix(pointer, "/$patch")
		if removes && !strings.HasPrefix(pointer, "/spec/parameters/") && pointer != "/metadata/creationTimestamp" {
			f.converter.fail(strings.Join(rawjson.Keys(pointer), "."), "removes a field, which cannot be converted apart from the object that it patches; "+wholeOnly)
		}
	}
	for _, required := range []string{"/spec/class", "/spec/url", "/spec/instanceRef/name"} {
		if string(rawjson.Get(converted, required)) == `""` {
			patch.Take(required)
		}
	}
	return patch.JSON()
}
