package install

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/chandler-catalog/chandler/charts"
)

// schemaDelay is ample for an API server's mutating admission, which looks for new types every five
// seconds. Until it has found one, it answers 503 to every write of it that a policy matches.
const schemaDelay = 12 * time.Second

// MutatingPolicies applies the policies that need Kubernetes 1.36, and does nothing on a cluster
// without them. It follows [Types], and waits until new types are some seconds old.
func MutatingPolicies(ctx context.Context, cfg *rest.Config) error {
	c, err := connect(cfg)
	if err != nil {
		return err
	}
	served, err := c.discoverable(ctx, admissionv1.GroupName, admissionv1.SchemeGroupVersion.Version, "mutatingadmissionpolicies")
	if !served || err != nil {
		return err
	}
	crd, err := c.objects.Resource(crdResource).Get(ctx, "serviceinstances.chandler.dev", metav1.GetOptions{})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(min(time.Until(crd.GetCreationTimestamp().Add(schemaDelay)), schemaDelay)):
	}
	return applyAll(ctx, cfg, charts.MutatingPolicies)
}
