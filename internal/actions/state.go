package actions

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// A Phase summarizes an object's state in one word.
type Phase string

// The phases.
const (
	// Ready means that all of the spec is in effect.
	Ready Phase = "Ready"
	// Working means that the controller or the broker has more to do.
	Working Phase = "Working"
	// Stalled means that a person must act, or that the broker refuses.
	Stalled Phase = "Stalled"
	// Gone means that the object no longer exists.
	Gone Phase = "Gone"
	// Missing means that the object is referred to, and does not exist.
	Missing Phase = "Missing"
	// Unknown means that the caller may not read the object, or that it is in another namespace.
	Unknown Phase = "Unknown"
)

// ReasonPending is the reason of an object whose latest change the controller has yet to see.
const ReasonPending = "Pending"

// A State summarizes an object's conditions. Its message may hold text from the broker.
type State struct {
	Phase           Phase
	Reason, Message string
	// Usable means that the service or the credentials work now, as they do during an update.
	Usable   bool
	Deleting bool
}

func commonStatus(obj client.Object) v1.CommonStatus {
	if broker, ok := obj.(*v1.ServiceBroker); ok {
		return broker.Status.CommonStatus
	}
	return record.StatusOf(obj).CommonStatus
}

// StateOf returns the state of an instance, a binding or a broker.
func StateOf(obj client.Object) State {
	status := commonStatus(obj)
	headline := condition.Headline(status)
	s := State{Working, headline.Reason, headline.Message, condition.IsReady(status), obj.GetDeletionTimestamp() != nil}
	switch {
	case status.ObservedGeneration < obj.GetGeneration() || headline.Type == "":
		s.Reason, s.Message = ReasonPending, "waiting for the controller"
	case headline.Type == v1.ConditionStalled:
		s.Phase = Stalled
	case s.Usable && !s.Deleting && headline.Type != v1.ConditionReconciling:
		s.Phase = Ready
	}
	return s
}

// rotated reports whether a binding has its new credentials, and only waits to revoke the old ones.
func rotated(obj client.Object, s State) bool {
	rec, _ := record.Of(obj)
	if s.Phase != Working || s.Deleting || rec.Find(record.Retired) == nil || rec.Find(record.Candidate) != nil {
		return false
	}
	ready := meta.FindStatusCondition(record.StatusOf(obj).Conditions, v1.ConditionReady)
	return s.Usable && ready.ObservedGeneration == obj.GetGeneration()
}
