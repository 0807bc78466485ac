package rules

import (
	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/text"
)

// Names reports whether a reference in a spec is the entry's id or its name.
func Names(ref string, entry v1.CatalogEntry) bool { return ref == entry.ID || ref == entry.Name }

// NamesBroker reports whether spec.broker is unset or refers to the broker.
func NamesBroker(ref *v1.Reference, broker record.Name) bool {
	return ref == nil || ref.Name == broker.Name && (ref.Namespace == "" || ref.Namespace == broker.Namespace)
}

// CheckInstanceEdit refuses an edit that could only be carried out by deleting the service. It returns
// the field of the spec that is at fault. class is the service's class in today's catalog, or nil.
func CheckInstanceEdit(spec v1.ServiceInstanceSpec, rec record.Record, class *v1.ServiceClass) (field string, _ *condition.Problem) {
	if class != nil {
		rec.Service = class.Spec.CatalogEntry
	}
	switch main := rec.Main(); {
	case spec.ExternalID != "" && (main == nil || rec.ID(main) != spec.ExternalID):
		return "externalID", condition.Stall(condition.ImpossibleEdit,
			"this instance holds %s, so it cannot adopt %s; put spec.externalID back, and adopt under another name",
			text.ShortList(rec.LiveIDs()), spec.ExternalID)
	case spec.Class != rec.Requested.Class && !Names(spec.Class, rec.Service):
		field = "class"
	case !NamesBroker(spec.Broker, rec.Broker) && *spec.Broker != rec.Requested.Broker:
		field = "broker"
	default:
		return "", nil
	}
	return field, condition.Stall(condition.ImpossibleEdit,
		"the service is of class %q at broker %s, and cannot become another. Nothing was deleted: put spec.class and "+
			"spec.broker back, and create a second instance for the other class", rec.Service.Name, rec.Broker.Name)
}

// KeepsPlan reports whether spec.plan still means the current plan. A name is looked up when the spec
// changes, so a change to the catalog never moves an instance to another plan.
func KeepsPlan(ref string, rec record.Record, current v1.CatalogEntry) bool {
	return ref == "" || ref == rec.Requested.Plan || Names(ref, current)
}

// CheckPlanChange refuses to move an instance off a plan that the broker does not let it leave.
func CheckPlanChange(from *v1.ServicePlan, to string) *condition.Problem {
	if from.Spec.Updateable {
		return nil
	}
	return condition.Stall(condition.ImpossibleEdit,
		"the broker does not let an instance of plan %q change its plan. Nothing was deleted: put spec.plan back, "+
			"or create a second instance of plan %q", from.Spec.Name, to)
}
