package trust

import (
	"slices"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// Parent is what the cluster knows of the instance that a binding's record names.
type Parent struct {
	// ID and Broker identify the instance's service. They are empty until Chandler has accepted the instance.
	ID     string
	Broker record.Name
	// Accessible means that the instance is in the binding's namespace, or is shared with that namespace.
	Accessible bool
	// Problem says why the instance cannot be bound now, if it cannot.
	Problem *condition.Problem
	// Evidence is for the service id in the binding's record.
	Evidence Evidence
}

// Binding returns the record that a binding may act on, or a problem if it may not act. A binding's record stores the
// service id as plain text, which a tenant could forge, so that id must belong to an instance that the binding's
// namespace has access to.
func (v Review) Binding(untrusted record.Record, p Parent) (record.Record, *condition.Problem) {
	if !untrusted.Live() {
		return v.accept(untrusted)
	}
	instance := untrusted.Instance
	adopted := slices.ContainsFunc(untrusted.Resources, func(r record.Resource) bool { return r.Adopted != "" })
	local := instance.Namespace == v.Self.Namespace
	// Generated binding ids cannot be another object's, so deleting them harms nobody.
	revoking := v.Deleting && !adopted
	moved := p.Moved(untrusted)
	switch {
	case v.Source == record.FromStatus && (moved == nil || revoking):
		// Allowed: Chandler has already accepted this binding.
	case v.Source == record.FromAnnotation && !p.Accessible:
		return untrusted, p.Problem
	case moved != nil:
		return untrusted, moved
	case v.Source == record.FromRestoredStatus:
		// Allowed: Chandler wrote this record.
	case p.ID == instance.ID && p.Broker == untrusted.Broker && (local || !adopted):
		// Allowed: the annotation matches the instance. Only the instance's own namespace may adopt a binding id.
	case revoking && local && v.Serves(untrusted.Broker):
		// Allowed: the binding only deletes its own ids.
	case p.ID == "":
		return untrusted, p.Problem
	default:
		return untrusted, v.rejected("the record is not of a binding to instance %s/%s as it is now", instance.Namespace, instance.Name.Name)
	}
	return v.accept(untrusted)
}

// Moved returns a problem if the service that a binding's record names now belongs to a namespace other than that of
// the record's instance.
func (p Parent) Moved(rec record.Record) *condition.Problem {
	instance, r := rec.Instance, p.Evidence.Receipt
	// The receipt may come from an old backup. It overrules a holder in another namespace only if the binding's
	// instance has the id too.
	held := slices.ContainsFunc(p.Evidence.Holders, func(h Holder) bool {
		return h.Name.Namespace != instance.Namespace && (p.ID != instance.ID || r == nil && h.Adopted)
	})
	if !held && (r == nil || r.Instance.Namespace == instance.Namespace) {
		return nil
	}
	return condition.Stall(condition.NotGranted,
		"service %s is not granted to namespace %s, so this binding gets no credentials for it; delete the binding", instance.ID, instance.Namespace)
}
