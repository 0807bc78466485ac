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
	"github.com/chandler-catalog/chandler/internal/record"
)

// typeRecheck is how long a CRD that was not going is taken to stay so.
const typeRecheck = 10 * time.Second

// DeletedWithItsType reports whether a deleted object is going along with its CRD. A CRD that was still
// there after the deletion was seen did not cause it, so an object that waits asks again only now and then.
func (s *Request) DeletedWithItsType(ctx context.Context, deleted client.Object) (bool, error) {
	st, kind := s.state, record.Binding
	if time.Since(st.typeSeen[deleted.GetUID()]) < typeRecheck {
		return false, nil
	}
	if _, ok := deleted.(*v1.ServiceInstance); ok {
		kind = record.Instance
	}
	going, err := s.typeIsGoing(ctx, kind)
	if !going && err == nil {
		if st.typeSeen == nil {
			st.typeSeen = map[types.UID]time.Time{}
		}
		st.typeSeen[deleted.GetUID()] = time.Now()
	}
	return going, err
}

// typeIsGoing reports whether a kind's objects are being deleted along with its CRD, which is no wish to
// delete a service. It reads live: the cache could be behind the very deletion that it explains.
func (s *Request) typeIsGoing(ctx context.Context, kind record.Kind) (bool, error) {
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	name := fmt.Sprintf("service%ss.%s", kind, v1.GroupVersion.Group)
	if err := s.APIReader.Get(ctx, types.NamespacedName{Name: name}, crd); apierrors.IsNotFound(err) {
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("checking that the type %s is not being deleted: %w", name, err)
	}
	return crd.DeletionTimestamp != nil, nil
}
