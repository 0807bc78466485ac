package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
)

// The reasons that only a broker has.
const (
	ReasonCatalogStored   condition.Reason = "CatalogStored"
	ReasonCatalogTooLarge condition.Reason = "CatalogTooLarge"
	ReasonInUse           condition.Reason = "InUse"
	ReasonSecretInUse     condition.Reason = "SecretInUse"
	// ReasonCatalogChanged is for events only.
	ReasonCatalogChanged condition.Reason = "CatalogChanged"
)

const (
	nextTry = "; next try at "
	// Each status write wakes all of a broker's instances, so the list of them changes only this often.
	renameUsersAfter = 2 * time.Second
)

var (
	fetching       = condition.Wait(condition.FetchingCatalog, "fetching the catalog")
	failureReasons = []condition.Reason{
		condition.Unauthorized, condition.VersionRefused, condition.BrokerRefused, condition.BrokerUnreachable,
		condition.BrokerBusy, condition.BrokerError, condition.WriteFailed, ReasonCatalogTooLarge, connection.ReasonAddressRefused,
	}
)

// failureIn reads the failed refresh back from a status, unless something more pressing hid it.
func failureIn(status v1.CommonStatus) *condition.Problem {
	headline := condition.Headline(status)
	reason := condition.Reason(headline.Reason)
	if at := strings.LastIndex(headline.Message, nextTry); at >= 0 && slices.Contains(failureReasons, reason) {
		return &condition.Problem{Reason: reason, Message: headline.Message[:at], Stalled: headline.Type == v1.ConditionStalled}
	}
	return condition.Wait(condition.BrokerError, "the last fetch of the catalog failed")
}

// announce gives a new broker a status before its first fetch, which may be slow.
func (r *reconciler) announce(ctx context.Context, b *v1.ServiceBroker) error {
	if len(b.Status.Conditions) > 0 {
		return nil
	}
	before := b.DeepCopy()
	condition.Set(&b.Status.CommonStatus, b.Generation, time.Now(), condition.Report{Problem: fetching})
	return r.patchStatus(ctx, before, b)
}

// sayUnheld reports the failure to give a broker its finalizer, without which it takes no new instances. It returns the failure.
func (r *reconciler) sayUnheld(ctx context.Context, b *v1.ServiceBroker, failure error) error {
	if failure == nil {
		return nil
	}
	after := b.DeepCopy()
	condition.Set(&after.Status.CommonStatus, b.Generation, time.Now(), condition.Report{
		Ready: b.Status.Catalog != nil, Problem: condition.Wait(condition.WriteFailed, "%v; trying again", failure),
	})
	if equality.Semantic.DeepEqual(b.Status, after.Status) {
		return failure
	}
	return errors.Join(failure, settled(r.patchStatus(ctx, b, after)))
}

func (r *reconciler) patchStatus(ctx context.Context, before, after *v1.ServiceBroker) error {
	return r.Client.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// report writes the status if it has changed. Either conn or blocked is nil.
func (r *reconciler) report(ctx context.Context, b *v1.ServiceBroker, conn *connection.Connection, blocked *condition.Problem, m *memory) error {
	held, err := r.held(ctx, b, m)
	if err != nil {
		return err
	}
	after := b.DeepCopy()
	status := &after.Status
	status.APIVersion, status.Catalog, status.Retry = m.apiVersion, m.catalog.DeepCopy(), m.retry.DeepCopy()
	if conn != nil {
		status.Connection = conn.Version
	} else if blocked.Stalled { // A Secret that cannot be read just now has not changed.
		status.Connection = ""
	}
	condition.Set(&status.CommonStatus, b.Generation, time.Now(), summary(b, m, held, blocked))
	if equality.Semantic.DeepEqual(b.Status, after.Status) {
		return nil
	}
	if err := r.patchStatus(ctx, b, after); err != nil {
		return err
	}
	r.recordTransition(b, after)
	return nil
}

func summary(b *v1.ServiceBroker, m *memory, held, blocked *condition.Problem) condition.Report {
	problem := blocked
	switch {
	case blocked != nil:
	case b.Spec.Suspend && m.catalog == nil:
		problem = condition.Stall(condition.Suspended, "the broker is suspended, so its catalog has not been fetched; set spec.suspend to false")
	case b.Spec.Suspend:
	case m.retry != nil:
		problem = new(*m.failure)
		problem.Message += nextTry + condition.Time(m.retry.At.Time)
	case m.catalog == nil || m.next.IsZero():
		problem = fetching
	default:
		problem = m.badOffer
	}
	report := condition.Report{Ready: m.catalog != nil, Problem: problem, InEffect: problem == nil}
	if held != nil {
		report.Problem = held
		if problem != nil {
			held.Message += ". Also, " + problem.Message
		}
	}
	switch {
	case m.catalog == nil:
	case b.Spec.Suspend:
		report.Reason, report.Message = condition.Suspended, "no calls are made until spec.suspend is false; the last catalog has "+contents(m.catalog)
	case problem != nil:
		report.Reason, report.Message = ReasonCatalogStored, "the last good catalog has "+contents(m.catalog)
	default:
		report.Reason, report.Message = ReasonCatalogStored, "the catalog has "+contents(m.catalog)
	}
	return report
}

func contents(c *v1.CatalogStatus) string {
	count := func(n int32, one, many string) string {
		if n == 1 {
			return "1 " + one
		}
		return fmt.Sprintf("%d %s", n, many)
	}
	s := count(c.Classes, "class", "classes") + " and " + count(c.Plans, "plan", "plans")
	if len(c.Warnings) > 0 {
		s += "; parts were not used (see status.catalog.warnings): " + c.Warnings[0]
	}
	return s
}

// held describes a deletion, of the broker or of one of its Secrets, that waits for the broker's users.
func (r *reconciler) held(ctx context.Context, b *v1.ServiceBroker, m *memory) (*condition.Problem, error) {
	var deleted string
	for _, name := range secretsOf(b) {
		secret, err := r.SecretMeta(ctx, name)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if !secret.DeletionTimestamp.IsZero() && slices.Contains(secret.Finalizers, v1.Finalizer) {
			deleted = name.Name
		}
	}
	if deleted == "" && b.DeletionTimestamp.IsZero() {
		m.users = ""
		return nil, nil
	}
	if again := m.usersAt.Add(renameUsersAfter); m.users != "" && time.Now().Before(again) {
		r.wakeAt(b, again)
	} else {
		users, err := r.nameUsers(ctx, client.ObjectKeyFromObject(b))
		if err != nil {
			return nil, err
		}
		if users != m.users {
			m.users, m.usersAt = users, time.Now()
		}
	}
	switch {
	case m.users == "" && b.DeletionTimestamp.IsZero():
		return nil, nil
	case m.users == "":
		return condition.Wait(ReasonInUse, "the broker is deleted, and goes when the last request to it ends"), nil
	case b.DeletionTimestamp.IsZero():
		return condition.Stall(ReasonSecretInUse, "Secret %q is deleted, but held while the broker is used by %s; name another Secret in the broker's spec, or delete them", deleted, m.users), nil
	}
	return condition.Stall(ReasonInUse, "the broker is deleted, but held while it is used by %s; delete or abandon them", m.users), nil
}

func (r *reconciler) recordTransition(before, after *v1.ServiceBroker) {
	was, is := condition.Headline(before.Status.CommonStatus), condition.Headline(after.Status.CommonStatus)
	kind, reason := corev1.EventTypeNormal, is.Reason
	switch old, now := before.Status.Catalog, after.Status.Catalog; {
	case is.Reason == string(condition.FetchingCatalog):
		return
	case was.Reason != is.Reason:
		if is.Type != v1.ConditionReady {
			kind = corev1.EventTypeWarning
		}
	case old != nil && now != nil && old.Digest != now.Digest:
		reason, is.Message = string(ReasonCatalogChanged), "the catalog now has "+contents(now)
	default:
		return
	}
	r.Events.Emit(after, kind, condition.Reason(reason), is.Message)
}
