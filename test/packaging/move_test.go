package packaging

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/chandler-catalog/chandler/internal/store/fingerprintkey"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A side is one of the two clusters of a move.
type side struct {
	*harness.Env
	// pod is the running controller, or nil.
	pod *harness.Controller
}

// scale stands in for the kubelet: it starts or stops the controller, as its Deployment asks.
func (s *side) scale() {
	deployment := &appsv1.Deployment{ObjectMeta: system("chandler")}
	switch wanted := s.Exists(deployment) && *deployment.Spec.Replicas > 0; {
	case wanted && s.pod == nil:
		s.pod = startPod(s.Env)
	case !wanted && s.pod != nil:
		s.pod.Stop(s.T)
		s.pod = nil
	}
}

// follow runs the commands of a block of the manual.
func (s *side) follow(block, team string, backup *veleroBackup) {
	values := filepath.Join(s.T.TempDir(), "values.yaml")
	s.Must(os.WriteFile(values, []byte("logLevel: debug\n"), 0o600))
	block = strings.NewReplacer("\\\n", "", "charts/chandler", chart, "values.yaml", values, ",shop", ","+team).Replace(block)
	for line := range strings.Lines(block) {
		switch words := strings.Fields(line); words[0] {
		case "helm":
			helm(s.Env, words[1:]...).OK()
		case "kubectl":
			s.Kubectl(words[1:]...).OK()
		case "chandler":
			s.Chandler(words[1:]...).OK()
		case "sleep":
			pause, err := time.ParseDuration(words[1] + "s")
			s.Must(err)
			time.Sleep(pause)
		case "velero":
			backup.run(s.Env, words[1:])
		default:
			s.T.Fatalf("the manual has the command %q", line)
		}
		s.scale()
	}
}

func TestTheManualsMoveToANewClusterKeepsEveryServiceAndTheFingerprintKey(t *testing.T) {
	old := &side{Env: emptyCluster(t)}
	page, err := os.ReadFile(harness.ProjectFile("docs/backup-and-restore.md"))
	old.Must(err)
	_, section, _ := strings.Cut(string(page), "## Moving to a new cluster")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, 2)

	helm(old.Env, "install", "chandler", chart, "--create-namespace").OK()
	old.Kubectl("wait", "crd", "--all", "--for", "condition=Established").OK()
	old.scale()
	old.Register(old.Broker)
	instance, binding := old.Provision("orders"), old.Bind("orders", "orders")
	credentials := old.Credentials(binding)
	key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: harness.GlobalNamespace, Name: fingerprintkey.SecretName}}
	old.Get(key)

	var backup veleroBackup
	old.follow(blocks[0][1], old.Namespace, &backup)
	if old.pod != nil {
		t.Fatal("the old controller still runs")
	}

	cluster := harness.StartCluster(t)
	cluster.Installed = true
	next := &side{Env: &harness.Env{Cluster: cluster, T: t, Namespace: old.Namespace, Broker: old.Broker}}
	next.follow(blocks[1][1], old.Namespace, &backup)
	next.WaitReady(instance, binding)
	restoredKey := key.DeepCopy()
	next.Get(restoredKey)
	if !cmp.Equal(key.Data, restoredKey.Data) || !cmp.Equal(credentials, next.Credentials(binding)) {
		t.Error("the fingerprint key or the credentials changed")
	}
	for kind, n := range map[faultybroker.Kind]int{faultybroker.Provision: 1, faultybroker.Bind: 1, faultybroker.Unbind: 0} {
		next.WantCalls(kind, n)
	}
	clusterID := next.Kubectl("get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}").OK()
	if update := next.WantCalls(faultybroker.Update, 1)[0].Request; update.Parameters != nil || !strings.Contains(string(update.Context), clusterID) {
		t.Errorf("want an update with only the new cluster's id, got %+v", update)
	}

	// The new cluster now manages the service.
	next.Remove(binding, instance)
	if live := old.Broker.LiveInstances(); len(live) > 0 {
		t.Errorf("the broker still has %v", live)
	}
}
