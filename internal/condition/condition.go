// Package condition turns the outcome of a reconcile into conditions that kstatus understands.
package condition

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/text"
)

const maxMessage = 2048

// A Problem says why an object is not in its desired state. Its message names the cause and what to do about it, and
// holds no secret.
type Problem struct { //nolint:errname // It is a state first, and only sometimes travels as an error.
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Stalled means that the problem is unlikely to end by itself: a person must act, or the broker refuses.
	Stalled bool `json:"stalled,omitempty"`
}

func (p *Problem) Error() string { return p.Message }

// Wait returns a problem that is expected to end by itself.
func Wait(reason Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Stall returns a stalled problem.
func Stall(reason Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...), Stalled: true}
}

// Worst returns the first stalled problem, or else the first that is not nil.
func Worst(problems ...*Problem) *Problem {
	var worst *Problem
	for _, p := range problems {
		if p != nil && (worst == nil || p.Stalled && !worst.Stalled) {
			worst = p
		}
	}
	return worst
}

// A Report is the outcome of a reconcile.
type Report struct {
	// Ready says that the object is usable now.
	Ready bool
	// Reason and Message explain Ready. When they are empty, the problem's are used.
	Reason  Reason
	Message string
	// Problem is nil when nothing is left to do.
	Problem *Problem
	// InEffect says that the whole spec is in effect despite the problem.
	InEffect bool
	// Drift describes how the broker differs from the spec.
	Drift string
}

// Set replaces the conditions with those of the report, the most important first.
func Set(status *v1.CommonStatus, generation int64, now time.Time, report Report) {
	old := status.Conditions
	status.ObservedGeneration, status.Conditions = generation, nil
	add := func(kind string, value metav1.ConditionStatus, reason Reason, message string, observed int64) {
		since := metav1.NewTime(now.Truncate(time.Second))
		if was := meta.FindStatusCondition(old, kind); was != nil && was.Status == value {
			since = was.LastTransitionTime
		}
		status.Conditions = append(status.Conditions, metav1.Condition{
			Type: kind, Status: value, Reason: string(reason), Message: text.Clean(message, maxMessage),
			ObservedGeneration: observed, LastTransitionTime: since,
		})
	}

	if p := report.Problem; p != nil {
		kind := v1.ConditionReconciling
		if p.Stalled {
			kind = v1.ConditionStalled
		}
		add(kind, metav1.ConditionTrue, p.Reason, p.Message, generation)
		if report.Reason == "" {
			report.Reason, report.Message = p.Reason, p.Message
		}
	}
	if report.Drift != "" {
		add(v1.ConditionDrifted, metav1.ConditionTrue, ChangedOutside, report.Drift, generation)
	}
	if !report.Ready {
		add(v1.ConditionReady, metav1.ConditionFalse, report.Reason, report.Message, generation)
		return
	}
	inEffect := generation
	if report.Problem != nil && !report.InEffect {
		inEffect = generation - 1
		if was := meta.FindStatusCondition(old, v1.ConditionReady); was != nil && was.Status == metav1.ConditionTrue {
			inEffect = was.ObservedGeneration
		}
	}
	add(v1.ConditionReady, metav1.ConditionTrue, report.Reason, report.Message, inEffect)
}

// IsReady reports whether the status says that its object is usable.
func IsReady(status v1.CommonStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1.ConditionReady)
}

// Headline returns the most important condition, which is empty before the first reconcile.
func Headline(status v1.CommonStatus) metav1.Condition {
	if len(status.Conditions) == 0 {
		return metav1.Condition{}
	}
	return status.Conditions[0]
}

// Time formats a time for a message.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }
