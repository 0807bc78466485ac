package remote

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
)

// typeRecheck is how long a CRD that was not going is taken to stay so.
const typeRecheck = 10 * time.Second

// DeletedWithItsType reports whether a deleted object is going along with its CRD. A CRD that was still
// there after the deletion was seen did not cause it, so an object that waits asks again only now and then.
func (s *Subject) DeletedWithItsType(ctx context.Context, deleted client.Object) (bool, error) {
	st, kind := s.state, lifecycle.Binding
	if time.Since(st.typeSeen[deleted.GetUID()]) < typeRecheck {
		return false, nil
	}
	if _, ok := deleted.(*v1.ServiceInstance); ok {
		kind = lifecycle.Instance
	}
	going, err := s.TypeIsGoing(ctx, kind)
	if !going && err == nil {
		if st.typeSeen == nil {
			st.typeSeen = map[types.UID]time.Time{}
		}
		st.typeSeen[deleted.GetUID()] = time.Now()
	}
	return going, err
}
