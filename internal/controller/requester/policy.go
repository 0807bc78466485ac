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

// Policy knows whether the stamping policy is in force. Its zero value is ready for use.
type Policy struct {
	reading sync.Mutex
	last    reading

	mu sync.Mutex
	// worked holds the namespaces in which the policy that dates from since was seen to work.
	worked map[string]bool
	since  time.Time
}

// A reading says since when the policy has stood unchanged, or is zero for none.
type reading struct {
	began, since time.Time
}

// Guarded reports whether the policy has seen every write to obj from a given time on. seen is a
// time by which obj had its stamp.
func (p *Policy) Guarded(ctx context.Context, c *kube.Cluster, obj client.Object, from, seen time.Time) (bool, error) {
	since, err := p.readAfter(ctx, c, seen)
	if err != nil || since.IsZero() || from.Before(since.Add(Margin)) {
		return false, err
	}
	return p.works(ctx, c, obj, since)
}

// readAfter reads live, since a cache could still show a policy that is gone. Any reading that
// began after a stamp was written speaks for that stamp, so a burst of objects shares a few.
func (p *Policy) readAfter(ctx context.Context, c *kube.Cluster, seen time.Time) (time.Time, error) {
	p.reading.Lock()
	defer p.reading.Unlock()
	if p.last.began.After(seen) && time.Since(p.last.began) < Margin {
		return p.last.since, nil
	}
	next := reading{began: time.Now()}
	var both errgroup.Group
	var policy, binding time.Time
	both.Go(func() (err error) { policy, err = readPart(ctx, c, "MutatingAdmissionPolicy"); return err })
	both.Go(func() (err error) { binding, err = readPart(ctx, c, "MutatingAdmissionPolicyBinding"); return err })
	if err := both.Wait(); err != nil {
		return time.Time{}, err
	}
	if !policy.IsZero() && !binding.IsZero() {
		next.since = slices.MaxFunc([]time.Time{policy, binding}, time.Time.Compare)
	}
	p.last = next
	return next.since, nil
}

// readPart returns when the policy or its binding last changed, or zero if it cannot be seen.
func readPart(ctx context.Context, c *kube.Cluster, kind string) (time.Time, error) {
	part := &metav1.PartialObjectMetadata{}
	part.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(kind))
	switch err := c.APIReader.Get(ctx, types.NamespacedName{Name: PolicyName}, part); {
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		return time.Time{}, nil
	case apierrors.IsForbidden(err):
		log.FromContext(ctx).Error(err, "the broker is not told who asked, because the controller may not read the policy that says so")
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, fmt.Errorf("reading %s %s: %w", kind, PolicyName, err)
	}
	return lastChange(part), nil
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
func (p *Policy) works(ctx context.Context, c *kube.Cluster, obj client.Object, since time.Time) (bool, error) {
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
