package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// isOldController recognises Service Catalog's controller by its command, together with its image or one of its own flags.
// Names are not enough, since a Helm release or a mirrored image can have any name.
func isOldController(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		words := strings.Join(slices.Concat([]string{c.Image}, c.Command, c.Args), " ")
		has := func(word string) bool { return strings.Contains(words, word) }
		return has("controller-manager") && slices.ContainsFunc([]string{"service-catalog", "--cluster-id-configmap-", "--broker-relist-interval"}, has)
	})
}

// oldController returns a blocker for each sign that Service Catalog's controller runs or is about to, and the namespaces
// in which it is installed.
func (c Cluster) oldController(ctx context.Context) (blockers, namespaces []string, err error) {
	deployments, err := c.list(ctx, "apps/v1", "Deployment")
	if err != nil {
		return nil, nil, err
	}
	for _, raw := range deployments {
		var d appsv1.Deployment
		if err := toTyped(raw, &d); err != nil {
			return nil, nil, err
		}
		if !isOldController(d.Spec.Template.Spec) {
			continue
		}
		if namespaces = append(namespaces, d.Namespace); ptr.Deref(d.Spec.Replicas, 1) > 0 {
			blockers = append(blockers, fmt.Sprintf("Service Catalog's controller runs. Stop it, and do not uninstall it yet: kubectl scale deployment %s -n %s --replicas 0", d.Name, d.Namespace))
		}
	}
	if blockers != nil {
		return blockers, namespaces, nil
	}
	err = listEach(ctx, c, &corev1.PodList{}, func(pod *corev1.Pod) {
		if isOldController(pod.Spec) && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			blockers = append(blockers, fmt.Sprintf("Service Catalog's controller runs in pod %s; stop it, and wait until the pod is gone", nameOf(pod)))
		}
	})
	if err != nil || blockers != nil {
		return blockers, namespaces, c.Explain(err, "list every namespace's pods")
	}
	leases, err := c.list(ctx, "coordination.k8s.io/v1", "Lease", client.MatchingFields{"metadata.name": "service-catalog-controller-manager"})
	for _, raw := range leases {
		var lease coordinationv1.Lease
		if err := toTyped(raw, &lease); err != nil {
			return nil, nil, err
		}
		lasts := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
		if renewed := lease.Spec.RenewTime; renewed != nil && time.Since(renewed.Time) < lasts {
			blockers = append(blockers, fmt.Sprintf("Service Catalog's controller holds the Lease %s; stop it, and wait %s for the Lease to run out", nameOf(raw), lasts))
		}
	}
	return blockers, namespaces, err
}

// planWebhooks finds Service Catalog's own webhooks. They fail closed, so once their server is
// down no finalizer can be removed; while it is up, they can refuse or rewrite an old object.
func (p *Plan) planWebhooks(ctx context.Context) error {
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		configurations, err := p.cluster.list(ctx, admissionv1.SchemeGroupVersion.String(), kind)
		if err != nil {
			return err
		}
		for _, raw := range configurations {
			var found admissionv1.ValidatingWebhookConfiguration // The two kinds agree in all that is read here.
			if err := toTyped(raw, &found); err != nil {
				return err
			}
			if len(found.Webhooks) > 0 && !slices.ContainsFunc(found.Webhooks, isForeign) {
				p.webhooks = append(p.webhooks, raw)
				p.Steps = append(p.Steps, Step{Kind: "webhooks", Name: raw.GetName(), Action: "delete"})
			}
		}
	}
	return nil
}

func isForeign(hook admissionv1.ValidatingWebhook) bool {
	return !strings.HasSuffix(hook.Name, "."+oldGroup) || slices.ContainsFunc(hook.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return !slices.Equal(rule.APIGroups, []string{oldGroup})
	})
}

// planClusterID finds the id that Service Catalog gave brokers as the cluster's.
func (p *Plan) planClusterID(ctx context.Context, installedIn []string) error {
	if p.options.FormerCluster != "" {
		return nil
	}
	anywhere, beside := map[string]bool{}, map[string]bool{}
	err := listEach(ctx, p.cluster, &corev1.ConfigMapList{}, func(info *corev1.ConfigMap) {
		if id := info.Data["id"]; id != "" {
			if anywhere[id] = true; slices.Contains(installedIn, info.Namespace) {
				beside[id] = true
			}
		}
	}, client.MatchingFields{"metadata.name": "cluster-info"})
	if err != nil {
		return p.cluster.Explain(err, "look for Service Catalog's cluster id")
	}
	if len(beside) > 0 {
		anywhere = beside
	}
	switch ids := slices.Sorted(maps.Keys(anywhere)); len(ids) {
	case 0:
		p.Notes = append(p.Notes, "no ConfigMap cluster-info holds Service Catalog's cluster id, so brokers will be told Chandler's; to keep the old one, pass --former-cluster-id")
	case 1:
		p.options.FormerCluster = ids[0]
	default:
		p.Blockers = append(p.Blockers, "several ConfigMaps named cluster-info hold an id; pass Service Catalog's with --former-cluster-id: "+strings.Join(ids, ", "))
	}
	return nil
}
