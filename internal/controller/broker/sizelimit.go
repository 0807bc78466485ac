package broker

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/memlimit"
)

// maxPrivateBytes bounds the entries of all the brokers in a tenant's namespace, since entries are cached whole.
const maxPrivateBytes = 2 << 20

var errTooLarge = errors.New("make their catalogs smaller, or delete a broker")

// checkPrivateSize refuses a private broker's entries if they would take its namespace past maxPrivateBytes. Entries that
// are no larger than those they replace always pass.
func (r *reconciler) checkPrivateSize(ctx context.Context, broker types.NamespacedName, wanted entries) error {
	if broker.Namespace == r.cluster.GlobalNamespace {
		return nil
	}
	var classes v1.ServiceClassList
	var plans v1.ServicePlanList
	for _, list := range []client.ObjectList{&classes, &plans} {
		if err := r.cluster.Client.List(ctx, list, client.InNamespace(broker.Namespace), client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
	}
	before, after := 0, 0
	for key, e := range entriesOf(catalog.Entries{Classes: pointers(classes.Items), Plans: pointers(plans.Items)}) {
		owner, id, _ := identify(e)
		// An entry that leaves the catalog stays while it is in use.
		used, err := r.cluster.Used(id.key(broker))
		if err != nil {
			return err
		}
		if before += contentSize(e); owner != broker.Name || used && wanted[key] == nil {
			after += contentSize(e)
		}
	}
	for _, e := range wanted {
		after += contentSize(e)
	}
	if after > max(before, maxPrivateBytes) {
		return fmt.Errorf("the classes and plans of the brokers in namespace %s would take %d KiB, and the limit is %d KiB; %w",
			broker.Namespace, after>>10+1, maxPrivateBytes>>10, errTooLarge)
	}
	return nil
}

// contentSize is the same for an entry that is wanted and for its stored form.
func contentSize(e entry) int {
	const metadata = 1 << 10
	if plan, ok := e.(*v1.ServicePlan); ok {
		return metadata + memlimit.SizeOf(plan.Spec) + memlimit.SizeOf(plan.Status)
	}
	return metadata + memlimit.SizeOf(e.(*v1.ServiceClass).Spec)
}
