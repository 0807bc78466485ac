package connection

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/memlimit"
)

const maxHeaderBytes = 1 << 20

// newTransport returns the way to a broker and its token server. A guard, if there is one, sees every
// connection, which is why no proxy is then used: the guard would see only the proxy's address.
func newTransport(trust *tls.Config, timeout time.Duration, g *guard) *http.Transport {
	t := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: timeout}).DialContext,
		TLSClientConfig:        trust.Clone(),
		TLSHandshakeTimeout:    timeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	if g != nil {
		t.Proxy, t.MaxResponseHeaderBytes = nil, memlimit.Large
		t.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			// A dial outlives the request that began it, so it needs a limit of its own.
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return g.connect(ctx, address)
		}
	}
	return t
}

// guard keeps private brokers inside the operator's networks. It resolves a name once and dials the
// very address that it checked, so a name that changes its answer gains nothing.
type guard struct {
	networks []netip.Prefix
	lookup   func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
}

func newGuard(networks []netip.Prefix) *guard {
	return &guard{networks: slices.Clone(networks), lookup: net.DefaultResolver.LookupNetIP, dial: (&net.Dialer{}).DialContext}
}

// Refusal returns the problem, if a call failed because a private broker's address is not allowed.
func Refusal(err error) *condition.Problem {
	if problem, ok := errors.AsType[*condition.Problem](err); ok && problem.Reason == ReasonAddressRefused {
		return problem
	}
	return nil
}

// allows takes an unmapped address. An unspecified one means this host, whatever network it is in,
// and a zone picks one of this host's interfaces.
func (g *guard) allows(addr netip.Addr) bool {
	return !addr.IsUnspecified() && addr.Zone() == "" &&
		slices.ContainsFunc(g.networks, func(network netip.Prefix) bool { return network.Contains(addr) })
}

func (g *guard) connect(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	var answers, allowed []netip.Addr
	if literal, notOne := netip.ParseAddr(host); notOne == nil {
		answers = []netip.Addr{literal}
	} else if answers, err = g.lookup(ctx, "ip", host); err != nil {
		return nil, err
	}
	var refused []string
	for _, addr := range answers {
		if addr = addr.Unmap(); g.allows(addr) {
			allowed = append(allowed, addr)
		} else if len(refused) < 3 {
			refused = append(refused, addr.String())
		}
	}
	err = condition.Stall(ReasonAddressRefused, "a private broker may reach only the networks in --private-broker-networks, and %s is at %s; "+
		"use another address, or ask an operator to add its network", host, strings.Join(refused, ", "))
	for i, addr := range allowed {
		var conn net.Conn
		if conn, err = g.try(ctx, net.JoinHostPort(addr.String(), port), len(allowed)-i); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// try gives an address its share of the time that is left, so that a dead one does not hide the next.
func (g *guard) try(ctx context.Context, address string, left int) (net.Conn, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/time.Duration(left))
		defer cancel()
	}
	return g.dial(ctx, "tcp", address)
}
