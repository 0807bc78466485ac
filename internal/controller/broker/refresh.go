package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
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

// trigger identifies the inputs of a fetch across restarts.
func trigger(b *v1.ServiceBroker, conn *connection.Connection) string {
	sum := sha256.Sum256([]byte(conn.Version + b.Annotations[v1.RetryAnnotation]))
	return hex.EncodeToString(sum[:8])
}

// due says whether to fetch now. If not, it sets the alarm.
func (r *reconciler) due(b *v1.ServiceBroker, conn *connection.Connection, m *memory) bool {
	request := b.Annotations[v1.RetryAnnotation]
	same := conn.SameRoute(m.tried) && request == m.request
	if m.tried == nil && m.retry != nil {
		same = m.retry.Trigger == trigger(b, conn)
	}
	m.tried, m.request = conn, request
	if !same {
		m.next, m.validators = time.Time{}, osb.Validators{}
		if m.retry != nil {
			m.retry.Failures = 0
		}
	}
	if m.retry != nil {
		m.retry.Trigger = trigger(b, conn)
	} else if taken, at := r.pool.TakeRefresh(client.ObjectKeyFromObject(b), time.Now()); taken {
		m.next, m.validators = time.Time{}, osb.Validators{}
	} else if !at.IsZero() {
		r.wakeAt(b, at)
	}
	if time.Now().Before(m.next) {
		r.wakeAt(b, m.next)
		return false
	}
	return true
}

// refresh fetches and stores the catalog, and leaves the outcome in memory.
func (r *reconciler) refresh(ctx, fetchCtx context.Context, b *v1.ServiceBroker, conn *connection.Connection, m *memory) {
	// The next reconcile sets the alarms, of which the queue keeps only the earliest.
	defer r.Brokers.Enqueue(client.ObjectKeyFromObject(b))
	if b.Namespace != r.GlobalNamespace {
		fetchCtx = memlimit.WithReplyLimit(fetchCtx, memlimit.PrivateCatalog)
	}
	started := time.Now()
	fetched, apiVersion, err := conn.Catalog(fetchCtx, osb.CatalogRequest{Known: m.validators})
	if err != nil && fetchCtx.Err() != nil {
		return
	}
	r.metrics.Called(client.ObjectKeyFromObject(b), "catalog", time.Since(started), err)
	var problem *condition.Problem
	switch {
	case err != nil:
		problem = fetchProblem(b, err)
	case fetched.Unchanged && m.validators == osb.Validators{}:
		problem = condition.Wait(condition.BrokerError, "the provider called its catalog unchanged, though it was asked for all of it")
	case !fetched.Unchanged:
		m.apiVersion, m.validators = apiVersion, osb.Validators{}
		problem = r.importCatalog(ctx, b, m, fetched)
	}
	if problem != nil {
		m.fail(b, problem, err, r.Speedup)
		return
	}
	r.metrics.CatalogFresh(client.ObjectKeyFromObject(b))
	interval := defaultInterval
	if b.Spec.RefreshInterval != nil {
		interval = b.Spec.RefreshInterval.Duration
	}
	m.apiVersion, m.retry, m.failure, m.next = apiVersion, nil, nil, time.Now().Add(interval)
	if !fetched.Unchanged {
		m.validators = fetched.Validators
	}
}

func (r *reconciler) importCatalog(ctx context.Context, b *v1.ServiceBroker, m *memory, fetched osb.Catalog) *condition.Problem {
	name := client.ObjectKeyFromObject(b)
	stored, err := r.stored(ctx, name)
	if err != nil {
		return condition.Wait(condition.WriteFailed, "cannot read the stored catalog: %v", err)
	}
	if b.Namespace != r.GlobalNamespace {
		n := len(fetched.Services)
		for _, service := range fetched.Services {
			n += len(service.Plans)
		}
		if n > maxPrivateEntries {
			return condition.Stall(ReasonCatalogTooLarge, "the catalog has %d classes and plans, and a private broker may have %d; have it offer fewer", n, maxPrivateEntries)
		}
	}
	imported, err := catalog.Import(fetched, name, stored)
	if err != nil {
		return condition.Stall(ReasonCatalogTooLarge, "%v", err)
	}
	digest, err := r.publish(ctx, b, m, imported.Entries)
	if errors.Is(err, errNoRoom) {
		return condition.Stall(ReasonCatalogTooLarge, "%v", err)
	} else if err != nil {
		return condition.Wait(condition.WriteFailed, "cannot store the catalog: %s", text.Clean(err.Error(), maxCause))
	}
	changedAt := metav1.NewTime(time.Now().Truncate(time.Second))
	if m.catalog != nil && m.catalog.Digest == digest {
		changedAt = m.catalog.ChangedAt
	} else {
		r.pool.CatalogChanged(name)
	}
	m.catalog = &v1.CatalogStatus{
		Classes: int32(len(imported.Classes)), Plans: int32(len(imported.Plans)), //nolint:gosec // At most catalog.MaxPlans.
		ChangedAt: changedAt, Digest: digest, Warnings: imported.Warnings,
	}
	return nil
}

// fail records a failed refresh, and when to try again. cause is the broker's error, if it gave one.
func (m *memory) fail(b *v1.ServiceBroker, problem *condition.Problem, cause error, speedup timing.Speedup) {
	failures := int32(1)
	if m.retry != nil {
		failures += m.retry.Failures
	}
	wait := speedup.Shorten(lifecycle.BackoffDelay(problem.Stalled, int(failures), string(b.UID)))
	if e, ok := errors.AsType[*osb.Error](cause); ok {
		wait = max(wait, min(e.RetryAfter, maxRetryAfter))
	}
	// A time-out or a request to slow down says less than the error before it.
	vague := cause != nil && (osb.KindOf(cause) == osb.Busy || osb.KindOf(cause) == osb.Unknown)
	if failures == 1 || !vague || !m.failure.Stalled {
		m.failure = problem
	}
	m.next = time.Now().Add(wait)
	// The status holds whole seconds, and rounding down would let a restart shorten the wait.
	at := metav1.NewTime(m.next.Truncate(time.Second).Add(time.Second))
	m.retry = &v1.RetryStatus{Failures: failures, At: at, Trigger: trigger(b, m.tried)}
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
