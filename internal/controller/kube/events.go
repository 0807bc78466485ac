package kube

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record/util"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/text"
)

const (
	// MaxNote is the API server's limit on the note of an event.
	MaxNote = 1024
	// eventWriters is low, so that in a burst the events take little of the API server's time.
	eventWriters = 2
	// maxPendingEvents holds the events of 16,000 pairs. Beyond it they are dropped.
	maxPendingEvents = 1 << 15
	eventTries       = 6
	eventPause       = 5 * time.Second
)

// Events writes events in the background, a few at a time. With client-go's recorder, which writes all of them
// at once, a burst of 2,000 instances and bindings takes 9% longer.
type Events struct {
	client  client.Client
	host    string
	pending chan *pendingEvent
}

type pendingEvent struct {
	at                    time.Time
	kind, namespace, name string
	uid                   types.UID
	eventType, note       string
	reason                condition.Reason
}

func newEvents(c client.Client) *Events {
	host, _ := os.Hostname()
	return &Events{client: c, host: text.Clean("chandler-"+host, 128), pending: make(chan *pendingEvent, maxPendingEvents)}
}

// Emit records an event about one of Chandler's objects, and never blocks.
func (e *Events) Emit(obj client.Object, eventType string, reason condition.Reason, note string) {
	select {
	case e.pending <- &pendingEvent{time.Now(), kindOf(obj), obj.GetNamespace(), obj.GetName(), obj.GetUID(), eventType, text.Clean(note, MaxNote), reason}:
	default:
	}
}

// Start implements manager.Runnable.
func (e *Events) Start(ctx context.Context) error {
	var writers sync.WaitGroup
	for range eventWriters {
		writers.Go(func() {
			for {
				select {
				case next := <-e.pending:
					e.write(ctx, next)
				case <-ctx.Done():
					return
				}
			}
		})
	}
	writers.Wait()
	return nil
}

// write retries if the API server cannot be reached or answers with a 5xx. It drops an event that is refused.
func (e *Events) write(ctx context.Context, next *pendingEvent) {
	for try := 1; ; try++ {
		err := e.client.Create(ctx, &eventsv1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: next.namespace, Name: util.GenerateEventName(next.name, next.at.UnixNano())},
			EventTime:  metav1.NewMicroTime(next.at), ReportingController: "chandler", ReportingInstance: e.host,
			Regarding: corev1.ObjectReference{
				APIVersion: v1.GroupVersion.String(), Kind: next.kind, Namespace: next.namespace, Name: next.name, UID: next.uid,
			},
			Action: "Reconcile", Type: next.eventType, Reason: string(next.reason), Note: next.note,
		})
		if client.IgnoreAlreadyExists(err) == nil || ctx.Err() != nil ||
			apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return
		}
		if status, answered := errors.AsType[*apierrors.StatusError](err); try == eventTries || answered && status.ErrStatus.Code < 500 {
			log.FromContext(ctx).Error(err, "an event was not written", "namespace", next.namespace, "name", next.name, "reason", next.reason)
			return
		}
		select {
		case <-time.After(eventPause):
		case <-ctx.Done():
		}
	}
}
