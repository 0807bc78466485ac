package library

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler"
	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/store/fingerprintkey"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// monitorType is like an older ServiceMonitor type, which drops the fields that it does not know.
const monitorType = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              selector: {type: object, x-kubernetes-preserve-unknown-fields: true}
              endpoints: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

var (
	exposeVerbs = []string{"get", "list", "watch", "create", "update", "delete"}
	exposePaths = regexp.MustCompile(`/namespaces/([^/]+)/(services|endpointslices|ingresses|servicemonitors)\b`)
)

// exposeRequests notes the requests for the kinds in spec.expose in one namespace.
type exposeRequests struct {
	namespace string

	mu   sync.Mutex
	seen []string
}

func (r *exposeRequests) take() (seen []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, r.seen = r.seen, nil
	return seen
}

type notingTransport struct {
	http.RoundTripper
	requests *exposeRequests
}

func (n notingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if match := exposePaths.FindStringSubmatch(req.URL.Path); match != nil && match[1] == n.requests.namespace {
		n.requests.mu.Lock()
		n.requests.seen = append(n.requests.seen, req.Method+" "+req.URL.Path)
		n.requests.mu.Unlock()
	}
	return n.RoundTripper.RoundTrip(req)
}

// confined is a controller under RBAC, with an instance "db" at an IP address.
type confined struct {
	*harness.Env
	embedded
	role       *rbacv1.ClusterRole
	access     *rest.Config
	requests   exposeRequests
	reconciles atomic.Int64
}

// startConfined grants the rules that spec.expose needs, but none for Ingresses.
func startConfined(t *testing.T) *confined {
	e := harness.Bare(t).Unregistered(t)
	rule := func(group string, verbs []string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: verbs}
	}
	all, name := []string{"*"}, metav1.ObjectMeta{Name: e.Namespace}
	x := &confined{Env: e, role: &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"chandler.dev", "apps", "events.k8s.io", "apiextensions.k8s.io"}, Resources: all, Verbs: all},
		rule("", all, "secrets", "configmaps", "namespaces", "events"),
		rule("coordination.k8s.io", []string{"get", "create", "update"}, "leases"),
		rule("", exposeVerbs, "services"),
		rule("discovery.k8s.io", exposeVerbs, "endpointslices"),
		rule("monitoring.coreos.com", exposeVerbs, "servicemonitors"),
	}}}
	x.Create(x.role, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name.Name}},
	})
	x.Kubectl("get", "namespaces", "--as", name.Name).OK()
	x.access, x.requests.namespace = rest.CopyConfig(e.Config), e.Namespace
	x.access.Impersonate.UserName = name.Name
	x.access.Wrap(func(next http.RoundTripper) http.RoundTripper { return notingTransport{next, &x.requests} })
	x.run(t)
	x.Register(x.Broker)
	x.Broker.OnBind(func(b *faultybroker.Binding) {
		b.Endpoints = []faultybroker.Endpoint{{Host: "192.0.2.1", Ports: []string{"5432"}}}
	})
	x.Provision("db")
	return x
}

func (x *confined) run(t *testing.T) {
	count := func(b control.Binding) control.Function {
		if b.Object.Namespace == x.Namespace {
			x.reconciles.Add(1)
		}
		return nil
	}
	x.embedded = startAs(t, x.Cluster, x.access, chandler.Options{Controls: []control.Factory{count}})
}

func (x *confined) grantIngresses(verbs ...string) {
	x.T.Helper()
	x.Edit(x.role, func() {
		x.role.Rules = append(x.role.Rules, rbacv1.PolicyRule{APIGroups: []string{"networking.k8s.io"}, Resources: []string{"ingresses"}, Verbs: verbs})
	})
}

func (x *confined) expose(name string, expose v1.Expose) *v1.ServiceBinding {
	x.T.Helper()
	b := x.Binding(name, "db")
	expose.Service, b.Spec.Expose = &v1.ExposedService{}, &expose
	x.Create(b)
	return b
}

func (x *confined) wantServed(b *v1.ServiceBinding) {
	x.T.Helper()
	if !condition.IsReady(b.Status.CommonStatus) || x.Credentials(b)["password"] == "" || !x.Exists(&corev1.Service{ObjectMeta: x.Meta(b.Name)}) {
		x.T.Fatalf("want it ready, with a Secret and a Service; got %+v", b.Status)
	}
}

func (x *confined) monitor(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "monitoring.coreos.com/v1", "kind": "ServiceMonitor", "metadata": map[string]any{"namespace": x.Namespace, "name": name},
	}}
}

func TestAMissingRightOrTypeCostsOnlyItsOwnPart(t *testing.T) {
	x := startConfined(t)
	x.KubectlWith(monitorType, "delete", "--ignore-not-found", "-f", "-").OK()
	both := v1.Expose{Ingress: &v1.ExposedIngress{Host: "orders.example.com"}, ServiceMonitor: &v1.ExposedServiceMonitor{Port: 9187}}
	b, brief := x.expose("orders", both), x.expose("brief", both)
	const noType = "has no type servicemonitors.monitoring.coreos.com"
	for _, each := range []*v1.ServiceBinding{b, brief} {
		x.WaitStalled(each, condition.ExposeRefused, "may not list and watch ingresses", noType)
		x.wantServed(each)
	}
	x.Remove(brief)

	x.grantIngresses("get", "list", "watch")
	x.WaitStalled(b, condition.ExposeRefused, `cannot create resource "ingresses"`)
	x.wantServed(b)
	x.grantIngresses(exposeVerbs...)
	x.WaitStalled(b, condition.TypeNotInstalled, noType)
	x.Get(&networkingv1.Ingress{ObjectMeta: x.Meta("orders")})

	for range 2 { // The type arrives, goes, and comes back.
		x.Apply(monitorType).OK()
		x.WaitReady(b)
		monitor := x.monitor("orders")
		x.Get(monitor)
		const want = "map[endpoints:[map[path:/metrics port:tcp-9187]] selector:map[matchLabels:map[chandler.dev/binding:orders]]]"
		if got := fmt.Sprint(monitor.Object["spec"]); got != want {
			t.Errorf("the ServiceMonitor is %s", got)
		}
		x.KubectlWith(monitorType, "delete", "-f", "-").OK()
		x.WaitStalled(b, condition.TypeNotInstalled, noType)
		x.wantServed(b)
	}
	x.Remove(b)
	if x.Exists(&corev1.Service{ObjectMeta: x.Meta("orders")}) {
		t.Error("the Service was left behind")
	}

	t.Log("Credentials stay ready while their parameters cannot be read.")
	source, reader := x.ConfigMap("source", "json", "{}"), x.Binding("reader", "db")
	reader.Spec.ParametersFrom = []v1.ParameterSource{{ConfigMapKeyRef: harness.Key("source", "json")}}
	x.Create(source, reader)
	x.WaitReady(reader)
	x.Edit(x.role, func() { x.role.Rules[1].Verbs = []string{"list", "watch"} })
	x.WaitFor(reader, "a failed read", func() bool {
		x.Retry(source) // Any change wakes the binding, and the authorizer may not yet have seen the role's.
		return harness.Condition(reader, v1.ConditionReconciling).Reason == string(condition.WriteFailed)
	})
	if !condition.IsReady(reader.Status.CommonStatus) {
		t.Errorf("it is no longer ready: %+v", reader.Status.Conditions)
	}
}

func TestExposedPartsOverTheirLife(t *testing.T) {
	x := startConfined(t)
	x.grantIngresses(exposeVerbs...)
	x.Apply(monitorType).OK()
	all := v1.Expose{Ingress: &v1.ExposedIngress{Host: "orders.example.com"}, ServiceMonitor: &v1.ExposedServiceMonitor{}}

	x.Remove(x.Bind("plain", "db"))
	if seen := x.requests.take(); len(seen) > 0 {
		t.Errorf("a binding without spec.expose cost %q", seen)
	}

	b := x.expose("orders", all)
	x.WaitReady(b)
	x.stop()
	x.requests.take()
	before, version := x.reconciles.Load(), b.ResourceVersion
	x.run(t)
	x.Eventually("a reconcile", func() bool { return x.reconciles.Load() > before })
	if x.Get(b); b.ResourceVersion != version {
		t.Errorf("a restart changed a settled binding: %+v", b.Status)
	}
	x.Edit(b, func() { b.Spec.Rotation = &v1.Rotation{} })
	x.WaitReady(b)
	if seen := x.requests.take(); len(seen) > 0 {
		t.Errorf("a settled binding cost %q", seen)
	}

	monitor := x.monitor("orders")
	x.Edit(monitor, func() {
		monitor.SetFinalizers([]string{"example.com/hold"})
		x.Must(unstructured.SetNestedSlice(monitor.Object, []any{map[string]any{"port": "wrong", "interval": "5s"}}, "spec", "endpoints"))
	})
	x.WaitFor(monitor, "its port back, and their interval kept", func() bool {
		return strings.Contains(fmt.Sprint(monitor.Object["spec"]), "interval:5s path:/metrics port:tcp-5432")
	})
	service := &corev1.Service{ObjectMeta: x.Meta("orders")}
	x.Delete(b)
	x.WaitReconciling(b, condition.CleaningUp, `ServiceMonitor "orders"`)
	x.Get(service)
	x.Edit(monitor, func() { monitor.SetFinalizers(nil) })
	x.WaitGone(b, service)

	kept := x.expose("kept", all)
	x.WaitReady(kept)
	x.stop()
	x.Edit(kept, func() { kept.Spec.DeletionPolicy = v1.DeletionPolicyRetain })
	x.Delete(kept)
	x.run(t)
	x.WaitGone(kept)
	for _, obj := range []client.Object{x.monitor("kept"), &corev1.Service{ObjectMeta: x.Meta("kept")}, &networkingv1.Ingress{ObjectMeta: x.Meta("kept")}} {
		if x.Get(obj); len(obj.GetOwnerReferences()) > 0 {
			t.Errorf("the retained %T has the owners %v", obj, obj.GetOwnerReferences())
		}
	}

	b = x.expose("named", v1.Expose{ServiceMonitor: all.ServiceMonitor})
	x.WaitReady(b)
	x.Broker.OnBind(nil)
	x.Annotate(b, v1.RotateAnnotation, "now")
	x.WaitStalled(b, condition.AddressUnusable, "the broker gives a host name")
	x.wantServed(b)
}

func TestAReplyThatThisControllerDidNotSealLeavesTheSliceAlone(t *testing.T) {
	x := startConfined(t)
	b := x.expose("orders", v1.Expose{})
	x.WaitReady(b)
	wantSlice := func(ip string) {
		t.Helper()
		var list discoveryv1.EndpointSliceList
		x.Must(x.Client.List(t.Context(), &list, client.InNamespace(x.Namespace)))
		if len(list.Items) != 1 || !slices.Equal(list.Items[0].Endpoints[0].Addresses, []string{ip}) {
			t.Fatalf("want one slice for %s, got %+v", ip, list.Items)
		}
	}

	// With a new key, the edit cannot be told from a reply that was sealed in another cluster.
	x.stop()
	x.Delete(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: harness.GlobalNamespace, Name: fingerprintkey.SecretName}})
	var private corev1.SecretList
	x.Must(x.Client.List(t.Context(), &private, client.InNamespace(x.Namespace), client.MatchingFields{"type": "chandler.dev/replies"}))
	secret := &private.Items[0]
	x.Edit(secret, func() {
		for key, value := range secret.Data {
			secret.Data[key] = bytes.ReplaceAll(value, []byte("192.0.2.1"), []byte("192.0.2.66"))
		}
	})
	x.run(t)
	x.WaitStalled(b, condition.AddressUntrusted, "chandler rotate binding orders")
	x.wantServed(b)
	wantSlice("192.0.2.1")

	x.Broker.OnBind(func(b *faultybroker.Binding) {
		b.Endpoints = []faultybroker.Endpoint{{Host: "192.0.2.2", Ports: []string{"5432"}}}
	})
	x.Annotate(b, v1.RotateAnnotation, "now")
	x.WaitReady(b)
	wantSlice("192.0.2.2")
}
