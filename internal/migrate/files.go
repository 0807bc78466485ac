package migrate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
	strict "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/manifest"
)

// Converted is the result of converting manifests. Each note and fault starts with its file and line.
type Converted struct {
	// YAML is empty if there is any fault, so that a pipe never applies half of the input.
	YAML          []byte
	Notes, Faults []string
	// Orders counts the instances that have no id, and so order a new service when applied.
	Orders int
}

var (
	leadingComments = regexp.MustCompile(`^(\s*#.*\n)*`)
	indexInPath     = strings.NewReplacer("[", ".", "]", "")
)

// Convert converts Service Catalog's objects, and passes all others through. The policy, which may be empty, is set on
// each instance and binding.
func Convert(objects []manifest.Object, globalNamespace string, policy v1.DeletionPolicy) Converted {
	known := entries{}
	for _, o := range objects {
		var entry oldEntry
		if o.APIVersion == oldAPIVersion && isEntry(o.Kind) && json.Unmarshal(o.JSON, &entry) == nil {
			known.add(entry)
		}
	}
	var result Converted
	logins := firstLogins(objects)
	var documents [][]byte
	for _, o := range objects {
		f := fileConverter{converter: converter{globalNamespace: globalNamespace, policy: policy, entries: known}, source: o, logins: logins}
		if document, err := f.document(); err != nil {
			f.converter.fail("kind", "cannot be written as YAML: %v", err)
		} else if document != nil {
			documents = append(documents, document)
		}
		if f.orders {
			result.Orders++
		}
		for _, r := range f.converter.remarks {
			line := fmt.Sprintf("%s: %s %s: %s: %s", o.Where(strings.Split(r.path, ".")...), o.Kind, o.Name, r.path, r.text)
			if r.fatal {
				result.Faults = append(result.Faults, line)
			} else {
				result.Notes = append(result.Notes, line)
			}
		}
	}
	if result.Faults == nil {
		result.YAML = bytes.Join(documents, []byte("---\n"))
	}
	return result
}

// firstLogins maps the name of each login Secret to the namespace whose Secret keeps that name in the global namespace. If
// several have the name, the first broker by name wins, as in a migration of a cluster.
func firstLogins(objects []manifest.Object) map[string]string {
	logins := map[string]string{}
	for _, o := range slices.SortedFunc(slices.Values(objects), func(a, b manifest.Object) int { return strings.Compare(a.Name, b.Name) }) {
		var broker oldBroker
		if o.APIVersion != oldAPIVersion || o.Kind != "ClusterServiceBroker" || json.Unmarshal(o.JSON, &broker) != nil {
			continue
		}
		if login := cmp.Or(broker.Spec.AuthInfo.Basic, broker.Spec.AuthInfo.Bearer); login != nil {
			if _, taken := logins[login.SecretRef.Name]; !taken {
				logins[login.SecretRef.Name] = login.SecretRef.Namespace
			}
		}
	}
	return logins
}

func isEntry(kind string) bool {
	kind = strings.TrimPrefix(kind, "Cluster")
	return kind == classKind || kind == planKind
}

// fileConverter converts one manifest.
type fileConverter struct {
	converter converter
	source    manifest.Object
	logins    map[string]string
	orders    bool
}

// document returns what takes the object's place in the output, or nil.
func (f *fileConverter) document() ([]byte, error) {
	if group, _, _ := strings.Cut(f.source.APIVersion, "/"); !strings.EqualFold(strings.TrimSpace(group), oldGroup) {
		if bytes.Contains(f.source.JSON, []byte(oldGroup)) {
			f.converter.note("kind", "passes through unchanged, but mentions %s; Chandler's group is chandler.dev", oldGroup)
		}
		if f.source.Text == "" {
			return yaml.JSONToYAML(f.source.JSON)
		}
		return []byte(strings.TrimSuffix(f.source.Text, "\n") + "\n"), nil
	}
	converted := f.convert()
	if converted == nil {
		return nil, nil
	}
	text, err := yaml.Marshal(converted)
	return append([]byte(strings.TrimLeft(leadingComments.FindString(f.source.Text), "\n")), text...), err
}

func (f *fileConverter) convert() client.Object {
	switch {
	case f.source.APIVersion != oldAPIVersion:
		f.converter.fail("apiVersion", "only %s can be converted", oldAPIVersion)
	case f.source.Kind == "ClusterServiceBroker" || f.source.Kind == "ServiceBroker":
		if o, ok := decode[oldBrokerSpec](f); ok {
			b, login := f.converter.broker(o)
			if login.Name != "" && login.Namespace != b.Namespace {
				f.moveLogin(b, login)
			}
			if len(o.Status.Conditions) > 0 {
				f.converter.note("status", "left out: Chandler writes its own")
			}
			if o.Spec.RelistRequests != 0 {
				f.converter.note("spec.relistRequests", "left out; to fetch the catalog now: chandler sync broker %s", o.Name)
			}
			return b
		}
	case f.source.Kind == "ServiceInstance":
		if o, ok := decode[oldInstanceSpec](f); ok {
			instance := f.converter.instance(o)
			f.orders = o.Spec.ExternalID == ""
			noteExport(f, o, o.Spec.oldRequest, "stalls until `chandler migrate --from-cluster` or `chandler adopt` grants the id")
			if plan := o.Status.planInEffect(); plan.ID != "" && instance.Spec.Plan != plan.ID && instance.Spec.Plan != plan.Name {
				f.converter.note("status.externalProperties", "the service is on plan %q, and the spec asks for %q", cmp.Or(plan.Name, plan.ID), instance.Spec.Plan)
			}
			if o.Spec.UpdateRequests != 0 {
				f.converter.note("spec.updateRequests", "left out: Chandler notices by itself when parameters change")
			}
			return instance
		}
	case f.source.Kind == "ServiceBinding":
		if o, ok := decode[oldBindingSpec](f); ok {
			noteExport(f, o, o.Spec.oldRequest, "adopts the id and does not bind")
			return f.converter.binding(o)
		}
	case isEntry(f.source.Kind):
		f.converter.note("kind", "left out: Chandler makes classes and plans from the broker's catalog")
		if entry := (oldEntry{}); json.Unmarshal(f.source.JSON, &entry) == nil && entry.Spec.DefaultProvisionParameters != nil {
			f.converter.note("spec.defaultProvisionParameters", "left out; put them in the broker's spec.offers, as defaultParameters")
		}
	default:
		f.converter.fail("kind", "Service Catalog has no such kind%s", catalog.Suggestion(f.source.Kind, oldKinds))
	}
	return nil
}

// moveLogin notes where the user must copy a login. It renames one whose name is taken, so that no broker gets another's.
func (f *fileConverter) moveLogin(b *v1.ServiceBroker, login oldRef) {
	to := b.Namespace
	if f.logins[login.Name] != login.Namespace {
		name := ownLoginName(b.Name)
		cmp.Or(b.Spec.Auth.Basic, b.Spec.Auth.Bearer).SecretRef.Name = name
		to += " as " + name + ", since another broker's login has its name"
	}
	f.converter.note("spec.authInfo", "a login must be beside its broker: copy Secret %s from namespace %s to %s", login.Name, cmp.Or(login.Namespace, "default"), to)
}

// decode parses the manifest. It reports each field that Service Catalog does not have, and a value of the wrong type.
func decode[Spec any](f *fileConverter) (o old[Spec], ok bool) {
	unknown, err := strict.UnmarshalStrict(f.source.JSON, &o, strict.DisallowUnknownFields)
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		advice := "check it and its indentation"
		if wrong.Type.Kind() == reflect.String {
			advice = "it must be text, so put it in quotes"
		}
		f.converter.fail(strings.ReplaceAll(wrong.Field, "oldRequest.", ""), "cannot be of the type %s; %s", wrong.Value, advice)
	} else if err != nil {
		f.converter.fail("metadata", "%v", err)
	}
	for _, fault := range unknown {
		if field, is := errors.AsType[strict.FieldError](fault); is {
			if path := field.FieldPath(); !strings.HasPrefix(path, "status.") && !strings.HasPrefix(path, "spec.userInfo.") {
				f.converter.note(indexInPath.Replace(path), "left out: Service Catalog has no such field")
			}
		}
	}
	return o, err == nil
}

// noteExport notes what happens to the fields that only an object exported from a cluster has.
func noteExport[Spec any](f *fileConverter, o old[Spec], request oldRequest, effect string) {
	if request.ExternalID != "" {
		f.converter.note("spec.externalID", "kept, so the new object %s", effect)
	}
	if request.UserInfo != nil {
		f.converter.note("spec.userInfo", "left out: it has no equivalent")
	}
	switch state := o.state(); {
	case o.DeletionTimestamp != nil:
		f.converter.note("metadata.deletionTimestamp", "it was being deleted; leave it out, unless you mean to adopt what is left")
	case len(o.Status.Conditions) == 0:
	case state == busy:
		f.converter.note("status", "an operation was in flight; let Service Catalog finish it before you adopt")
	case state == failed:
		f.converter.note("status", "it had failed, and something may be left at the broker; adopt it to delete that")
	case state == absent:
		f.converter.note("status", "the broker never made it; remove spec.externalID to order a new one")
	default:
		f.converter.note("status", "left out: Chandler writes its own")
	}
}
