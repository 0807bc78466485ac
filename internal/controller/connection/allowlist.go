package connection

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
)

// allowlistDialer restricts private brokers to the operator's networks. It resolves a name once and dials the address that
// it checked, which defeats DNS rebinding.
type allowlistDialer struct {
	networks []netip.Prefix
	lookup   func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
}

func newAllowlistDialer(networks []netip.Prefix) *allowlistDialer {
	return &allowlistDialer{networks: slices.Clone(networks), lookup: net.DefaultResolver.LookupNetIP, dial: (&net.Dialer{}).DialContext}
}

// Refusal returns the problem, if a call failed because a private broker's address is not allowed.
func Refusal(err error) *condition.Problem {
	if problem, ok := errors.AsType[*condition.Problem](err); ok && problem.Reason == ReasonAddressRefused {
		return problem
	}
	return nil
}

// allows expects an unmapped address. It refuses the unspecified address, which means this host in any network, and an
// address with a zone, which selects one of this host's interfaces.
func (d *allowlistDialer) allows(addr netip.Addr) bool {
	return !addr.IsUnspecified() && addr.Zone() == "" &&
		slices.ContainsFunc(d.networks, func(network netip.Prefix) bool { return network.Contains(addr) })
}

func (d *allowlistDialer) connect(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	var answers, allowed []netip.Addr
	if literal, parseErr := netip.ParseAddr(host); parseErr == nil {
		answers = []netip.Addr{literal}
	} else if answers, err = d.lookup(ctx, "ip", host); err != nil {
		return nil, err
	}
	var refused []string
	for _, addr := range answers {
		if addr = addr.Unmap(); d.allows(addr) {
			allowed = append(allowed, addr)
		} else if len(refused) < 3 {
			refused = append(refused, addr.String())
		}
	}
	err = condition.Stall(ReasonAddressRefused, "a private broker may reach only the networks in --private-broker-networks, and %s is at %s; "+
		"use another address, or ask an operator to add its network", host, strings.Join(refused, ", "))
	for i, addr := range allowed {
		var conn net.Conn
		if conn, err = d.dialOne(ctx, net.JoinHostPort(addr.String(), port), len(allowed)-i); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// dialOne divides the remaining time among the addresses that are left, so that a dead one does not use up all of it.
func (d *allowlistDialer) dialOne(ctx context.Context, address string, left int) (net.Conn, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/time.Duration(left))
		defer cancel()
	}
	return d.dial(ctx, "tcp", address)
}
