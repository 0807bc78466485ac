package child

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/osb"
)

// A route is an address, and the Service's ports that lead to it.
type route struct {
	address
	ports []routePort
	// shortName is the warning for a host name that will not resolve, or "".
	shortName string
}

// A routePort has every field filled in.
type routePort struct {
	v1.ExposedPort
	// onAllHosts is set for a port from the spec, which every host is assumed to listen on.
	onAllHosts bool
}

func findRoute(reply osb.Binding, spec v1.Expose) (*route, error) {
	a, err := findAddress(reply, len(spec.Service.Ports) == 0)
	if err != nil {
		return nil, err
	}
	r := &route{address: a}
	for _, p := range a.ports() {
		r.add(v1.ExposedPort{Port: p.number, Protocol: p.protocol}, false)
	}
	for _, p := range spec.Service.Ports {
		r.add(p, true)
	}
	if ingress := spec.Ingress; ingress != nil && ingress.Port != 0 {
		r.add(v1.ExposedPort{Port: ingress.Port}, true)
	}
	if monitor := spec.ServiceMonitor; monitor != nil && monitor.Port != 0 {
		r.add(v1.ExposedPort{Port: monitor.Port}, true)
	}
	if r.hostName() == "" && len(r.ports) == 0 {
		return nil, fmt.Errorf("the broker gives %s with no port; list the ports in spec.expose.service.ports", a.hosts[0].ip)
	}
	return r, nil
}

// hostName is empty for IP addresses.
func (r *route) hostName() string { return r.hosts[0].name }

func (r *route) add(p v1.ExposedPort, onAllHosts bool) {
	p.Protocol, p.TargetPort = cmp.Or(p.Protocol, corev1.ProtocolTCP), cmp.Or(p.TargetPort, p.Port)
	p.Name = cmp.Or(p.Name, fmt.Sprintf("%s-%d", strings.ToLower(string(p.Protocol)), p.Port))
	if !slices.ContainsFunc(r.ports, func(has routePort) bool { return has.Port == p.Port && has.Protocol == p.Protocol }) {
		r.ports = append(r.ports, routePort{p, onAllHosts})
	}
}

// tcpPort returns the TCP port with the given number, or the first TCP port if number is zero.
func (r *route) tcpPort(number int32) (routePort, bool) {
	for _, p := range r.ports {
		if p.Protocol == corev1.ProtocolTCP && (number == 0 || number == p.Port) {
			return p, true
		}
	}
	return routePort{}, false
}

func (r *route) portsOf(h host) []routePort {
	return slices.DeleteFunc(slices.Clone(r.ports), func(p routePort) bool {
		return !p.onAllHosts && !slices.Contains(h.ports, hostPort{p.Port, p.Protocol})
	})
}

func (h host) family() string {
	if h.ip.Is4() {
		return string(corev1.IPv4Protocol)
	}
	return string(corev1.IPv6Protocol)
}
