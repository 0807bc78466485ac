package reconciler

import (
	"slices"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// A broker that has given its plans new ids refuses the old ones, and fetching its catalog again cures that. Those who
// wait for an object give up as soon as it stalls, so a new refusal is not shown as a stall until that fetch has ended.

const (
	// longestRefreshWait limits how long a stall is held back.
	longestRefreshWait = 20 * time.Second
	// refreshCheckInterval is how often a waiting object looks again. A fetch that finds no change causes no watch event.
	refreshCheckInterval = 250 * time.Millisecond
)

// curedByRefresh lists the refusal itself, and the stalls that an order can pass through while a new catalog is half imported.
var curedByRefresh = []condition.Reason{
	condition.BrokerRefused, condition.ClassNotFound, condition.PlanNotFound, condition.Ambiguous, condition.RemovedFromCatalog,
}

// refreshAfterRefusal asks for the broker's catalog to be fetched again. The first refusal of a change that a user has
// asked for gets a prompt fetch, and starts the wait for it.
func (req *Request) refreshAfterRefusal(rec record.Record, call lifecycle.Call) {
	connections := req.reconciler.deps.Connections
	i := slices.IndexFunc(rec.Resources, func(r record.Resource) bool { return rec.ID(&r) == call.ID })
	backoff, shown := rec.Resources[i].Backoff, summaryCondition(req.Object)
	// `chandler retry` leaves a back-off with no failures. A change to the catalog or the broker leaves none.
	first := backoff != nil && backoff.Failures == 0 ||
		backoff == nil && (shown.Type != v1.ConditionStalled || shown.ObservedGeneration != req.Object.GetGeneration())
	if !first || !call.Action.Changes() {
		connections.RequestRefresh(brokerOf(rec))
		return
	}
	connections.RequestPromptRefresh(brokerOf(rec))
	if at := &req.state.Shard.RefusedAt; time.Since(*at) > longestRefreshWait {
		*at = time.Now()
	}
}

// awaitRefresh turns a stall into a wait, while a catalog that may cure it is on its way.
func (req *Request) awaitRefresh(result *Result, now time.Time) {
	at, problem := &req.state.Shard.RefusedAt, result.Report.Problem
	switch {
	case problem != nil && !problem.Stalled:
	case problem != nil && slices.Contains(curedByRefresh, problem.Reason) && now.Sub(*at) < longestRefreshWait &&
		req.reconciler.deps.Connections.Refreshes.Imminent(brokerOf(req.Record), now):
		result.Report.Problem = condition.Wait(problem.Reason, "%s", problem.Message)
		result.RequeueBy(now.Add(refreshCheckInterval))
	default:
		*at = time.Time{}
	}
}
