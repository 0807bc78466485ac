// Package packaging installs Chandler in each of the ways that a platform team would.
package packaging

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) {
	// More control planes at once would starve each other, and the suites that run beside this one.
	harness.Parallelism = 3
	harness.Main(m)
}

var (
	chart      = harness.ProjectFile("charts/chandler")
	helmScript = harness.ProjectFile("hack/helm.sh")
)

// provideHelm has no deadline, since the first run on a machine may have to build helm.
var provideHelm = sync.OnceValue(func() error {
	if out, err := exec.CommandContext(context.Background(), helmScript, "version").CombinedOutput(); err != nil {
		return fmt.Errorf("providing helm: %w\n%s", err, out)
	}
	return nil
})

func helm(e *harness.Env, args ...string) harness.Result {
	e.T.Helper()
	e.Must(provideHelm())
	return e.Run("", helmScript, append([]string{"--namespace", harness.SystemNamespace}, args...)...)
}

// emptyCluster returns a cluster of the test's own, on which the harness installs nothing.
func emptyCluster(t *testing.T) *harness.Env {
	t.Parallel()
	c := harness.StartCluster(t)
	c.Installed = true
	return c.Unregistered(t)
}

// chartWith returns a copy of the chart in which these files are replaced.
func chartWith(e *harness.Env, files map[string]string) string {
	folder := e.T.TempDir()
	e.Must(os.CopyFS(folder, os.DirFS(chart)))
	for name, content := range files {
		path := filepath.Join(folder, name)
		e.Must(os.MkdirAll(filepath.Dir(path), 0o700))
		e.Must(os.WriteFile(path, []byte(content), 0o600))
	}
	return folder
}

func system(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: harness.SystemNamespace, Name: name}
}

func inGlobal(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: harness.GlobalNamespace, Name: name}
}

// plainManifests returns the path of the file for the cluster's version.
func plainManifests(e *harness.Env) string {
	if strings.Contains(e.Kubectl("api-resources", "--api-group", "admissionregistration.k8s.io").OK(), "MutatingAdmissionPolicy") {
		return harness.ProjectFile("config/install-1.36.yaml")
	}
	return harness.ProjectFile("config/install.yaml")
}

func podSpec(e *harness.Env) corev1.PodSpec { return podSpecOf(e, "chandler") }

func podSpecOf(e *harness.Env, name string) corev1.PodSpec {
	deployment := &appsv1.Deployment{ObjectMeta: system(name)}
	e.Get(deployment)
	return deployment.Spec.Template.Spec
}

// startPod stands in for the kubelet: it runs the binary with the Deployment's arguments and account.
func startPod(e *harness.Env, flags ...string) *harness.Controller {
	e.T.Helper()
	args := podSpec(e).Containers[0].Args
	if args[0] != "controller" {
		e.T.Fatalf("the pod's arguments are %q", args)
	}
	awaitTypes(e)
	return e.StartController(e.T, append(args[1:], flags...)...)
}

// awaitTypes outlasts the 503 that the mutating policy answers until the API server has read the schemas of new types.
func awaitTypes(e *harness.Env) {
	e.T.Helper()
	e.Eventually("the types to be writable", func() bool {
		return e.Client.Create(e.T.Context(), e.Instance("probe"), client.DryRunAll) == nil &&
			e.Client.Create(e.T.Context(), e.Binding("probe", "probe"), client.DryRunAll) == nil
	})
}

// wantRestrictedPod asks the API server, in a namespace that must be enforcing the restricted profile.
func wantRestrictedPod(e *harness.Env) {
	e.T.Helper()
	lax := podSpec(e)
	lax.SecurityContext = nil
	e.Eventually("the refusal of a pod with no security context", func() bool {
		return e.Client.Create(e.T.Context(), &corev1.Pod{ObjectMeta: system("lax"), Spec: lax}, client.DryRunAll) != nil
	})
	e.Must(e.Client.Create(e.T.Context(), &corev1.Pod{ObjectMeta: system("chandler"), Spec: podSpec(e)}, client.DryRunAll))
}
