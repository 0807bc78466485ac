package lifecycle

import (
	"fmt"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// Command returns a command for a message to suggest, such as "chandler retry instance db -n shop".
func Command(verb string, kind record.Kind, h record.Holder) string {
	return fmt.Sprintf("chandler %s %s %s -n %s", verb, kind, h.Name, h.Namespace)
}

func (e *engine) commandLine(verb string) string { return Command(verb, e.in.Kind, e.record.Holder) }

// describeWork returns the condition reason and the words, such as "provisioning", for an action on r. r is nil if
// the resource is not in the record yet.
func (e *engine) describeWork(r *record.Resource, action record.Action) (condition.Reason, string) {
	if r != nil && r.Operation != nil && action == record.Poll {
		action = r.Operation.Action
	}
	switch {
	case action == record.Delete && !e.in.Delete && r != nil && r.Role != record.Retired:
		return condition.Mitigating, "deleting " + e.record.ID(r) + ", which a failed create may have left behind"
	case action == record.Delete && e.in.Kind == record.Binding:
		return condition.Unbinding, "unbinding"
	case action == record.Delete:
		return condition.Deprovisioning, "deprovisioning"
	case action == record.Update:
		return condition.Updating, "updating"
	case e.in.Kind == record.Instance:
		return condition.Provisioning, "provisioning"
	case e.record.Find(record.Current) != nil:
		return condition.Rotating, "rotating"
	default:
		return condition.Binding, "binding"
	}
}

// describeOperation returns the status to show while r's operation is running.
func (e *engine) describeOperation(r *record.Resource) *condition.Problem {
	op := r.Operation
	reason, message := e.describeWork(r, op.Action)
	if op.Uncancellable {
		reason, _ = e.describeWork(r, record.Delete)
		message = "the broker cannot cancel, so the deletion waits for the end of " + message
	}
	if p := op.Progress; p.Description != "" {
		message += ": " + p.Description
	}
	if p := op.Progress; p.LastError != "" {
		message += " (the last poll failed: " + p.LastError + ")"
	}
	if p := op.Progress; !p.NotBefore.IsZero() {
		message += "; next poll at " + condition.Time(p.NotBefore)
	}
	message += "; deadline " + condition.Time(e.in.Capabilities.Deadline(op))
	if (e.in.Delete || r.Abandonable()) && (op.Uncancellable || op.Progress.LastError != "") {
		message += e.abandonHint(r)
	}
	return condition.Wait(reason, "%s", message)
}

// advice returns a clause that tells the user what to do about an error, or "" if there is no advice for it.
func (e *engine) advice(action record.Action, err *osb.Error) string {
	broker := e.record.Broker.Namespace + "/" + e.record.Broker.Name
	switch {
	case err.Kind == osb.Unauthorized:
		return "; an operator must check the login of broker " + broker
	case err.Kind == osb.VersionRefused:
		return "; an operator must check spec.apiVersion of broker " + broker
	case maintenanceConflict(action, err):
		return "; the catalog is being fetched again, and a new version is tried at once"
	case action == record.Delete && (err.Kind == osb.NotFound || err.Kind == osb.Garbled):
		return "; if this is how it confirms a deletion, an operator can set lenientDelete on broker " + broker
	case action == record.Create && e.in.Kind == record.Binding && notFound(err):
		return "; if the service is lost for good, delete this binding and its instance, and order again"
	case action == record.Update && notFound(err):
		return "; if the service is lost for good, delete this instance"
	case action == record.Update && ruleFor(err).refusal:
		return "; if the broker will never take this update, put the spec back"
	}
	return ""
}

// abandonHint returns a sentence that tells the user how to give up deleting r. Unless the whole object is being
// deleted, the command names r's id, so that it does not affect the current resource.
func (e *engine) abandonHint(r *record.Resource) string {
	id, command := e.record.ID(r), e.commandLine("abandon")
	if !e.in.Delete {
		command += " --id " + id
	}
	return fmt.Sprintf(". To give up and leave %s at the broker: %s", id, command)
}
