package rules

import (
	"maps"
	"slices"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

// ParametersToUpdate applies the rule for fixed parameters, which are those that a plan's update schema does not allow.
// It returns the parameters that an update sends, which leave the fixed ones out, and the sorted names of the fixed ones
// whose value has changed. An update with any of those must be refused. The plan may be nil.
//
// If the plan does not enforce its schemas, nothing is refused: a fixed parameter that has changed is sent, and checking
// send against the update schema warns of it.
func ParametersToUpdate(plan *v1.ServicePlan, all parameters.Set, unchanged func(name string) bool) (send parameters.Set, refused []string) {
	if plan == nil {
		return all, nil
	}
	var leftOut []string
	for _, name := range slices.Sorted(maps.Keys(all.Values)) {
		switch {
		case catalog.Updatable(plan.Spec.Schemas.Update, name):
		case unchanged(name):
			leftOut = append(leftOut, name)
		case EnforcesSchemas(plan):
			leftOut, refused = append(leftOut, name), append(refused, name)
		}
	}
	return all.Without(leftOut...), refused
}

// UnchangedParametersToSend returns the parameters of an update that changes none of them, such as a change of plan. That
// is none, unless the plan's update schema requires some and the instance has them. Then it is all that the schema allows,
// because a broker may replace its parameters with those that it is sent.
func UnchangedParametersToSend(plan *v1.ServicePlan, all parameters.Set) parameters.Set {
	if plan == nil || catalog.CheckParameters(plan.Spec.Schemas.Update, nil, nil) == nil {
		return parameters.Set{}
	}
	send, _ := ParametersToUpdate(plan, all, func(string) bool { return true })
	if _, refusal := JudgeSchemaFaults(plan, catalog.CheckParameters(plan.Spec.Schemas.Update, send.JSON(), send.IsSecret)); refusal != nil {
		// The broker may accept the update without parameters, but would refuse these.
		return parameters.Set{}
	}
	return send
}
