package child

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/workload"
)

// Restart rolls one workload when the Secret's data changes, by writing the data's revision to its pod template.
type Restart struct {
	owner  Owner
	target v1.Workload
	secret *Secret
	// rotating is set if the workload may hold credentials that are about to be revoked.
	rotating bool

	// found is nil if the workload does not exist, or the Secret is not up to date.
	found *restartState
	// absent is set if the workload is known not to exist.
	absent bool
}

// restartState is what a restart keeps of its workload. It is small, since a binding holds all its workloads at once.
type restartState struct {
	// revision is the value of the binding's annotation on the pod template.
	revision  string
	rolledOut bool
}

// NewRestart returns the function for one workload. It must run after the Secret's.
func NewRestart(owner Owner, target v1.Workload, secret *Secret, rotating bool) *Restart {
	return &Restart{owner: owner, target: target, secret: secret, rotating: rotating}
}

// Describe implements control.Function.
func (r *Restart) Describe() string { return workload.Describe(r.target) }

// annotation includes the binding's name, since a workload can use several bindings.
func (r *Restart) annotation() string {
	const maxName = 63
	return workload.RestartPrefix + naming.Suffixed(r.owner.Binding.Name, "secret", maxName)
}

// Revision identifies a Secret's data without revealing it. Renaming the Secret does not change it, because pods that were
// restarted for a rename would still refer to the old name.
func (o Owner) Revision(secret *corev1.Secret) string {
	values := map[string]json.RawMessage{"": nil}
	for key, value := range secret.Data {
		values[key] = value
	}
	sum := record.Fingerprinter{Key: o.Cluster.FingerprintKey, Salt: o.Binding.Namespace + "/" + o.Binding.Name}.Of(values)
	return sum.Key + "." + sum.Sum
}

// Sense implements control.Function. A stale cache does no harm: it can only repeat a patch, or show a finished rollout late.
func (r *Restart) Sense(ctx context.Context) error {
	if r.found != nil || r.absent || !r.secret.UpToDate() {
		return nil
	}
	summary, err := r.owner.Cluster.Workload(ctx, r.owner.Binding.Namespace, r.target)
	if err == nil {
		r.found = &restartState{revision: summary.Restarts[r.annotation()], rolledOut: summary.RolledOut}
	}
	r.absent = apierrors.IsNotFound(err)
	return client.IgnoreNotFound(err)
}

// Compare implements control.Function. A workload without the annotation is assumed to have the revision in the binding's
// status, so that adding it to spec.restart does not restart it.
func (r *Restart) Compare() bool {
	if r.found == nil {
		return false
	}
	want, has := r.owner.Revision(r.secret.Current()), r.found.revision
	if r.rotating {
		return has != want
	}
	if has == "" {
		has = r.owner.Binding.Status.SecretRevision
	}
	// A revision made with another key cannot be compared.
	key, _, _ := strings.Cut(want, ".")
	return has != want && strings.HasPrefix(has, key+".")
}

// Respond implements control.Function.
func (r *Restart) Respond(ctx context.Context) error {
	revision := r.owner.Revision(r.secret.Current())
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, r.annotation(), revision)
	err := r.owner.Cluster.Client.Patch(ctx, &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: string(r.target.Kind)},
		ObjectMeta: metav1.ObjectMeta{Namespace: r.owner.Binding.Namespace, Name: r.target.Name},
	}, client.RawPatch(types.MergePatchType, patch))
	if r.found, r.absent = nil, apierrors.IsNotFound(err); err == nil {
		r.found = &restartState{revision: revision}
	}
	return client.IgnoreNotFound(err)
}

// Cleanup implements control.Function. Taking the annotation off would restart the workload.
func (*Restart) Cleanup(context.Context) (bool, error) { return true, nil }

// Triggered reports whether the workload's restart for the Secret's data has been triggered, or is not needed.
func (r *Restart) Triggered() bool { return r.absent || r.found != nil && !r.Compare() }

// Pending explains why the workload has not rolled out with the Secret's data, or returns "".
func (r *Restart) Pending() string {
	switch {
	case r.absent:
		return r.Describe() + " does not exist; create it, or take it out of spec.restart"
	case !r.Triggered() || !r.found.rolledOut:
		return r.Describe() + " has not finished its rollout"
	}
	return ""
}

// killedAfter is how long after the end of its grace period a pod is taken to have stopped. One that still exists then is held
// by a finalizer, or is on a node that is down, and must not keep old credentials valid for ever.
const killedAfter = time.Minute

// Draining returns since when the workload's old pods have been shutting down, or zero if they are gone. Call it once nothing
// is [Restart.Pending]: a rollout counts as finished while its old pods are still terminating.
func (r *Restart) Draining(ctx context.Context) (since time.Time, err error) {
	summary, err := r.owner.Cluster.Workload(ctx, r.owner.Binding.Namespace, r.target)
	if err != nil {
		return since, client.IgnoreNotFound(err)
	}
	selector, err := metav1.LabelSelectorAsSelector(summary.Selector)
	if err != nil {
		return since, err
	}
	pods := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	if err := r.owner.Cluster.APIReader.List(ctx, pods, client.InNamespace(r.owner.Binding.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return since, err
	}
	for _, pod := range pods.Items {
		// A pod's deletion timestamp is the end of its grace period.
		end := pod.DeletionTimestamp
		if end == nil || time.Since(end.Time) > killedAfter || pod.Annotations[r.annotation()] == r.found.revision {
			continue
		}
		if began := end.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second); began.After(since) {
			since = began
		}
	}
	return since, nil
}
