package packaging

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/harness"
	"github.com/chandler-catalog/chandler/test/postgresserver"
)

// A site runs the chart's PostgreSQL brokers on a cluster with no node. It stands in for the Deployment controller, the kubelet and
// the Services: it runs the real binary with each pod's files and variables, and the controller reaches it through a proxy.
type site struct {
	*harness.Env
	server *postgresserver.Server

	mu sync.Mutex
	// services is keyed by HOST:PORT.
	services map[string]endpoints
}

// The endpoints of a Service. As on the slowest node, a pod that was replaced gets every connection until its preStop sleep ends.
type endpoints struct {
	current, replaced string
	replacedUntil     time.Time
}

func newSite(t *testing.T) *site {
	server := postgresserver.Shared(t)
	s := &site{Env: emptyCluster(t), server: server, services: map[string]endpoints{}}
	s.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: harness.SystemNamespace}})
	return s
}

// admins keeps apart the brokers of all tests, which share one server.
var admins atomic.Int32

// newAdmin makes a role for a broker, and returns the flag that gives it to the broker at this path of the values.
func (s *site) newAdmin(path string) string {
	const password = harness.SecretPrefix + "admin"
	role := fmt.Sprint("admin", admins.Add(1))
	conn, err := pgx.Connect(s.T.Context(), s.server.SuperURI("postgres"))
	s.Must(err)
	defer conn.Close(context.Background())
	_, err = conn.Exec(s.T.Context(), "CREATE ROLE "+role+" LOGIN CREATEDB CREATEROLE PASSWORD '"+password+"'")
	s.Must(err)
	s.Create(&corev1.Secret{ObjectMeta: system(role), StringData: map[string]string{"dsn": s.server.URI(role, password, "postgres")}})
	return fmt.Sprintf("--set=%[1]s.enabled=true,%[1]s.dsnSecret=%[2]s,%[1]s.stateDatabase=%[2]s", path, role)
}

func (s *site) startController() {
	proxy := httptest.NewServer(http.HandlerFunc(s.tunnel))
	s.T.Cleanup(proxy.Close)
	awaitTypes(s.Env)
	args := slices.Concat(podSpec(s.Env).Containers[0].Args,
		[]string{"--kubeconfig", s.ControllerKubeconfig(s.T), "--metrics-bind-address=0", "--health-probe-bind-address=0"})
	s.StartProcess(s.T, `"msg":"starting"`, []string{"HTTPS_PROXY=" + proxy.URL, "POD_NAMESPACE=" + harness.SystemNamespace}, harness.Binary(s.T), args...)
	s.reportPods("chandler", 0)
}

// tunnel answers a CONNECT for a Service that has a pod, and refuses all else.
func (s *site) tunnel(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	service, found := s.services[r.Host]
	s.mu.Unlock()
	if !found {
		http.Error(w, "the Service has no pod", http.StatusBadGateway)
		return
	}
	address := service.current
	if time.Now().Before(service.replacedUntil) {
		address = service.replaced
	}
	pod, err := new(net.Dialer).DialContext(r.Context(), "tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer pod.Close()
	caller, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer caller.Close()
	// A failure shows at either end of the tunnel.
	_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(pod, caller)
		_ = pod.Close()
	}()
	_, _ = io.Copy(caller, pod)
}

func (s *site) deployment(name string) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: system(name)}
	s.Get(d)
	return d
}

// roll replaces a broker's pod with one of the Deployment's current template.
func (s *site) roll(name string) {
	template := s.deployment(name).Spec.Template
	s.reportPods(name, 1)
	sleep := time.Duration(template.Spec.Containers[0].Lifecycle.PreStop.Sleep.Seconds) * time.Second
	s.route(name, s.startBrokerPod(template), sleep)
	s.reportPods(name, 0)
}

// restart starts the first broker's pod from the template that it was made with, and with today's Secrets and ConfigMaps.
func (s *site) restart(template corev1.PodTemplateSpec) {
	s.route(brokerName, s.startBrokerPod(template), 0)
}

func (s *site) route(name, address string, drain time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	host := name + "." + harness.SystemNamespace + ".svc:443"
	next := endpoints{current: address}
	if old, found := s.services[host]; found {
		next.replaced, next.replacedUntil = old.current, time.Now().Add(drain)
	}
	s.services[host] = next
}

// reportPods writes the status of a Deployment whose new pods are all available, beside this many old ones.
func (s *site) reportPods(name string, old int32) {
	s.Must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		d := s.deployment(name)
		all := *d.Spec.Replicas + old
		d.Status = appsv1.DeploymentStatus{
			ObservedGeneration: d.Generation, UpdatedReplicas: *d.Spec.Replicas, Replicas: all, ReadyReplicas: all, AvailableReplicas: all,
			Conditions: []appsv1.DeploymentCondition{
				{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue},
				{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"},
			},
		}
		return s.Client.Status().Update(s.T.Context(), d)
	}))
}

// startBrokerPod returns the address at which the pod serves.
func (s *site) startBrokerPod(pod corev1.PodTemplateSpec) string {
	container, root, address := pod.Spec.Containers[0], s.T.TempDir(), harness.Address(s.T)
	for _, mount := range container.VolumeMounts {
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		s.Must(os.MkdirAll(filepath.Join(root, mount.MountPath), 0o700))
		for name, content := range s.filesOf(pod, volume) {
			s.Must(os.WriteFile(filepath.Join(root, mount.MountPath, name), content, 0o600))
		}
	}
	var env, args []string
	for _, variable := range container.Env {
		ref := variable.ValueFrom.SecretKeyRef
		env = append(env, variable.Name+"="+string(s.secretData(system(ref.Name))[ref.Key]))
	}
	for _, arg := range container.Args {
		args = append(args, strings.Replace(arg, "=/etc/", "="+root+"/etc/", 1))
	}
	s.StartProcess(s.T, `"Serving"`, env, harness.Binary(s.T), append(args, "--listen", address)...)
	return address
}

func (s *site) filesOf(pod corev1.PodTemplateSpec, volume corev1.Volume) map[string][]byte {
	files := map[string][]byte{}
	switch {
	case volume.Secret != nil:
		return s.secretData(system(volume.Secret.SecretName))
	case volume.ConfigMap != nil:
		config := &corev1.ConfigMap{ObjectMeta: system(volume.ConfigMap.Name)}
		s.Get(config)
		for name, content := range config.Data {
			files[name] = []byte(content)
		}
	default:
		for _, item := range volume.DownwardAPI.Items {
			key := strings.TrimSuffix(strings.TrimPrefix(item.FieldRef.FieldPath, "metadata.annotations['"), "']")
			files[item.Path] = []byte(pod.Annotations[key])
		}
	}
	return files
}

func (s *site) secretData(name metav1.ObjectMeta) map[string][]byte {
	secret := &corev1.Secret{ObjectMeta: name}
	s.Get(secret)
	return secret.Data
}

func (s *site) plansOf(broker *v1.ServiceBroker) (names []string) {
	for _, plan := range s.Plans(broker) {
		names = append(names, plan.Spec.Name)
	}
	slices.Sort(names)
	return names
}

func (s *site) awaitPlans(broker *v1.ServiceBroker, want ...string) {
	s.T.Helper()
	s.Eventually(fmt.Sprint("the plans ", want), func() bool { return slices.Equal(s.plansOf(broker), want) })
}

// order returns the credentials of a new database.
func (s *site) order(name, class, plan string) map[string]string {
	s.T.Helper()
	instance := s.Instance(name)
	instance.Spec.Class, instance.Spec.Plan = class, plan
	s.Create(instance)
	return s.Credentials(s.Bind(name, name))
}

// plansFlag returns the flag that gives the broker at this path of the values these plans.
func plansFlag(path string, names ...string) string {
	var plans []string
	for _, name := range names {
		plans = append(plans, fmt.Sprintf(`{"name": %q, "connectionLimit": 3}`, name))
	}
	return "--set-json=" + path + ".config.plans=[" + strings.Join(plans, ",") + "]"
}
