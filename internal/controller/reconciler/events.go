package reconciler

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/text"
)

// warningReasons are published as warnings, because a person should look into them.
var warningReasons = []condition.Reason{condition.LeftAtBroker, condition.ReceiptRestored, condition.WriteFailed}

// AddEvent adds an event, which is published once the record is saved.
func (req *Request) AddEvent(reason condition.Reason, format string, args ...any) {
	req.events = append(req.events, lifecycle.Event{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// ReportNoBrokerCall publishes at once that the object is being removed without a call to its broker. It
// also logs that, because events are deleted with their namespace.
func (req *Request) ReportNoBrokerCall(ctx context.Context, reason condition.Reason, format string, args ...any) {
	message := "deleted with no call to the broker: " + fmt.Sprintf(format, args...)
	log.FromContext(ctx).Info(text.Clean(message, 2*kube.MaxNote), "reason", reason)
	req.cluster.Events.Emit(req.Object, corev1.EventTypeWarning, reason, message)
}

// publishEvents logs and publishes the events of this reconcile, and one more if the type or reason of
// the object's summary condition has changed. Routine waits get no event.
func (req *Request) publishEvents(ctx context.Context, before metav1.Condition) {
	publish := func(warning bool, reason condition.Reason, message string) {
		eventType := corev1.EventTypeNormal
		if warning || slices.Contains(warningReasons, reason) {
			eventType = corev1.EventTypeWarning
		}
		log.FromContext(ctx).Info(message, "reason", reason)
		req.cluster.Events.Emit(req.Object, eventType, reason, message)
	}
	if req.Trusted {
		for _, event := range req.events {
			publish(false, event.Reason, event.Message)
			if event.Reason == condition.Mitigating {
				req.reconciler.deps.Metrics.Mitigated(brokerOf(req.Record), req.Kind)
			}
		}
	}
	req.events, req.state.Object.Unsaved.Events = nil, nil

	after := summaryCondition(req.Object)
	changed := after.Reason != before.Reason || after.Type != before.Type
	routine := after.Reason == string(condition.Queued) || strings.HasPrefix(after.Reason, "WaitingFor") && !req.Deleting()
	if changed && !routine {
		warning := after.Type == v1.ConditionStalled || after.Type == v1.ConditionDrifted || strings.HasPrefix(after.Reason, "Broker")
		publish(warning, condition.Reason(after.Reason), after.Message)
	}
}
