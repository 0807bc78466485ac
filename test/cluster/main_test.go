// Package cluster tests the real image and the real chart on a cluster that runs pods. Run it with make test-cluster.
//
// The top-level tests take turns. Each begins on a cluster without Chandler, and leaves it so. They change the
// cluster as a person would, with helm, kubectl and chandler, and use a client only to watch what happens.
package cluster

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// hack/cluster/suite.sh sets these.
var (
	kubeconfig    = flag.String("cluster.kubeconfig", "", "the cluster to use; without it the tests are skipped")
	loader        = flag.String("cluster.loader", "", "how images get into the cluster: ctr, kind or registry")
	repository    = flag.String("cluster.repository", "", "where the images chandler, released, app and postgres are")
	tag           = flag.String("cluster.tag", "", "the tag of those images")
	releasedChart = flag.String("cluster.released-chart", "", "the folder of the last release's chart")
)

const (
	projectRoot     = "../.."
	systemNamespace = "chandler-system"
	globalNamespace = "chandler-catalog"

	// timeout bounds each wait and each command. It is generous, because it only costs time when a test fails.
	timeout = 5 * time.Minute
)

func image(name string) string { return *repository + "/" + name + ":" + *tag }

// A user runs commands with one kubeconfig.
type user struct {
	t          *testing.T
	kubeconfig string
}

// A cluster is what an administrator sees.
type cluster struct {
	user
	client client.Reader
}

// emptyCluster ends the whole run if the cluster has anything that the tests would overwrite or delete.
func emptyCluster(t *testing.T) cluster {
	t.Helper()
	if *kubeconfig == "" {
		t.Skip("run these tests with make test-cluster")
	}
	log.SetLogger(logr.Discard())
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	must(t, err)
	config.QPS = -1
	kinds := runtime.NewScheme()
	must(t, scheme.AddToScheme(kinds))
	must(t, v1.AddToScheme(kinds))
	reader, err := client.New(config, client.Options{Scheme: kinds})
	must(t, err)

	c := cluster{user{t, *kubeconfig}, reader}
	if found := c.traces(); len(found) > 0 {
		fmt.Printf("FAIL: the tests need a cluster without Chandler and without the namespaces shop and databases. "+
			"Name another, or remove these from it:\n  %s\n", strings.Join(found, "\n  "))
		os.Exit(1)
	}
	t.Cleanup(c.cleanUp)
	return c
}

// traces lists what Chandler, the tutorial or these tests put in a cluster, outside any namespace.
func (c cluster) traces() []string {
	c.t.Helper()
	kinds := "namespace,crd,clusterrole,clusterrolebinding,validatingadmissionpolicy,validatingadmissionpolicybinding"
	return slices.DeleteFunc(strings.Fields(c.run("kubectl", "get", kinds, "--output=name")), func(name string) bool {
		return !strings.Contains(name, "chandler") && name != "namespace/shop" && name != "namespace/databases"
	})
}

// cleanUp removes what a test left, in the order that the manual gives, and checks that this leaves nothing.
func (c cluster) cleanUp() {
	if c.t.Failed() {
		c.logState()
	}
	remove := func(args ...string) {
		if _, err := c.try("", "kubectl", append([]string{"delete", "--ignore-not-found", "--timeout=3m"}, args...)...); err != nil {
			c.t.Error(err)
		}
	}
	found := c.traces()
	if len(found) == 0 {
		return
	}
	tenants := slices.DeleteFunc(slices.Clone(found), func(name string) bool { return !strings.HasPrefix(name, "namespace/"+tenantPrefix) })
	remove(append(tenants, "namespace/shop")...)
	if slices.ContainsFunc(found, func(name string) bool { return strings.HasSuffix(name, "/servicebrokers.chandler.dev") }) {
		remove("servicebrokers.chandler.dev", "--all", "--namespace", globalNamespace)
	}
	c.helm("uninstall", "chandler", "--ignore-not-found")
	remove("crd,namespace,validatingadmissionpolicy,validatingadmissionpolicybinding", "--selector=chandler.dev/uninstall=keep", "--wait=false")
	remove("namespace", "databases", systemNamespace, globalNamespace)
	c.eventually("the last traces of Chandler to go", func() error {
		if left := c.traces(); len(left) > 0 {
			return fmt.Errorf("these are left: %s", left)
		}
		return nil
	})
}

func (c cluster) logState() {
	for _, args := range [][]string{
		{"get", "pods", "--all-namespaces"},
		{"get", "chandler", "--all-namespaces"},
		{"get", "events", "--all-namespaces", "--field-selector=type=Warning"},
		{"logs", "--namespace", systemNamespace, "--selector=app.kubernetes.io/name=chandler", "--prefix", "--tail=20"},
	} {
		if out, err := c.try("", "kubectl", args...); err != nil {
			c.t.Log(err)
		} else {
			c.t.Logf("kubectl %s\n%s", strings.Join(args, " "), out)
		}
	}
}

// step runs a subtest, and gives it a cluster that reports to it.
func (c cluster) step(name string, run func(c cluster)) {
	c.t.Run(name, func(t *testing.T) { run(cluster{user{t, c.kubeconfig}, c.client}) })
}

// command does not end with the test's context, because clean-ups run commands too.
func (u user) command(limit time.Duration, program string, args ...string) (*exec.Cmd, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = projectRoot, time.Second
	// Helm's variables, such as HELM_KUBECONTEXT, could lead it to another cluster.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "HELM_") })
	cmd.Env = append(cmd.Env, "KUBECONFIG="+u.kubeconfig, "KUBERC=off", "CHANDLER_GLOBAL_NAMESPACE="+globalNamespace)
	return cmd, cancel
}

// try returns a command's standard output. Its error holds the standard error.
func (u user) try(stdin, program string, args ...string) (string, error) {
	cmd, cancel := u.command(timeout+time.Minute, program, args...)
	defer cancel()
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (u user) run(program string, args ...string) string {
	u.t.Helper()
	out, err := u.try("", program, args...)
	must(u.t, err)
	return out
}

func (u user) apply(manifest string, args ...string) {
	u.t.Helper()
	_, err := u.try(manifest, "kubectl", append([]string{"apply", "--filename=-"}, args...)...)
	must(u.t, err)
}

// eventually waits until check returns nil.
func (u user) eventually(what string, check func() error) {
	u.t.Helper()
	deadline := time.Now().Add(timeout)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			u.t.Fatalf("waited %s for %s: %v", timeout, what, err)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

func (c cluster) get(namespace, name string, obj client.Object) {
	c.t.Helper()
	must(c.t, c.client.Get(c.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, obj))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
