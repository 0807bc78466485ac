package trust

import (
	"slices"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// Parent is what the cluster knows of the instance that a binding's record names.
type Parent struct {
	// ID and Broker are those of its service. They are empty until Chandler has accepted the instance.
	ID     string
	Broker record.Name
	// Open says that it is in the binding's namespace, or is shared with that.
	Open bool
	// Problem says why nothing can be bound now.
	Problem *condition.Problem
	// Evidence is for the service id in the binding's record.
	Evidence Evidence
}

// Binding returns the record that a binding may act on, or says why there is none. A binding's record
// names a service outright, so it must be the service of an instance that lets the binding in.
func (v Review) Binding(claimed record.Record, p Parent) (record.Record, *condition.Problem) {
	if !claimed.Live() {
		return v.accept(claimed)
	}
	instance := claimed.Instance
	adopted := slices.ContainsFunc(claimed.Resources, func(r record.Resource) bool { return r.Adopted != "" })
	local := instance.Namespace == v.Self.Namespace
	// Ids that it minted can only be its own, so revoking them harms nobody.
	revoking := v.Deleting && !adopted
	moved := p.Moved(claimed)
	switch {
	case v.Source == record.FromStatus && (moved == nil || revoking):
	case v.Source == record.FromAnnotation && !p.Open:
		return claimed, p.Problem
	case moved != nil:
		return claimed, moved
	case v.Source == record.FromRestoredStatus:
	case p.ID == instance.ID && p.Broker == claimed.Broker && (local || !adopted):
	case revoking && local && v.Serves(claimed.Broker):
	case p.ID == "":
		return claimed, p.Problem
	default:
		return claimed, v.rejected("the record is not of a binding to instance %s/%s as it is now", instance.Namespace, instance.Name.Name)
	}
	return v.accept(claimed)
}

// Moved says that the service which a record names has left the namespace of the record's instance, or returns nil.
func (p Parent) Moved(rec record.Record) *condition.Problem {
	instance, r := rec.Instance, p.Evidence.Receipt
	// A receipt may come from an old backup, so it outweighs a holder elsewhere only for an instance that has the id too.
	held := slices.ContainsFunc(p.Evidence.Holders, func(h Holder) bool {
		return h.Name.Namespace != instance.Namespace && (p.ID != instance.ID || r == nil && h.Adopted)
	})
	if !held && (r == nil || r.Instance.Namespace == instance.Namespace) {
		return nil
	}
	return condition.Stall(condition.NotGranted,
		"service %s is not granted to namespace %s, so this binding gets no credentials for it; delete the binding", instance.ID, instance.Namespace)
}
