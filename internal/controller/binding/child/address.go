package child

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/chandler-catalog/chandler/osb"
)

const maxHosts, maxPorts = 100, 100

// A host is one place where the service listens. It has a name or an IP address.
type host struct {
	name  string
	ip    netip.Addr
	ports []hostPort
}

type hostPort struct {
	number   int32
	protocol corev1.Protocol
}

// An address is what one Service can point to: one host name, or any number of IP addresses.
type address struct {
	hosts []host
	// unused counts the hosts that cannot share a Service with the first.
	unused int
}

// findAddress reads a reply's endpoints, else its host and port, else its URI. An error quotes
// nothing but a parsed IP address, since a malformed value may hold a password.
func findAddress(reply osb.Binding, withPorts bool) (address, error) {
	endpoints, source, err := endpointsOf(reply)
	if err != nil {
		return address{}, err
	}
	var a address
	if len(endpoints) > maxHosts {
		return a, fmt.Errorf("the broker's %s has more than %d hosts", source, maxHosts)
	}
	for _, endpoint := range endpoints {
		h, err := parseHost(endpoint.Host)
		if err != nil {
			return address{}, fmt.Errorf("the broker's %s %w", source, err)
		}
		at := slices.IndexFunc(a.hosts, func(other host) bool { return other.name == h.name && other.ip == h.ip })
		if at < 0 {
			if len(a.hosts) > 0 && (h.name != "" || a.hosts[0].name != "") {
				a.unused++
				continue
			}
			at, a.hosts = len(a.hosts), append(a.hosts, h)
		}
		if withPorts {
			if err = a.hosts[at].addPorts(endpoint); err == nil && len(a.ports()) > maxPorts {
				err = errTooManyPorts
			}
			if err != nil {
				return address{}, fmt.Errorf("the broker's %s %w; list the ports in spec.expose.service.ports", source, err)
			}
		}
	}
	return a, nil
}

// ports returns the ports of all hosts, in the broker's order.
func (a address) ports() []hostPort {
	var all []hostPort
	for _, h := range a.hosts {
		for _, p := range h.ports {
			if !slices.Contains(all, p) {
				all = append(all, p)
			}
		}
	}
	return all
}

func endpointsOf(reply osb.Binding) (endpoints []osb.Endpoint, source string, err error) {
	if len(reply.Endpoints) > 0 {
		return reply.Endpoints, "list of endpoints", nil
	}
	var values map[string]json.RawMessage
	_ = json.Unmarshal(reply.Credentials, &values) // Credentials that are not a JSON object have no address.
	scalar := func(key string) string {
		var s string
		if raw := values[key]; raw != nil && json.Unmarshal(raw, &s) != nil {
			return string(raw)
		}
		return strings.TrimSpace(s)
	}
	hosts, port, uri := cmp.Or(scalar("host"), scalar("hostname")), scalar("port"), cmp.Or(scalar("uri"), scalar("url"))
	var fromURI []osb.Endpoint
	if uri != "" {
		fromURI, err = endpointsInURI(uri)
	}
	switch {
	case hosts != "":
		if port == "" && len(fromURI) > 0 && len(fromURI[0].Ports) > 0 {
			port = fromURI[0].Ports[0]
		}
		return splitHosts(hosts, port), "host and port", nil
	case uri != "":
		return fromURI, "URI", err
	}
	return nil, "", errors.New("the broker's reply has no endpoints, and its credentials have no host, hostname, uri or url; remove spec.expose")
}

var defaultPorts = map[string]string{
	"amqp": "5672", "amqps": "5671", "http": "80", "https": "443", "ldap": "389", "ldaps": "636",
	"mariadb": "3306", "mongodb": "27017", "mqtt": "1883", "mqtts": "8883", "mysql": "3306", "nats": "4222",
	"postgres": "5432", "postgresql": "5432", "redis": "6379", "rediss": "6379", "sqlserver": "1433", "ws": "80", "wss": "443",
}

// endpointsInURI avoids net/url, which refuses a list of hosts and misreads a password with a slash as a host or port.
func endpointsInURI(uri string) ([]osb.Endpoint, error) {
	scheme, rest, ok := strings.Cut(uri, "://")
	if !ok {
		return nil, errors.New("the broker's URI has no scheme and host")
	}
	scheme, jdbc := strings.CutPrefix(strings.ToLower(scheme), "jdbc:")
	ends := "/?#"
	if jdbc || scheme == "sqlserver" {
		ends += ";"
	}
	if end := strings.IndexAny(rest, ends); end >= 0 {
		if strings.Contains(rest[end:], "@") {
			return nil, errors.New("the broker's URI has an unescaped character, so its host cannot be told from its password; the broker must escape it, or send a host")
		}
		rest = rest[:end]
	}
	return splitHosts(rest[strings.LastIndex(rest, "@")+1:], defaultPorts[scheme]), nil
}

// splitHosts reads a list such as "a:1,[2001:db8::1]:2,c".
func splitHosts(list, defaultPort string) []osb.Endpoint {
	var endpoints []osb.Endpoint
	for item := range strings.SplitSeq(list, ",") {
		name, port, err := net.SplitHostPort(strings.TrimSpace(item))
		if err != nil {
			name = item
		}
		endpoint := osb.Endpoint{Host: name}
		if port = cmp.Or(port, defaultPort); port != "" {
			endpoint.Ports = []string{port}
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

func parseHost(text string) (host, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")); err == nil {
		ip = ip.WithZone("").Unmap()
		var class string
		switch {
		case ip.IsLoopback():
			class = "a loopback"
		case ip.IsLinkLocalUnicast() || ip.IsLinkLocalMulticast():
			class = "a link-local"
		case ip.IsUnspecified():
			class = "the unspecified"
		default:
			return host{ip: ip}, nil
		}
		return host{}, fmt.Errorf("has %s address, %s, which Kubernetes refuses in an EndpointSlice; the broker must give one that pods can reach", class, ip)
	}
	name := strings.TrimSuffix(text, ".")
	switch {
	case name == "localhost":
		return host{}, errors.New("has localhost, a loopback name; the broker must give one that pods can reach")
	case len(validation.IsDNS1123Subdomain(name)) > 0 || strings.Trim(name, "0123456789.") == "":
		return host{}, errors.New("has a host that is neither a DNS name nor an IP address; the broker must correct it")
	}
	return host{name: name}, nil
}

var errTooManyPorts = fmt.Errorf("has more than %d ports", maxPorts)

func (h *host) addPorts(endpoint osb.Endpoint) error {
	protocols, ok := map[string][]corev1.Protocol{
		"": {corev1.ProtocolTCP}, "tcp": {corev1.ProtocolTCP}, "udp": {corev1.ProtocolUDP}, "all": {corev1.ProtocolTCP, corev1.ProtocolUDP},
	}[strings.ToLower(endpoint.Protocol)]
	if !ok {
		return errors.New("has a protocol other than tcp, udp and all")
	}
	for _, text := range endpoint.Ports {
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if errFirst != nil || errLast != nil || first == 0 || last < first {
			return errors.New("has a port that is neither a number from 1 to 65535 nor a range of them")
		}
		for number := int32(first); number <= int32(last); number++ {
			for _, protocol := range protocols {
				if p := (hostPort{number, protocol}); !slices.Contains(h.ports, p) {
					h.ports = append(h.ports, p)
				}
			}
			if len(h.ports) > maxPorts {
				return errTooManyPorts
			}
		}
	}
	return nil
}
