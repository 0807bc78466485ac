package install

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/chandler-catalog/chandler/charts"
)

// schemaDelay is how long the API server's mutating admission gets to discover a new CRD, which it checks for every five
// seconds. Until then it answers 503 to every write of that kind that a policy matches.
const schemaDelay = 12 * time.Second

// MutatingPolicies applies the policies that need Kubernetes 1.36, and does nothing on a cluster that lacks their API.
// Call it after [Types]. If the CRDs are new, it first waits until they are some seconds old.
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
