package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
)

// namesGrace is how long NamesAccepted must stay False to count as a failure. Just after an update it may be out of date.
const namesGrace = 3 * time.Second

// awaitServed waits until the CRD is established and listed in discovery. Clients rely on discovery, which lags a little.
func (c *cluster) awaitServed(ctx context.Context, m manifest) error {
	var wanted apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(m.Object, &wanted); err != nil {
		return err
	}
	version, err := apihelpers.GetCRDStorageVersion(&wanted)
	if err != nil {
		return err
	}
	began := time.Now()
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		existing, err := c.objects.Resource(crdResource).Get(ctx, m.GetName(), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(existing.Object, &crd); err != nil {
			return false, err
		}
		names := apihelpers.FindCRDCondition(&crd, apiextensionsv1.NamesAccepted)
		switch {
		case crd.DeletionTimestamp != nil:
			return false, terminating(m)
		case !apihelpers.HasServedCRDVersion(&crd, version):
			return false, fmt.Errorf("the cluster has a newer one that does not serve %s; upgrade Chandler", version)
		case apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established):
			return c.discoverable(ctx, crd.Spec.Group, version, crd.Spec.Names.Plural)
		case names != nil && names.Status == apiextensionsv1.ConditionFalse && time.Since(began) > namesGrace:
			return false, fmt.Errorf("%s by another CRD of %s; rename or remove that one", names.Message, crd.Spec.Group)
		}
		return false, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it is still not served: %w. See: kubectl describe crd %s", err, m.GetName())
	}
	return err
}

func (c *cluster) discoverable(ctx context.Context, group, version, plural string) (bool, error) {
	body, err := c.discovery.Get().AbsPath("apis", group, version).SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) || apierrors.IsServiceUnavailable(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var list metav1.APIResourceList
	if err := json.Unmarshal(body, &list); err != nil {
		return false, err
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }), nil
}
