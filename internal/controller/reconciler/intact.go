package reconciler

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
)

// CheckIntact refuses a call that would send new parameters which look damaged. What the broker already has passes, so
// that a service or a binding which works is not stalled by an upgrade of Chandler.
func (req *Request) CheckIntact(ctx context.Context, rec record.Record, call lifecycle.Call, inline *runtime.RawExtension, set parameters.Set) (*condition.Problem, error) {
	current := rec.Find(record.Current)
	if call.Repeat || current != nil && current.Sent.Parameters.Sum == call.Request.Parameters.Sum {
		return nil, nil
	}
	if inline != nil && parameters.MayBeRoundedByApply(inline.Raw) {
		// The cache drops this annotation.
		live := req.Object.DeepCopyObject().(client.Object)
		if err := req.cluster.APIReader.Get(ctx, req.Name, live); err != nil {
			return nil, fmt.Errorf("reading what kubectl applied: %w", err)
		}
		set = set.WithLastApplied(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	}
	if err := set.CheckIntact(func(name string) bool {
		return current != nil && req.Fingerprinter().Includes(current.Sent.Parameters, name, set.Values[name])
	}); err != nil {
		return condition.Stall(condition.InvalidParameters, "%v", err), nil
	}
	return nil, nil
}
