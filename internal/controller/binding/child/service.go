package child

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
)

// fields is a JSON object inside an unstructured one.
type fields = map[string]any

// specOf returns an object's spec, to be changed in place.
func specOf(obj *object) fields {
	spec, ok := obj.Object["spec"].(fields)
	if !ok {
		spec = fields{}
		obj.Object["spec"] = spec
	}
	return spec
}

func (e *Exposure) requestedName() string {
	name := cmp.Or(e.spec.Service.Name, e.owner.Binding.Name)
	if len(validation.IsDNS1035Label(name)) > 0 {
		return naming.Suffixed("sb-"+strings.ReplaceAll(name, ".", "-"), "svc", validation.DNS1035LabelMaxLength)
	}
	return name
}

// chooseServiceName prefers the Service in the status, then the one Service that has the label and is not being deleted, and
// then a new one.
func (e *Exposure) chooseServiceName() (string, error) {
	name := e.requestedName()
	if was := e.owner.Binding.Status.Service; was != nil {
		if cmp.Or(was.RequestedName, was.Name) != name {
			return name, nil // The spec asks for another name now.
		}
		name = was.Name
		if obj := e.service.find(name); obj != nil && !terminating(obj) {
			return name, nil
		}
	}
	var candidates []string
	for _, obj := range e.service.found {
		if !terminating(obj) && (e.service.owns(obj) || e.service.adoptable(obj)) {
			candidates = append(candidates, obj.GetName())
		}
	}
	switch slices.Sort(candidates); len(candidates) {
	case 0:
		return name, nil
	case 1:
		return candidates[0], nil
	}
	return "", polledError(condition.Stall(condition.ExposeConflict,
		"several Services carry the label %s=%s: %s. Take it off all but one", ownership.Label, ownership.LabelValue(e.owner.Binding), strings.Join(candidates, ", ")))
}

func (e *Exposure) planService(ctx context.Context, p *part) ([]*object, error) {
	e.route, e.serviceName, e.limitation = nil, "", nil
	r, err := findRoute(e.reply, e.spec)
	if err != nil {
		return nil, exposeError(condition.Stall(condition.AddressUnusable, "%v", err))
	}
	if r.hostName() == "" {
		if problem := e.checkIPsAllowed(); problem != nil {
			return nil, exposeError(problem)
		}
	}
	name, err := e.chooseServiceName()
	if err != nil {
		return nil, err
	}
	obj, err := p.prepare(ctx, name, "choose another name in spec.expose.service.name")
	if err != nil {
		return nil, err
	}
	e.route, e.serviceName = r, name

	spec := specOf(obj)
	delete(spec, "selector")
	r.setPorts(spec)
	if r.hostName() != "" {
		e.limitation, r.shortName = r.setExternalName(spec), shortNameWarning(ctx, e.owner.Cluster, fullName(r.hostName()))
	} else {
		e.limitation = r.setClusterIP(spec)
	}
	return []*object{obj}, nil
}

// setPorts sets the list of ports, and keeps the appProtocol that someone gave to one.
func (r *route) setPorts(spec fields) {
	old, _ := spec["ports"].([]any)
	delete(spec, "ports")
	var ports []any
	for _, p := range r.ports {
		port := fields{"name": p.Name, "protocol": string(p.Protocol), "port": int64(p.Port), "targetPort": int64(p.TargetPort)}
		for _, item := range old {
			if was, _ := item.(fields); was["port"] == port["port"] && was["protocol"] == port["protocol"] && was["appProtocol"] != nil {
				port["appProtocol"] = was["appProtocol"]
			}
		}
		ports = append(ports, port)
		spec["ports"] = ports
	}
}

// setExternalName makes the Service an ExternalName. The API server clears the fields of its previous type.
func (r *route) setExternalName(spec fields) *condition.Problem {
	spec["type"], spec["externalName"] = string(corev1.ServiceTypeExternalName), fullName(r.hostName())
	for _, p := range r.ports {
		if p.TargetPort != p.Port {
			return condition.Stall(condition.AddressUnusable,
				"the broker gives a host name, and an alias in DNS cannot send port %d to %d; take targetPort out of spec.expose.service.ports", p.Port, p.TargetPort)
		}
	}
	return nil
}

// setClusterIP makes the Service a ClusterIP. It asks for dual stack only if no host is in the Service's current IP family.
func (r *route) setClusterIP(spec fields) *condition.Problem {
	spec["type"] = string(corev1.ServiceTypeClusterIP)
	delete(spec, "externalName")
	families, _, _ := unstructured.NestedStringSlice(spec, "ipFamilies")
	if len(families) == 0 || slices.ContainsFunc(r.hosts, func(h host) bool { return slices.Contains(families, h.family()) }) {
		return nil
	}
	spec["ipFamilyPolicy"] = string(corev1.IPFamilyPolicyPreferDualStack)
	return condition.Stall(condition.AddressUnusable,
		"the broker gives only %s addresses, and this cluster's Services have only %s; the broker must give a host name, or an address of that family",
		r.hosts[0].family(), families[0])
}
