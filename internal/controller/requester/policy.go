package requester

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
)

const (
	// PolicyName names the policy and its binding.
	PolicyName = "requester.chandler.dev"
	// Margin allows for the second that API servers take to load a policy, for times that are
	// stored in whole seconds, and for clocks that differ a little.
	Margin = 5 * time.Second
)

// Policy checks whether the admission policy that writes the annotation is in force. Its zero value is ready for use.
type Policy struct {
	readMu sync.Mutex
	last   policyRead

	// verified maps each namespace in which the policy was seen to work to the time of the policy's last change then.
	verified sync.Map
}

// A policyRead holds when a read of the policy began, and when the policy last changed. since is zero if there is no policy.
type policyRead struct {
	began, since time.Time
}

// Enforced reports whether the policy has applied to every write to obj since from. obj had its annotation by seen.
func (p *Policy) Enforced(ctx context.Context, c *kube.Cluster, obj client.Object, from, seen time.Time) (bool, error) {
	since, err := p.readAfter(ctx, c, seen)
	if err != nil || since.IsZero() || from.Before(since.Add(Margin)) {
		return false, err
	}
	return p.verify(ctx, c, obj, since)
}

// readAfter returns when the policy last changed. It reads from the API server, since a cache could still show a deleted
// policy. A read is valid for every annotation written before it began, so a burst of objects needs few reads.
func (p *Policy) readAfter(ctx context.Context, c *kube.Cluster, seen time.Time) (time.Time, error) {
	p.readMu.Lock()
	defer p.readMu.Unlock()
	if p.last.began.After(seen) && time.Since(p.last.began) < Margin {
		return p.last.since, nil
	}
	next := policyRead{began: time.Now()}
	var both errgroup.Group
	var policy, binding time.Time
	both.Go(func() (err error) { policy, err = readLastChange(ctx, c, "MutatingAdmissionPolicy"); return err })
	both.Go(func() (err error) {
		binding, err = readLastChange(ctx, c, "MutatingAdmissionPolicyBinding")
		return err
	})
	if err := both.Wait(); err != nil {
		return time.Time{}, err
	}
	if !policy.IsZero() && !binding.IsZero() {
		next.since = slices.MaxFunc([]time.Time{policy, binding}, time.Time.Compare)
	}
	p.last = next
	return next.since, nil
}

// readLastChange returns when the policy or its binding last changed, or zero if it cannot be seen.
func readLastChange(ctx context.Context, c *kube.Cluster, kind string) (time.Time, error) {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(kind))
	switch err := c.APIReader.Get(ctx, types.NamespacedName{Name: PolicyName}, obj); {
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		return time.Time{}, nil
	case apierrors.IsForbidden(err):
		log.FromContext(ctx).Error(err, "brokers get no originating identity, because the controller may not read the admission policy that records it")
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, fmt.Errorf("reading %s %s: %w", kind, PolicyName, err)
	}
	return lastChange(obj), nil
}

// lastChange returns a time since which an object's spec has been as it is.
func lastChange(obj metav1.Object) time.Time {
	changed := obj.GetCreationTimestamp().Time
	if obj.GetGeneration() <= 1 {
		return changed
	}
	for _, entry := range obj.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(changed) {
			changed = entry.Time.Time
		}
	}
	return changed
}

// verify checks, in a dry run, that the policy overwrites a forged annotation. A policy can exist and do nothing: its
// binding may leave namespaces out, and the API server may have the plugin turned off.
func (p *Policy) verify(ctx context.Context, c *kube.Cluster, obj client.Object, since time.Time) (bool, error) {
	if at, ok := p.verified.Load(obj.GetNamespace()); ok && since.Equal(at.(time.Time)) {
		return true, nil
	}
	const forged = "forged"
	probe := obj.DeepCopyObject().(client.Object)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1.RequesterAnnotation, forged)
	if err := c.Client.Patch(ctx, probe, client.RawPatch(types.MergePatchType, patch), client.DryRunAll); err != nil {
		return false, fmt.Errorf("trying the policy %s: %w", PolicyName, err)
	}
	if probe.GetAnnotations()[v1.RequesterAnnotation] == forged {
		return false, nil
	}
	p.verified.Store(obj.GetNamespace(), since)
	return true, nil
}
