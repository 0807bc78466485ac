package lifecycle

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// maxNewAttempts is how many new ids are tried after the first create fails. It is small because each attempt may be
// billed.
const maxNewAttempts = 3

// mayMitigate reports whether the failed candidate r may be deleted without a user asking for that. A binding always
// may, because it holds no data. An instance may only if nobody can have used it: this process saw the object being
// created, the id was generated for this very object, and no reply has suggested that the instance existed before.
func (e *engine) mayMitigate(r *record.Resource) bool {
	if e.in.Kind == record.Binding {
		return true
	}
	return e.memory.ObservedCreate && r.Seed.UID == e.record.Holder.UID && !r.MayPreexist
}

// mitigationPostponed reports whether r is an instance that could have been deleted after its first create, and was
// kept because that failed with a 503. It is still deleted if its create cannot be repeated with success.
func (e *engine) mitigationPostponed(r *record.Resource) bool {
	return e.memory.turnedAway == e.record.ID(r) && e.mayMitigate(r)
}

// mitigate returns the delete for a candidate whose create failed. If deleting it is unsafe or needs a user's
// approval, it reports a stalled problem and returns nil.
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
			r.Failure, id, e.commandLine("retry"), e.in.Kind))
	case !e.mayMitigate(r):
		e.report(condition.Stall(condition.CreateFailed,
			"provisioning failed: %s. Chandler cannot prove that %s holds no data, so it is kept. "+
				"Repeat the request with: %s; or delete this instance, which deletes it", r.Failure, id, e.commandLine("retry")))
	case e.in.Capabilities.ManualMitigation && r.Stage == record.StageFailed:
		e.report(condition.Stall(condition.CreateFailed,
			"the create failed (%s), and the broker's orphanMitigation is Manual, so %s is kept. Delete it and start again with: %s",
			failureOf(r), id, e.commandLine("retry")))
	default:
		call := e.newCall(record.Delete, r)
		call.Mitigation = true
		return call
	}
	return nil
}

func failureOf(r *record.Resource) string { return cmp.Or(r.Failure, "its reply was lost") }

// markOrphan turns a failed candidate into an orphan, and counts the failed attempt.
//
// Call it only while recording the intent to delete r, when the decision is final. If the record were saved with
// r as an orphan, and r were later used, then restoring a backup of that record would delete live data.
func (e *engine) markOrphan(r *record.Resource) {
	e.event(condition.Mitigating, "the create failed (%s); deleting %s", failureOf(r), e.record.ID(r))
	// The attempt does not count if Chandler itself lost the reply, or if a user asked for the replacement.
	if a := &e.record.Attempts; r.Failure != "" && r.Stage != record.StageReplaceAllowed {
		a.Count++
		if r.Operation != nil {
			// The operation timed out, and another would probably do so too, so use up all the attempts.
			a.Count = max(a.Count, maxNewAttempts+1)
		}
		if e.in.Want != nil {
			a.Digest = e.in.Want.Digest()
		}
		a.Cause = r.Failure
		a.Next = record.StoredTime(e.now.Add(e.backoffDelay(a.Count > maxNewAttempts, a.Count, r)))
	}
	r.Role, r.Stage, r.Backoff, r.PlanID, r.Sent = record.Orphan, "", nil, e.record.Plan.ID, record.Request{}
	e.record.Dashboard, e.record.Metadata = "", nil
}

// cleanUp returns the next call that is needed to delete an orphan or a retired binding. If the delete of an orphan
// is failing, that is reported as a warning instead of a problem, because nothing in the spec depends on it.
func (e *engine) cleanUp(r *record.Resource) *Call {
	if r.Role != record.Orphan || !r.CleanupFailing() {
		return e.continueDelete(r)
	}
	others := e.result.Problem
	e.result.Problem = nil
	call := e.continueDelete(r)
	if own := e.result.Problem; own != nil {
		e.result.Warnings = append(e.result.Warnings, own.Message)
	}
	e.result.Problem = others
	return call
}

// mayUseNewID reports whether a create may start now with a new id. If not, it reports the reason as a problem: an
// orphan is still being deleted, the record is full, the attempts are used up, or the next one is not due.
func (e *engine) mayUseNewID() bool {
	a, rotating := e.record.Attempts, e.record.Find(record.Current) != nil
	reason, work := e.describeWork(nil, record.Create)
	if a.Cause != "" {
		work = fmt.Sprintf("%s failed %d time(s), last with: %s", work, a.Count, a.Cause)
	}
	// Wait for an orphan's deletion only while that is making progress. One that is failing may never end.
	cleaningUp := slices.ContainsFunc(e.record.Resources, func(r record.Resource) bool {
		return r.Role == record.Orphan && (r.State == record.MayExist || r.State == record.Exists) && !r.GivenUp && !r.CleanupFailing()
	})
	orphan := e.record.Find(record.Orphan)
	switch full := len(e.record.Resources) >= record.MaxResources; {
	case cleaningUp && !rotating:
		e.report(condition.Wait(condition.Mitigating, "%s; cleaning up before the next attempt", work))
	case full && orphan != nil && orphan.CleanupFailing():
		e.report(condition.Stall(condition.AttemptsExhausted,
			"%s. There is no room for another id until one of the %d earlier ids is deleted%s", work, record.MaxResources, e.abandonHint(orphan)))
	case full:
		e.report(condition.Wait(reason, "%s waits until one of the %d earlier ids is deleted", work, record.MaxResources))
	case a.Count > maxNewAttempts && !rotating:
		left := "Nothing is left at the broker"
		if orphan != nil {
			left = "The broker has not confirmed that every failed attempt was deleted"
		}
		e.report(condition.Stall(condition.AttemptsExhausted, "%s. %s. Change the spec, or try again with: %s", work, left, e.commandLine("retry")))
	case e.dueOrRequeue(a.Next):
		return true
	case a.Count > maxNewAttempts:
		// A rotation is retried without limit, because the old credentials may expire.
		e.report(condition.Stall(condition.AttemptsExhausted, "%s. The old credentials stay. Next try at %s, or now with: %s",
			work, condition.Time(a.Next), e.commandLine("retry")))
	default:
		e.report(condition.Wait(reason, "%s. Next attempt at %s", work, condition.Time(a.Next)))
	}
	return false
}
