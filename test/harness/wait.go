package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

// poll begins with a gap of about one reconcile. Each try is usually a request, which costs the API server CPU time.
func poll(done func() bool) bool {
	deadline := time.Now().Add(Timeout)
	for gap := 40 * time.Millisecond; !done(); gap = min(gap*2, 300*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(gap)
	}
	return true
}

// Eventually waits until done says so.
func (e *Env) Eventually(what string, done func() bool) {
	e.T.Helper()
	if !poll(done) {
		e.T.Fatalf("waited %s for %s", Timeout, what)
	}
}

// WaitFor reads obj again and again, until it exists and done says so. It outlasts an API server's restart.
func (e *Env) WaitFor(obj client.Object, what string, done func() bool) {
	e.T.Helper()
	var err, fault error
	ok := poll(func() bool {
		if err = e.read(obj); err != nil {
			return false
		}
		fault = e.inspect(obj)
		return fault != nil || done()
	})
	switch {
	case fault != nil:
		e.T.Fatalf("%s: %v%s", describe(obj), fault, conditions(obj))
	case !ok && err != nil:
		e.T.Fatalf("%s: waited %s for %s: %v", describe(obj), Timeout, what, err)
	case !ok:
		e.T.Fatalf("%s: waited %s for %s%s", describe(obj), Timeout, what, conditions(obj))
	}
}

// WaitReady waits until each object is ready at its current generation, with nothing left to do.
func (e *Env) WaitReady(objects ...client.Object) {
	e.T.Helper()
	for _, obj := range objects {
		e.WaitFor(obj, "Ready", func() bool {
			ready := Condition(obj, v1.ConditionReady)
			return ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == obj.GetGeneration() &&
				Condition(obj, v1.ConditionReconciling).Type == "" && Condition(obj, v1.ConditionStalled).Type == ""
		})
	}
}

// WaitReason waits for a condition of the current generation with this reason, whose message holds
// all the texts, and returns it.
func (e *Env) WaitReason(obj client.Object, reason condition.Reason, texts ...string) metav1.Condition {
	e.T.Helper()
	return e.waitCondition(obj, "", reason, texts)
}

// WaitStalled is [Env.WaitReason] for the condition Stalled alone.
func (e *Env) WaitStalled(obj client.Object, reason condition.Reason, texts ...string) metav1.Condition {
	e.T.Helper()
	return e.waitCondition(obj, v1.ConditionStalled, reason, texts)
}

// WaitReconciling is [Env.WaitReason] for the condition Reconciling alone.
func (e *Env) WaitReconciling(obj client.Object, reason condition.Reason, texts ...string) metav1.Condition {
	e.T.Helper()
	return e.waitCondition(obj, v1.ConditionReconciling, reason, texts)
}

func (e *Env) waitCondition(obj client.Object, kind string, reason condition.Reason, texts []string) (found metav1.Condition) {
	e.T.Helper()
	e.WaitFor(obj, strings.TrimSpace(fmt.Sprintf("%s %s %q", kind, reason, texts)), func() bool {
		status := statusOf(obj)
		for _, found = range status.Conditions {
			if (kind == "" || found.Type == kind) && found.Reason == string(reason) && containsAll(found.Message, texts) {
				return status.ObservedGeneration == obj.GetGeneration()
			}
		}
		return false
	})
	return found
}

// WaitGone waits until each object no longer exists.
func (e *Env) WaitGone(objects ...client.Object) {
	e.T.Helper()
	for _, obj := range objects {
		var fault error
		gone := poll(func() bool {
			err := e.read(obj)
			fault = e.inspect(obj)
			return fault != nil || apierrors.IsNotFound(err)
		})
		if fault != nil {
			e.T.Fatalf("%s: %v%s", describe(obj), fault, conditions(obj))
		} else if !gone {
			e.T.Fatalf("%s is still there after %s, with finalizers %q%s", describe(obj), Timeout, obj.GetFinalizers(), conditions(obj))
		}
	}
}

// WaitEvent waits for an event about obj with this reason, whose message holds all the texts.
func (e *Env) WaitEvent(obj client.Object, reason condition.Reason, texts ...string) {
	e.T.Helper()
	var events []corev1.Event
	if !poll(func() bool {
		events = e.Events(obj)
		return slices.ContainsFunc(events, func(event corev1.Event) bool {
			return event.Reason == string(reason) && containsAll(event.Message, texts)
		})
	}) {
		var seen []string
		for _, event := range events {
			seen = append(seen, event.Reason+": "+event.Message)
		}
		e.T.Fatalf("%s: waited %s for the event %s %q, and saw:\n%s", describe(obj), Timeout, reason, texts, tail(seen))
	}
}

// WaitCalls waits until at least n calls of a kind have reached a broker, and returns them all.
func (e *Env) WaitCalls(b *Broker, kind faultybroker.Kind, n int) []faultybroker.Call {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("%d %s calls", n, kind), func() bool { return b.Count(kind) >= n })
	return b.Calls(kind)
}

// WaitReached waits until a call has met a script.
func (e *Env) WaitReached(script *faultybroker.Script) {
	e.T.Helper()
	select {
	case <-script.Reached():
	case <-time.After(Timeout):
		e.T.Fatalf("waited %s for a call to meet the script", Timeout)
	}
}

// WantCalls fails the test unless exactly n calls of a kind have reached the test's broker, and returns them.
func (e *Env) WantCalls(kind faultybroker.Kind, n int) []faultybroker.Call {
	e.T.Helper()
	calls := e.Broker.Calls(kind)
	if len(calls) != n {
		e.T.Fatalf("the broker got %d %s calls, want %d", len(calls), kind, n)
	}
	return calls
}

// Condition returns a condition of a broker, an instance or a binding as last read, or the zero value.
func Condition(obj client.Object, kind string) metav1.Condition {
	if found := meta.FindStatusCondition(statusOf(obj).Conditions, kind); found != nil {
		return *found
	}
	return metav1.Condition{}
}

func statusOf(obj client.Object) v1.CommonStatus {
	switch obj := obj.(type) {
	case *v1.ServiceBroker:
		return obj.Status.CommonStatus
	case *v1.ServiceInstance:
		return obj.Status.CommonStatus
	case *v1.ServiceBinding:
		return obj.Status.CommonStatus
	}
	return v1.CommonStatus{}
}

// inspect checks what holds for every status that the controller writes.
func (e *Env) inspect(obj client.Object) error {
	if len(statusOf(obj).Conditions) == 0 {
		return nil
	}
	ready := Condition(obj, v1.ConditionReady)
	reconciling, stalled := Condition(obj, v1.ConditionReconciling).Type != "", Condition(obj, v1.ConditionStalled).Type != ""
	switch {
	case reconciling && stalled:
		return errors.New("it is Reconciling and Stalled at once")
	case ready.Type == "":
		return errors.New("it has no Ready condition")
	case ready.Status != metav1.ConditionTrue && !reconciling && !stalled:
		return errors.New("it is not Ready, and neither Reconciling nor Stalled")
	}
	return e.leakIn(obj)
}

func conditions(obj client.Object) string {
	var text strings.Builder
	for _, c := range statusOf(obj).Conditions {
		fmt.Fprintf(&text, "\n  %s=%s (generation %d of %d) %s: %s", c.Type, c.Status, c.ObservedGeneration, obj.GetGeneration(), c.Reason, c.Message)
	}
	return text.String()
}
