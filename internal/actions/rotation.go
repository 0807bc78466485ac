package actions

import (
	"context"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/workload"
)

// CredentialLifetime returns how long the credentials of a new binding will work, or zero if that is not known. The
// protocol tells only once they are made, so this goes by the binding's parameter lifetime, or else by bindingLifetime
// in the plan's metadata. plan may be nil.
func CredentialLifetime(plan *v1.ServicePlan, b *v1.ServiceBinding) time.Duration {
	texts := []string{rawjson.Scalar(membersOf(b.Spec.Parameters)["lifetime"])}
	if plan != nil {
		texts = append(texts, rawjson.Scalar(membersOf(plan.Spec.Metadata)["bindingLifetime"]))
	}
	for _, text := range texts {
		if lifetime, err := time.ParseDuration(text); err == nil && lifetime > 0 {
			return lifetime
		}
	}
	return 0
}

// MayRestartAll reports whether the caller has the rights that spec.restartAll needs in a namespace.
func (c *Client) MayRestartAll(ctx context.Context, namespace string) (bool, error) {
	for _, kind := range workload.Kinds {
		if allowed, err := c.may(ctx, "patch", appsv1.GroupName, strings.ToLower(string(kind))+"s", namespace); err != nil || !allowed {
			return false, explain(err, "check your rights", "a cluster admin")
		}
	}
	return true, nil
}

// AtRisk reports whether an object is a binding whose status shows that a rotation would break a workload.
func AtRisk(obj client.Object) bool {
	binding, ok := obj.(*v1.ServiceBinding)
	return ok && len(workload.Risks(binding, binding.Status.Workloads)) > 0
}

// RotationRisks returns the ways in which rotating a binding would break the workloads that use its Secret. It leaves
// out what the caller cannot read.
func (c *Client) RotationRisks(ctx context.Context, ref Ref) []workload.Risk {
	obj, err := c.Get(ctx, ref)
	binding, ok := obj.(*v1.ServiceBinding)
	if err != nil || !ok {
		return nil
	}
	var workloads []workload.Summary
	for _, list := range []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{}} {
		if c.api.List(ctx, list, client.InNamespace(ref.Namespace)) == nil {
			_ = meta.EachListItem(list, func(item runtime.Object) error { // It fails only for what is not a list.
				workloads = append(workloads, workload.Summarize(item.(metav1.Object)))
				return nil
			})
		}
	}
	return workload.Risks(binding, workload.UsersOf(binding, workloads))
}
