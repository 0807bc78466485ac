package packaging

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestAServiceOutlivesUpgradeUninstallAndReinstall(t *testing.T) {
	e := emptyCluster(t)
	const crd = "files/crd/chandler.dev_serviceplans.yaml"
	current, err := os.ReadFile(filepath.Join(chart, crd))
	e.Must(err)
	older := chartWith(e, map[string]string{crd: strings.Replace(string(current), "categories:\n", "categories:\n    - older\n", 1)})
	hasOlderType := func() bool {
		return strings.Contains(e.Kubectl("get", "crd", "serviceplans.chandler.dev", "-o", "jsonpath={.spec.names.categories}").OK(), "older")
	}

	helm(e, "install", "chandler", older, "--create-namespace").OK()
	e.Kubectl("wait", "crd", "--all", "--for", "condition=Established").OK()
	pod := startPod(e)
	e.Register(e.Broker)
	instance := e.Instance("orders")
	instance.Spec.DeletionProtection = true
	e.Create(instance)
	binding := e.Bind("orders", "orders")
	credentials := e.Credentials(binding)
	if !hasOlderType() {
		t.Fatal("the older chart's type is not installed")
	}

	helm(e, "upgrade", "chandler", chart, "--values", "testdata/values.yaml").OK()
	if hasOlderType() {
		t.Error("the upgrade left the older type")
	}
	e.Kubectl("label", "namespace", harness.SystemNamespace, "pod-security.kubernetes.io/enforce=restricted").OK()
	wantRestrictedPod(e)
	wantValuesInEffect(e)
	wantTenantRights(e)
	wantRights(e, "platform", operatorRights(e.Namespace))
	wantRights(e, "system:serviceaccount:chandler-system:chandler", controllerRights(e.Namespace))

	pod.Stop(t)
	helm(e, "uninstall", "chandler").OK()
	e.WaitGone(&appsv1.Deployment{ObjectMeta: system("chandler")}, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "chandler-controller"}})
	wantUntouched(e, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: harness.GlobalNamespace}}, e.Broker.Object, instance, binding)
	e.Kubectl("get", "validatingadmissionpolicy,validatingadmissionpolicybinding", "deletion-protection.chandler.dev").OK()
	e.Kubectl("delete", "serviceinstance", "orders", "--wait=false").Fails("deletionProtection")

	helm(e, "install", "chandler", chart, "--values", "testdata/values.yaml").OK()
	pod = startPod(e)
	e.Edit(instance, func() { instance.Spec.Plan, instance.Spec.DeletionProtection = faultybroker.LargePlan, false })
	e.WaitReady(instance, binding)
	if diff := cmp.Diff(credentials, e.Credentials(binding)); diff != "" {
		t.Errorf("the credentials changed:\n%s", diff)
	}
	for kind, n := range map[faultybroker.Kind]int{faultybroker.Provision: 1, faultybroker.Bind: 1, faultybroker.Update: 1, faultybroker.Deprovision: 0} {
		e.WantCalls(kind, n)
	}

	wantAShardToTakeOver(e, pod)
	wantBadValuesRefused(e)
	wantMonitoringFilesUnchanged(e)
}

// wantAShardToTakeOver rolls the pod as Kubernetes would: the old one stops after the new one has started.
func wantAShardToTakeOver(e *harness.Env, old *harness.Controller) {
	helm(e, "upgrade", "chandler", chart, "--reuse-values", "--set", "shards={blue}").OK()
	startPod(e)
	e.StartController(e.T, podSpecOf(e, "chandler-shard-blue").Containers[0].Args[1:]...)
	old.Stop(e.T)
	broker := e.Broker.Object
	wantShard := func(selector string) {
		e.Eventually("the shard "+selector, func() bool { e.Get(broker); return broker.Status.Shard == selector })
	}
	wantShard("chandler.dev/shard notin (blue)")
	e.Edit(broker, func() { broker.Labels = map[string]string{"chandler.dev/shard": "blue"} })
	wantShard("chandler.dev/shard=blue")
	e.Bind("reports", "orders")
}

func wantUntouched(e *harness.Env, objects ...client.Object) {
	e.T.Helper()
	for _, obj := range objects {
		if !e.Exists(obj) || obj.GetDeletionTimestamp() != nil {
			e.T.Fatalf("uninstalling deleted the %T %s", obj, obj.GetName())
		}
	}
}

func wantValuesInEffect(e *harness.Env) {
	spec := podSpec(e)
	container := spec.Containers[0]
	got := map[string]string{"image": container.Image, "node": spec.NodeSelector["pool"], "mount": container.VolumeMounts[0].MountPath}
	for _, variable := range container.Env {
		got[variable.Name] = variable.Value
		if variable.ValueFrom != nil {
			got[variable.Name] = variable.ValueFrom.FieldRef.FieldPath
		}
	}
	want := map[string]string{
		"image": "registry.example.com:5000/chandler:1.2.3", "node": "system", "POD_NAMESPACE": "metadata.namespace",
		"HTTPS_PROXY": "http://proxy.example.com:3128", "NO_PROXY": "$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local,.example.org",
		"mount": "/etc/chandler/ca", "SSL_CERT_DIR": "/etc/chandler/ca", "TZ": "UTC",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		e.T.Errorf("the pod (-want +got):\n%s", diff)
	}
	ca := &corev1.ConfigMap{ObjectMeta: system(spec.Volumes[0].ConfigMap.Name)}
	if e.Get(ca); !strings.HasPrefix(ca.Data["ca.crt"], "-----BEGIN CERTIFICATE-----\n") {
		e.T.Errorf("the extra CA is %q", ca.Data)
	}

	deployment, service := &appsv1.Deployment{ObjectMeta: system("chandler")}, &corev1.Service{ObjectMeta: system("chandler-metrics")}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: system("chandler")}
	for _, obj := range []client.Object{deployment, service, budget} {
		e.Get(obj)
	}
	for _, selector := range []map[string]string{budget.Spec.Selector.MatchLabels, spec.TopologySpreadConstraints[0].LabelSelector.MatchLabels} {
		if !cmp.Equal(selector, deployment.Spec.Selector.MatchLabels) {
			e.T.Errorf("the selector %v is not the Deployment's", selector)
		}
	}
	if !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(deployment.Spec.Template.Labels)) {
		e.T.Errorf("the selector %v misses the pods", service.Spec.Selector)
	}
	if !slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == service.Spec.Ports[0].TargetPort.StrVal }) {
		e.T.Errorf("the pod lacks the port of %v", service.Spec.Ports)
	}
}

func wantBadValuesRefused(e *harness.Env) {
	template := func(values ...string) harness.Result {
		return helm(e, "template", "chandler", chart, "--kube-version", "1.34", "--set", strings.Join(values, ","))
	}
	template("replicaCount=3", "replicas=two", "logLevel=loud", "globalNamespace=Not_Valid", "image.repository=chandler:1",
		"privateBrokerNetworks={10.0.0.0}", "proxy.https=proxy:3128", "extraCA.pem=ca.crt", "resources.limits.memory=1GB", "shards={main}",
	).Fails("replicaCount", "/replicas", "/logLevel", "/globalNamespace", "/image/repository",
		"/privateBrokerNetworks/0", "/proxy/https", "/extraCA/pem", "/resources/limits/memory", "/shards/0")
	template("globalNamespace=" + harness.SystemNamespace).Fails("would remove every broker")
	template("extraCA.pem=-----BEGIN CERTIFICATE-----", "extraCA.configMap=roots").Fails("not both")
}

// Alerts and dashboards hold braces that are Prometheus' and Grafana's to expand.
func wantMonitoringFilesUnchanged(e *harness.Env) {
	copied := chartWith(e, map[string]string{
		"files/monitoring/alerts.yaml":    "groups:\n- name: g\n  rules:\n  - {alert: A, expr: up == 0, annotations: {summary: '{{ $labels.job }} is down'}}\n",
		"files/monitoring/dashboard.json": `{"legendFormat": "{{broker}}"}`,
	})
	out := helm(e, "template", "chandler", copied, "--kube-version", "1.34", "--show-only", "templates/monitoring.yaml", "--set",
		"monitoring.serviceMonitor.enabled=true,monitoring.prometheusRule.enabled=true,monitoring.dashboard.enabled=true").OK()
	for _, want := range []string{"kind: ServiceMonitor", "spec:\n  groups:", "{{ $labels.job }} is down", "{{broker}}", `grafana_dashboard: "1"`} {
		if !strings.Contains(out, want) {
			e.T.Errorf("the monitoring objects lack %q:\n%s", want, out)
		}
	}
}
