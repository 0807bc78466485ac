package actions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// A ReceiptList holds receipts, sorted by their instances' namespaces and names.
type ReceiptList struct {
	Items []receipt.Receipt
	// Unreadable has an error for each receipt that could not be parsed.
	Unreadable []error
}

// Receipts lists the receipts that are granted to a namespace, or all if the name is empty.
func (c *Client) Receipts(ctx context.Context, namespace string) (ReceiptList, error) {
	var (
		stored corev1.ConfigMapList
		list   ReceiptList
	)
	if err := c.api.List(ctx, &stored, client.InNamespace(c.globalNamespace), client.HasLabels{receipt.Label}); err != nil {
		return list, explain(err, "read receipts", c.operator())
	}
	for i := range stored.Items {
		if r, err := receipt.Parse(&stored.Items[i]); err != nil {
			list.Unreadable = append(list.Unreadable, err)
		} else if namespace == "" || r.Instance.Namespace == namespace {
			list.Items = append(list.Items, r)
		}
	}
	slices.SortFunc(list.Items, func(a, b receipt.Receipt) int {
		return cmp.Or(cmp.Compare(a.Instance.Namespace, b.Instance.Namespace), cmp.Compare(a.Instance.Name, b.Instance.Name), cmp.Compare(a.ID, b.ID))
	})
	return list, nil
}

// receiptFor returns the receipt for an id and its ConfigMap, which is nil if there is none.
func (c *Client) receiptFor(ctx context.Context, id string) (receipt.Receipt, *corev1.ConfigMap, error) {
	stored := &corev1.ConfigMap{}
	if err := c.api.Get(ctx, types.NamespacedName{Namespace: c.globalNamespace, Name: receipt.Name(id)}, stored); err != nil {
		return receipt.Receipt{}, nil, explain(client.IgnoreNotFound(err), "read receipts", c.operator())
	}
	r, err := receipt.Parse(stored)
	if err != nil {
		err = fmt.Errorf("%w; use the release that wrote it, or remove it with: kubectl delete configmap %s -n %s", err, stored.Name, stored.Namespace)
	}
	return r, stored, err
}

// holds reports whether the controller has accepted an instance as the holder of an id.
func holds(instance *v1.ServiceInstance, id string) bool {
	if instance.Status.ExternalID == id {
		return true
	}
	rec, ok := record.Of(instance)
	return ok && instance.Status.Record != "" && slices.Contains(rec.LiveIDs(), id)
}

// adoptedBy reports whether an instance has a receipt's service, or is about to. The receipt's Adopted flag is not enough,
// because a restored receipt may have outlived its instance.
func adoptedBy(r receipt.Receipt, instance *v1.ServiceInstance) bool {
	return r.Adopted && r.Instance == client.ObjectKeyFromObject(instance) && (instance.Spec.ExternalID == r.ID || holds(instance, r.ID))
}

// noReceipt returns the error for an unknown id, with a hint if the id is misspelt or is an instance's name.
func (c *Client) noReceipt(ctx context.Context, id string) error {
	list, _ := c.Receipts(ctx, "") // A failure only means no suggestion.
	var ids, named []string
	for _, r := range list.Items {
		if ids = append(ids, r.ID); r.Instance.Name == id {
			named = append(named, r.ID+" in namespace "+r.Instance.Namespace)
		}
	}
	if len(named) > 0 {
		return fmt.Errorf("no receipt has the id %q; an instance of that name left %s. See: chandler get receipts", id, strings.Join(named, ", "))
	}
	return fmt.Errorf("no receipt has the id %q%s See: chandler get receipts", id, catalog.Suggestion(id, ids))
}

// Discard deletes the receipt for an id, and returns it. The service stays at the broker.
func (c *Client) Discard(ctx context.Context, id string) (receipt.Receipt, error) {
	r, stored, err := c.receiptFor(ctx, id)
	if err != nil {
		return r, err
	}
	if stored == nil {
		return r, c.noReceipt(ctx, id)
	}
	if r.Adopted && r.Instance.Name != "" {
		holder, err := c.Get(ctx, Ref{Kind: Instance, Namespace: r.Instance.Namespace, Name: r.Instance.Name})
		if err != nil && !apierrors.IsNotFound(err) {
			return r, err
		}
		if instance, ok := holder.(*v1.ServiceInstance); ok && adoptedBy(r, instance) {
			return r, fmt.Errorf("service %s is adopted by instance %s, which needs the receipt; delete that instance first", id, r.Instance)
		}
	}
	err = c.api.Delete(ctx, stored, client.Preconditions{UID: &stored.UID, ResourceVersion: &stored.ResourceVersion})
	return r, explain(client.IgnoreNotFound(err), "discard the receipt for "+id, c.operator())
}
