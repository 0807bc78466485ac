// Package workload reads Deployments, StatefulSets and DaemonSets as a binding needs to: which Secrets their
// pods use, and whether a rollout has finished. It does no I/O.
package workload

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// RestartPrefix starts the pod annotations with which bindings restart a workload.
const RestartPrefix = "restart.chandler.dev/"

// Kinds are the kinds of workload that a binding can restart.
var Kinds = []v1.WorkloadKind{v1.WorkloadDeployment, v1.WorkloadStatefulSet, v1.WorkloadDaemonSet}

// A Summary is all that Chandler needs to know of a workload.
type Summary struct {
	v1.Workload
	// Secrets says how the pods read each Secret that they use.
	Secrets map[string]v1.SecretUse `json:"secrets,omitempty"`
	// Restarts holds the pod template's annotations that start with RestartPrefix.
	Restarts map[string]string     `json:"restarts,omitempty"`
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// RolledOut means that every pod that is not terminating has the current template, and is available. With a
	// partition or the OnDelete strategy, it is false until someone finishes the rollout.
	RolledOut bool `json:"rolledOut,omitempty"`
	// Replaced is weaker, and only for a Deployment: no old pod is left, and a new one is available if any is wanted.
	Replaced bool `json:"replaced,omitempty"`
	// Version changes whenever the spec does.
	Version string `json:"version,omitempty"`
	// Managed means that another controller, such as an operator, owns the workload.
	Managed bool `json:"managed,omitempty"`
}

// Describe names a workload for a message.
func Describe(w v1.Workload) string { return fmt.Sprintf("%s %q", w.Kind, w.Name) }

// Summarize returns the summary of a Deployment, a StatefulSet or a DaemonSet.
func Summarize(obj metav1.Object) Summary {
	s := Summary{Managed: metav1.GetControllerOfNoCopy(obj) != nil, Restarts: map[string]string{}}
	var template corev1.PodTemplateSpec
	switch w := obj.(type) {
	case *appsv1.Deployment:
		has, want := w.Status, ptr.Deref(w.Spec.Replicas, 1)
		s.Kind, s.Selector, template = v1.WorkloadDeployment, w.Spec.Selector, w.Spec.Template
		s.RolledOut = has.ObservedGeneration >= w.Generation &&
			has.UpdatedReplicas >= want && has.Replicas == has.UpdatedReplicas && has.AvailableReplicas >= want
		s.Replaced = has.ObservedGeneration >= w.Generation && has.Replicas == has.UpdatedReplicas && has.AvailableReplicas >= min(want, 1)
	case *appsv1.StatefulSet:
		has, want := w.Status, ptr.Deref(w.Spec.Replicas, 1)
		s.Kind, s.Selector, template = v1.WorkloadStatefulSet, w.Spec.Selector, w.Spec.Template
		s.RolledOut = has.ObservedGeneration >= w.Generation &&
			has.UpdatedReplicas >= want && has.Replicas == has.UpdatedReplicas && has.ReadyReplicas >= want
	case *appsv1.DaemonSet:
		has, want := w.Status, w.Status.DesiredNumberScheduled
		s.Kind, s.Selector, template = v1.WorkloadDaemonSet, w.Spec.Selector, w.Spec.Template
		s.RolledOut = has.ObservedGeneration >= w.Generation && has.UpdatedNumberScheduled >= want && has.NumberAvailable >= want
	}
	s.Name, s.Version, s.Secrets = obj.GetName(), fmt.Sprintf("%s/%d", obj.GetUID(), obj.GetGeneration()), secretsOf(template.Spec)
	for key, value := range template.Annotations {
		if strings.HasPrefix(key, RestartPrefix) {
			s.Restarts[key] = value
		}
	}
	return s
}
