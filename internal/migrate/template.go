package migrate

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/manifest"
)

// globalNamespaceParameter names the global namespace in a converted template. OpenShift drops a namespace that is
// not a parameter, and a cluster-wide broker would then become a private one.
const globalNamespaceParameter = "CHANDLER_GLOBAL_NAMESPACE"

// template converts the objects inside an OpenShift Template, and keeps its placeholders. It returns nil if there is
// none to convert.
func (s *stream) template(source manifest.Object) (json.RawMessage, error) {
	if !slices.ContainsFunc(source.Objects, isOldManifest) {
		return nil, nil
	}
	objects, faults := []json.RawMessage{}, len(s.result.Faults)
	for _, o := range source.Objects {
		f := s.converterOf(o)
		f.converter.globalNamespace = "${" + globalNamespaceParameter + "}"
		converted, err := f.convertAny()
		if err != nil {
			return nil, err
		}
		if s.collect(f); converted != nil {
			objects = append(objects, converted)
		}
	}
	if len(s.result.Faults) > faults {
		s.result.Notes = append(s.result.Notes, fmt.Sprintf(
			"%s: if a placeholder is at fault, convert the processed template: oc process --local -f %s | chandler migrate -f -", source.Where(), source.File))
	}
	template := rawjson.ObjectOf(source.JSON)
	var err error
	if template["objects"], err = json.Marshal(objects); err != nil {
		return nil, err
	}
	parameters := rawjson.List(template["parameters"])
	if slices.ContainsFunc(source.Objects, func(o manifest.Object) bool { return isOldManifest(o) && o.Kind == "ClusterServiceBroker" }) &&
		!slices.ContainsFunc(parameters, func(p json.RawMessage) bool {
			return rawjson.Scalar(rawjson.Get(p, "/name")) == globalNamespaceParameter
		}) {
		parameter, _ := json.Marshal(map[string]string{ // Strings always encode.
			"name": globalNamespaceParameter, "value": s.globalNamespace, "description": "The namespace of the brokers that serve the whole cluster",
		})
		template["parameters"], err = json.Marshal(append(parameters, parameter))
	}
	return template.JSON(), err
}
