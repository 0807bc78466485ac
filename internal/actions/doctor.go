package actions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/workload"
)

// Severity is how bad a finding is, or the outcome of a check.
type Severity string

// The severities.
const (
	// Error means that something does not work, and will not until a person acts.
	Error Severity = "error"
	// Warning means that something needs attention.
	Warning Severity = "warning"
	// OK and Skipped are for a check with no findings.
	OK      Severity = "ok"
	Skipped Severity = "skipped"
)

// RegisterCommand is the command that adds a broker. Without --scope it would add a private one, and those are off by default.
const RegisterCommand = "chandler register NAME --scope cluster --url URL"

// A Check is one part of a diagnosis.
type Check struct {
	Name string `json:"name"`
	// Result is that of the worst finding.
	Result Severity `json:"result"`
	// Summary describes what was checked, or why the check was skipped.
	Summary  string    `json:"summary,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
}

// A Finding is a problem with one object. Its message may hold text from a broker.
type Finding struct {
	Severity  Severity `json:"severity"`
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace,omitempty"`
	Name      string   `json:"name"`
	Reason    string   `json:"reason"`
	Message   string   `json:"message"`
	Cure      string   `json:"cure"`
}

// DiagnoseOptions select what to diagnose.
type DiagnoseOptions struct {
	// Namespace limits the diagnosis to that namespace's objects and the brokers that they use.
	Namespace string
	// Fallback is the namespace for a caller who may not list the whole cluster's objects.
	Fallback string
	// StuckAfter is how long work may take before it is reported.
	StuckAfter time.Duration
}

type doctor struct {
	client *Client
	opts   DiagnoseOptions
	now    time.Time
	// usedBrokers and seenInstances are filled by the check of instances, for the checks that follow it.
	usedBrokers   map[Ref]bool
	seenInstances []*v1.ServiceInstance
}

// Diagnose examines the installation and its objects. A check that the caller's rights do not cover is skipped.
func (c *Client) Diagnose(ctx context.Context, opts DiagnoseOptions) ([]Check, error) {
	d := &doctor{client: c, opts: opts, now: time.Now(), usedBrokers: map[Ref]bool{}}
	if err := c.CheckNamespace(ctx, opts.Namespace); err != nil {
		return nil, err
	}
	var checks []Check
	for _, step := range []struct {
		name string
		run  func(context.Context, *Check) error
	}{
		{"types", d.types}, {"policies", d.policies}, {"roles", d.roles}, {"namespace", d.namespace}, {"controller", d.controller},
		{"instances", d.instances}, {"bindings", d.bindings}, {"brokers", d.brokers}, {"receipts", d.receipts},
	} {
		check := Check{Name: step.name, Result: OK}
		switch err := step.run(ctx, &check); {
		case meta.IsNoMatchError(err):
			check.Findings = []Finding{{Error, "CustomResourceDefinition", "", "service" + step.name + "." + v1.GroupVersion.Group, notInstalled, "it is not served", reinstall}}
		case apierrors.IsForbidden(err):
			check.Result, check.Summary = Skipped, err.Error()
		case err != nil:
			return nil, err
		}
		for _, finding := range check.Findings {
			if check.Result != Error {
				check.Result = finding.Severity
			}
		}
		checks = append(checks, check)
		if step.name == "types" && slices.ContainsFunc(check.Findings, func(f Finding) bool { return f.Reason == notInstalled }) {
			break // Every other check would fail for the same reason.
		}
	}
	return checks, nil
}

func (d *doctor) instances(ctx context.Context, check *Check) error {
	instances, err := d.client.Instances(ctx, d.opts.Namespace, "")
	if apierrors.IsForbidden(err) && d.opts.Namespace == "" {
		d.opts.Namespace = d.opts.Fallback
		instances, err = d.client.Instances(ctx, d.opts.Namespace, "")
	}
	d.seenInstances = instances
	examine(d, check, instances, func(instance *v1.ServiceInstance) []Finding {
		broker := record.UseOf(instance).Broker
		d.usedBrokers[Ref{Broker, broker.Namespace, broker.Name}] = true
		if drift := meta.FindStatusCondition(instance.Status.Conditions, v1.ConditionDrifted); drift != nil {
			return []Finding{{Reason: drift.Reason, Message: drift.Message, Cure: "Change the spec to match, or send it again: " + commandFor("retry", instance)}}
		}
		return nil
	})
	return err
}

// expiryNotice matches the threshold of the alert for expiring credentials that have no rotation planned.
const expiryNotice = 72 * time.Hour

func (d *doctor) bindings(ctx context.Context, check *Check) error {
	bindings, err := d.client.Bindings(ctx, d.opts.Namespace, "")
	examine(d, check, bindings, func(binding *v1.ServiceBinding) (findings []Finding) {
		expiry, rotate := binding.Status.ExpiresAt, "Replace them: "+commandFor("rotate", binding)
		switch {
		case expiry == nil || binding.DeletionTimestamp != nil:
		case expiry.Time.Before(d.now):
			findings = []Finding{{Severity: Error, Reason: string(condition.Expired), Message: "its credentials expired at " + condition.Time(expiry.Time), Cure: rotate}}
		case binding.Status.NextRotation == nil && expiry.Sub(d.now) < expiryNotice:
			findings = []Finding{{Reason: "NotRenewed", Message: "its credentials expire at " + condition.Time(expiry.Time) + ", and no rotation is planned", Cure: rotate}}
		}
		for _, risk := range workload.Risks(binding, binding.Status.Workloads) {
			findings = append(findings, Finding{Reason: string(risk.Reason), Message: risk.Message, Cure: risk.Cure})
		}
		return findings
	})
	return err
}

func (d *doctor) brokers(ctx context.Context, check *Check) error {
	brokers, err := d.client.Brokers(ctx, d.opts.Namespace, "")
	if err != nil {
		return err
	}
	if d.opts.Namespace != "" && d.opts.Namespace != d.client.globalNamespace {
		global, err := d.client.Brokers(ctx, d.client.globalNamespace, "")
		if err != nil && (len(brokers) == 0 || !apierrors.IsForbidden(err)) {
			return err
		}
		brokers = append(slices.DeleteFunc(global, func(b *v1.ServiceBroker) bool { return !d.usedBrokers[RefOf(b)] }), brokers...)
	}
	examine(d, check, brokers, func(broker *v1.ServiceBroker) (findings []Finding) {
		if broker.Spec.Suspend {
			findings = append(findings, Finding{Reason: string(condition.Suspended), Message: "it is suspended, so all work for it waits", Cure: "Clear spec.suspend"})
		}
		if tls := broker.Spec.TLS; tls != nil && tls.InsecureSkipVerify {
			findings = append(findings, Finding{
				Reason: "Insecure", Message: "its certificate is not checked, so its login and credentials could be intercepted",
				Cure: "Replace spec.tls.insecureSkipVerify with spec.tls.caBundle",
			})
		}
		if stored := broker.Status.Catalog; stored != nil && len(stored.Warnings) > 0 {
			findings = append(findings, Finding{
				Reason: "CatalogWarnings", Message: "parts of its catalog are not used; the first is: " + stored.Warnings[0],
				Cure: "Have the catalog corrected. See them all: " + commandFor("describe", broker),
			})
		}
		return findings
	})
	if len(brokers) == 0 && d.opts.Namespace == "" {
		check.Findings = append(check.Findings, Finding{
			Warning, "Namespace", "", d.client.globalNamespace, "NoBrokers", "no broker is registered, so nothing can be ordered", RegisterCommand,
		})
	}
	return nil
}

// examine adds a finding for each object that is stuck, and those that more returns. The default severity is Warning.
func examine[T client.Object](d *doctor, check *Check, objects []T, more func(T) []Finding) {
	ready := 0
	for _, obj := range objects {
		if StateOf(obj).Phase == Ready {
			ready++
		}
		findings := slices.Concat(d.stuckFindings(obj), more(obj))
		findings = slices.CompactFunc(findings, func(a, b Finding) bool { return a.Reason == b.Reason })
		for _, finding := range append(findings, failedIDFindings(obj)...) {
			finding.Severity = cmp.Or(finding.Severity, Warning)
			gvk, _ := d.client.api.GroupVersionKindFor(obj) // It has just been listed.
			finding.Kind, finding.Namespace, finding.Name = gvk.Kind, obj.GetNamespace(), obj.GetName()
			check.Findings = append(check.Findings, finding)
		}
	}
	if check.Summary = fmt.Sprintf("%d of %d ready", ready, len(objects)); len(objects) == 0 {
		check.Summary = "none"
	}
	if d.opts.Namespace != "" {
		check.Summary += " for namespace " + d.opts.Namespace
	}
}

// brokerFailureReasons are the reasons that clear once the broker is repaired.
var brokerFailureReasons = []condition.Reason{
	condition.BrokerUnreachable, condition.BrokerError, condition.Unauthorized, condition.VersionRefused, condition.OperationFailed,
	condition.BrokerNotFound, condition.BrokerNotReady, condition.BrokerUnavailable, condition.CallsFailing,
}

// controllerTimeout is generous: a working controller reacts within seconds, even with many objects to catch up on.
const controllerTimeout = time.Minute

func (d *doctor) stuckFindings(obj client.Object) []Finding {
	state := StateOf(obj)
	finding := Finding{Reason: state.Reason, Message: state.Message, Cure: cure(obj, state)}
	switch {
	case state.Phase == Ready:
		return nil
	case state.Phase == Stalled:
		finding.Severity = Error
	case state.Reason == ReasonPending:
		waited := d.now.Sub(lastEdit(obj))
		if waited < min(d.opts.StuckAfter, controllerTimeout) {
			return nil
		}
		finding.Severity, finding.Cure = Error, "See that the controller runs. "+seePods
		finding.Message = "the controller has not looked at it since it changed, " + duration.HumanDuration(waited) + " ago"
	default:
		busy := d.now.Sub(condition.Headline(commonStatus(obj)).LastTransitionTime.Time)
		if busy < d.opts.StuckAfter && !slices.Contains(brokerFailureReasons, condition.Reason(state.Reason)) {
			return nil
		}
		finding.Message = "unsettled for " + duration.HumanDuration(busy) + ": " + state.Message
	}
	return []Finding{finding}
}

func lastEdit(obj client.Object) time.Time {
	times := []*metav1.Time{new(obj.GetCreationTimestamp()), obj.GetDeletionTimestamp()}
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource == "" {
			times = append(times, entry.Time)
		}
	}
	var last time.Time
	for _, at := range times {
		if at != nil && at.After(last) {
			last = at.Time
		}
	}
	return last
}

// cure returns a command that is ready to paste. The condition's message already explains the fix.
func cure(obj client.Object, state State) string {
	switch reason := condition.Reason(state.Reason); {
	case reason == condition.HeldElsewhere:
		return "Once the other cluster no longer manages it: " + commandFor("claim", obj)
	case reason == condition.CallsFailing:
		return "Repair the broker, or the network to it. The calls are retried, and this clears when one works"
	case slices.Contains(brokerFailureReasons, reason) && state.Deleting && RefOf(obj).Kind != Broker:
		return fmt.Sprintf("Repair the broker, and then: %s. If it is gone for good: %s", commandFor("retry", obj), commandFor("abandon", obj))
	case slices.Contains(brokerFailureReasons, reason):
		return "Repair the broker or its registration. To end the wait for the next try: " + commandFor("retry", obj)
	case slices.Contains([]condition.Reason{
		condition.IDConflict, condition.OperationTimedOut, condition.CreateFailed, condition.AttemptsExhausted, condition.UpdateFailed, condition.InstanceUnusable,
	}, reason):
		return "Remove the cause, and then: " + commandFor("retry", obj)
	case state.Phase == Stalled:
		return "Do as the message says; Chandler then continues by itself. For more: " + commandFor("describe", obj)
	}
	return "No action is needed: it continues once what it waits for is ready. For more: " + commandFor("describe", obj)
}

func commandFor(verb string, obj client.Object) string {
	return fmt.Sprintf("chandler %s %s %s -n %s", verb, RefOf(obj).Kind, obj.GetName(), obj.GetNamespace())
}
