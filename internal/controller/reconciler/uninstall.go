package reconciler

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// crdRecheck is how long a negative result of CRDTerminating is cached.
const crdRecheck = 10 * time.Second

// CRDTerminating reports whether the CRD of a deleted instance or binding is being deleted too. The object's
// deletion is then a side effect of uninstalling Chandler, and must not delete anything at the broker.
//
// It asks the API server, because a cache could show the object's deletion before the CRD's. If the CRD has no
// deletion timestamp after the object was deleted, it did not cause that deletion, so a "no" is cached for a while.
func (req *Request) CRDTerminating(ctx context.Context, deleted client.Object) (bool, error) {
	objectState := &req.state.Object
	if time.Since(objectState.CRDCheckedAt[deleted.GetUID()]) < crdRecheck {
		return false, nil
	}
	name := "servicebindings." + v1.GroupVersion.Group
	if _, ok := deleted.(*v1.ServiceInstance); ok {
		name = "serviceinstances." + v1.GroupVersion.Group
	}
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	switch err := req.cluster.APIReader.Get(ctx, types.NamespacedName{Name: name}, crd); {
	case apierrors.IsNotFound(err), err == nil && crd.DeletionTimestamp != nil:
		return true, nil
	case err != nil:
		return false, fmt.Errorf("checking that the type %s is not being deleted: %w", name, err)
	}
	if objectState.CRDCheckedAt == nil {
		objectState.CRDCheckedAt = map[types.UID]time.Time{}
	}
	objectState.CRDCheckedAt[deleted.GetUID()] = time.Now()
	return false, nil
}
