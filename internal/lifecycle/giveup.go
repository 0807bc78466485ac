package lifecycle

import (
	"fmt"
	"net/http"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// refusalsToGiveUp is how often a broker must refuse to delete a failed id before a deletion goes
// on without it. Some brokers answer every delete of what they never made with an error.
const refusalsToGiveUp = 3

// refusesDelete reports whether an error is the broker's own answer to a delete, and not an outage.
func refusesDelete(err *osb.Error) bool {
	return ruleFor(err).delete == nothing && !silent(err) && !foreign(err) && err.Status != http.StatusServiceUnavailable
}

// noteRefusal counts a delete that the broker refused, so that a failed id cannot hold up a deletion.
// It also gives up repeating a delete that was confirmed, since some brokers fail every repeat. That id
// is not just forgotten, because a late create may have made it again.
func (e *engine) noteRefusal(r *record.Resource) {
	if r.Backoff.Refusals++; (e.Delete && r.CreateFailed() || r.State == record.Deleted) && r.Backoff.Refusals >= refusalsToGiveUp {
		r.GivenUp = true
	}
}

// abandonHint names the way out of a delete that does not end. Unless the whole object is to go,
// it leaves what is in use alone.
func (e *engine) abandonHint(r *record.Resource) string {
	id, command := e.record.ID(r), e.command("abandon")
	if !e.Delete {
		command += " --id " + id
	}
	return fmt.Sprintf(". To give up and leave %s at the broker: %s", id, command)
}
