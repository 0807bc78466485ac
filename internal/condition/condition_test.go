package condition_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
)

var (
	noon    = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	ready   = condition.Report{Ready: true, Reason: condition.Provisioned}
	waiting = condition.Wait(condition.Updating, "updating")
	stalled = condition.Stall(condition.BrokerRefused, "refused")
)

func TestConditionsFollowAnObjectThroughItsLife(t *testing.T) {
	var status v1.CommonStatus
	if condition.IsReady(status) || condition.Headline(status).Type != "" {
		t.Error("an empty status says something")
	}
	// Each line is the type, the status, the reason, the observed generation and the minute of the last transition.
	for minute, step := range []struct {
		generation int64
		report     condition.Report
		want       []string
	}{
		{1, condition.Report{Problem: waiting}, []string{"Reconciling True Updating 1 0", "Ready False Updating 1 0"}},
		{1, condition.Report{Problem: stalled}, []string{"Stalled True BrokerRefused 1 1", "Ready False BrokerRefused 1 0"}},
		{1, ready, []string{"Ready True Provisioned 1 2"}},
		{2, condition.Report{Ready: true, Reason: condition.Provisioned, Problem: waiting}, []string{"Reconciling True Updating 2 3", "Ready True Provisioned 1 2"}},
		{3, condition.Report{Ready: true, Reason: condition.Provisioned, Problem: stalled}, []string{"Stalled True BrokerRefused 3 4", "Ready True Provisioned 1 2"}},
		{4, condition.Report{Ready: true, Reason: condition.Provisioned, Problem: waiting, InEffect: true}, []string{"Reconciling True Updating 4 5", "Ready True Provisioned 4 2"}},
		{4, condition.Report{Ready: true, Reason: condition.Provisioned, Drift: "the plan"}, []string{"Drifted True ChangedOutside 4 6", "Ready True Provisioned 4 2"}},
		{5, condition.Report{Problem: waiting}, []string{"Reconciling True Updating 5 7", "Ready False Updating 5 7"}},
		{5, condition.Report{Ready: true, Problem: waiting}, []string{"Reconciling True Updating 5 7", "Ready True Updating 4 8"}},
	} {
		condition.Set(&status, step.generation, noon.Add(time.Duration(minute)*time.Minute), step.report)
		var got []string
		for _, c := range status.Conditions {
			got = append(got, fmt.Sprint(c.Type, " ", c.Status, " ", c.Reason, " ", c.ObservedGeneration, " ", c.LastTransitionTime.Minute()))
		}
		if diff := cmp.Diff(step.want, got); diff != "" {
			t.Errorf("minute %d: %s", minute, diff)
		}
		if faults := validation.ValidateConditions(status.Conditions, field.NewPath("conditions")); len(faults) > 0 {
			t.Errorf("minute %d: %v", minute, faults)
		}
		if status.ObservedGeneration != step.generation || condition.IsReady(status) != step.report.Ready || condition.Headline(status) != status.Conditions[0] {
			t.Errorf("minute %d: %+v", minute, status)
		}
	}
}

func TestTheSameReportChangesNothing(t *testing.T) {
	var status v1.CommonStatus
	report := condition.Report{Ready: true, Problem: stalled, Drift: "the plan"}
	condition.Set(&status, 2, noon, report)
	before := status.DeepCopy()
	condition.Set(&status, 2, noon.Add(time.Hour), report)
	if diff := cmp.Diff(*before, status); diff != "" {
		t.Error(diff)
	}
}

func TestAMessageIsOneCleanBoundedLine(t *testing.T) {
	var status v1.CommonStatus
	condition.Set(&status, 1, noon, condition.Report{Problem: condition.Stall(condition.BrokerError, "a\n\x1b[31mb %s", strings.Repeat("é", 5000))})
	for _, c := range status.Conditions {
		if !strings.HasPrefix(c.Message, "a b é") || len(c.Message) > 2048 || !utf8.ValidString(c.Message) {
			t.Errorf("%s has %d bytes: %.20q", c.Type, len(c.Message), c.Message)
		}
	}
}

func TestTheFirstStallOutranksEveryWait(t *testing.T) {
	if got := condition.Worst(nil, waiting, stalled, condition.Stall(condition.Copied, "later")); got != stalled {
		t.Errorf("got %v", got)
	}
	if got := condition.Worst(nil, waiting, condition.Wait(condition.Queued, "later")); got != waiting {
		t.Errorf("got %v", got)
	}
	if got := condition.Worst(nil, nil); got != nil {
		t.Errorf("got %v", got)
	}
}
