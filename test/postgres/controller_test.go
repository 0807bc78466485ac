package postgres

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A tripwire stands between the broker and the server.
type tripwire struct {
	address string
	armed   atomic.Pointer[trap]
}

// A trap kills a broker that has sent a text. The server gets the statement, and the broker never hears of it again.
type trap struct {
	text   string
	victim *process
}

func (r *rig) newTripwire() *tripwire {
	listener, err := new(net.ListenConfig).Listen(r.t.Context(), "tcp", "127.0.0.1:0")
	r.ok(err)
	r.t.Cleanup(func() { listener.Close() })
	w := &tripwire{address: listener.Addr().String()}
	go func() {
		for broker, err := listener.Accept(); err == nil; broker, err = listener.Accept() {
			go func() {
				defer broker.Close()
				if server, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", r.Address); err == nil {
					defer server.Close()
					go io.Copy(broker, server) //nolint:errcheck // Either side may hang up.
					_, _ = io.Copy(server, io.TeeReader(broker, w))
				}
			}()
		}
	}()
	return w
}

func (w *tripwire) Write(sent []byte) (int, error) {
	if t := w.armed.Load(); t != nil && bytes.Contains(sent, []byte(t.text)) && w.armed.CompareAndSwap(t, nil) {
		_ = t.victim.Process.Kill() // The test waits for its end.
		<-t.victim.exited
	}
	return len(sent), nil
}

func register(e *harness.Env, broker *process) *harness.Broker {
	e.T.Helper()
	registration := &harness.Broker{Object: e.Broker.Object, Login: e.Broker.Login}
	registration.Object.Spec.URL = broker.url
	registration.Login.Data = map[string][]byte{"username": []byte(brokerUsername), "password": []byte(brokerPassword)}
	e.Register(registration)
	return registration
}

// offer runs the command and registers it in a cluster, with a class that is named like the test's namespace.
func (r *rig) offer(config string) (*harness.Env, *harness.Broker) {
	r.t.Helper()
	e := harness.Shared(r.t).Unregistered(r.t)
	broker := r.serve(nil, "--dsn", r.dsn, "--config", r.file("config.yaml", "service: {name: "+e.Namespace+"}\n"+config))
	return e, register(e, broker)
}

func TestThroughTheController(t *testing.T) {
	t.Parallel()
	t.Run("Undisturbed", func(t *testing.T) { useThroughController(t, false) })
	t.Run("KilledInEachCall", func(t *testing.T) { useThroughController(t, true) })
}

func useThroughController(t *testing.T, kill bool) {
	r := newAdmin(t)
	e := harness.Shared(t).Unregistered(t)
	wire := r.newTripwire()
	_, port, _ := strings.Cut(r.Address, ":")
	config := r.file("config.yaml", fmt.Sprintf("service: {name: %s}\nserver: {port: %s}", e.Namespace, port))
	start := func() *process {
		return r.serve(nil, "--config", config, "--dsn", strings.Replace(r.URI(r.admin, adminPassword, "postgres"), r.Address, wire.address, 1))
	}
	broker := start()
	registration := register(e, broker)
	// during does something, in which the broker dies at a statement and is replaced.
	during := func(statement string, act func()) {
		t.Helper()
		if !kill {
			act()
			return
		}
		// The controller waits four time-outs for a create that got no answer.
		e.Edit(registration.Object, func() { registration.Object.Spec.Timeout = harness.Duration(2 * time.Second) })
		e.WaitReady(registration.Object)
		wire.armed.Store(&trap{statement, broker})
		act()
		r.eventually("the broker's death at "+statement, broker.ended)
		broker = start()
		e.Edit(registration.Object, func() { registration.Object.Spec.URL, registration.Object.Spec.Timeout = broker.url, nil })
	}

	instance, binding := e.Instance("orders"), e.Binding("orders", "orders")
	during("CREATE DATABASE", func() {
		e.Apply(`{apiVersion: chandler.dev/v1, kind: ServiceInstance, metadata: {name: orders},
			spec: {class: $NAMESPACE, plan: small, parameters: {extensions: [citext]}}}`).OK()
	})
	e.WaitReady(instance)
	during("ALTER DEFAULT PRIVILEGES", func() {
		binding.Spec.Rotation = &v1.Rotation{Overlap: harness.Duration(0)}
		e.Create(binding)
	})
	e.WaitReady(binding)
	first := e.Credentials(binding)
	e.MarkSecret(first["password"])
	old := r.connect(first["uri"]).must("CREATE TABLE orders (item citext)", "INSERT INTO orders VALUES ('rope')")

	during("CONNECTION LIMIT 80", func() { e.Edit(instance, func() { instance.Spec.Plan = "large" }) })
	e.WaitReady(instance)

	during("CREATE ROLE", func() { e.Chandler("rotate", "binding", "orders", "--namespace", e.Namespace).OK() })
	e.WaitFor(binding, "a new login", func() bool { return e.Credentials(binding)["username"] != first["username"] })
	second := e.Credentials(binding)
	next := r.connect(second["uri"]).want("SELECT item || ' ' || current_setting('statement_timeout') FROM orders", "rope 15min")
	r.eventually("the old role's end", func() bool {
		return next.value("SELECT count(*) FROM pg_roles WHERE rolname = '"+first["username"]+"'") == "0"
	})
	old.wantEnded()
	r.wantRefused(first["uri"], badLogin)
	e.WaitReady(binding)

	during("NOLOGIN", func() { e.Delete(binding) })
	e.WaitGone(binding)
	next.wantEnded()
	r.wantRefused(second["uri"], badLogin)
	during("DROP DATABASE", func() { e.Delete(instance) })
	e.WaitGone(instance)
	if left := r.leftovers(); left != "" {
		t.Errorf("left behind: %s", left)
	}
	if len(r.log.Lines(first["password"])) > 0 {
		t.Error("a tenant's password is in the broker's log")
	}
}
