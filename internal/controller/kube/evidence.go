package kube

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// Evidence collects what the trust checks need to know of a service id: its receipt, and the instances other
// than asker that hold it. It also returns the receipt's ConfigMap, or nil. receipts is the cache or the API server.
func (c *Cluster) Evidence(ctx context.Context, receipts client.Reader, id string, asker client.Object) (trust.Evidence, *corev1.ConfigMap, error) {
	var (
		ev     trust.Evidence
		others v1.ServiceInstanceList
	)
	if err := c.List(ctx, &others, ExternalIDKey(id)); err != nil {
		return ev, nil, err
	}
	for i := range others.Items {
		if holder, ok := trust.HolderOf(&others.Items[i], id); ok && others.Items[i].UID != asker.GetUID() {
			ev.Holders = append(ev.Holders, holder)
		}
	}
	// A message names the first, and must not change from one reconcile to the next.
	slices.SortFunc(ev.Holders, func(a, b trust.Holder) int { return strings.Compare(a.Name.String(), b.Name.String()) })

	stored := &corev1.ConfigMap{}
	if err := receipts.Get(ctx, types.NamespacedName{Namespace: c.GlobalNamespace, Name: receipt.Name(id)}, stored); err != nil {
		return ev, nil, client.IgnoreNotFound(err)
	}
	found, err := receipt.Parse(stored)
	if err != nil {
		log.FromContext(ctx).Error(err, "reading a receipt")
	}
	ev.Receipt = &found
	if _, instance := asker.(*v1.ServiceInstance); instance && found.Adopted && found.Instance != client.ObjectKeyFromObject(asker) &&
		found.Instance.Namespace == asker.GetNamespace() && found.Instance.Name != "" {
		// The receipt says that another instance adopted the service. The cache may not show that instance yet.
		err := c.APIReader.Get(ctx, found.Instance, &metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: "ServiceInstance"},
		})
		ev.Adopting = err == nil
		return ev, stored, client.IgnoreNotFound(err)
	}
	return ev, stored, nil
}
