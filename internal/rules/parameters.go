package rules

import (
	"maps"
	"slices"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

// UpdateParameters applies the rule for fixed parameters, which are those that a plan's update schema
// does not allow. It returns the parameters that an update sends, which leave the fixed ones out, and the
// sorted names of the fixed ones whose value has changed. An update with any of those must be refused.
func UpdateParameters(updateSchema string, all parameters.Set, unchanged func(name string) bool) (send parameters.Set, changed []string) {
	var fixed []string
	for _, name := range slices.Sorted(maps.Keys(all.Values)) {
		if catalog.Updatable(updateSchema, name) {
			continue
		}
		if fixed = append(fixed, name); !unchanged(name) {
			changed = append(changed, name)
		}
	}
	return all.Without(fixed...), changed
}
