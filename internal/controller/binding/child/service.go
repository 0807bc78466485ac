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

// serviceName keeps the recorded Service, or else adopts the one live Service with the label, or
// else names a new one.
func (e *Exposure) serviceName() (string, error) {
	name := e.requestedName()
	if was := e.owner.Binding.Status.Service; was != nil {
		if cmp.Or(was.RequestedName, was.Name) != name {
			return name, nil // The spec asks for another name now.
		}
		name = was.Name
		if obj := e.service.find(name); obj != nil && !dying(obj) {
			return name, nil
		}
	}
	var candidates []string
	for _, obj := range e.service.found {
		if !dying(obj) && (e.service.holds(obj) || e.service.adoptable(obj)) {
			candidates = append(candidates, obj.GetName())
		}
	}
	switch slices.Sort(candidates); len(candidates) {
	case 0:
		return name, nil
	case 1:
		return candidates[0], nil
	}
	return "", unwatchable(condition.Stall(condition.ExposeConflict,
		"several Services carry the label %s=%s: %s. Take it off all but one", ownership.Label, ownership.LabelValue(e.owner.Binding), strings.Join(candidates, ", ")))
}

func (e *Exposure) planService(ctx context.Context) ([]*object, error) {
	e.route, e.chosen, e.flaw = nil, "", nil
	r, err := findRoute(e.reply, e.spec)
	if err != nil {
		return nil, shortfall(condition.Stall(condition.AddressUnusable, "%v", err))
	}
	if r.hostName() == "" {
		if problem := e.distrust(); problem != nil {
			return nil, shortfall(problem)
		}
	}
	name, err := e.serviceName()
	if err != nil {
		return nil, err
	}
	obj, err := e.service.claim(ctx, name, "choose another name in spec.expose.service.name")
	if err != nil {
		return nil, err
	}
	e.route, e.chosen = r, name

	spec := specOf(obj)
	delete(spec, "selector")
	r.shapePorts(spec)
	if r.hostName() != "" {
		e.flaw = r.shapeAlias(spec)
	} else {
		e.flaw = r.shapeClusterIP(spec)
	}
	return []*object{obj}, nil
}

// shapePorts sets the list of ports, and keeps the appProtocol that someone gave to one.
func (r *route) shapePorts(spec fields) {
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

// shapeAlias makes an ExternalName. The API server clears the fields of the type that it had.
func (r *route) shapeAlias(spec fields) *condition.Problem {
	spec["type"], spec["externalName"] = string(corev1.ServiceTypeExternalName), r.hostName()
	for _, p := range r.ports {
		if p.TargetPort != p.Port {
			return condition.Stall(condition.AddressUnusable,
				"the broker gives a host name, and an alias in DNS cannot send port %d to %d; take targetPort out of spec.expose.service.ports", p.Port, p.TargetPort)
		}
	}
	return nil
}

// shapeClusterIP asks for a second IP family only when the cluster's first reaches no host.
func (r *route) shapeClusterIP(spec fields) *condition.Problem {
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
