package trust

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// Evidence is what the cluster knows of one service id, apart from the object under review.
type Evidence struct {
	// Receipt is nil if the id has none. An unreadable receipt is given as an empty one, which grants nothing.
	Receipt *receipt.Receipt
	// Adopting says that the receipt is marked as adopted by another instance, which exists.
	Adopting bool
	// Holders are the other instances whose own status lists the id.
	Holders []Holder
}

// A Holder is an instance that has an id.
type Holder struct {
	Name types.NamespacedName
	// Adopted means that the instance got the id through a receipt, and so after the instance that created it.
	Adopted  bool
	Deleting bool
}

// A Review describes the object whose record is being checked. Its methods are the checks.
type Review struct {
	Filter
	Self            record.Holder
	Source          record.Source
	Deleting        bool
	GlobalNamespace string
}

func (v Review) name() types.NamespacedName {
	return types.NamespacedName{Namespace: v.Self.Namespace, Name: v.Self.Name}
}

// Serves reports whether a broker may be used from the object's namespace.
func (v Review) Serves(broker record.Name) bool {
	return broker.Namespace == v.GlobalNamespace || broker.Namespace == v.Self.Namespace
}

// MayUse returns nil if the instance is the one holder of an id, and otherwise a problem that says why it must send
// no call about it.
//
// If the id has a receipt, only the namespace that it names may use the id. Within that namespace, or if there is no
// receipt, an accepted instance that has the id takes precedence over one that is not accepted yet. If two accepted
// instances have it, one that adopted it takes precedence over the one that created it. If both adopted it, both wait
// for an operator.
func (v Review) MayUse(id string, adopted bool, ev Evidence) *condition.Problem {
	established, r := v.Source == record.FromStatus, ev.Receipt
	others := slices.Clone(ev.Holders)
	switch {
	case r != nil && r.Instance.Namespace != v.Self.Namespace, r == nil && adopted && v.Source == record.FromAnnotation:
		return v.notGranted(id)
	case r != nil && ev.Adopting:
		others = []Holder{{Name: r.Instance}}
	case r != nil && established && r.Instance == v.name():
		others = nil
	case r != nil:
		// Ignore an instance that wrote this receipt because it is being deleted with its service retained.
		others = slices.DeleteFunc(others, func(h Holder) bool { return h.Deleting && !r.Adopted && h.Name == r.Instance })
	case established && adopted:
		others = slices.DeleteFunc(others, func(h Holder) bool { return !h.Adopted })
	}
	if len(others) == 0 {
		return nil
	}
	if other := others[0].Name; other.Namespace == v.Self.Namespace {
		return condition.Stall(condition.NotGranted,
			"service %s is held by instance %s; use that one, or delete it under the policy Retain first", id, other.Name)
	}
	// The message must not reveal anything about another namespace.
	return condition.Stall(condition.NotGranted,
		"service %s is held by an instance of another namespace, so nothing is sent to the broker, even on deletion. "+
			"Delete this instance, or ask an operator to run: chandler doctor", id)
}

func (v Review) notGranted(id string) *condition.Problem {
	return condition.Stall(condition.NotGranted,
		"no receipt grants service %s to namespace %s, so nothing is sent to the broker, even on deletion. If it has moved to another namespace, "+
			"delete this instance. Otherwise an operator can grant it with: chandler adopt %s -n %s",
		id, v.Self.Namespace, v.Self.Name, v.Self.Namespace)
}

// accept returns the record with this object as its holder. A record from an annotation is filtered first.
func (v Review) accept(rec record.Record) (record.Record, *condition.Problem) {
	if v.Source == record.FromAnnotation {
		var err error
		if rec, err = v.Apply(rec); err != nil {
			return rec, v.rejected("Chandler did not write this record: %v", err)
		}
	}
	if rec = rec.Clone(); rec.Holder != v.Self {
		rec.Reattach(v.Self)
	}
	return rec, nil
}

func (v Review) rejected(format string, args ...any) *condition.Problem {
	return condition.Stall(condition.RecordRejected, "%s. To get a new %s, create it again without the annotation %s",
		fmt.Sprintf(format, args...), v.Kind, v1.RecordAnnotation)
}

// HolderOf reports whether an instance is accepted and has the id. If its record is unreadable, status.externalID is
// used instead.
func HolderOf(instance *v1.ServiceInstance, id string) (Holder, bool) {
	holder := Holder{Name: types.NamespacedName{Namespace: instance.Namespace, Name: instance.Name}, Adopted: true, Deleting: instance.DeletionTimestamp != nil}
	if record.Unreadable(instance) {
		return holder, instance.Status.ExternalID == id
	}
	if record.SourceOf(instance) != record.FromStatus {
		return holder, false
	}
	rec, _ := record.ReadOnly(instance)
	at := slices.IndexFunc(rec.Resources, func(r record.Resource) bool { return r.Live() && rec.ID(&r) == id })
	holder.Adopted = at >= 0 && rec.Resources[at].Adopted != ""
	return holder, at >= 0
}
