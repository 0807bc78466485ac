package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/internal/timing"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	defaultInterval = 10 * time.Minute
	maxRetryAfter   = time.Hour
	maxCause        = 1024
	// maxPrivateEntries bounds what one tenant's broker can have written to the cluster.
	maxPrivateEntries = 500
)

// fetchTrigger returns a digest of a fetch's inputs. The status stores it, so that a back-off survives a restart but ends
// when an input changes.
func fetchTrigger(b *v1.ServiceBroker, conn *connection.Connection) string {
	sum := sha256.Sum256([]byte(conn.Version + b.Annotations[v1.RetryAnnotation]))
	return hex.EncodeToString(sum[:8])
}

// fetchDue reports whether to fetch the catalog now, and requeues the broker for later if not. A change to the connection or
// to the retry annotation ends any back-off, and so does a call that works after an outage.
func (r *reconciler) fetchDue(b *v1.ServiceBroker, conn *connection.Connection, state *brokerState) bool {
	name, request := client.ObjectKeyFromObject(b), b.Annotations[v1.RetryAnnotation]
	same := conn.SameInputs(state.lastConnection) && request == state.lastRetryRequest
	if state.lastConnection == nil && state.retry != nil {
		same = state.retry.Trigger == fetchTrigger(b, conn)
	}
	state.lastConnection, state.lastRetryRequest = conn, request
	if !same {
		state.nextFetch, state.validators = time.Time{}, osb.Validators{}
		if state.retry != nil {
			state.retry.Failures = 0
		}
		r.pool.Health.Reset(name)
	}
	if r.pool.Health.TakeRecovery(name) && state.retry != nil {
		state.nextFetch = time.Time{}
	}
	if state.retry != nil {
		state.retry.Trigger = fetchTrigger(b, conn)
	} else if taken, at := r.pool.Refreshes.Take(name, time.Now()); taken {
		state.nextFetch, state.validators = time.Time{}, osb.Validators{}
	} else if !at.IsZero() {
		r.requeueAt(b, at)
	}
	if time.Now().Before(state.nextFetch) {
		r.requeueAt(b, state.nextFetch)
		return false
	}
	return true
}

// fetch fetches and stores the catalog, and records the outcome in state. Only the call to the broker uses fetchCtx.
func (r *reconciler) fetch(ctx, fetchCtx context.Context, b *v1.ServiceBroker, conn *connection.Connection, state *brokerState) {
	name := client.ObjectKeyFromObject(b)
	// The queue keeps only the earliest delayed request, so another reconcile must schedule the next fetch.
	defer r.cluster.Brokers.Enqueue(name)
	defer r.pool.Refreshes.FetchEnded(name)
	if b.Namespace != r.cluster.GlobalNamespace {
		fetchCtx = memlimit.WithReplyLimit(fetchCtx, memlimit.PrivateCatalog)
	}
	started := time.Now()
	fetched, apiVersion, err := conn.Catalog(fetchCtx, osb.CatalogRequest{Known: state.validators})
	if err != nil && fetchCtx.Err() != nil {
		return // An interrupted fetch is not a failure.
	}
	r.metrics.Called(name, "catalog", time.Since(started), err)
	var problem *condition.Problem
	switch {
	case err != nil:
		problem = fetchProblem(b, err)
	case fetched.Unchanged && state.validators == osb.Validators{}:
		problem = condition.Wait(condition.BrokerError, "the provider called its catalog unchanged, though it was asked for all of it")
	case !fetched.Unchanged:
		state.apiVersion, state.validators = apiVersion, osb.Validators{}
		problem = r.importCatalog(ctx, b, state, fetched)
	}
	if problem != nil {
		state.recordFailure(b, problem, err, r.cluster.Speedup)
		return
	}
	r.metrics.CatalogFresh(name)
	r.pool.Health.CatalogFetched(name)
	interval := defaultInterval
	if b.Spec.RefreshInterval != nil {
		interval = b.Spec.RefreshInterval.Duration
	}
	state.apiVersion, state.retry, state.failure, state.nextFetch = apiVersion, nil, nil, time.Now().Add(interval)
	if !fetched.Unchanged {
		state.validators = fetched.Validators
	}
}

func (r *reconciler) importCatalog(ctx context.Context, b *v1.ServiceBroker, state *brokerState, fetched osb.Catalog) *condition.Problem {
	name := client.ObjectKeyFromObject(b)
	stored, err := r.cachedEntries(ctx, name)
	if err != nil {
		return condition.Wait(condition.WriteFailed, "cannot read the stored catalog: %v", err)
	}
	if b.Namespace != r.cluster.GlobalNamespace {
		n := len(fetched.Services)
		for _, service := range fetched.Services {
			n += len(service.Plans)
		}
		if n > maxPrivateEntries {
			return condition.Stall(ReasonCatalogTooLarge, "the catalog has %d classes and plans, and a private broker may have %d; make the catalog smaller", n, maxPrivateEntries)
		}
	}
	imported, err := catalog.Import(fetched, name, stored)
	if err != nil {
		return condition.Stall(ReasonCatalogTooLarge, "%v", err)
	}
	digest, err := r.storeWithOffers(ctx, b, state, imported.Entries)
	if errors.Is(err, errTooLarge) {
		return condition.Stall(ReasonCatalogTooLarge, "%v", err)
	} else if err != nil {
		return condition.Wait(condition.WriteFailed, "cannot store the catalog: %s", text.Clean(err.Error(), maxCause))
	}
	changedAt := metav1.NewTime(time.Now().Truncate(time.Second))
	if state.catalog != nil && state.catalog.Digest == digest {
		changedAt = state.catalog.ChangedAt
	} else {
		r.pool.Refreshes.CatalogChanged(name)
	}
	state.catalog = &v1.CatalogStatus{
		Classes: int32(len(imported.Classes)), Plans: int32(len(imported.Plans)), //nolint:gosec // At most catalog.MaxPlans.
		ChangedAt: changedAt, Digest: digest, Warnings: imported.Warnings,
	}
	return nil
}

// recordFailure records a failed fetch and schedules the retry. cause is the broker's error, if it returned one.
func (state *brokerState) recordFailure(b *v1.ServiceBroker, problem *condition.Problem, cause error, speedup timing.Speedup) {
	failures := int32(1)
	if state.retry != nil {
		failures += state.retry.Failures
	}
	wait := speedup.Shorten(lifecycle.BackoffDelay(problem.Stalled, int(failures), string(b.UID)))
	if e, ok := errors.AsType[*osb.Error](cause); ok {
		wait = max(wait, min(e.RetryAfter, maxRetryAfter))
	}
	// A time-out or a request to slow down does not replace an earlier error that the user must fix.
	vague := cause != nil && (osb.KindOf(cause) == osb.Busy || osb.KindOf(cause) == osb.Unknown)
	if failures == 1 || !vague || !state.failure.Stalled {
		state.failure = problem
	}
	state.nextFetch = time.Now().Add(wait)
	// The status holds whole seconds, and rounding down would let a restart shorten the wait.
	at := metav1.NewTime(state.nextFetch.Truncate(time.Second).Add(time.Second))
	state.retry = &v1.RetryStatus{Failures: failures, At: at, Trigger: fetchTrigger(b, state.lastConnection)}
}

func fetchProblem(b *v1.ServiceBroker, err error) *condition.Problem {
	if refusal := connection.Refusal(err); refusal != nil {
		return condition.Stall(refusal.Reason, "%s", text.Clean(refusal.Message, maxCause))
	}
	cause := text.Clean(err.Error(), maxCause)
	switch osb.KindOf(err) {
	case osb.Unauthorized:
		if secret := naming.AuthSecret(b); secret != "" {
			return condition.Stall(condition.Unauthorized, "the broker refused the login in Secret %q (%s); correct that Secret in namespace %s", secret, cause, b.Namespace)
		}
		return condition.Stall(condition.Unauthorized, "the broker wants a login (%s); put one in a Secret, and name that in spec.auth", cause)
	case osb.VersionRefused:
		if b.Spec.APIVersion != "" {
			return condition.Stall(condition.VersionRefused, "the broker refused API version %s (%s); remove spec.apiVersion to negotiate one", b.Spec.APIVersion, cause)
		}
		return condition.Stall(condition.VersionRefused, "the broker shares no API version with Chandler (%s); upgrade the broker", cause)
	case osb.Refused, osb.NotFound, osb.Gone, osb.Conflict:
		return condition.Stall(condition.BrokerRefused, "the broker refused to give its catalog (%s); check spec.url", cause)
	case osb.Unreachable:
		return condition.Wait(condition.BrokerUnreachable, "%s; check that it runs, and check spec.url and spec.tls", cause)
	case osb.Busy:
		return condition.Wait(condition.BrokerBusy, "the broker is too busy to give its catalog (%s)", cause)
	case osb.Garbled:
		return condition.Wait(condition.BrokerError, "the broker's reply is not a usable catalog (%s); check spec.url, and what the broker serves at /v2/catalog", cause)
	default:
		return condition.Wait(condition.BrokerError, "cannot fetch the catalog (%s); if this lasts, see the broker's log", cause)
	}
}

// fetchFailureIn recovers the last fetch's failure from a status, or returns a generic one if another problem hides it.
func fetchFailureIn(status v1.CommonStatus) *condition.Problem {
	headline := condition.Headline(status)
	reason := condition.Reason(headline.Reason)
	if at := strings.LastIndex(headline.Message, nextTry); at >= 0 && slices.Contains(failureReasons, reason) {
		return &condition.Problem{Reason: reason, Message: headline.Message[:at], Stalled: headline.Type == v1.ConditionStalled}
	}
	return condition.Wait(condition.BrokerError, "the last fetch of the catalog failed")
}
