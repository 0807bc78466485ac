package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
)

// A Phase sums up an object in a word.
type Phase string

// The phases.
const (
	// Ready means that all of the spec is in effect.
	Ready Phase = "Ready"
	// Working means that the controller or the broker has more to do.
	Working Phase = "Working"
	// Stalled means that a person must act, or that the broker refuses.
	Stalled Phase = "Stalled"
	// Gone means that the object no longer exists.
	Gone Phase = "Gone"
	// Missing means that the object is referred to, and does not exist.
	Missing Phase = "Missing"
	// Unknown means that the caller may not read the object, or that it is in another namespace.
	Unknown Phase = "Unknown"
)

// ReasonPending is the reason of an object whose latest change the controller has yet to see.
const ReasonPending = "Pending"

// A State is how an object is doing. Its message may hold the broker's words.
type State struct {
	Phase           Phase
	Reason, Message string
	// Usable says that the service or the credentials work now, as they do during an update.
	Usable   bool
	Deleting bool
}

func commonStatus(obj client.Object) v1.CommonStatus {
	if broker, ok := obj.(*v1.ServiceBroker); ok {
		return broker.Status.CommonStatus
	}
	return record.StatusOf(obj).CommonStatus
}

// StateOf returns the state of an instance, a binding or a broker.
func StateOf(obj client.Object) State {
	status := commonStatus(obj)
	headline := condition.Headline(status)
	s := State{Working, headline.Reason, headline.Message, condition.IsReady(status), obj.GetDeletionTimestamp() != nil}
	switch {
	case status.ObservedGeneration < obj.GetGeneration() || headline.Type == "":
		s.Reason, s.Message = ReasonPending, "waiting for the controller"
	case headline.Type == v1.ConditionStalled:
		s.Phase = Stalled
	case s.Usable && !s.Deleting && headline.Type != v1.ConditionReconciling:
		s.Phase = Ready
	}
	return s
}

// An answer is how far the controller has got with the latest requests to retry, to rotate and to abandon.
type answer int

const (
	answered answer = iota
	// unseen means that the record shows no sign of a request.
	unseen
	// underWay means that the outcome of a call is awaited.
	underWay
)

func answerTo(obj client.Object) answer {
	// An abandoned object goes whatever its status says, and that is most often a stall.
	if obj.GetDeletionTimestamp() != nil && obj.GetAnnotations()[v1.AbandonAnnotation] == string(obj.GetUID()) {
		return unseen
	}
	rec, ok := record.Of(obj)
	if !ok {
		return answered
	}
	if slices.ContainsFunc(rec.Resources, func(r record.Resource) bool { return r.Sending != nil }) {
		return underWay
	}
	if retry := obj.GetAnnotations()[v1.RetryAnnotation]; retry != "" && record.Digest(retry) != rec.Retry {
		return unseen
	}
	rotate := obj.GetAnnotations()[v1.RotateAnnotation]
	if _, binding := obj.(*v1.ServiceBinding); binding && rotate != "" && obj.GetDeletionTimestamp() == nil &&
		!slices.ContainsFunc(rec.Resources, func(r record.Resource) bool { return r.Sent.Rotate == record.Digest(rotate) }) {
		return unseen
	}
	return answered
}

// rotated reports whether a binding has its new credentials, and only waits to revoke the old ones.
func rotated(obj client.Object, s State) bool {
	rec, _ := record.Of(obj)
	if s.Phase != Working || s.Deleting || rec.Find(record.Retired) == nil || rec.Find(record.Candidate) != nil {
		return false
	}
	ready := meta.FindStatusCondition(record.StatusOf(obj).Conditions, v1.ConditionReady)
	return s.Usable && ready.ObservedGeneration == obj.GetGeneration()
}

const (
	// Some stalls keep the controller from taking up a request at all, so they are believed after this long.
	requestPatience = 10 * time.Second
	// Without a watch, an object is read this often.
	rereadEvery = time.Second
)

// Await follows an object until it is ready, stalled or gone, and returns that state. One that is
// being deleted is never ready, and one with a request to retry or rotate is judged by the outcome.
// A binding whose instance is stalled counts as stalled.
// Each state on the way goes to progress. If ctx ends first, the last state comes with its error.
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
			return last, explain(err, "read "+ref.String(), c.keeperOf(ref))
		case err != nil: // The work goes on while the API server is away.
			pause(ctx)
			continue
		case first == nil:
			first = obj
		}
		state := StateOf(obj)
		switch a := answerTo(obj); {
		case a == answered && rotated(obj, state):
			state.Phase = Ready
		case a == answered, state.Phase == Working, a == unseen && state.Phase == Stalled && time.Since(started) > requestPatience:
		case a == underWay:
			state.Phase, state.Reason, state.Message = Working, "Waiting", "waiting for the broker's answer"
		default:
			state.Phase, state.Reason, state.Message = Working, ReasonPending, "waiting for the controller"
		}
		if state = c.withInstance(ctx, obj, state); state.Phase != Working {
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

// withInstance makes a binding share the stall of the instance that it waits for, since no wait would end that.
func (c *Client) withInstance(ctx context.Context, obj client.Object, state State) State {
	binding, ok := obj.(*v1.ServiceBinding)
	if !ok || state.Phase != Working || state.Deleting || state.Reason != string(condition.WaitingForInstance) {
		return state
	}
	instance := &v1.ServiceInstance{}
	if c.api.Get(ctx, naming.InstanceOf(binding), instance) != nil || answerTo(instance) != answered {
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
	case <-time.After(rereadEvery):
	}
}

// awaitChange returns once an object is not as it was read, or a few seconds have passed.
func (c *Client) awaitChange(ctx context.Context, obj client.Object) error {
	ctx, cancel := context.WithTimeout(ctx, requestPatience/2)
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
