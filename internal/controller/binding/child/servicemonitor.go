package child

import (
	"cmp"
	"context"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
)

func (e *Exposure) planMonitor(ctx context.Context, p *part) ([]*object, error) {
	config := e.spec.ServiceMonitor
	port, ok := e.route.tcpPort(config.Port)
	switch {
	case e.route.hostName() != "":
		return nil, exposeError(condition.Stall(condition.AddressUnusable,
			"Prometheus scrapes a Service's IP addresses, and the broker gives a host name; remove spec.expose.serviceMonitor"))
	case !ok:
		return nil, exposeError(condition.Stall(condition.AddressUnusable, "the Service has no TCP port; set spec.expose.serviceMonitor.port"))
	}
	obj, err := p.prepareSingle(ctx, e.serviceName)
	if err != nil {
		return nil, err
	}
	spec := specOf(obj)
	if obj.GetUID() == "" {
		// The Service has no Endpoints object. An older CRD drops this field, so it is set only on creation.
		spec["serviceDiscoveryRole"] = "EndpointSlice"
	}
	spec["selector"] = fields{"matchLabels": fields{ownership.Label: ownership.LabelValue(e.owner.Binding)}}
	// The rest of the endpoint, such as its interval and login, is left to others.
	endpoint := fields{}
	if old, _ := spec["endpoints"].([]any); len(old) > 0 {
		if first, ok := old[0].(fields); ok {
			endpoint = first
		}
	}
	endpoint["port"], endpoint["path"] = port.Name, cmp.Or(config.Path, "/metrics")
	spec["endpoints"] = []any{endpoint}
	return []*object{obj}, nil
}
