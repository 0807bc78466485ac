package instance

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/receipt"
)

// checkRecord says why the instance may not act on its record. Users can write annotations, so
// whatever in one could reach another team's service is checked before it is trusted.
func (w *work) checkRecord(ctx context.Context) (*condition.Problem, error) {
	record := &w.Record
	if record.Live() && !slices.Contains(w.namespaces(), record.Broker.Namespace) {
		return condition.Stall(condition.RecordRejected,
			"the record names broker %s/%s, which does not serve this namespace. To get a new service, create the instance again "+
				"without the annotation %s", record.Broker.Namespace, record.Broker.Name, v1.RecordAnnotation), nil
	}
	if !w.Trusted {
		record.Held, record.FormerCluster = "", ""
	}
	unvouched := false
	for i := range record.Resources {
		r := &record.Resources[i]
		if !r.Live() {
			continue
		}
		id := record.ID(r)
		found, stored, err := findReceipt(ctx, w.Cluster, id)
		switch {
		case err != nil:
			return nil, err
		case stored == nil && (w.Trusted || r.Adopted == ""):
			unvouched = unvouched || r.Role != lifecycle.Orphan
			continue
		case stored == nil || found.Broker != types.NamespacedName(record.Broker):
			return w.notGranted(id), nil
		}
		if problem, err := w.hold(ctx, id, found, stored); problem != nil || err != nil {
			return problem, err
		}
		if !w.Trusted && r.Role != lifecycle.Orphan && (found.Class.ID != record.Service.ID || found.Plan.ID != record.Plan.ID) {
			// Quota goes by the plan, so the receipt's word counts for more than the annotation's.
			record.Service, record.Plan, record.Asked.Plan = found.Class, found.Plan, ""
		}
	}
	if unvouched && !w.Trusted && !w.Deleting() {
		if problem, err := w.admitRestored(ctx, w.Record); problem != nil || err != nil {
			return problem, err
		}
	}
	if !w.Trusted {
		record.Unchecked = unvouched && w.Deleting()
	}
	w.Trusted = true
	return nil, nil
}

func (w *work) notGranted(id string) *condition.Problem {
	return condition.Stall(condition.NotGranted,
		"no receipt grants service %s to namespace %s, so nothing is sent to the broker. An operator can grant it with: chandler adopt %s -n %s",
		id, w.Name.Namespace, w.Name.Name, w.Name.Namespace)
}

// hold marks a receipt as this instance's. The version check keeps two instances from one service.
func (w *work) hold(ctx context.Context, id string, r receipt.Receipt, stored *corev1.ConfigMap) (*condition.Problem, error) {
	if r.Instance.Namespace != w.Name.Namespace {
		return w.notGranted(id), nil
	}
	if r.Instance != w.Name && r.Adopted {
		if err := w.Live.Get(ctx, r.Instance, &v1.ServiceInstance{}); err == nil {
			return condition.Stall(condition.NotGranted,
				"service %s is held by instance %s; use that one, or delete it under the policy Retain first", id, r.Instance.Name), nil
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	if r.Unchecked && !w.Deleting() {
		claimed := lifecycle.Record{Broker: lifecycle.Name(r.Broker), Service: r.Class, Plan: r.Plan, Held: id}
		if problem, err := w.admitRestored(ctx, claimed); problem != nil || err != nil {
			return problem, err
		}
		r.Unchecked, r.Adopted = false, false
	}
	w.Record.Held, w.Record.FormerCluster = id, r.FormerCluster
	// A deleted instance is about to write the receipt afresh, or to delete it.
	if r.Instance == w.Name && r.Adopted || w.Deleting() && r.Instance == w.Name {
		return nil, nil
	}
	r.Instance, r.Adopted = w.Name, true
	return nil, putReceipt(ctx, w.Cluster, r, stored)
}

// adopt takes over the service that spec.externalID names, with no call. Its parameters are taken
// to be those in the spec.
func (w *work) adopt(ctx context.Context) (*condition.Problem, error) {
	spec := w.instance.Spec
	r, stored, err := findReceipt(ctx, w.Cluster, spec.ExternalID)
	if err != nil {
		return nil, err
	}
	if stored == nil || r.Instance.Namespace != w.Name.Namespace || !slices.Contains(w.namespaces(), r.Broker.Namespace) {
		return w.notGranted(spec.ExternalID), nil
	}
	record := w.Record.Clone()
	record.Broker, record.Service, record.Plan = lifecycle.Name(r.Broker), r.Class, r.Plan
	if w.offer, err = w.OfferOf(ctx, record); err != nil {
		return nil, err
	}
	renamed := w.offer.Class != nil && names(spec.Class, w.offer.Class.Spec.CatalogEntry)
	if !names(spec.Class, r.Class) && !renamed || !namesBroker(spec.Broker, record.Broker) {
		return condition.Stall(condition.ImpossibleEdit, "service %s is of class %q at broker %s; set spec.class and spec.broker to match",
			r.ID, r.Class.Name, r.Broker.Name), nil
	}
	if problem, err := w.checkNotInUse(ctx, r.ID); problem != nil || err != nil {
		return problem, err
	}
	if problem, err := w.hold(ctx, r.ID, r, stored); problem != nil || err != nil {
		return problem, err
	}
	record.Asked, record.Held, record.FormerCluster = w.asked(), r.ID, r.FormerCluster
	record.Asked.Plan = ""
	record.Adopt(r.ID, w.request(), time.Now())
	w.Record = record
	w.Note(condition.Adopted, "adopted %s, with no create call", r.ID)
	return nil, nil
}

// checkNotInUse keeps an instance from adopting a service that its first holder still has.
func (w *work) checkNotInUse(ctx context.Context, id string) (*condition.Problem, error) {
	var others v1.ServiceInstanceList
	if err := w.List(ctx, &others, cluster.ExternalIDKey(id)); err != nil {
		return nil, err
	}
	for i := range others.Items {
		if other := &others.Items[i]; other.Status.ExternalID == id && other.UID != w.instance.UID && other.DeletionTimestamp == nil {
			return condition.Stall(condition.NotGranted,
				"service %s is held by another instance; delete that one under the policy Retain first", id), nil
		}
	}
	return nil, nil
}
