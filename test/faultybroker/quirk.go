package faultybroker

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Quirk is a way in which real brokers stray from the standard. Quirks combine with |.
type Quirk uint

const (
	// OldDialect demands exactly version 2.14, labels JSON as text/html (errors as text/plain),
	// and answers a wrong login with 403.
	OldDialect Quirk = 1 << iota
	// RefusesEmptyValues answers 400 to "parameters": null and to an empty operation.
	RefusesEmptyValues
	// LooseProvisionReplies answers a first provision with 200, or with a 202 that has no
	// operation, and gives a dashboard_url that is no URL.
	LooseProvisionReplies
	// RepeatConflicts answers an identical repeated PUT with 409.
	RepeatConflicts
	// RepeatFails answers an identical repeated PUT with 500.
	RepeatFails
	// RepeatClaimsDone answers an identical repeated PUT with 200 while the work goes on.
	RepeatClaimsDone
	// RepeatBindGivesDeadPassword answers a repeated bind with 201 and [DeadPassword].
	RepeatBindGivesDeadPassword
	// AcceptedBindHasEmptyCredentials binds asynchronously, with "credentials": {} in the 202.
	AcceptedBindHasEmptyCredentials
	// CredentialsOnlyOnRepeat binds asynchronously and leaves the credentials out of a fetch,
	// so that only a repeated PUT reveals them.
	CredentialsOnlyOnRepeat
	// IdlePollSaysFailed answers "failed" to a poll of an instance that is unknown or was made synchronously.
	IdlePollSaysFailed
	// IdlePollErrs answers such a poll with 500.
	IdlePollErrs
	// NoUpdateAndNeverGone answers PATCH with 405 and a repeated DELETE with 500, never sends 410,
	// and gives the port in credentials as a string.
	NoUpdateAndNeverGone
	// NewIDsOnRestart gives services and plans new ids under the same names at each [Broker.Up],
	// and refuses the old ones. Instances move to the new ids.
	NewIDsOnRestart
	// DashboardOnlyWhenDone leaves the dashboard URL and the metadata out of a 202, so that only a fetch reveals them.
	DashboardOnlyWhenDone
	// BindingsKeepTheirPlan finds a binding only under the plan that it was made with. Under any other, it answers
	// an unbind with 410 and a fetch with 404.
	BindingsKeepTheirPlan
	// FetchGivesUnfinishedBindings answers a fetch with credentials while the bind is running, and after it has failed.
	FetchGivesUnfinishedBindings
)

// SetQuirks replaces the quirks in play. Zero makes the broker correct again.
func (b *Broker) SetQuirks(q Quirk) { b.locked(func() { b.quirks = q }) }

func (b *Broker) has(q Quirk) bool { return b.quirks&q != 0 }

// oddRepeat answers an identical repeated PUT, if a quirk has an answer to it.
func (b *Broker) oddRepeat(r *resource) (reply, bool) {
	switch {
	case b.has(RepeatConflicts):
		return refuse(http.StatusConflict, "it already exists"), true
	case b.has(RepeatFails):
		return refuse(http.StatusInternalServerError, "duplicate key"), true
	case b.has(RepeatClaimsDone) && r.busy():
		return answer(http.StatusOK, object{}), true
	}
	return reply{}, false
}

// hiddenByPlan reports whether a request names a plan under which the broker does not find the binding.
func (b *Broker) hiddenByPlan(r *request, bd *binding) bool {
	return b.has(BindingsKeepTheirPlan) && r.Query.Get("plan_id") != bd.origin.PlanID
}

func (b *Broker) gone() reply {
	if b.has(NoUpdateAndNeverGone) {
		return refuse(http.StatusInternalServerError, "no such row")
	}
	return answer(http.StatusGone, object{})
}

func (b *Broker) renumber() error {
	var parsed struct {
		Services []Service `json:"services"`
	}
	if err := json.Unmarshal(b.catalog.body, &parsed); err != nil {
		return fmt.Errorf("give the catalog new ids: %w", err)
	}
	b.serial++
	suffix := fmt.Sprintf(".%d", b.serial)
	for i := range parsed.Services {
		s := &parsed.Services[i]
		s.ID += suffix
		for j := range s.Plans {
			s.Plans[j].ID += suffix
		}
	}
	b.catalog.set(encode(parsed))
	for _, in := range b.instanceByID {
		in.ServiceID += suffix
		in.PlanID += suffix
		in.formerPlans = nil
	}
	return nil
}
