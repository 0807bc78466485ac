package reconciler

import (
	"context"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// CatalogRefs are the broker, class and plan that a record names. Any of them can be nil, because an object
// must stay deletable after they are removed. They belong to the cache, and must not be changed.
type CatalogRefs struct {
	Broker *v1.ServiceBroker
	Class  *v1.ServiceClass
	Plan   *v1.ServicePlan
	// Republished is set if the broker has published this service and plan again, under new ids.
	Republished *lifecycle.Republished
}

func brokerOf(rec record.Record) types.NamespacedName { return types.NamespacedName(rec.Broker) }

// LookUp finds the broker, class and plan of a record in the cache.
func LookUp(ctx context.Context, cluster *kube.Cluster, rec record.Record) (CatalogRefs, error) {
	var refs CatalogRefs
	name := brokerOf(rec)
	if name.Name == "" {
		return refs, nil
	}
	broker := &v1.ServiceBroker{}
	if err := cluster.Client.Get(ctx, name, broker, client.UnsafeDisableDeepCopy); err == nil {
		refs.Broker = broker
	} else if !apierrors.IsNotFound(err) {
		return refs, err
	}
	var err error
	if refs.Class, err = cluster.Class(ctx, rec.Broker, rec.Service.ID); err != nil {
		return refs, err
	}
	if refs.Plan, err = cluster.Plan(ctx, rec.Broker, rec.Service.ID, rec.Plan.ID); err != nil || refs.Plan != nil && !refs.Plan.Status.Removed {
		return refs, err
	}

	var classes v1.ServiceClassList
	if err := cluster.List(ctx, &classes, kube.BrokerKey(name)); err != nil {
		return refs, err
	}
	if class, plan := cluster.Listing(ctx, classes.Items).Republished(name, rec.Service, rec.Plan); plan != nil {
		refs.Republished = &lifecycle.Republished{Service: class.Spec.CatalogEntry, Plan: plan.Spec.CatalogEntry}
	}
	return refs, nil
}

// Capabilities returns what the broker and its catalog allow for a kind.
func (refs CatalogRefs) Capabilities(kind record.Kind) lifecycle.Capabilities {
	capabilities := lifecycle.Capabilities{Republished: refs.Republished, Timeout: time.Minute}
	if b := refs.Broker; b != nil {
		capabilities.ManualMitigation = b.Spec.OrphanMitigation == v1.OrphanMitigationManual
		capabilities.Timeout, capabilities.DriftInterval = DurationOr(b.Spec.Timeout, capabilities.Timeout), DurationOr(b.Spec.DriftInterval, 0)
	}
	if c := refs.Class; c != nil {
		capabilities.ContextUpdates = c.Spec.AllowContextUpdates && refs.supports("2.15")
		capabilities.Fetchable = refs.supports("2.14") &&
			(kind == record.Instance && c.Spec.InstancesRetrievable || kind == record.Binding && c.Spec.BindingsRetrievable)
	}
	if p := refs.Plan; p != nil {
		const century = 100 * 365 * 24 * 3600 // Much more would overflow a Duration.
		capabilities.Rotatable = p.Spec.BindingRotatable && refs.supports("2.17")
		capabilities.MaxPolling = time.Duration(min(p.Spec.MaximumPollingSeconds, century)) * time.Second
	}
	return capabilities
}

// MaintenanceOf returns a plan's maintenance version. It is empty if the broker's API version cannot carry one.
func (refs CatalogRefs) MaintenanceOf(plan *v1.ServicePlan) v1.PlanMaintenance {
	if plan == nil || plan.Spec.Maintenance == nil || !refs.supports("2.15") {
		return v1.PlanMaintenance{}
	}
	return *plan.Spec.Maintenance
}

// supports reports whether the broker's API version is at least the given one. Comparing them as text works
// from 2.10 to 2.99. A compiled-in provider has no version, and supports everything.
func (refs CatalogRefs) supports(version string) bool {
	return refs.Broker == nil || refs.Broker.Status.APIVersion == "" || refs.Broker.Status.APIVersion >= version
}

// DurationOr returns an optional duration, or the default if it is unset.
func DurationOr(d *metav1.Duration, otherwise time.Duration) time.Duration {
	return ptr.Deref(d, metav1.Duration{Duration: otherwise}).Duration
}

// digest changes when the broker or its catalog changes in a way that could make a failed call succeed.
// It is part of lifecycle.Input.Trigger.
func (refs CatalogRefs) digest() string {
	parts := []string{connectionDigest(refs.Broker)}
	if refs.Class != nil {
		parts = append(parts, strconv.FormatInt(refs.Class.Generation, 10))
	}
	if refs.Plan != nil {
		parts = append(parts, strconv.FormatInt(refs.Plan.Generation, 10))
	}
	if refs.Republished != nil {
		parts = append(parts, refs.Republished.Service.ID, refs.Republished.Plan.ID)
	}
	return record.Digest(parts...)
}

// connectionDigest changes when a broker gets a new address, login or API version, or starts or stops failing.
func connectionDigest(b *v1.ServiceBroker) string {
	if b == nil {
		return ""
	}
	return record.Digest(b.Status.Connection, b.Status.APIVersion, strconv.FormatBool(b.Status.Retry == nil))
}
