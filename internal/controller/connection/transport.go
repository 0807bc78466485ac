package connection

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/chandler-catalog/chandler/internal/memlimit"
)

const maxHeaderBytes = 1 << 20

// newTransport returns the transport for a broker and its token server. If d is not nil, it makes every connection and no
// proxy is used, because d could then check only the proxy's address.
func newTransport(tlsConfig *tls.Config, timeout time.Duration, d *allowlistDialer) *http.Transport {
	t := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: timeout}).DialContext,
		TLSClientConfig:        tlsConfig.Clone(),
		TLSHandshakeTimeout:    timeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	if d != nil {
		t.Proxy, t.MaxResponseHeaderBytes = nil, memlimit.Large
		t.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			// A dial outlives the request that began it, so it needs its own time-out.
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return d.connect(ctx, address)
		}
	}
	return t
}
