package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// exposed is a binding "orders" that asks for a Service and is yet to be created, and the objects
// that it makes by default.
type exposed struct {
	*harness.Env
	binding *v1.ServiceBinding
	service *corev1.Service
	ingress *networkingv1.Ingress
}

func newExposed(t *testing.T, endpoints ...string) *exposed {
	e := harness.New(t)
	e.Provision("db")
	x := &exposed{e, e.Binding("orders", "db"), &corev1.Service{ObjectMeta: e.Meta("orders")}, &networkingv1.Ingress{ObjectMeta: e.Meta("orders")}}
	x.binding.Spec.Expose = &v1.Expose{Service: &v1.ExposedService{}}
	x.offer(endpoints...)
	return x
}

// offer sets the endpoints of new bindings, each as "host port port".
func (x *exposed) offer(endpoints ...string) {
	x.Broker.OnBind(func(b *faultybroker.Binding) {
		for _, endpoint := range endpoints {
			words := strings.Fields(endpoint)
			b.Endpoints = append(b.Endpoints, faultybroker.Endpoint{Host: words[0], Ports: words[1:]})
		}
	})
}

func (x *exposed) moveTo(endpoints ...string) {
	x.T.Helper()
	x.offer(endpoints...)
	was := x.binding.Status.ExternalID
	x.Annotate(x.binding, v1.RotateAnnotation, time.Now().Format(time.RFC3339Nano))
	x.WaitFor(x.binding, "a rotation", func() bool { return x.binding.Status.ExternalID != was })
}

func (x *exposed) start() {
	x.T.Helper()
	x.Create(x.binding)
	x.WaitReady(x.binding)
}

func (x *exposed) startWithIngress() {
	x.T.Helper()
	x.binding.Spec.Expose.Ingress = &v1.ExposedIngress{Host: "orders.example.com"}
	x.start()
}

func (x *exposed) slices() []discoveryv1.EndpointSlice {
	x.T.Helper()
	var list discoveryv1.EndpointSliceList
	x.Must(x.Client.List(x.T.Context(), &list, client.InNamespace(x.Namespace)))
	return list.Items
}

// wantRoutes waits until the namespace's Services and slices are just these.
func (x *exposed) wantRoutes(want ...string) {
	x.T.Helper()
	var last []string
	x.Eventually(fmt.Sprintf("%q", want), func() bool {
		var services corev1.ServiceList
		x.Must(x.Client.List(x.T.Context(), &services, client.InNamespace(x.Namespace)))
		var got []string
		for _, s := range services.Items {
			line := strings.TrimSpace(fmt.Sprintf("%s %s %s", s.Name, s.Spec.Type, s.Spec.ExternalName))
			for _, p := range s.Spec.Ports {
				line += fmt.Sprintf(" %s=%d", p.Name, p.Port)
			}
			got = append(got, line)
		}
		for _, s := range x.slices() {
			line := s.Labels[discoveryv1.LabelServiceName] + " ->"
			for _, endpoint := range s.Endpoints {
				line += " " + strings.Join(endpoint.Addresses, " ")
			}
			for _, p := range s.Ports {
				line += fmt.Sprintf(" %s=%d", *p.Name, *p.Port)
			}
			got = append(got, line)
		}
		if !slices.Equal(got, want) && !slices.Equal(got, last) {
			x.T.Logf("saw %q", got)
		}
		last = got
		return slices.Equal(got, want)
	})
}

func (x *exposed) wantServiceName(name string) {
	x.T.Helper()
	if got := x.binding.Status.Service; got == nil || got.Name != name {
		x.T.Fatalf("the status names Service %+v, want %s", got, name)
	}
}

func (x *exposed) wantUsable() {
	x.T.Helper()
	if !condition.IsReady(x.binding.Status.CommonStatus) || x.Credentials(x.binding)["password"] == "" {
		x.T.Errorf("the binding is not usable: %+v", x.binding.Status.Conditions)
	}
}

// theirs creates a Service that is not Chandler's.
func (x *exposed) theirs(name string, labelled bool, finalizers ...string) *corev1.Service {
	x.T.Helper()
	s := &corev1.Service{ObjectMeta: x.Meta(name), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "theirs.test"}}
	if s.Finalizers = finalizers; labelled {
		s.Labels = map[string]string{ownership.Label: "orders"}
	}
	x.Create(s)
	return s
}

func (x *exposed) hold(obj client.Object, finalizers ...string) {
	x.T.Helper()
	x.Edit(obj, func() { obj.SetFinalizers(finalizers) })
}

const (
	exposedAlias = "orders ExternalName db.invalid tcp-5432=5432"
	exposedIP    = "orders ClusterIP tcp-5432=5432"
	exposedSlice = "orders -> 192.0.2.1 tcp-5432=5432"
	exposedHold  = "example.com/hold"
)

func TestExposedServiceKeepsItsNameBetweenHostNamesAndIPAddresses(t *testing.T) {
	x := newExposed(t)
	x.start()
	x.wantServiceName("orders")
	x.wantRoutes(exposedAlias)
	x.Get(x.service)
	uid := x.service.UID

	x.moveTo("192.0.2.1 5432", "192.0.2.2 5432", "192.0.2.3 7000-7001", "2001:db8::1 5432")
	x.wantRoutes("orders ClusterIP tcp-5432=5432 tcp-7000=7000 tcp-7001=7001",
		"orders -> 192.0.2.1 192.0.2.2 tcp-5432=5432", "orders -> 192.0.2.3 tcp-7000=7000 tcp-7001=7001", "orders -> 2001:db8::1 tcp-5432=5432")

	x.moveTo("new.test 6432", "spare.test 6432")
	x.wantRoutes("orders ExternalName new.test tcp-6432=6432")
	x.WaitFor(x.binding, "a warning of the spare host", func() bool {
		return strings.Contains(fmt.Sprint(x.binding.Status.Warnings), "leaves out 1 of the broker's endpoints")
	})
	if x.Get(x.service); x.service.UID != uid {
		t.Error("the Service was replaced")
	}
	x.Remove(x.binding)
	x.wantRoutes()
}

func TestExposedPortsAndIngressFollowTheSpec(t *testing.T) {
	x := newExposed(t, "192.0.2.1 1-65535")
	x.binding.Spec.Expose = &v1.Expose{
		Service: &v1.ExposedService{Ports: []v1.ExposedPort{{Name: "sql", Port: 5432, TargetPort: 31000}}},
		Ingress: &v1.ExposedIngress{Host: "orders.example.com", Port: 8080, ClassName: "nginx", TLSSecretName: "cert"},
	}
	x.start()
	x.wantRoutes("orders ClusterIP sql=5432 tcp-8080=8080", "orders -> 192.0.2.1 sql=31000 tcp-8080=8080")
	x.Get(x.ingress)
	const want = `{"ingressClassName":"nginx","tls":[{"hosts":["orders.example.com"],"secretName":"cert"}],"rules":[{"host":"orders.example.com",` +
		`"http":{"paths":[{"path":"/","pathType":"Prefix","backend":{"service":{"name":"orders","port":{"number":8080}}}}]}}]}`
	if got, err := json.Marshal(x.ingress.Spec); err != nil || string(got) != want {
		t.Errorf("the Ingress is %s, %v", got, err)
	}

	x.moveTo("db.test 1")
	x.WaitStalled(x.binding, condition.AddressUnusable, "cannot send port 5432 to 31000")
	x.wantRoutes("orders ExternalName db.test sql=5432 tcp-8080=8080")
}

func TestExposedDriftIsPutRightAndOthersFieldsAreKept(t *testing.T) {
	x := newExposed(t, "192.0.2.1 5432")
	x.startWithIngress()
	s := x.service
	x.Edit(s, func() {
		s.Labels["team"], s.Annotations["note"], s.Spec.SessionAffinity = "shop", "ours", corev1.ServiceAffinityClientIP
		s.Spec.Ports[0].AppProtocol, s.Spec.Ports[0].Name, s.Spec.Type = new("postgresql"), "other", corev1.ServiceTypeNodePort
	})
	ip, uid := s.Spec.ClusterIP, s.UID
	slice := &x.slices()[0]
	x.Edit(slice, func() { slice.Endpoints[0].Addresses[0] = "192.0.2.99" })
	x.wantRoutes(exposedIP, exposedSlice)
	if x.Get(s); s.Labels["team"] != "shop" || s.Annotations["note"] != "ours" || s.Spec.ClusterIP != ip ||
		s.Spec.SessionAffinity != corev1.ServiceAffinityClientIP || s.Spec.Ports[0].AppProtocol == nil {
		t.Errorf("others' fields were lost: %+v", s)
	}

	x.Edit(s, func() { s.Labels, s.Annotations, s.OwnerReferences = nil, nil, nil })
	x.WaitFor(s, "its marks", func() bool {
		return s.UID == uid && s.Labels[ownership.Label] == "orders" && len(s.OwnerReferences) == 1
	})
	x.Edit(x.ingress, func() {
		x.ingress.Spec.Rules[0].Host, x.ingress.Spec.IngressClassName = "other.example.com", new("theirs")
	})
	x.WaitFor(x.ingress, "its host", func() bool {
		return x.ingress.Spec.Rules[0].Host == "orders.example.com" && x.ingress.Spec.IngressClassName != nil
	})

	x.Delete(s, slice, x.ingress)
	x.wantRoutes(exposedIP, exposedSlice)
	x.WaitFor(x.ingress, "its return", func() bool { return x.ingress.Spec.IngressClassName == nil })
	x.WantCalls(faultybroker.Bind, 1)
}

func TestExposeAdoptsTheOneLiveLabelledServiceAndKeepsIt(t *testing.T) {
	x := newExposed(t)
	x.Delete(x.theirs("dying", true, exposedHold))
	first, second := x.theirs("first", true), x.theirs("second", true)
	x.Create(x.binding)
	x.WaitStalled(x.binding, condition.ExposeConflict, "orders: first, second.")
	x.wantUsable()
	const dying = "dying ExternalName theirs.test"
	x.wantRoutes(dying, "first ExternalName theirs.test", "second ExternalName theirs.test")

	x.Delete(first)
	x.WaitReady(x.binding)
	x.wantServiceName("second")

	// The recorded name wins over a later candidate, and outlasts its Service.
	late := x.theirs("late", true)
	x.Edit(second, func() { second.Spec.ExternalName = "drift.test" })
	const adopted = "second ExternalName db.invalid tcp-5432=5432"
	x.wantRoutes(dying, "late ExternalName theirs.test", adopted)
	x.Delete(late, second)
	x.wantRoutes(dying, adopted)
	x.Remove(x.binding)
	x.wantRoutes(dying)
}

func TestExposeNeverTouchesSomeoneElsesService(t *testing.T) {
	x := newExposed(t, "192.0.2.1 5432")
	taken, other := x.theirs("orders", false), x.theirs("other", false)
	x.Create(x.binding)
	x.WaitStalled(x.binding, condition.ExposeConflict, `Service "orders"`, "is not Chandler's", "spec.expose.service.name")
	x.wantUsable()
	const untouched = "other ExternalName theirs.test"
	x.wantRoutes("orders ExternalName theirs.test", untouched)

	x.Delete(taken)
	x.WaitReady(x.binding)
	x.Edit(x.binding, func() { x.binding.Spec.Expose.Service.Name = "other" })
	x.WaitStalled(x.binding, condition.ExposeConflict, `Service "other"`)
	x.wantServiceName("orders")
	x.wantRoutes(exposedIP, untouched, exposedSlice)

	version := other.ResourceVersion
	x.Remove(x.binding)
	x.wantRoutes(untouched)
	if x.Get(other); other.ResourceVersion != version {
		t.Errorf("their Service was changed: %+v", other)
	}
}

func TestExposeStallsTheSecondBindingThatAsksForAName(t *testing.T) {
	x := newExposed(t)
	x.start()
	rival := x.Binding("rival", "db")
	rival.Spec.Expose = &v1.Expose{Service: &v1.ExposedService{Name: "orders"}}
	x.Create(rival)
	x.WaitStalled(rival, condition.ExposeConflict, `belongs to binding "orders"`)
}

func TestExposedServiceIsReplacedWhenItsNameIsEdited(t *testing.T) {
	x := newExposed(t, "192.0.2.1 5432")
	x.startWithIngress()
	x.Edit(x.binding, func() { x.binding.Spec.Expose.Service.Name = "sales" })
	x.WaitReady(x.binding)
	x.wantServiceName("sales")
	x.wantRoutes("sales ClusterIP tcp-5432=5432", "sales -> 192.0.2.1 tcp-5432=5432")
	if x.Get(x.ingress); x.ingress.Spec.Rules[0].HTTP.Paths[0].Backend.Service.Name != "sales" {
		t.Errorf("the Ingress is %+v", x.ingress.Spec)
	}
}

func TestExposeNamesAServiceForABindingWhoseNameCannotBeOne(t *testing.T) {
	x := newExposed(t, "192.0.2.1 5432")
	x.binding.Name = "1." + strings.Repeat("long", 60)
	x.startWithIngress()
	name := x.binding.Status.Service.Name
	x.Delete(&corev1.Service{ObjectMeta: x.Meta(name)})
	x.wantRoutes(name+" ClusterIP tcp-5432=5432", name+" -> 192.0.2.1 tcp-5432=5432")
}

func TestExposeReportsAnUnusableAddressAndKeepsTheLastGoodOne(t *testing.T) {
	x := newExposed(t, "192.0.2.1 5432")
	x.start()
	x.moveTo("127.0.0.1 5432")
	x.WaitStalled(x.binding, condition.AddressUnusable, "a loopback address, 127.0.0.1")
	x.wantUsable()
	x.wantRoutes(exposedIP, exposedSlice)
}

func TestExposeReportsIPv6AddressesInAnIPv4Cluster(t *testing.T) {
	x := newExposed(t, "2001:db8::1 5432")
	x.Create(x.binding)
	x.WaitStalled(x.binding, condition.AddressUnusable, "only IPv6 addresses", "only IPv4")
	x.wantUsable()
}

func TestExposedServiceOutlivesAnIngressThatIsHeld(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*exposed){
		"deleted":      func(x *exposed) { x.Delete(x.binding) },
		"switched off": func(x *exposed) { x.Edit(x.binding, func() { x.binding.Spec.Expose = nil }) },
	} {
		t.Run(name, func(t *testing.T) {
			x := newExposed(t, "192.0.2.1 5432")
			x.startWithIngress()
			x.hold(x.ingress, exposedHold)
			end(x)
			x.WaitReconciling(x.binding, condition.CleaningUp, `Ingress "orders"`)
			if x.Get(x.ingress); x.ingress.DeletionTimestamp == nil {
				t.Error("the Ingress was not deleted")
			}
			x.wantRoutes(exposedIP, exposedSlice)

			x.hold(x.ingress)
			x.wantRoutes()
			if name == "deleted" {
				x.WaitGone(x.binding)
				return
			}
			x.WaitReady(x.binding)
			if x.wantUsable(); x.binding.Status.Service != nil || len(x.binding.Status.Exposed) > 0 {
				t.Errorf("the status still has %+v", x.binding.Status.ExposeStatus)
			}
		})
	}
}

func TestExposeRemovesJustThePartThatIsSwitchedOff(t *testing.T) {
	x := newExposed(t)
	x.startWithIngress()
	x.Get(x.service)
	version := x.service.ResourceVersion
	x.Edit(x.binding, func() { x.binding.Spec.Expose.Ingress = nil })
	x.WaitReady(x.binding)
	if x.Get(x.service); x.Exists(x.ingress) || x.service.ResourceVersion != version {
		t.Errorf("want the Ingress gone and the Service untouched; the status has %+v", x.binding.Status.Exposed)
	}
}

func TestExposedPartsStayWithNoOwnerUnderRetain(t *testing.T) {
	t.Parallel()
	for name, stalled := range map[string]bool{"settled": false, "stalled": true} {
		t.Run(name, func(t *testing.T) {
			x := newExposed(t, "192.0.2.1 5432")
			x.startWithIngress()
			if stalled { // A stalled part is left alone, so the deletion itself must cut it loose.
				x.moveTo("127.0.0.1 5432")
			}
			x.Edit(x.binding, func() { x.binding.Spec.DeletionPolicy = v1.DeletionPolicyRetain })
			x.WaitFor(x.binding, "the edit", func() bool { return x.binding.Status.ObservedGeneration == x.binding.Generation })
			x.Remove(x.binding)
			x.wantRoutes(exposedIP, exposedSlice)
			for _, obj := range []client.Object{x.service, x.ingress, &x.slices()[0]} {
				if x.Get(obj); len(obj.GetOwnerReferences()) > 0 {
					t.Errorf("the %T has the owners %v", obj, obj.GetOwnerReferences())
				}
			}
		})
	}
}

func TestExposeRefusesABadSpecWhenItIsApplied(t *testing.T) {
	e := harness.New(t)
	const head = "{apiVersion: chandler.dev/v1, kind: ServiceBinding, metadata: {name: b}, spec: {instanceRef: {name: db}, expose: "
	for expose, want := range map[string]string{
		"{ingress: {host: a.test}}":                                    "needs the Service",
		"{serviceMonitor: {}}":                                         "needs the Service",
		"{service: {name: 1.db}}":                                      "start with a letter",
		"{service: {ports: [{port: 70000}]}}":                          "65535",
		"{service: {ports: [{port: 1}, {port: 1}]}}":                   "Duplicate",
		"{service: {ports: [{name: a, port: 1}, {name: a, port: 2}]}}": "the same name",
		"{service: {}, ingress: {host: 'https://a.test'}}":             "no scheme",
		"{service: {}, ingress: {host: 192.0.2.1}}":                    "host name",
		"{service: {}, serviceMonitor: {path: metrics}}":               "start with a slash",
	} {
		e.Apply("---\n" + head + expose + "}}").Fails(want)
	}
	e.Apply("---\n" + head + `{service: {ports: []}, ingress: {host: a.test, tlsSecretName: ""}, serviceMonitor: {}}}}`).OK()
}
