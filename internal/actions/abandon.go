package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// An Abandonment describes what would be left at the broker if an object were abandoned.
type Abandonment struct {
	Ref Ref
	// IDs may still exist at the broker.
	IDs []string
	// Broker and, for a binding, InstanceID locate the ids. They are empty if the record does not have them.
	Broker, InstanceID string
	// Unreadable means that the record cannot be read, so IDs may be incomplete.
	Unreadable bool
	// OneID means that only the id in IDs is abandoned. The object and its other ids stay.
	OneID bool

	object client.Object
}

func abandonmentOf(ref Ref, obj client.Object) Abandonment {
	a := Abandonment{Ref: ref, object: obj, Unreadable: record.Unreadable(obj)}
	if rec, ok := record.Of(obj); ok {
		a.IDs, a.Broker, a.InstanceID = rec.LiveIDs(), rec.Broker.Name, rec.Instance.ID
	} else if id := record.StatusOf(obj).ExternalID; a.Unreadable && id != "" {
		a.IDs, a.Broker = []string{id}, record.UseOf(obj).Broker.Name
	}
	return a
}

// PlanAbandon reports what abandoning an instance or a binding would leave at the broker. It changes nothing, and fails if
// the object could not be deleted.
func (c *Client) PlanAbandon(ctx context.Context, ref Ref) (Abandonment, error) {
	if ref.Kind == Broker {
		return Abandonment{}, errors.New("a broker cannot be abandoned; it is deleted once its instances and bindings are gone")
	}
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return Abandonment{}, err
	}
	if obj.GetDeletionTimestamp() == nil {
		err = c.api.Delete(ctx, obj, client.DryRunAll)
	}
	return abandonmentOf(ref, obj), explain(err, "abandon "+ref.String(), c.adminOf(ref))
}

// PlanAbandonID is [Client.PlanAbandon] for one failed or replaced id, which the broker keeps failing to delete.
func (c *Client) PlanAbandonID(ctx context.Context, ref Ref, id string) (Abandonment, error) {
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return Abandonment{}, err
	}
	rec, _ := record.Of(obj)
	var abandonable []string
	for i := range rec.Resources {
		if r := &rec.Resources[i]; r.Abandonable() {
			abandonable = append(abandonable, rec.ID(r))
		}
	}
	plan := abandonmentOf(ref, obj)
	switch plan.IDs, plan.OneID = []string{id}, true; {
	case obj.GetAnnotations()[v1.AbandonAnnotation] == string(obj.GetUID()) && obj.GetDeletionTimestamp() != nil:
		return plan, fmt.Errorf("all of %s is being abandoned already", ref)
	case len(abandonable) == 0:
		return plan, fmt.Errorf("%s has no failed or replaced id that Chandler is trying to delete; to give up on all of it, leave out --id", ref)
	case !slices.Contains(abandonable, id):
		return plan, fmt.Errorf("%q is not among the ids that %s is trying to delete; pass one of these: %s", id, ref, strings.Join(abandonable, ", "))
	}
	return plan, nil
}

// Abandon asks the controller to drop the planned object or id without calling the broker. It returns what is left there.
func (c *Client) Abandon(ctx context.Context, plan Abandonment) (Abandonment, error) {
	obj, do := plan.object, "abandon "+plan.Ref.String()
	uid := obj.GetUID()
	request := string(uid)
	if plan.OneID {
		request += "/" + plan.IDs[0]
	}
	// Annotate before deleting, because a deletion without the annotation would reach the broker.
	if err := c.annotate(ctx, obj, v1.AbandonAnnotation, &request); err != nil || plan.OneID {
		return plan, explain(err, do, "someone who may patch and abandon "+plan.Ref.Kind.resource()+", such as an operator,")
	}
	left := abandonmentOf(plan.Ref, obj)
	if obj.GetDeletionTimestamp() != nil {
		return left, nil
	}
	err := client.IgnoreNotFound(c.api.Delete(ctx, obj, client.Preconditions{UID: &uid}))
	if err == nil {
		return left, nil
	}
	// Remove the annotation, which would otherwise make a later, ordinary deletion leak the service.
	err = explain(err, do, c.adminOf(plan.Ref))
	if client.IgnoreNotFound(c.annotate(context.WithoutCancel(ctx), obj, v1.AbandonAnnotation, nil)) != nil {
		err = fmt.Errorf("%w. Its annotation %s is still set; run the command again, or remove that", err, v1.AbandonAnnotation)
	}
	return left, err
}

// AbandonTimeout is how long to wait in [Client.AwaitAbandon]. A running controller needs far less.
const AbandonTimeout = 5 * time.Second

// AwaitAbandon reports whether the controller has carried out an abandonment by the deadline. It
// fails if the controller has tried and cannot.
func (c *Client) AwaitAbandon(ctx context.Context, plan Abandonment, deadline time.Time) (bool, error) {
	waiting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		obj, err := c.Get(ctx, plan.Ref)
		if err != nil {
			return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
		}
		rec, _ := record.Of(obj)
		switch state := StateOf(obj); {
		case obj.GetUID() != plan.object.GetUID(), !slices.Contains(obj.GetFinalizers(), v1.Finalizer),
			plan.OneID && !slices.Contains(rec.LiveIDs(), plan.IDs[0]):
			return true, nil
		case waiting.Err() != nil && state.Reason == string(condition.WriteFailed):
			return false, fmt.Errorf("%s is not abandoned yet: %s", plan.Ref, state.Message)
		case waiting.Err() != nil:
			return false, ctx.Err()
		}
		if c.awaitChange(waiting, obj) != nil {
			pause(waiting)
		}
	}
}
