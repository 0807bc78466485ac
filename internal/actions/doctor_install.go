package actions

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/charts"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/install"
	"github.com/chandler-catalog/chandler/internal/naming"
)

const (
	notInstalled = "NotInstalled"
	reinstall    = "Run helm upgrade, apply the manifests again, or start chandler controller with --install-types"
	seePods      = "Check its pods and their log: kubectl get pods -A -l app.kubernetes.io/name=chandler"
)

func (d *doctor) types(ctx context.Context, check *Check) error {
	err := d.checkInstalled(ctx, check, Error, "", charts.CRDs)
	if crds, _ := fs.Glob(charts.CRDs, charts.CRDFiles); len(check.Findings) == len(crds) && !slices.ContainsFunc(check.Findings, installed) {
		check.Findings = []Finding{{
			Error, "APIGroup", "", v1.GroupVersion.Group, notInstalled, "Chandler is not installed in this cluster",
			"Check --context, or install it with its Helm chart or by running: chandler controller",
		}}
		return err
	}
	shared, discoveryErr := d.sharedNames(ctx)
	check.Findings = append(check.Findings, shared...)
	return cmp.Or(discoveryErr, err)
}

func installed(f Finding) bool { return f.Reason != notInstalled }

func (d *doctor) policies(ctx context.Context, check *Check) error {
	return errors.Join(
		d.checkInstalled(ctx, check, Error, ", so what it forbids is not refused", charts.Policies),
		d.checkInstalled(ctx, check, Warning, ", so brokers are not told who asked", charts.MutatingPolicies))
}

func (d *doctor) roles(ctx context.Context, check *Check) error {
	return d.checkInstalled(ctx, check, Warning, ", so its users lack their rights", charts.Roles)
}

func (d *doctor) checkInstalled(ctx context.Context, check *Check, severity Severity, consequence string, files fs.FS) error {
	parts, err := install.Compare(ctx, d.client.api, files)
	if err != nil {
		return explain(err, "read the cluster's "+check.Name, "a cluster admin")
	}
	for _, part := range parts {
		finding := Finding{Severity: Warning, Kind: part.Kind, Name: part.Name, Cure: reinstall}
		switch part.State {
		case install.Current:
			continue
		case install.Missing:
			finding.Severity, finding.Reason, finding.Message = severity, notInstalled, "it is not installed"+consequence
		case install.Deleting:
			finding.Severity, finding.Reason, finding.Message = severity, "Terminating", "it is being deleted"
			finding.Cure = "Keep the controller running until it is gone, and then install Chandler again"
		case install.Older:
			finding.Reason, finding.Message = "Outdated", "it is older than this command's release"
		case install.Newer:
			finding.Reason, finding.Message, finding.Cure = "CommandOutdated", "it is newer than this command's release", "Upgrade the chandler command"
		}
		check.Findings = append(check.Findings, finding)
	}
	if check.Summary = ""; len(check.Findings) == 0 {
		check.Summary = "up to date"
	}
	return nil
}

func (d *doctor) namespace(ctx context.Context, check *Check) error {
	var global corev1.Namespace
	finding := Finding{Severity: Error, Kind: "Namespace", Name: d.client.globalNamespace}
	switch err := d.client.api.Get(ctx, types.NamespacedName{Name: d.client.globalNamespace}, &global); {
	case apierrors.IsNotFound(err):
		finding.Reason, finding.Message = notInstalled, "the global namespace does not exist"
		finding.Cure = "If the controller uses another, pass --global-namespace. If not: kubectl create namespace " + d.client.globalNamespace
	case err != nil:
		return explain(err, "read namespace "+d.client.globalNamespace, "an operator")
	case global.DeletionTimestamp != nil:
		finding.Reason, finding.Message = "Terminating", "the global namespace is being deleted, with its brokers and receipts"
		finding.Cure = "Its brokers stay while they have instances. See them with: chandler tree -A"
	default:
		check.Summary = d.client.globalNamespace
		return nil
	}
	check.Findings = append(check.Findings, finding)
	return nil
}

// leaseGrace is much longer than the lease's own duration, because this machine's clock may be wrong.
const leaseGrace = time.Minute

// leaseName matches what [naming.Lease] returns.
var leaseName = regexp.MustCompile(`^chandler(-[0-9a-f]{16})?$`)

// controller checks the leader leases, in any namespace. If there are none, it looks for the Deployment.
func (d *doctor) controller(ctx context.Context, check *Check) error {
	leases, err := d.listClusterWide(ctx, "coordination.k8s.io/v1", "Lease",
		client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("metadata.namespace", corev1.NamespaceNodeLease)})
	if err != nil {
		return err
	}
	leases = slices.DeleteFunc(leases, func(u unstructured.Unstructured) bool { return !leaseName.MatchString(u.GetName()) })
	if len(leases) == 0 {
		return d.deployment(ctx, check)
	}
	leaders := map[string]string{}
	for _, item := range leases {
		var lease coordinationv1.Lease
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &lease); err != nil {
			return err
		}
		message := "no controller holds it"
		if holder, renewed := lease.Spec.HolderIdentity, lease.Spec.RenewTime; holder != nil && *holder != "" && renewed != nil {
			age := d.now.Sub(renewed.Time)
			if age < leaseGrace {
				leaders[lease.Name], _, _ = strings.Cut(*holder, "_")
				continue
			}
			message = "no controller has renewed it for " + duration.HumanDuration(age)
		}
		check.Findings = append(check.Findings, Finding{
			Severity: Error, Kind: "Lease", Namespace: lease.Namespace, Name: lease.Name, Reason: "NoLeader",
			Message: message + ", so nothing is provisioned, rotated or deleted at its brokers",
			Cure:    seePods,
		})
	}
	if len(leaders) == 0 {
		return nil
	}
	check.Summary = "led by " + strings.Join(slices.Sorted(maps.Values(leaders)), ", ")
	// A shard that has handed over all of its brokers leaves its lease behind.
	brokers, _ := d.client.Brokers(ctx, "", "") // The check of brokers reports a failure.
	check.Findings = slices.DeleteFunc(check.Findings, func(f Finding) bool {
		_, led := leaders[f.Name]
		return led || !slices.ContainsFunc(brokers, func(b *v1.ServiceBroker) bool {
			return naming.Lease(b.Status.Shard) == f.Name && condition.IsReady(b.Status.CommonStatus)
		})
	})
	return nil
}

func (d *doctor) deployment(ctx context.Context, check *Check) error {
	deployments, err := d.listClusterWide(ctx, "apps/v1", "Deployment", client.MatchingLabels{"app.kubernetes.io/name": "chandler"})
	deployments = slices.DeleteFunc(deployments, func(u unstructured.Unstructured) bool { return u.GetName() != "chandler" })
	for _, deployment := range deployments {
		check.Findings = append(check.Findings, Finding{
			Severity: Error, Kind: "Deployment", Namespace: deployment.GetNamespace(), Name: deployment.GetName(), Reason: "NoLeader",
			Message: "none of its pods has taken the lease, so nothing is provisioned, rotated or deleted", Cure: seePods,
		})
	}
	if len(deployments) == 0 {
		check.Result, check.Summary = Skipped, "there is no lease and no Deployment, so only the objects below can tell whether one runs"
	}
	return err
}

func (d *doctor) listClusterWide(ctx context.Context, apiVersion, kind string, filter client.ListOption) ([]unstructured.Unstructured, error) {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(apiVersion)
	list.SetKind(kind + "List")
	err := d.client.api.List(ctx, list, filter)
	return list.Items, explain(err, "list each "+kind+" in the cluster", "a cluster admin")
}
