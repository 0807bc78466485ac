package child

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/chandler-catalog/chandler/internal/condition"
)

func (e *Exposure) planIngress(ctx context.Context, p *part) ([]*object, error) {
	config := e.spec.Ingress
	port, ok := e.route.tcpPort(config.Port)
	if !ok {
		return nil, exposeError(condition.Stall(condition.AddressUnusable, "the Service has no TCP port; set spec.expose.ingress.port"))
	}
	obj, err := p.prepareSingle(ctx, e.serviceName)
	if err != nil {
		return nil, err
	}
	spec := specOf(obj)
	spec["rules"] = []any{fields{"host": config.Host, "http": fields{"paths": []any{fields{
		"path": "/", "pathType": string(networkingv1.PathTypePrefix),
		"backend": fields{"service": fields{"name": e.serviceName, "port": fields{"number": int64(port.Port)}}},
	}}}}}
	delete(spec, "tls")
	if config.TLSSecretName != "" {
		spec["tls"] = []any{fields{"hosts": []any{config.Host}, "secretName": config.TLSSecretName}}
	}
	// Where the spec has no class, the API server may have set the cluster's default.
	if config.ClassName != "" {
		spec["ingressClassName"] = config.ClassName
	}
	return []*object{obj}, nil
}
