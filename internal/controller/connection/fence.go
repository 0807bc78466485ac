package connection

import (
	"context"
	"net"
	"net/http"

	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/osb"
)

var (
	errNotSent   = &osb.Error{Kind: osb.Unreachable, Description: "the request was not sent", Err: lease.ErrNotHeld}
	errCancelled = &osb.Error{Kind: osb.Unknown, Description: "the call was cancelled before the broker replied", Err: lease.ErrNotHeld}
)

// newFencedClient returns a client that checks the fence after getting a token, after dialling, and before every write to
// the connection. A cancelled context is not enough: a process that resumes after a pause may send a request before the
// timer that cancels it has run.
func (f *clientFactory) newFencedClient(apiVersion string, fence *lease.Fence) (*osb.Client, error) {
	transport := f.newTransport()
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		if err := fence.Check(); err != nil {
			_ = conn.Close() // Nothing was written to it.
			return nil, err
		}
		return fencedConn{conn, fence}, nil
	}
	return f.newClient(apiVersion, transport, fencedAuth{f.config.Auth, fence})
}

type fencedAuth struct {
	// login is nil for a broker that needs none.
	login osb.Authenticator
	fence *lease.Fence
}

func (a fencedAuth) Authenticate(request *http.Request) error {
	if a.login != nil {
		if err := a.login.Authenticate(request); err != nil {
			return err
		}
	}
	return a.fence.Check()
}

type fencedConn struct {
	net.Conn
	fence *lease.Fence
}

func (c fencedConn) Write(data []byte) (int, error) {
	if err := c.fence.Check(); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}
