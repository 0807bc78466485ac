// Package nats is an example [osb.Provider]: messaging on an embedded NATS server.
//
// An instance is an account with its plan's JetStream limits, and a binding is a user of that
// account. Serve it as a broker with [osb.NewHandler], or hand it to the controller in process.
//
// To write a provider of your own, read catalog.go, instance.go and binding.go, in that order.
// This one keeps its records in memory and its streams in a temporary directory, so all is gone
// when it stops. A provider for production stores its records with the service itself.
package nats

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/chandler-catalog/chandler/osb"
)

// Provider hands out accounts and users on its own NATS server.
type Provider struct {
	server  *server.Server
	dir     string
	address netip.AddrPort

	// Every change is quick, so one lock serves. It also orders logins with revocations.
	mu        sync.Mutex
	instances map[string]*instance // by instance id
	users     map[string]*binding  // by user name
}

var (
	_ osb.Provider        = (*Provider)(nil)
	_ osb.Updater         = (*Provider)(nil)
	_ osb.InstanceFetcher = (*Provider)(nil)
	_ osb.BindingFetcher  = (*Provider)(nil)
)

// Start starts a NATS server on a loopback port, a free one if port is zero.
// The caller must Close the provider.
func Start(port int) (*Provider, error) {
	dir, err := os.MkdirTemp("", "chandler-nats-")
	if err != nil {
		return nil, err
	}
	p := &Provider{dir: dir, instances: map[string]*instance{}, users: map[string]*binding{}}
	p.server, err = server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: cmp.Or(port, server.RANDOM_PORT),
		JetStream: true, StoreDir: dir,
		CustomClientAuthentication: gate{p},
		NoLog:                      true, NoSigs: true,
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("configure NATS: %w", err), os.RemoveAll(dir))
	}
	p.server.Start()
	if !p.server.ReadyForConnections(10 * time.Second) {
		return nil, errors.Join(fmt.Errorf("NATS did not start on port %d; is it in use?", port), p.Close())
	}
	if p.address, err = netip.ParseAddrPort(p.server.Addr().String()); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Close stops the server and removes all of its data.
func (p *Provider) Close() error {
	p.server.Shutdown()
	p.server.WaitForShutdown()
	return os.RemoveAll(p.dir)
}

// gate checks logins against the live bindings, so that a change needs no reload of the server.
type gate struct{ *Provider }

func (g gate) Check(client server.ClientAuthentication) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	login := client.GetOpts()
	b := g.users[login.Username]
	if b == nil || subtle.ConstantTimeCompare([]byte(login.Password), []byte(b.user.Password)) != 1 {
		return false
	}
	client.RegisterUser(b.user)
	return true
}

// revoke refuses the user's logins from now on, and closes the connections that it has.
func (p *Provider) revoke(b *binding) error {
	delete(p.users, b.user.Username)
	open, err := p.server.Connz(&server.ConnzOptions{
		Username: true, User: b.user.Username, Limit: server.DEFAULT_MAX_CONNECTIONS,
	})
	if err != nil {
		return fmt.Errorf("list the user's connections: %w", err)
	}
	for _, conn := range open.Conns {
		_ = p.server.DisconnectClientByID(conn.Cid) // fails only for one that has closed by itself
	}
	return nil
}
