// Package remote is the shell that the instance and binding loops share. It loads an object's
// record, decides whose the object is, gives the lifecycle engine its I/O, and writes the result.
package reconciler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/controller/metrics"
	"github.com/chandler-catalog/chandler/internal/controller/requester"
	"github.com/chandler-catalog/chandler/internal/record"
)

// shutdownGrace is how long a call that is under way may go on once the controller is told to stop.
const shutdownGrace = time.Second

// Dependencies is what both loops use.
type Dependencies struct {
	*kube.Cluster
	Connections *connection.Pool
	Locks       *limits.InstanceLock
	Load        *Load
	Requesters  *requester.Policy
	Metrics     *metrics.Metrics
}

// A Handler is what differs between instances and bindings.
type Handler interface {
	// New returns an empty object of the kind.
	New() client.Object
	// Reconcile works on an object that holds its record, and fills in the status fields of its
	// own kind. The loop writes them.
	Reconcile(context.Context, *Request) (Result, error)
	// Destination returns the broker that an object with nothing alive asks for, if that can be told.
	Destination(context.Context, *Request) types.NamespacedName
	// Vanished deals with an object that went without Chandler's leave, and says whether it is done.
	Vanished(context.Context, client.Object, record.Record) (bool, error)
	// AbandonUnread does what can be done without a record for an object that was abandoned, and
	// says whether it is done.
	AbandonUnread(context.Context, client.Object) (bool, error)
}

// A Tracker is a Body that keeps something for each object, and so must hear when one goes.
type Tracker interface {
	// Deleted is called by the watch, and must not block.
	Deleted(client.Object)
	// Gone is called once nothing is left to do for a name whose object is gone, or another shard's.
	Gone(context.Context, types.NamespacedName)
}

// A Result is what a reconcile found.
type Result struct {
	condition.Report
	// Release lets a deleted object go.
	Release bool
	// RequeueAt is when to look again. Zero means when something changes.
	RequeueAt time.Time
}

// RequeueBy makes sure that the object is looked at again no later than t, unless t is zero.
func (r *Result) RequeueBy(t time.Time) {
	if !t.IsZero() && (r.RequeueAt.IsZero() || t.Before(r.RequeueAt)) {
		r.RequeueAt = t
	}
}

// Blocked returns the result for an object that can do nothing.
func Blocked(problem *condition.Problem) Result {
	return Result{Report: condition.Report{Problem: problem}}
}

// A Reconciler reconciles one kind.
type Reconciler struct {
	Dependencies
	kind  record.Kind
	waker *limits.Enqueuer
	body  Handler
	queue *limits.Queue

	mu sync.Mutex
	// states is touched only by the one worker that has the name, apart from the map itself.
	states    map[types.NamespacedName]*state
	sightings *sightings
}

// New returns the loop for a kind. It must be built with [Loop.Builder].
func New(shared Dependencies, kind record.Kind, waker *limits.Enqueuer, body Handler) *Reconciler {
	return &Reconciler{
		Dependencies: shared, kind: kind, waker: waker, body: body,
		states: map[types.NamespacedName]*state{}, sightings: newSightings(time.Now),
	}
}

// Reconcile implements reconcile.Reconciler.
func (l *Reconciler) Reconcile(stop context.Context, req ctrl.Request) (ctrl.Result, error) {
	stop, end := l.Budget.Begin(stop, limits.Waiter{Enqueuer: l.waker, Name: req.NamespacedName})
	defer end()
	result, err := l.reconcile(stop, req)
	if limits.AwaitsSlot(stop) {
		// The budget wakes the object, and the whole reconcile is then repeated.
		return ctrl.Result{}, nil
	}
	return result, err
}

func (l *Reconciler) reconcile(stop context.Context, req ctrl.Request) (ctrl.Result, error) {
	ctx, cancel := withGrace(stop)
	defer cancel()
	if req.NamespacedName == unsettled {
		l.wakeAll(ctx, kube.UnsettledKey)
		return ctrl.Result{}, nil
	}

	s := &Request{Reconciler: l, Name: req.NamespacedName, Object: l.body.New(), state: l.stateOf(req.NamespacedName), stop: stop}
	defer s.leaveQueues()
	done, unburied := l.bury(ctx, s.state)
	if !done && (unburied == nil || apierrors.IsConflict(unburied) || errors.Is(unburied, limits.ErrNoSlot)) {
		return retry(time.Second, nil)
	}
	if s.state.overtaken != nil {
		return s.deleteOvertaken(ctx)
	}
	if fresh, err := s.read(ctx); apierrors.IsNotFound(err) {
		s.state.operating = false
		s.state.leaveShard()
		if unburied != nil {
			return ctrl.Result{}, unburied
		}
		// Until the watch tells of the deletion, it is not known what the object left behind.
		if tracker, ok := l.body.(Tracker); ok && s.state.watched.uid == "" {
			tracker.Gone(ctx, s.Name)
		}
		l.drop(s.Name)
		return ctrl.Result{}, nil
	} else if !fresh || err != nil {
		return retry(staleLimit, err)
	}
	result, err := s.work(ctx, unburied)
	if unburied != nil {
		return ctrl.Result{}, unburied
	}
	return result, err
}

// work reconciles the object that was read. unburied is the failure to deal with an earlier one of its name.
func (s *Request) work(ctx context.Context, unburied error) (ctrl.Result, error) {
	// An outcome that is not yet saved keeps its broker here.
	if s.state.stay == nil && !s.enter(ctx, s.home(ctx)) {
		s.leaveToOthers(ctx)
		return ctrl.Result{}, nil
	}

	if wait := s.backingOff(); wait > 0 {
		return retry(wait, nil)
	}

	if kept := record.StatusOf(s.Object).RestoredRecord; kept != "" && record.Encoded(s.Object) == "" {
		err := s.patchMetadata(ctx, map[string]string{v1.RecordAnnotation: kept}, s.Object.GetFinalizers())
		if s.problemOf(err) != nil {
			s.reportFailure(err)
			s.backOff(time.Time{})
		}
		return retry(time.Second, err)
	}

	operating := s.state.operating
	s.state.operating = false
	result, owned, err := s.identify(ctx)
	switch {
	case !owned:
	case unburied != nil && !s.inherit(unburied):
		err = fmt.Errorf("cleaning up after an earlier %s of this name, which went without its finalizer: %w", s.kind, unburied)
	default:
		result, err = s.body.Reconcile(ctx, s)
	}
	if errors.Is(err, limits.ErrNoSlot) {
		// This is no failure and no news: the conditions stay, and an operation keeps its turn.
		result.Problem, s.state.operating = nil, s.state.operating || operating
	}
	return s.finish(ctx, result, err)
}

func retry(after time.Duration, err error) (ctrl.Result, error) {
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// withGrace returns a context that ends a little after its parent, so that a stop does not cut
// off a reply that is about to be saved.
func withGrace(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(shutdownGrace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}
