package child

import (
	"context"
	"fmt"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/chandler-catalog/chandler/internal/naming"
)

// planEndpointSlices makes one slice for each IP family and set of ports, since a slice has only one of each.
func (e *Exposure) planEndpointSlices(ctx context.Context, p *part) ([]*object, error) {
	if e.route.hostName() != "" {
		return nil, nil
	}
	type group struct {
		family    string
		ports     []routePort
		endpoints []any
	}
	var groups []group
	for _, h := range e.route.hosts {
		ports := e.route.portsOf(h)
		if len(ports) == 0 {
			continue
		}
		at := slices.IndexFunc(groups, func(g group) bool { return g.family == h.family() && slices.Equal(g.ports, ports) })
		if at < 0 {
			at, groups = len(groups), append(groups, group{family: h.family(), ports: ports})
		}
		groups[at].endpoints = append(groups[at].endpoints, fields{"addresses": []any{h.ip.String()}, "conditions": fields{"ready": true}})
	}

	var wanted []*object
	for i, g := range groups {
		// The family is in the name, because a slice cannot change it.
		name := naming.Suffixed(e.owner.Binding.Name, fmt.Sprintf("%s-%d", strings.ToLower(g.family), i), validation.DNS1123SubdomainMaxLength)
		obj, err := p.prepare(ctx, name, "give the binding another name")
		if err != nil {
			return nil, err
		}
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{discoveryv1.LabelServiceName: e.serviceName, discoveryv1.LabelManagedBy: "chandler.dev"}))
		var ports []any
		for _, port := range g.ports {
			ports = append(ports, fields{"name": port.Name, "protocol": string(port.Protocol), "port": int64(port.TargetPort)})
		}
		obj.Object["addressType"], obj.Object["endpoints"], obj.Object["ports"] = g.family, g.endpoints, ports
		wanted = append(wanted, obj)
	}
	return wanted, nil
}
