package lifecycle

import (
	"fmt"
	"slices"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// maxNewAttempts bounds the creates after the first, since each may be billed.
const maxNewAttempts = 3

// mayMitigate reports whether a failed create may be deleted with no user asking for it.
// A binding holds no data. An instance holds none only if nobody can ever have used it.
func (e *engine) mayMitigate(r *record.Resource) bool {
	if e.Kind == record.Binding {
		return true
	}
	return e.memory.ObservedCreate && r.Seed.UID == e.record.Holder.UID && !r.MayPreexist
}

// mitigate deletes what a failed create may have left behind, or says why it does not.
func (e *engine) mitigate(r *record.Resource) *Call {
	id := e.record.ID(r)
	switch {
	case r.DeleteSent && !e.mayMitigate(r):
		e.report(condition.Stall(condition.CreateFailed,
			"%s was being deleted when this instance was backed up or the controller stopped, and cannot be used again. "+
				"Delete this instance, and create it again without the annotation chandler.dev/record", id))
	case r.Stage == record.StageTimedOut:
		e.report(condition.Stall(condition.OperationTimedOut,
			"%s, and nothing is known of %s, so it is kept. Ask the broker again with: %s; or delete this %s, which deletes it",
			r.Failure, id, e.command("retry"), e.Kind))
	case !e.mayMitigate(r):
		e.report(condition.Stall(condition.CreateFailed,
			"provisioning failed: %s. Chandler cannot prove that %s holds no data, so it is kept. "+
				"Repeat the request with: %s; or delete this instance, which deletes it", r.Failure, id, e.command("retry")))
	case e.Capabilities.ManualMitigation && r.Stage == record.StageFailed:
		e.report(condition.Stall(condition.CreateFailed,
			"the create failed (%s), and the broker's orphanMitigation is Manual, so %s is kept. Delete it and start again with: %s",
			failureOf(r), id, e.command("retry")))
	default:
		call := e.call(record.Delete, r)
		call.Mitigation = true
		return call
	}
	return nil
}

func failureOf(r *record.Resource) string {
	if r.Failure == "" {
		return "its reply was lost"
	}
	return r.Failure
}

// condemn turns a failed candidate into an orphan. It happens only in the record that announces
// the delete, so that no backup holds a sentence that was later taken back.
func (e *engine) condemn(r *record.Resource) {
	e.event(condition.Mitigating, "the create failed (%s); deleting %s", failureOf(r), e.record.ID(r))
	// A reply that Chandler itself lost is not held against the broker.
	if a := &e.record.Attempts; r.Failure != "" && r.Stage != record.StageReplaceAllowed {
		a.Count++
		if r.Operation != nil {
			// It ran out of time, as the next would: a slow service is deleted only once.
			a.Count = max(a.Count, maxNewAttempts+1)
		}
		if e.Want != nil {
			a.Of = e.Want.Digest()
		}
		a.Cause = r.Failure
		a.Next = record.StoredTime(e.now.Add(e.backoff(a.Count > maxNewAttempts, a.Count, r)))
	}
	r.Role, r.Stage, r.Backoff, r.PlanID, r.Sent = record.Orphan, "", nil, e.record.Plan.ID, record.Request{}
	e.record.Dashboard, e.record.Metadata = "", nil
}

// cleanUp returns the next call that deletes an id which is out of use. A failed create that the
// broker will not delete is a warning, since nothing that the user wants depends on it.
func (e *engine) cleanUp(r *record.Resource) *Call {
	if r.Role != record.Orphan || !r.CleanupFailing() {
		return e.remove(r)
	}
	others := e.result.Problem
	e.result.Problem = nil
	call := e.remove(r)
	if own := e.result.Problem; own != nil {
		e.result.Warnings = append(e.result.Warnings, own.Message)
	}
	e.result.Problem = others
	return call
}

// mayAttempt reports whether a create may start under a new id, and if not, says why.
func (e *engine) mayAttempt() bool {
	a, rotating := e.record.Attempts, e.record.Find(record.Current) != nil
	reason, doing := e.doing(nil, record.Create)
	if a.Cause != "" {
		doing = fmt.Sprintf("%s failed %d time(s), last with: %s", doing, a.Count, a.Cause)
	}
	// A new attempt waits for a clean-up that is going well, and for no other.
	clearing := slices.ContainsFunc(e.record.Resources, func(r record.Resource) bool {
		return r.Role == record.Orphan && (r.State == record.MayExist || r.State == record.Exists) && !r.GivenUp && !r.CleanupFailing()
	})
	orphan := e.record.Find(record.Orphan)
	switch full := len(e.record.Resources) >= record.MaxResources; {
	case clearing && !rotating:
		e.report(condition.Wait(condition.Mitigating, "%s; cleaning up before the next attempt", doing))
	case full && orphan != nil && orphan.CleanupFailing():
		e.report(condition.Stall(condition.AttemptsExhausted,
			"%s. There is no room for another id until one of the %d earlier ids is deleted%s", doing, record.MaxResources, e.abandonHint(orphan)))
	case full:
		e.report(condition.Wait(reason, "%s waits until one of the %d earlier ids is deleted", doing, record.MaxResources))
	case a.Count > maxNewAttempts && !rotating:
		left := "Nothing is left at the broker"
		if orphan != nil {
			left = "The broker has not confirmed the end of every failed id"
		}
		e.report(condition.Stall(condition.AttemptsExhausted, "%s. %s. Change the spec, or try again with: %s", doing, left, e.command("retry")))
	case e.due(a.Next):
		return true
	case a.Count > maxNewAttempts:
		// The old credentials may expire, so a rotation is never given up.
		e.report(condition.Stall(condition.AttemptsExhausted, "%s. The old credentials stay. Next try at %s, or now with: %s",
			doing, condition.Time(a.Next), e.command("retry")))
	default:
		e.report(condition.Wait(reason, "%s. Next attempt at %s", doing, condition.Time(a.Next)))
	}
	return false
}
