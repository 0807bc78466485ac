package child

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
)

// Restart rolls one workload when the Secret's data changes, by writing the data's revision to its pod template.
type Restart struct {
	owner  Owner
	target v1.Workload
	secret *Secret
	// rotating is set if the workload may hold credentials that are about to be revoked.
	rotating bool

	// workload is nil if it does not exist, or the Secret is not up to date.
	workload client.Object
	// absent is set if the workload is known not to exist.
	absent bool
}

// NewRestart returns the function for one workload. It must run after the Secret's.
func NewRestart(owner Owner, target v1.Workload, secret *Secret, rotating bool) *Restart {
	return &Restart{owner: owner, target: target, secret: secret, rotating: rotating}
}

// Describe implements control.Function.
func (r *Restart) Describe() string { return fmt.Sprintf("%s %q", r.target.Kind, r.target.Name) }

// annotation includes the binding's name, since a workload can use several bindings.
func (r *Restart) annotation() string {
	const maxName = 63
	return "restart.chandler.dev/" + naming.Suffixed(r.owner.Binding.Name, "secret", maxName)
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

// Sense implements control.Function. It reads from the API server, because only the metadata of workloads is cached.
func (r *Restart) Sense(ctx context.Context) error {
	if r.workload != nil || r.absent || !r.secret.UpToDate() {
		return nil
	}
	var workload client.Object
	switch r.target.Kind {
	case v1.WorkloadStatefulSet:
		workload = &appsv1.StatefulSet{}
	case v1.WorkloadDaemonSet:
		workload = &appsv1.DaemonSet{}
	default:
		workload = &appsv1.Deployment{}
	}
	err := r.owner.Cluster.APIReader.Get(ctx, types.NamespacedName{Namespace: r.owner.Binding.Namespace, Name: r.target.Name}, workload)
	if err == nil {
		r.workload = trimWorkload(workload)
	}
	r.absent = apierrors.IsNotFound(err)
	return client.IgnoreNotFound(err)
}

// trimWorkload drops what a restart does not read, since a binding holds all its workloads at once.
func trimWorkload(workload client.Object) client.Object {
	template := templateOf(workload)
	*template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: template.Annotations}}
	workload.SetManagedFields(nil)
	workload.SetAnnotations(nil)
	return workload
}

// Compare implements control.Function. A workload without the annotation is assumed to have the revision in the binding's
// status, so that adding it to spec.restart does not restart it.
func (r *Restart) Compare() bool {
	if r.workload == nil {
		return false
	}
	want, has := r.owner.Revision(r.secret.Current()), templateOf(r.workload).Annotations[r.annotation()]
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
	patch := client.MergeFrom(r.workload.DeepCopyObject().(client.Object))
	metav1.SetMetaDataAnnotation(&templateOf(r.workload).ObjectMeta, r.annotation(), r.owner.Revision(r.secret.Current()))
	err := r.owner.Cluster.Client.Patch(ctx, r.workload, patch)
	trimWorkload(r.workload)
	if err != nil {
		r.workload = nil
	}
	return client.IgnoreNotFound(err)
}

// Cleanup implements control.Function. Taking the annotation off would restart the workload.
func (*Restart) Cleanup(context.Context) (bool, error) { return true, nil }

// Triggered reports whether the workload's restart for the Secret's data has been triggered, or is not needed.
func (r *Restart) Triggered() bool { return r.absent || r.workload != nil && !r.Compare() }

// Pending explains why some of the workload's pods may still have older data, or returns "".
func (r *Restart) Pending() string {
	switch {
	case r.absent:
		return r.Describe() + " does not exist; create it, or take it out of spec.restart"
	case !r.Triggered() || !rolledOut(r.workload):
		return r.Describe() + " has not finished its rollout"
	}
	return ""
}

func templateOf(workload client.Object) *corev1.PodTemplateSpec {
	switch w := workload.(type) {
	case *appsv1.StatefulSet:
		return &w.Spec.Template
	case *appsv1.DaemonSet:
		return &w.Spec.Template
	default:
		return &workload.(*appsv1.Deployment).Spec.Template
	}
}

// rolledOut reports whether every pod has the current template and is available. With a partition or the OnDelete strategy,
// the old credentials are therefore kept until someone finishes the rollout.
func rolledOut(workload client.Object) bool {
	switch w := workload.(type) {
	case *appsv1.StatefulSet:
		s, want := w.Status, ptr.Deref(w.Spec.Replicas, 1)
		return s.ObservedGeneration >= w.Generation && s.UpdatedReplicas >= want && s.Replicas == s.UpdatedReplicas && s.ReadyReplicas >= want
	case *appsv1.DaemonSet:
		s := w.Status
		return s.ObservedGeneration >= w.Generation && s.UpdatedNumberScheduled >= s.DesiredNumberScheduled && s.NumberAvailable >= s.DesiredNumberScheduled
	default:
		d := workload.(*appsv1.Deployment)
		s, want := d.Status, ptr.Deref(d.Spec.Replicas, 1)
		return s.ObservedGeneration >= d.Generation && s.UpdatedReplicas >= want && s.Replicas == s.UpdatedReplicas && s.AvailableReplicas >= want
	}
}
