package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
)

// A requestState is how far the controller has got with the latest retry, rotate and abandon annotations.
type requestState int

const (
	requestDone requestState = iota
	// requestUnseen means that the record shows no sign of a request.
	requestUnseen
	// requestInProgress means that the controller is waiting for the result of a broker call.
	requestInProgress
)

func requestStateOf(obj client.Object) requestState {
	// An abandoned object is about to be removed, so its status, which is usually a stall, does not count.
	if obj.GetDeletionTimestamp() != nil && obj.GetAnnotations()[v1.AbandonAnnotation] == string(obj.GetUID()) {
		return requestUnseen
	}
	rec, ok := record.Of(obj)
	if !ok {
		return requestDone
	}
	if slices.ContainsFunc(rec.Resources, func(r record.Resource) bool { return r.Sending != nil }) {
		return requestInProgress
	}
	if retry := obj.GetAnnotations()[v1.RetryAnnotation]; retry != "" && record.Digest(retry) != rec.Retry {
		return requestUnseen
	}
	rotate := obj.GetAnnotations()[v1.RotateAnnotation]
	if _, binding := obj.(*v1.ServiceBinding); binding && rotate != "" && obj.GetDeletionTimestamp() == nil &&
		!slices.ContainsFunc(rec.Resources, func(r record.Resource) bool { return r.Sent.Rotate == record.Digest(rotate) }) {
		return requestUnseen
	}
	return requestDone
}

const (
	// Some stalls stop the controller from handling a request at all, so a stall is reported after this long.
	requestTimeout = 10 * time.Second
	// Without a watch, an object is read this often.
	pollInterval = time.Second
)

// Await watches an object until it is ready, stalled or gone, and returns that state. An object that is being deleted is
// never ready. After a request to retry or rotate, it waits for the result of that request. A binding whose instance is
// stalled counts as stalled. It calls progress with each intermediate state. If ctx ends first, it returns the last state
// and the context's error.
func (c *Client) Await(ctx context.Context, ref Ref, progress func(State)) (State, error) {
	var (
		last    State
		first   client.Object
		started = time.Now()
	)
	for {
		obj := ref.Kind.object()
		err := c.api.Get(ctx, ref.key(), obj)
		switch {
		case ctx.Err() != nil:
			return last, ctx.Err()
		case apierrors.IsNotFound(err), err == nil && first != nil && obj.GetUID() != first.GetUID():
			return State{Phase: Gone}, nil
		case err != nil && (first == nil || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)):
			return last, explain(err, "read "+ref.String(), c.adminOf(ref))
		case err != nil: // Keep waiting while the API server is unavailable.
			pause(ctx)
			continue
		case first == nil:
			first = obj
		}
		state := StateOf(obj)
		switch request := requestStateOf(obj); {
		case request == requestDone && rotated(obj, state):
			state.Phase = Ready
		case request == requestDone, state.Phase == Working, request == requestUnseen && state.Phase == Stalled && time.Since(started) > requestTimeout:
		case request == requestInProgress:
			state.Phase, state.Reason, state.Message = Working, "Waiting", "waiting for the broker's answer"
		default:
			state.Phase, state.Reason, state.Message = Working, ReasonPending, "waiting for the controller"
		}
		if state = c.inheritInstanceStall(ctx, obj, state); state.Phase != Working {
			return state, nil
		}
		if state != last {
			progress(state)
		}
		last = state
		if c.awaitChange(ctx, obj) != nil {
			pause(ctx)
		}
	}
}

// inheritInstanceStall reports a binding as stalled if the instance that it waits for is, because waiting would not help.
func (c *Client) inheritInstanceStall(ctx context.Context, obj client.Object, state State) State {
	binding, ok := obj.(*v1.ServiceBinding)
	if !ok || state.Phase != Working || state.Deleting || state.Reason != string(condition.WaitingForInstance) {
		return state
	}
	instance := &v1.ServiceInstance{}
	if c.api.Get(ctx, naming.InstanceOf(binding), instance) != nil || requestStateOf(instance) != requestDone {
		return state
	}
	if stall := StateOf(instance); stall.Phase == Stalled && !stall.Usable {
		state.Phase, state.Message = Stalled, fmt.Sprintf("%s is stalled (%s): %s", RefOf(instance), stall.Reason, stall.Message)
	}
	return state
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(pollInterval):
	}
}

// awaitChange returns when an object has changed since it was read, or after a few seconds.
func (c *Client) awaitChange(ctx context.Context, obj client.Object) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()
	gvk, err := c.api.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	w, err := c.watcher.Watch(ctx, &list, client.InNamespace(obj.GetNamespace()), client.MatchingFields{"metadata.name": obj.GetName()},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: obj.GetResourceVersion()}})
	if err != nil {
		return err
	}
	defer w.Stop()
	if _, changed := (<-w.ResultChan()).Object.(client.Object); !changed && ctx.Err() == nil {
		return errors.New("the watch ended")
	}
	return nil
}
