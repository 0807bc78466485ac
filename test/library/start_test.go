package library

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	natsclient "github.com/nats-io/nats.go"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler"
	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/examples/nats"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/osb"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestStart(t *testing.T) {
	c := harness.StartCluster(t)
	t.Run("refuses what it cannot run with", func(t *testing.T) { refusesBadOptions(t, c) })
	c.InstallTypes(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *harness.Env)
	}{
		{"leaves no goroutine behind", leavesNoGoroutine},
		{"serves a compiled-in provider", servesNATS},
		{"outlives a provider that panics", outlivesAPanic},
		{"keeps a provider's own errors from tenants", hidesCauses},
		{"reconciles on request", reconcilesOnRequest},
		{"logs no secret at any verbosity", logsNoSecret},
		{"can be called again and carries on", carriesOn},
		{"resumes its watches after the API server restarts", resumesWatches},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, c.Unregistered(t)) })
	}
}

func refusesBadOptions(t *testing.T, empty *harness.Cluster) {
	for want, opts := range map[string]chandler.Options{
		"types are not installed": {},
		`namespace "Not_Valid"`:   {GlobalNamespace: "Not_Valid"},
		`provider "empty"`:        {Providers: map[string]osb.Provider{"empty": nil}},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
		if err := chandler.Start(ctx, empty.Config, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Start returned %v, want an error that says %s", err, want)
		}
		cancel()
	}
}

func leavesNoGoroutine(t *testing.T, e *harness.Env) {
	before := goleak.IgnoreCurrent()
	running := start(t, e.Cluster, chandler.Options{InstallTypes: true, LeaderElect: true, Reconcile: make(chan client.Object)})
	e.Register(e.Broker)
	e.Provision("db")
	e.Bind("app", "db")
	running.stop()
	// controller-runtime wraps metadata watches in a filter that blocks for good if it is stopped with an event in hand.
	upstream := goleak.IgnoreTopFunction("k8s.io/apimachinery/pkg/watch.(*filteredWatch).loop")
	// Each search waits a moment. Together they wait for less than it takes an idle connection to time out.
	for range 10 {
		if goleak.Find(before, upstream) == nil {
			return
		}
	}
	goleak.VerifyNone(t, before, upstream)
}

func servesNATS(t *testing.T, e *harness.Env) {
	start(t, e.Cluster, chandler.Options{Providers: map[string]osb.Provider{"nats": startNATS(e)}})
	instance := orderNATS(e)
	binding := e.Bind("app", instance.Name)
	credentials := e.Credentials(binding)
	e.MarkSecret(credentials["password"])

	conn, err := natsclient.Connect(credentials["uri"], natsclient.NoReconnect(), natsclient.Timeout(harness.Timeout))
	e.Must(err)
	defer conn.Close()
	orders, err := conn.SubscribeSync("orders")
	e.Must(err)
	e.Must(conn.Publish("orders", []byte("one anchor")))
	message, err := orders.NextMsg(harness.Timeout)
	e.Must(err)
	if string(message.Data) != "one anchor" {
		t.Errorf("received %q", message.Data)
	}

	e.Remove(binding)
	e.Eventually("the connection to be closed", conn.IsClosed)
	again, err := natsclient.Connect(credentials["uri"], natsclient.Timeout(harness.Timeout))
	if again.Close(); !errors.Is(err, natsclient.ErrAuthorization) {
		t.Errorf("connecting after the unbind gave %v, want a refusal", err)
	}
	e.Remove(instance)
}

// panicky panics in Provision, with a secret in hand, until it is mended.
type panicky struct {
	*nats.Provider
	mended atomic.Bool
}

func (p *panicky) Provision(ctx context.Context, req osb.ProvisionRequest) (osb.InstanceResult, error) {
	if !p.mended.Load() {
		panic(harness.SecretPrefix + "in-a-panic")
	}
	return p.Provider.Provision(ctx, req)
}

func outlivesAPanic(t *testing.T, e *harness.Env) {
	provider := &panicky{Provider: startNATS(e)}
	running := start(t, e.Cluster, chandler.Options{Providers: map[string]osb.Provider{"nats": provider}})
	instance := orderNATS(e)
	e.WaitFor(instance, "word of the panic", func() bool {
		return strings.Contains(harness.Condition(instance, v1.ConditionReady).Message, "the provider panicked")
	})
	if len(running.log.Lines("The provider panicked", "(*panicky).Provision")) == 0 {
		t.Error("the log does not say where the provider panicked")
	}
	provider.mended.Store(true)
	e.Retry(instance)
	e.WaitReady(instance)
}

// failing fails each Provision with an error.
type failing struct {
	*nats.Provider
	err error
}

func (f failing) Provision(context.Context, osb.ProvisionRequest) (osb.InstanceResult, error) {
	return osb.InstanceResult{}, f.err
}

func hidesCauses(t *testing.T, e *harness.Env) {
	provider := failing{startNATS(e), &osb.Error{Kind: osb.Refused, Description: "no room", Err: errors.New("disk 7 of host db-admin is full")}}
	running := start(t, e.Cluster, chandler.Options{Providers: map[string]osb.Provider{"nats": provider}})
	instance := orderNATS(e)
	e.WaitReason(instance, condition.BrokerRefused, "no room")
	if strings.Contains(fmt.Sprint(instance.Status), "db-admin") || len(running.log.Lines("db-admin")) == 0 {
		t.Errorf("the cause belongs in the log alone; the status is %+v", instance.Status)
	}
	e.Remove(instance)
}

// outside is a control function for something that no watch can see.
type outside struct{ present atomic.Bool }

func (*outside) Describe() string                { return "the entry outside the cluster" }
func (*outside) Sense(context.Context) error     { return nil }
func (o *outside) Compare() bool                 { return !o.present.Load() }
func (o *outside) Respond(context.Context) error { o.present.Store(true); return nil }

func (o *outside) Cleanup(context.Context) (bool, error) {
	o.present.Store(false)
	return true, nil
}

func reconcilesOnRequest(t *testing.T, e *harness.Env) {
	requests, entry := make(chan client.Object, 1), &outside{}
	running := start(t, e.Cluster, chandler.Options{Reconcile: requests, Controls: []control.Factory{func(b control.Binding) control.Function {
		if b.Object.Namespace != e.Namespace {
			return &outside{}
		}
		return entry
	}}})
	e.Register(e.Broker)
	db := e.Provision("db")
	app := e.Bind("app", "db")

	// A pass that was due anyway could explain one repair, but not all of them.
	for range 5 {
		entry.present.Store(false)
		requests <- e.Binding("app", "db")
		e.Eventually("the entry to be put back", entry.present.Load)
	}

	requests <- &corev1.ConfigMap{}
	e.Broker.SetCatalog(faultybroker.NewService(e.Broker.Service.Name, "small", "large", "huge"))
	requests <- e.Broker.Object.DeepCopy()
	e.WaitFor(e.Broker.Object, "the new catalog", func() bool { return e.Broker.Object.Status.Catalog.Plans == 3 })
	if len(running.log.Lines("can be reconciled", "ConfigMap")) != 1 {
		t.Error("the log does not mention the object that cannot be reconciled")
	}

	close(requests)
	e.Remove(app, db)
	if entry.present.Load() {
		t.Error("the entry outlived its binding")
	}
}

func logsNoSecret(t *testing.T, e *harness.Env) {
	running := start(t, e.Cluster, chandler.Options{InstallTypes: true})
	e.Register(e.Broker)
	const password = harness.SecretPrefix + "parameter"
	e.Create(e.Secret("private", "password", password))
	db, app := e.Instance("db"), e.Binding("app", "db")
	db.Spec.ParametersFrom = []v1.ParameterSource{{SecretKeyRef: harness.Key("private", "password"), Path: "/password"}}
	echo := e.Broker.Every(faultybroker.Provision).Reply(http.StatusBadRequest, `{"description": "`+password+` is too weak"}`)
	e.Create(db, app)
	e.WaitStalled(db, condition.BrokerRefused, "is too weak")
	echo.Clear()
	e.Retry(db)
	e.WaitReady(db, app)
	e.Remove(app, db)
	running.stop()

	if len(running.log.Lines(`"level":"DEBUG`, e.Namespace)) == 0 {
		t.Error("the log has no debug lines, so it proves nothing")
	}
	// Kubernetes' client prints Secrets as a hex dump, in which no search would find them.
	for _, text := range []string{password, faultybroker.Password, faultybroker.PasswordPrefix, e.Config.BearerToken, "Request Body", "Response Body"} {
		if lines := running.log.Lines(text); len(lines) > 0 {
			t.Errorf("%d lines hold %q, such as: %.500s", len(lines), text, lines[0])
		}
	}
}

func carriesOn(t *testing.T, e *harness.Env) {
	first := start(t, e.Cluster, chandler.Options{})
	e.Register(e.Broker)
	connection := e.Broker.Object.Status.Connection
	slow := e.Broker.Next(faultybroker.Provision).Async(faultybroker.Async{Held: true, Progress: "under way"})
	db := e.Instance("db")
	e.Create(db)
	e.WaitReconciling(db, condition.Provisioning, "under way")
	first.stop()

	slow.Release()
	start(t, e.Cluster, chandler.Options{})
	e.WaitReady(db)
	e.Bind("app", "db")
	e.WantCalls(faultybroker.Provision, 1)
	e.Publish(e.Broker, faultybroker.NewService(e.Broker.Service.Name, "small"))
	if got := e.Broker.Object.Status.Connection; got != connection {
		t.Errorf("status.connection went from %q to %q", connection, got)
	}
}

func resumesWatches(t *testing.T, e *harness.Env) {
	start(t, e.Cluster, chandler.Options{})
	e.Register(e.Broker)
	before := e.Provision("before")

	e.Must(e.RestartAPIServer(t.Context()))
	e.WaitReady(before)
	e.Provision("after")
	e.Bind("app", "after")
	e.Remove(before)
	e.WantCalls(faultybroker.Provision, 2)
	e.WantCalls(faultybroker.Deprovision, 1)
}
