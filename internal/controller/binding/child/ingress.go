package child

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/chandler-catalog/chandler/internal/condition"
)

func (e *Exposure) planIngress(ctx context.Context, p *part) ([]*object, error) {
	asked := e.spec.Ingress
	port, ok := e.route.tcpPort(asked.Port)
	if !ok {
		return nil, shortfall(condition.Stall(condition.AddressUnusable, "the Service has no TCP port; set spec.expose.ingress.port"))
	}
	obj, err := p.claimSole(ctx, e.chosen)
	if err != nil {
		return nil, err
	}
	spec := specOf(obj)
	spec["rules"] = []any{fields{"host": asked.Host, "http": fields{"paths": []any{fields{
		"path": "/", "pathType": string(networkingv1.PathTypePrefix),
		"backend": fields{"service": fields{"name": e.chosen, "port": fields{"number": int64(port.Port)}}},
	}}}}}
	delete(spec, "tls")
	if asked.TLSSecretName != "" {
		spec["tls"] = []any{fields{"hosts": []any{asked.Host}, "secretName": asked.TLSSecretName}}
	}
	// Where the spec has no class, the API server may have set the cluster's default.
	if asked.ClassName != "" {
		spec["ingressClassName"] = asked.ClassName
	}
	return []*object{obj}, nil
}
