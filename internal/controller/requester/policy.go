package requester

import (
	"context"
	"fmt"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
)

const (
	// PolicyName names the policy and its binding.
	PolicyName = "requester.chandler.dev"
	// Margin allows for the second that API servers take to load a policy, for times that are
	// stored in whole seconds, and for clocks that differ a little.
	Margin = 5 * time.Second
)

// Policy knows whether the stamping policy is in force. Its zero value is ready for use.
type Policy struct {
	mu sync.Mutex
	// worked holds the namespaces in which the policy that dates from since was seen to work.
	worked map[string]bool
	since  time.Time
}

// Guarded reports whether the policy has seen every write to obj from a given time on.
func (p *Policy) Guarded(ctx context.Context, c *cluster.Cluster, obj client.Object, from time.Time) (bool, error) {
	var since time.Time
	// Both are read live: a cache could still show a policy that is gone.
	for _, kind := range []string{"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"} {
		part := &metav1.PartialObjectMetadata{}
		part.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(kind))
		switch err := c.Live.Get(ctx, types.NamespacedName{Name: PolicyName}, part); {
		case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
			return false, nil
		case apierrors.IsForbidden(err):
			log.FromContext(ctx).Error(err, "the broker is not told who asked, because the controller may not read the policy that says so")
			return false, nil
		case err != nil:
			return false, fmt.Errorf("reading %s %s: %w", kind, PolicyName, err)
		}
		if changed := lastChange(part); changed.After(since) {
			since = changed
		}
	}
	if from.Before(since.Add(Margin)) {
		return false, nil
	}
	return p.works(ctx, c, obj, since)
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

// works forges a stamp in a dry run. A policy can exist and do nothing: its binding may leave
// namespaces out, and the API server may have the plugin turned off.
func (p *Policy) works(ctx context.Context, c *cluster.Cluster, obj client.Object, since time.Time) (bool, error) {
	p.mu.Lock()
	if !p.since.Equal(since) {
		p.since, p.worked = since, map[string]bool{}
	}
	worked := p.worked
	known := worked[obj.GetNamespace()]
	p.mu.Unlock()
	if known {
		return true, nil
	}

	const forged = "forged"
	tried := obj.DeepCopyObject().(client.Object)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1.RequesterAnnotation, forged)
	if err := c.Client.Patch(ctx, tried, client.RawPatch(types.MergePatchType, patch), client.DryRunAll); err != nil {
		return false, fmt.Errorf("trying the policy %s: %w", PolicyName, err)
	}
	undone := tried.GetAnnotations()[v1.RequesterAnnotation] != forged
	p.mu.Lock()
	defer p.mu.Unlock()
	worked[obj.GetNamespace()] = undone
	return undone, nil
}
