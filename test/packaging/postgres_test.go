package packaging

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/brokers/postgres"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestTheFirstInstallRegistersThePostgresBroker(t *testing.T) {
	e := emptyCluster(t)
	const enabled = "--set=postgres.enabled=true,postgres.dsnSecret=server"
	broker := &v1.ServiceBroker{ObjectMeta: inGlobal("postgres")}
	deployment := &appsv1.Deployment{ObjectMeta: system("chandler-postgres")}

	helm(e, "install", "chandler", chart, "--create-namespace", enabled).OK()
	e.Get(broker)
	e.Get(deployment)
	uid, pod := broker.UID, *deployment.Spec.Template.DeepCopy()
	e.Kubectl("label", "namespace", harness.SystemNamespace, "pod-security.kubernetes.io/enforce=restricted").OK()
	e.Must(client.IgnoreAlreadyExists(e.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: system("default")})))
	e.Must(e.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: system("broker"), Spec: pod.Spec}, client.DryRunAll))
	service := &corev1.Service{ObjectMeta: system("chandler-postgres")}
	if e.Get(service); !cmp.Equal(service.Spec.Selector, deployment.Spec.Selector.MatchLabels) {
		t.Errorf("the Service selects %v", service.Spec.Selector)
	}
	// The binary knows the pod's flags, and gets as far as asking for its login.
	e.Run("", "env", append([]string{"-i", harness.Binary(t)}, pod.Spec.Containers[0].Args...)...).Fails("CHANDLER_BROKER_PASSWORD")

	// The controller holds the pod's login, and trusts its certificate at the registered address.
	own, shared := &corev1.Secret{ObjectMeta: system(pod.Spec.Volumes[1].Secret.SecretName)}, &corev1.Secret{ObjectMeta: inGlobal(broker.Spec.Auth.Basic.SecretRef.Name)}
	e.Get(own)
	e.Get(shared)
	if len(own.Data["password"]) < 32 || !cmp.Equal(own.Data["password"], shared.Data["password"]) || shared.Data["tls.key"] != nil || broker.Spec.TLS.CASecretRef.Name != shared.Name {
		t.Error("the controller's Secret does not match the broker's, or holds its key")
	}
	pair, err := tls.X509KeyPair(own.Data["tls.crt"], own.Data["tls.key"])
	e.Must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(shared.Data["ca.crt"])
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: strings.TrimPrefix(broker.Spec.URL, "https://")})
	e.Must(err)

	before := own.Data
	helm(e, "upgrade", "chandler", chart, enabled, "--set-json",
		`postgres.offers=[{"maxInstances": 3}],postgres.config={"server": {"port": 6432}, "plans": [{"name": "one", "connectionLimit": 5}]}`).OK()
	for _, obj := range []client.Object{broker, own, deployment} {
		e.Get(obj)
	}
	if broker.UID != uid || len(broker.Spec.Offers) != 1 || !cmp.Equal(before, own.Data) {
		t.Errorf("the upgrade replaced the broker or its secrets, or left its offers at %v", broker.Spec.Offers)
	}
	config := deployment.Spec.Template.Annotations["chandler.dev/config"]
	if _, err := postgres.ParseConfig([]byte(config)); err != nil || !strings.Contains(config, "name: one") {
		t.Errorf("the pods do not get the configuration %q: %v", config, err)
	}

	helm(e, "uninstall", "chandler").OK()
	e.WaitGone(deployment, own)
	wantUntouched(e, broker, shared)

	template := func(values string) harness.Result {
		return helm(e, "template", "chandler", chart, "--kube-version", "1.34", "--set", values)
	}
	template("postgres.enabled=true").Fails("postgres.dsnSecret")
	if out := template("postgres.enabled=true,postgres.dsnSecret=a,postgres.loginSecret=login,postgres.tlsSecret=tls").OK(); strings.Contains(out, "\nkind: Secret\n") ||
		!strings.Contains(out, `secretRef: {name: "login"}`) || !strings.Contains(out, `secretName: "tls"`) {
		t.Errorf("the chart does not use the Secrets that it is given:\n%s", out)
	}
}
