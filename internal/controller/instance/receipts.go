package instance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/controller/remote"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/receipt"
	"github.com/chandler-catalog/chandler/internal/text"
)

// retain lets a deleted instance go without its service, where that is what the deletion means.
func (w *work) retain(ctx context.Context) (result remote.Result, kept bool, err error) {
	if !w.Record.Live() {
		return result, false, nil
	}
	spec, reason, event := w.instance.Spec, receipt.Retained, condition.Retained
	going, err := w.TypeIsGoing(ctx, lifecycle.Instance)
	switch {
	case w.Abandoned():
		reason, event = receipt.Abandoned, condition.Abandoned
	case err != nil:
		return result, false, err
	case going:
	case spec.DeletionProtection || remote.Retains(spec.DeletionPolicy, spec.ExternalID, w.Record):
		for _, id := range w.Record.LiveIDs() {
			if problem, err := w.checkNoBindings(ctx, id); problem != nil || err != nil {
				return w.unchanged(problem), true, err
			}
		}
	default:
		return result, false, nil
	}

	if written, err := leaveReceipts(ctx, w.Cluster, w.Record, reason); !written || err != nil {
		result = w.unchanged(condition.Wait(condition.Queued, "writing a receipt"))
		result.Wake = time.Now().Add(time.Second)
		return result, true, err
	}
	w.Leave(ctx, event, "%s stays at broker %s; see: chandler get receipts", some(w.Record.LiveIDs()), w.Record.Broker.Name)
	return remote.Result{Release: true}, true, nil
}

// unchanged reports a wait that leaves the service as usable as it was.
func (w *work) unchanged(problem *condition.Problem) remote.Result {
	result := remote.Blocked(problem)
	result.Ready = condition.IsReady(w.instance.Status.CommonStatus)
	return result
}

// Vanished implements remote.Body.
func (b *body) Vanished(ctx context.Context, obj client.Object, record lifecycle.Record) (bool, error) {
	// Anyone can write an annotation, so one that was never checked earns no receipt for an id
	// that could be someone else's.
	if cluster.StatusOf(obj).Record == "" {
		record.Unchecked, record.FormerCluster = true, ""
		record.Resources = slices.DeleteFunc(record.Clone().Resources, func(r lifecycle.Resource) bool { return r.Adopted != "" })
		if record.Broker.Namespace != b.GlobalNamespace && record.Broker.Namespace != obj.GetNamespace() {
			return true, nil
		}
	}
	written, err := leaveReceipts(ctx, b.Cluster, record, receipt.Vanished)
	if written {
		log.FromContext(ctx).Info("the instance went without its finalizer, and its service stays at the broker",
			"ids", record.LiveIDs(), "broker", record.Broker.Name)
	}
	return written, err
}

// AbandonUnread implements remote.Body. The status still says enough for a receipt.
func (b *body) AbandonUnread(ctx context.Context, obj client.Object) (bool, error) {
	id, use := cluster.StatusOf(obj).ExternalID, cluster.UseOf(obj)
	if id == "" || use.Service.ID == "" || use.Plan.ID == "" {
		return true, nil
	}
	return leaveReceipts(ctx, b.Cluster, lifecycle.Record{
		Holder: lifecycle.Holder{Namespace: obj.GetNamespace(), Name: obj.GetName()},
		Broker: use.Broker, Service: use.Service, Plan: use.Plan,
		Resources: []lifecycle.Resource{{Adopted: id, State: lifecycle.MayExist}},
	}, receipt.Abandoned)
}

// leaveReceipts writes a receipt for each id that the record holds. It reports true only once
// the cache shows them, so that a new instance of the same name cannot miss one.
func leaveReceipts(ctx context.Context, c *cluster.Cluster, record lifecycle.Record, reason receipt.Reason) (bool, error) {
	holder, written := types.NamespacedName{Namespace: record.Holder.Namespace, Name: record.Holder.Name}, true
	for i := range record.Resources {
		r := &record.Resources[i]
		if !r.Live() {
			continue
		}
		want := receipt.Receipt{
			ID: record.ID(r), Broker: types.NamespacedName(record.Broker), Class: record.Service, Plan: record.Plan,
			Instance: holder, Reason: reason,
		}
		if r.PlanID != "" && r.PlanID != want.Plan.ID {
			want.Plan = v1.CatalogEntry{ID: r.PlanID}
		}
		old, stored, err := findReceipt(ctx, c, want.ID)
		if err != nil {
			return false, err
		}
		want.FormerCluster = cmp.Or(record.FormerCluster, old.FormerCluster)
		want.Unchecked = record.Unchecked || old.Unchecked || r.Role == lifecycle.Orphan
		if stored != nil && (old == want || old.Instance != holder) {
			continue
		}
		if stored == nil && record.Unchecked {
			if room, err := roomForUnchecked(ctx, c, want); err != nil {
				return false, err
			} else if !room {
				log.FromContext(ctx).Info("the record was never checked, and is too large or one too many, so this line is the only receipt",
					"id", want.ID, "broker", text.Clean(want.Broker.String(), maxUncheckedBytes))
				continue
			}
		}
		switch err := putReceipt(ctx, c, want, stored); {
		case stored == nil && (apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)):
			// That namespace waits for its brokers, which wait for this instance.
			log.FromContext(ctx).Error(err, "the global namespace is going, so this line is the only receipt", "receipt", want.ConfigMap("").Data)
		case client.IgnoreAlreadyExists(err) != nil:
			return false, err
		default:
			written = false
		}
	}
	return written, nil
}

// A tenant can make up any number of records, so the receipts of unchecked ones are bounded.
const (
	maxUncheckedReceipts = 500
	maxUncheckedBytes    = 4096
)

func roomForUnchecked(ctx context.Context, c *cluster.Cluster, r receipt.Receipt) (bool, error) {
	var list corev1.ConfigMapList
	err := c.Client.List(ctx, &list, client.InNamespace(c.GlobalNamespace), client.MatchingLabels{receipt.Label: r.Instance.Namespace}, client.UnsafeDisableDeepCopy)
	unchecked := 0
	for i := range list.Items {
		if other, err := receipt.Parse(&list.Items[i]); err == nil && other.Unchecked {
			unchecked++
		}
	}
	return unchecked < maxUncheckedReceipts && r.ConfigMap("").Size() <= maxUncheckedBytes, err
}

// findReceipt returns the receipt for an id and its ConfigMap, which is nil if there is none.
// One that cannot be read grants nothing.
func findReceipt(ctx context.Context, c *cluster.Cluster, id string) (receipt.Receipt, *corev1.ConfigMap, error) {
	stored := &corev1.ConfigMap{}
	if err := c.Client.Get(ctx, types.NamespacedName{Namespace: c.GlobalNamespace, Name: receipt.Name(id)}, stored); err != nil {
		return receipt.Receipt{}, nil, client.IgnoreNotFound(err)
	}
	found, err := receipt.Parse(stored)
	if err != nil {
		log.FromContext(ctx).Error(err, "reading a receipt")
	}
	return found, stored, nil
}

// putReceipt writes a receipt over the stored one, under a version check.
func putReceipt(ctx context.Context, c *cluster.Cluster, r receipt.Receipt, stored *corev1.ConfigMap) error {
	want := r.ConfigMap(c.GlobalNamespace)
	var err error
	if stored == nil {
		err = c.Client.Create(ctx, want)
	} else {
		maps.Copy(stored.Data, want.Data)
		maps.Copy(stored.Labels, want.Labels)
		err = c.Client.Update(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("writing the receipt for %s: %w", r.ID, err)
	}
	return nil
}

func (w *work) receipts(ctx context.Context) ([]receipt.Receipt, error) {
	var list corev1.ConfigMapList
	if err := w.List(ctx, &list, cluster.InstanceKey(w.Name)); err != nil {
		return nil, err
	}
	var receipts []receipt.Receipt
	for i := range list.Items {
		if r, err := receipt.Parse(&list.Items[i]); err == nil {
			receipts = append(receipts, r)
		}
	}
	return receipts, nil
}

// discardReceipt deletes the receipt of a service that this instance held and has deleted.
func (w *work) discardReceipt(ctx context.Context) error {
	if w.Record.Held == "" {
		return nil
	}
	err := w.Client.Delete(ctx, receipt.Receipt{ID: w.Record.Held}.ConfigMap(w.GlobalNamespace))
	return client.IgnoreNotFound(err)
}

// checkNoReceipt keeps a new, empty service from quietly taking the place of one that was kept.
func (w *work) checkNoReceipt(ctx context.Context) (*condition.Problem, error) {
	receipts, err := w.receipts(ctx)
	if len(receipts) == 0 || err != nil {
		return nil, err
	}
	id := slices.MinFunc(receipts, func(a, b receipt.Receipt) int { return strings.Compare(a.ID, b.ID) }).ID
	return condition.Stall(condition.ReceiptExists,
		"an earlier instance of this name left service %s at its broker. To use it again, set spec.externalID to that id, or run: "+
			"chandler adopt %s -n %s. To get a new, empty one, an operator runs: chandler discard %s", id, w.Name.Name, w.Name.Namespace, id), nil
}

// forReceipt wakes the instances that a receipt concerns.
func (b *body) forReceipt(ctx context.Context, obj client.Object) []reconcile.Request {
	r, err := receipt.Parse(obj.(*corev1.ConfigMap))
	if err != nil {
		return nil
	}
	requests := append(b.loop.Requests(ctx, cluster.ExternalIDKey(r.ID)), b.loop.Requests(ctx, cluster.OverQuotaKey(r.Instance.Namespace))...)
	if r.Instance.Name != "" {
		requests = append(requests, reconcile.Request{NamespacedName: r.Instance})
	}
	return requests
}
