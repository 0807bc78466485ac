package connection

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/osb"
)

func wantNotSent(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, lease.ErrNotHeld) || osb.KindOf(err) != osb.Unreachable {
		t.Errorf("got %v of kind %s, want a call that was never sent for lack of a lease", err, osb.KindOf(err))
	}
}

func TestACompiledInProviderIsNotCalledWithoutALease(t *testing.T) {
	conn := &Connection{clients: &clientFactory{}, timeout: time.Minute, fence: lease.NewFence()}
	wantNotSent(t, conn.Do(t.Context(), func(context.Context) error {
		t.Error("the provider was called")
		return nil
	}))
}

func TestAnAdmittedCallIsStillNotSentWithoutALease(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the broker was called") }))
	defer server.Close()
	r := &clientFactory{config: osb.ClientConfig{URL: server.URL}, newTransport: func() *http.Transport { return newTransport(nil, time.Minute, nil) }}
	client, err := r.newFencedClient("", lease.NewFence())
	if err != nil {
		t.Fatal(err)
	}
	_, err = client.Provision(t.Context(), osb.ProvisionRequest{Ref: osb.Ref{InstanceID: "orders", ServiceID: "service", PlanID: "plan"}})
	wantNotSent(t, err)
}

func TestAnOpenConnectionTakesNoBytesWithoutALease(t *testing.T) {
	near, far := net.Pipe()
	_ = far.Close() // A write that gets through fails with another error, and does not block.
	if _, err := (fencedConn{near, lease.NewFence()}).Write([]byte("PUT")); !errors.Is(err, lease.ErrNotHeld) {
		t.Errorf("the write gave %v", err)
	}
}
