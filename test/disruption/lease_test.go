package disruption

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/broker"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/internal/naming"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const (
	podLease    = harness.SystemNamespace + "/chandler"
	laptopLease = harness.GlobalNamespace + "/chandler"
)

func TestLeases(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	run := func(name string, test func(*harness.Env)) {
		t.Run(name, func(t *testing.T) { test(c.Unregistered(t)) })
	}
	// The first two need a cluster with no broker, and the last two take parts of the cluster away.
	run("a controller outside the cluster waits for the chart's, with no broker yet", laptopBesidePod)
	run("of two that could not see each other, one stands down", twoStrangers)
	run("a second controller with default flags waits and takes over", secondReplica)
	run("a broker leads to a lease in any namespace, and a tenant's lease counts for nothing", leaseElsewhere)
	run("a shard waits for the controller that serves all brokers", overlappingSelectors)
	run("a controller that may not hold its lease names the right", noRightToALease)
	run("a frozen leader sends nothing after its standby took over", func(e *harness.Env) { frozenLeader(e, startPod) })
	run("a frozen leader sends nothing after another lease took over", func(e *harness.Env) { frozenLeader(e, startLaptop) })
	run("a frozen leader with no successor carries on", frozenAlone)
	run("a controller works under the first release's CRD and role", olderInstallation)
	run("a lease in the global namespace does not hold up its deletion", leaseInDeletedNamespace)
}

// startPod starts a controller as the chart does.
func startPod(e *harness.Env) *harness.Controller { return e.StartController(e.T, "--leader-elect") }

// startLaptop starts a controller as the README does: as an administrator, with no POD_NAMESPACE.
func startLaptop(e *harness.Env) *harness.Controller {
	return e.StartControllerIn(e.T, "", "--install-types")
}

func works(c *harness.Controller) bool { return len(c.Log.Lines("Starting workers")) > 0 }

func waitWorking(e *harness.Env, c *harness.Controller) *harness.Controller {
	e.T.Helper()
	e.Eventually("the controller to work", func() bool { return works(c) })
	return c
}

// waitingLines returns the lines in which a controller says that it waits for another, under that one's lease.
func waitingLines(e *harness.Env, c, leader *harness.Controller, lease string) []string {
	var started struct{ Identity string }
	lines := leader.Log.Lines(`"msg":"starting"`)
	e.Must(json.Unmarshal([]byte(lines[len(lines)-1]), &started))
	return c.Log.Lines(`"level":"INFO"`, "waiting, because another controller", `"holder":"`+started.Identity+`"`, `"lease":"`+lease+`"`)
}

// wantWaiting checks that a controller has started none of its loops, which do all the writing, and says why.
func wantWaiting(e *harness.Env, c, leader *harness.Controller, lease string) {
	e.T.Helper()
	e.Eventually("the second controller to wait or to work", func() bool { return works(c) || len(waitingLines(e, c, leader, lease)) > 0 })
	if works(c) {
		e.T.Fatal("two controllers work at once")
	}
}

// wantTakeover orders pairs before and after a leader stops. Each must be made once, by the one whose turn it is.
func wantTakeover(e *harness.Env, leader, next *harness.Controller, from, to string) {
	e.T.Helper()
	pairs := &team{Env: e}
	pairs.order(3)
	pairs.audit()
	wantWaiting(e, next, leader, from)
	leader.Stop(e.T)
	pairs.order(1)
	pairs.deleteOldest()
	pairs.audit()
	if e.Get(e.Broker.Object); e.Broker.Object.Status.Lease != to || pairs.callsBy(next) == 0 {
		e.T.Errorf("the broker names the lease %q, want %s; the successor made %d calls", e.Broker.Object.Status.Lease, to, pairs.callsBy(next))
	}
}

func leaseIn(namespace string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "chandler"}}
}

func laptopBesidePod(e *harness.Env) {
	pod := waitWorking(e, startPod(e))
	laptop := startLaptop(e)
	wantWaiting(e, laptop, pod, podLease)
	if e.Exists(leaseIn(harness.GlobalNamespace)) {
		e.T.Error("the waiting controller wrote a lease")
	}
	pod.Stop(e.T)
	waitWorking(e, laptop)
	wantWaiting(e, startPod(e), laptop, laptopLease)
}

func twoStrangers(e *harness.Env) {
	controllers := map[string]*harness.Controller{}
	for _, name := range []string{"one", "two"} {
		namespace := e.NewNamespace(name)
		controllers[namespace+"/chandler"] = waitWorking(e, e.StartControllerIn(e.T, namespace, "--install-types"))
	}
	e.Register(e.Broker)
	pairs := &team{Env: e}
	pairs.order(3)
	pairs.audit()
	lease := e.Broker.Object.Status.Lease
	for other, c := range controllers {
		if other == lease {
			continue
		}
		if n := pairs.callsBy(c); n > 0 {
			e.T.Fatalf("the controller that does not hold the broker made %d calls", n)
		}
		e.Eventually("the other to be a standby", func() bool {
			return len(c.Log.Lines("starting again as a standby", lease)) > 0 && len(c.Log.Lines("another controller does the work", lease)) > 0
		})
	}
}

func secondReplica(e *harness.Env) {
	first := waitWorking(e, e.StartController(e.T))
	second := e.StartController(e.T)
	wantWaiting(e, second, first, podLease)
	e.Register(e.Broker)
	wantTakeover(e, first, second, podLease, podLease)

	// A controller in another namespace may have announced a takeover while the lease was free.
	e.Must(e.Client.Status().Patch(e.T.Context(), e.Broker.Object, client.RawPatch(types.MergePatchType, []byte(`{"status":{"takeover":true}}`))))
	e.WaitFor(e.Broker.Object, "the holder to withdraw it", func() bool { return !e.Broker.Object.Status.Takeover })
	e.Provision("later")

	// Earlier tests have left released leases in other namespaces, which are no fault while one is held.
	doctor := func() harness.Result { return e.Chandler("doctor", "-n", e.Namespace) }
	wantText(e, doctor().OK(), "led by ")
	second.Stop(e.T)
	sick := doctor()
	sick.Fails("found ")
	wantText(e, sick.Stdout, "error: Lease "+podLease+": NoLeader")
	wantText(e, sick.Stdout, "no controller holds it")
	stale := leaseIn(e.Namespace)
	stale.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("pod_1"), RenewTime: new(metav1.NewMicroTime(time.Now().Add(-time.Hour)))}
	e.Create(stale)
	wantText(e, doctor().Stdout, "no controller has renewed it for ")
}

func wantText(e *harness.Env, got, want string) {
	e.T.Helper()
	if !strings.Contains(got, want) {
		e.T.Errorf("want %q in:\n%s", want, got)
	}
}

func leaseElsewhere(e *harness.Env) {
	tenants := leaseIn(e.Namespace)
	tenants.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("a tenant"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())}
	e.Create(tenants)
	defer e.Delete(tenants)
	elsewhere := e.NewNamespace("elsewhere")
	first := e.StartControllerIn(e.T, elsewhere, "--install-types", "--leader-elect")
	e.Register(e.Broker)
	// The cache keeps little of an object as large as this one, which must not hold up a takeover.
	large, holding := e.Provision("large"), e.Broker.Object
	e.Edit(large, func() {
		for i := range 2000 {
			large.Finalizers = append(large.Finalizers, fmt.Sprintf("example.com/%060d", i))
		}
	})
	defer e.Edit(large, func() { large.Finalizers = []string{v1.Finalizer} })
	e.Broker = e.StartBroker("second", fb.Options{})
	e.Register(e.Broker)

	stranger := e.StartControllerIn(e.T, "", "--install-types", "--global-namespace", e.NewNamespace("catalog"))
	wantWaiting(e, stranger, first, elsewhere+"/chandler")
	stranger.Stop(e.T)
	wantTakeover(e, first, startPod(e), elsewhere+"/chandler", podLease)
	e.WaitFor(holding, "its takeover", func() bool { return holding.Status.Lease == podLease })
}

func overlappingSelectors(e *harness.Env) {
	all := startLaptop(e)
	e.Broker.Object.Labels = map[string]string{"shard": "blue"}
	e.Register(e.Broker)
	wantTakeover(e, all, e.StartController(e.T, "--broker-selector", blueShard), laptopLease, harness.SystemNamespace+"/"+naming.Lease(blueShard))
}

func noRightToALease(e *harness.Env) {
	e.ExpectForbidden("leases", e.Namespace)
	c := e.StartControllerIn(e.T, e.Namespace)
	defer c.Kill()
	e.Eventually("the controller to exit or to work", func() bool { return c.PID() == 0 || works(c) })
	wantText(e, c.Log.String(), "the lease "+e.Namespace+"/chandler, which this one may not create; grant it get, create and update on leases")
}

// freezeBeforeCall registers a broker that needs a new token for each call. It then orders an
// instance, and freezes the controller as it asks for the token: its intent is saved, and the call
// is not yet sent.
func freezeBeforeCall(e *harness.Env, c *harness.Controller) (instance *v1.ServiceInstance, resume func()) {
	const token = harness.SecretPrefix + "token"
	var armed, frozen atomic.Bool
	pid, thawed := c.PID(), make(chan struct{})
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if armed.Swap(false) {
			frozen.Store(syscall.Kill(pid, syscall.SIGSTOP) == nil)
			// The signal takes a moment to arrive, so the reply waits until the process is to run again.
			<-thawed
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":1}`, token)
	}))
	resume = sync.OnceFunc(func() {
		close(thawed)
		e.Must(syscall.Kill(pid, syscall.SIGCONT))
	})
	e.T.Cleanup(issuer.Close)
	e.T.Cleanup(resume)
	e.Broker.SetBearerToken(token)
	e.Broker.Login.Data = map[string][]byte{"clientID": []byte("chandler"), "clientSecret": []byte(harness.SecretPrefix + "client")}
	e.Broker.Object.Spec.Auth = &v1.BrokerAuth{OAuth2: &v1.OAuth2Auth{TokenURL: issuer.URL, SecretRef: v1.LocalReference{Name: e.Broker.Login.Name}}}
	e.Register(e.Broker)
	e.Eventually("the brokers of earlier tests to be taken over", func() bool {
		var all v1.ServiceBrokerList
		e.Must(e.Client.List(e.T.Context(), &all))
		return !slices.ContainsFunc(all.Items, func(b v1.ServiceBroker) bool { return b.Status.Lease != e.Broker.Object.Status.Lease })
	})

	armed.Store(true)
	instance = e.Instance("orders")
	e.Create(instance)
	e.Eventually("the controller to be frozen", frozen.Load)
	if e.Get(instance); instance.Annotations[v1.RecordAnnotation] == "" {
		e.T.Fatal("the controller was frozen before it had saved its intent")
	}
	e.WantCalls(fb.Provision, 0)
	return instance, resume
}

func frozenLeader(e *harness.Env, startSuccessor func(*harness.Env) *harness.Controller) {
	leader := startPod(e)
	instance, resume := freezeBeforeCall(e, leader)
	// A deletion waits a few time-outs for a create that was never answered. The frozen call keeps its long one.
	e.Edit(e.Broker.Object, func() { e.Broker.Object.Spec.Timeout = harness.Duration(time.Second) })
	startSuccessor(e)
	e.WaitReady(instance)
	e.Remove(instance)
	calls := e.Broker.Count(fb.Provision)

	resume()
	e.Eventually("the old leader to wait, or its call to arrive", func() bool {
		return len(leader.Log.Lines("another controller does the work")) > 0 || e.Broker.Count(fb.Provision) > calls
	})
	if left := e.Broker.LiveInstances(); len(left) > 0 {
		e.T.Fatalf("the old leader brought back the deleted service %s", left[0].ID)
	}
	e.WantCalls(fb.Provision, calls)
	e.Remove(e.Broker.Object)
}

func frozenAlone(e *harness.Env) {
	leader := startPod(e)
	instance, resume := freezeBeforeCall(e, leader)
	held := leaseIn(harness.SystemNamespace)
	e.Eventually("the lease to run out", func() bool {
		e.Get(held)
		return time.Since(held.Spec.RenewTime.Time) > lease.Duration
	})
	resume()
	e.WaitReady(instance)
	e.WantCalls(fb.Provision, 1)
	if len(leader.Log.Lines("working again")) == 0 {
		e.T.Errorf("the controller did not pause and carry on: %s", leader.Log.Lines("as a standby"))
	}
	if blamed := leader.Log.Lines(string(condition.BrokerUnreachable)); len(blamed) > 0 {
		e.T.Errorf("the call that was held back counts against the broker: %s", blamed[0])
	}
	// The deletion would wait minutes for a create that might have been sent.
	e.Remove(instance, e.Broker.Object)
}

func olderInstallation(e *harness.Env) {
	const status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/"
	startPod(e).Stop(e.T) // This installs what is missing.
	e.Installed = true
	defer func() { e.Installed = false }()
	e.Kubectl("patch", "crd", "servicebrokers.chandler.dev", "--type", "json", "--patch",
		`[{"op":"remove","path":"`+status+`lease"},{"op":"remove","path":"`+status+`takeover"}]`).OK()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "chandler-controller"}}
	e.Edit(role, func() {
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "leases") })
	})

	// A program that embeds Chandler had no need of POD_NAMESPACE, and the role has no right in the global namespace.
	c := e.StartControllerIn(e.T, "")
	e.Register(e.Broker)
	pairs := &team{Env: e}
	pairs.order(1)
	pairs.audit()
	// After a restart nothing changes about the broker, so no event tells its instances that it is held.
	c.Stop(e.T)
	pairs.deleteOldest()
	c.Start(e.T)
	pairs.audit()
	if n := len(c.Log.Lines("CRD is too old")); n != 2 {
		e.T.Errorf("the old CRD was reported %d times, want once for each start", n)
	}
}

func leaseInDeletedNamespace(e *harness.Env) {
	e.InstallTypes(e.T)
	laptop := startLaptop(e)
	e.Register(e.Broker)
	instance := e.Provision("orders")
	global := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: harness.GlobalNamespace}}
	e.Delete(global)
	e.WaitFor(e.Broker.Object, "a lease in another namespace", func() bool { return e.Broker.Object.Status.Lease == "kube-public/chandler" })
	e.WaitStalled(e.Broker.Object, broker.ReasonInUse)

	// The namespace waits for the brokers of all the tests before this one, too.
	for _, list := range []client.ObjectList{&v1.ServiceBindingList{}, &v1.ServiceInstanceList{}} {
		e.Must(e.Client.List(e.T.Context(), list))
		e.Must(meta.EachListItem(list, func(item runtime.Object) error {
			return client.IgnoreNotFound(e.Client.Delete(e.T.Context(), item.(client.Object)))
		}))
	}
	e.WaitGone(instance, e.Broker.Object, global)
	e.WantCalls(fb.Deprovision, 1)
	laptop.Stop(e.T)
}
