package cluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const chart = "charts/chandler"

// startPostgres starts the tutorial's server, from an image that the cluster need not pull, and prepares Chandler's namespace.
func (c cluster) startPostgres() {
	c.t.Helper()
	manifest, err := os.ReadFile(projectRoot + "/examples/tutorial/postgres.yaml")
	must(c.t, err)
	c.run("kubectl", "create", "namespace", "databases")
	c.apply(strings.ReplaceAll(string(manifest), "postgres:18", image("postgres")), "--namespace=databases")
	c.run("kubectl", "create", "namespace", systemNamespace)
	c.run("kubectl", "label", "namespace", systemNamespace, "pod-security.kubernetes.io/enforce=restricted")
	c.run("kubectl", "create", "secret", "generic", "postgres-admin", "--namespace", systemNamespace,
		"--from-literal=dsn=postgresql://broker:tutorial@pg.databases.svc/postgres")
	c.run("kubectl", "rollout", "status", "--namespace=databases", "deployment/pg")
}

// install installs a chart with one of the images, and with the PostgreSQL broker.
func (c cluster) install(chart, imageName string) {
	c.t.Helper()
	c.helm("install", "chandler", chart, "--values=test/cluster/testdata/values.yaml", useImage(imageName))
	c.run("kubectl", "wait", "--namespace", globalNamespace, "--for=condition=Ready", "--timeout="+timeout.String(), "servicebrokers.chandler.dev/postgres")
}

func useImage(name string) string {
	return fmt.Sprintf("--set=image.repository=%s/%s,image.tag=%s", *repository, name, *tag)
}

func (c cluster) tryHelm(args ...string) error {
	_, err := c.try("", "helm", append(args, "--namespace", systemNamespace, "--wait", "--timeout", timeout.String())...)
	return err
}

func (c cluster) helm(args ...string) {
	c.t.Helper()
	must(c.t, c.tryHelm(args...))
}

func (c cluster) tryUpgrade(flags ...string) error {
	return c.tryHelm(append([]string{"upgrade", "chandler", chart, "--reset-then-reuse-values"}, flags...)...)
}

func (c cluster) upgrade(flags ...string) {
	c.t.Helper()
	must(c.t, c.tryUpgrade(flags...))
}

func (c cluster) pods(namespace string) []corev1.Pod {
	c.t.Helper()
	var pods corev1.PodList
	must(c.t, c.client.List(c.t.Context(), &pods, client.InNamespace(namespace)))
	return pods.Items
}

func (c cluster) waitNoPods(namespace string) {
	c.t.Helper()
	c.eventually("the pods in "+namespace+" to end", func() error {
		if pods := c.pods(namespace); len(pods) > 0 {
			return fmt.Errorf("%s is still there", pods[0].Name)
		}
		return nil
	})
}

// waitOldPodsGone waits for what helm --wait does not: the end of the pods that a rollout has replaced.
func (c cluster) waitOldPodsGone() {
	c.t.Helper()
	c.eventually("Chandler's old pods to end", func() error {
		if slices.ContainsFunc(c.pods(systemNamespace), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
			return errors.New("one is still terminating")
		}
		return nil
	})
}

// leaseHolder names one run of a controller, as POD_ID. It is empty if the lease is free.
func (c cluster) leaseHolder() string {
	c.t.Helper()
	var lease coordinationv1.Lease
	c.get(systemNamespace, "chandler", &lease)
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func (c cluster) leader() (leader corev1.Pod) {
	c.t.Helper()
	c.eventually("a leader", func() error {
		name, _, _ := strings.Cut(c.leaseHolder(), "_")
		if name == "" {
			return errors.New("the lease is free")
		}
		return c.client.Get(c.t.Context(), client.ObjectKey{Namespace: systemNamespace, Name: name}, &leader)
	})
	return leader
}

// brokerCalls counts the calls that the leader has made to brokers, by the value of one label: operation or outcome.
func (c cluster) brokerCalls(label string) map[string]int {
	c.t.Helper()
	text := c.run("kubectl", "get", "--raw", "/api/v1/namespaces/"+systemNamespace+"/pods/"+c.leader().Name+":8080/proxy/metrics")
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text + "\n"))
	must(c.t, err)
	calls := map[string]int{}
	for _, metric := range families["chandler_broker_calls_total"].GetMetric() {
		for _, pair := range metric.GetLabel() {
			if count := int(metric.GetCounter().GetValue()); pair.GetName() == label && count > 0 {
				calls[pair.GetValue()] += count
			}
		}
	}
	return calls
}

// psql runs in the server's pod. Over the socket there, the superuser needs no password.
func (c cluster) psql(connection, query string) (string, error) {
	return c.try("", "kubectl", "exec", "--namespace=databases", "deployment/pg", "--",
		"psql", "--no-align", "--tuples-only", "--dbname", connection, "--command", query)
}

// query asks a database as the superuser.
func (c cluster) query(database, query string) string {
	c.t.Helper()
	out, err := c.psql("user=postgres dbname="+database, query)
	must(c.t, err)
	return out
}
