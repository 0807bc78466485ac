package lifecycle

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/chandler-catalog/chandler/osb"
)

// refusalsToGiveUp is how often a broker must refuse to delete a failed id before a deletion goes
// on without it. Some brokers answer every delete of what they never made with an error.
const refusalsToGiveUp = 3

// CreateFailed reports whether the broker never confirmed the resource, and is not at work on it.
func (r *Resource) CreateFailed() bool {
	return r.Role == Orphan || r.Role == Candidate && r.State != Exists && r.Operation == nil
}

// Abandonable reports whether a person may give up on this resource alone: it is out of use, and
// its delete has been tried.
func (r *Resource) Abandonable() bool {
	return r.DeleteSent && (r.Role == Orphan || r.Role == Retired)
}

// refusesDelete reports whether an error is the broker's own answer to a delete, and not an outage.
func refusesDelete(err *osb.Error) bool {
	return ruleFor(err).delete == nothing && !silent(err) && !foreign(err) && err.Status != http.StatusServiceUnavailable
}

// noteRefusal counts a delete that the broker refused, so that a failed id cannot hold up a deletion.
// It also gives up repeating a delete that was confirmed, since some brokers fail every repeat. That id
// is not just forgotten, because a late create may have made it again.
func (e *engine) noteRefusal(r *Resource) {
	if r.Pace.Refusals++; (e.Delete && r.CreateFailed() || r.State == Deleted) && r.Pace.Refusals >= refusalsToGiveUp {
		r.GivenUp = true
	}
}

// TakeGivenUp removes the resources that Chandler has given up on, and returns their ids. The caller
// must keep those somewhere else before it saves the record.
func (r *Record) TakeGivenUp() (ids []string) {
	r.Resources = slices.DeleteFunc(slices.Clone(r.Resources), func(res Resource) bool {
		if res.GivenUp {
			ids = append(ids, r.ID(&res))
		}
		return res.GivenUp
	})
	return ids
}

// abandonHint names the way out of a delete that does not end. Unless the whole object is to go,
// it leaves what is in use alone.
func (e *engine) abandonHint(r *Resource) string {
	id, command := e.record.ID(r), e.command("abandon")
	if !e.Delete {
		command += " --id " + id
	}
	return fmt.Sprintf(". To give up and leave %s at the broker: %s", id, command)
}
