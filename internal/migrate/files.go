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
	"github.com/chandler-catalog/chandler/internal/parameters"
)

// Converted is the result of converting manifests. Each note and fault starts with its file and line.
type Converted struct {
	// YAML is empty if there is any fault, so that a pipe never applies half of the input.
	YAML          []byte
	Notes, Faults []string
	// Orders counts the instances that have no id, and so order a new service when applied.
	Orders int
	// Unchecked counts the instances and bindings that have parameters, and whose plan's schema is not known.
	Unchecked int
}

var (
	leadingComments = regexp.MustCompile(`^(\s*#.*\n)*`)
	indexInPath     = strings.NewReplacer("[", ".", "]", "")
)

// Convert converts Service Catalog's objects, and passes all others through. The policy, which may be empty, is set on
// each instance and binding. Parameters are compared with the schemas of the plans, and of the old plans among the objects.
func Convert(objects []manifest.Object, globalNamespace string, policy v1.DeletionPolicy, plans ...*v1.ServicePlan) Converted {
	all := slices.Clone(objects)
	for _, o := range objects {
		all = append(all, o.Objects...)
	}
	s := &stream{globalNamespace: globalNamespace, policy: policy, entries: entries{}, logins: firstLogins(all), plans: plans}
	s.oneFile = !slices.ContainsFunc(objects, func(o manifest.Object) bool { return o.File != objects[0].File })
	s.readCatalog(all)
	var documents [][]byte
	for _, o := range objects {
		if document, err := s.document(o); err != nil {
			s.result.Faults = append(s.result.Faults, fmt.Sprintf("%s: %s %s: cannot be written as YAML: %v", o.Where(), o.Kind, o.Name, err))
		} else if document != nil {
			documents = append(documents, document)
		}
	}
	if s.result.Faults == nil {
		s.result.YAML = bytes.Join(documents, []byte("---\n"))
	}
	return s.result
}

// A stream converts the manifests of one input, each of which may refer to the others.
type stream struct {
	globalNamespace string
	policy          v1.DeletionPolicy
	entries         entries
	logins          map[string]string
	plans           []*v1.ServicePlan
	// planOf holds the plan of each instance, for its bindings.
	planOf map[instanceKey]*v1.ServicePlan
	// oneFile means that all the input is from a single file.
	oneFile bool

	result Converted
}

type instanceKey struct{ overlay, namespace, name string }

// readCatalog collects the old classes and plans, and finds each instance's plan.
func (s *stream) readCatalog(objects []manifest.Object) {
	var planKeys []entryKey
	for _, o := range objects {
		var entry oldEntry
		if o.APIVersion == oldAPIVersion && isEntry(o.Kind) && json.Unmarshal(o.JSON, &entry) == nil {
			if key := s.entries.add(entry); key.kind == planKind {
				planKeys = append(planKeys, key)
			}
		}
	}
	for _, key := range planKeys {
		s.plans = append(s.plans, s.entries.plan(key))
	}
	s.planOf = map[instanceKey]*v1.ServicePlan{}
	for _, o := range objects {
		var instance oldInstance
		if o.APIVersion == oldAPIVersion && o.Kind == "ServiceInstance" && json.Unmarshal(o.JSON, &instance) == nil {
			s.planOf[instanceKey{o.Overlay, o.Namespace, o.Name}] = findPlan(s.plans, s.converterOf(o).converter.instance(instance).Spec)
		}
	}
}

func (s *stream) converterOf(o manifest.Object) *fileConverter {
	return &fileConverter{stream: s, source: o, converter: converter{globalNamespace: s.globalNamespace, policy: s.policy, entries: s.entries, patch: o.IsPatch}}
}

// collect adds what a converter has to say to the result.
func (s *stream) collect(f *fileConverter) {
	for _, r := range f.converter.remarks {
		at := cmp.Or(r.at, f.source.Where(strings.Split(r.path, ".")...))
		line := fmt.Sprintf("%s: %s: %s: %s", at, strings.TrimSpace(f.source.Kind+" "+f.source.Name), r.path, r.text)
		if r.fatal {
			s.result.Faults = append(s.result.Faults, line)
		} else {
			s.result.Notes = append(s.result.Notes, line)
		}
	}
}

// document returns what takes an object's place in the output, or nil.
func (s *stream) document(o manifest.Object) ([]byte, error) {
	converted, err := s.template(o)
	if converted == nil && err == nil {
		f := s.converterOf(o)
		converted, err = f.convertAny()
		if s.collect(f); !isOldManifest(o) && o.Text != "" {
			return []byte(strings.TrimSuffix(o.Text, "\n") + "\n"), nil
		}
	}
	if converted == nil || err != nil {
		return nil, err
	}
	text, err := yaml.JSONToYAML(converted)
	return append([]byte(strings.TrimLeft(leadingComments.FindString(o.Text), "\n")), text...), err
}

func isOldManifest(o manifest.Object) bool {
	group, _, _ := strings.Cut(o.APIVersion, "/")
	return strings.EqualFold(strings.TrimSpace(group), oldGroup)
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
	stream    *stream
	converter converter
	source    manifest.Object
}

// oldFields matches the fields of Service Catalog's that an inline patch or a replacement in a kustomization may name.
var oldFields = regexp.MustCompile(`(clusterS|s)ervice(Class|Plan)\w+|ClusterServiceBroker|secretTransforms|spec[./]secretName|authInfo|catalogRestrictions`)

// convertAny returns the JSON that takes the object's place, or nil. An object that is not Service Catalog's stays as it is.
func (f *fileConverter) convertAny() (json.RawMessage, error) {
	if !isOldManifest(f.source) {
		if f.source.NotBuilt != "" {
			f.converter.note("kind", "is not built, so its files are converted one by one: %s", f.source.NotBuilt)
		}
		if bytes.Contains(f.source.JSON, []byte(oldGroup)) {
			f.converter.note("kind", "passes through unchanged, but mentions %s; Chandler's group is chandler.dev", oldGroup)
		}
		if field := oldFields.Find(f.source.JSON); field != nil && f.source.IsKustomization() {
			f.converter.note("kind", "passes through unchanged, but mentions %s, which Chandler's objects do not have; rewrite that by hand", field)
		}
		return f.source.JSON, nil
	}
	if f.source.IsPatch && !f.stream.oneFile {
		f.converter.fail("kind", "this is a kustomize patch, and would pass for a whole object among the others. Convert its file alone, or the output of: kubectl kustomize FOLDER")
		return nil, nil
	}
	converted := f.convert()
	if converted == nil {
		return nil, nil
	}
	data, err := json.Marshal(converted)
	if err == nil && f.source.IsPatch {
		data = f.asPatch(data)
	}
	return data, err
}

// reviewParameters checks the parameters of an instance, or of a binding to it.
func (f *fileConverter) reviewParameters(request oldRequest, instance string) {
	rounded := f.source.RoundedNumbers("spec", "parameters")
	for _, at := range rounded {
		f.converter.remarks = append(f.converter.remarks, remark{
			path: "spec.parameters", at: at, fatal: true, text: "this number has more digits than Kubernetes keeps; " + parameters.LongNumberAdvice,
		})
	}
	set, err := parameters.Merge(request.inline(), nil)
	if err != nil || len(rounded) > 0 {
		return
	}
	r := review{binding: f.source.Kind == "ServiceBinding", inline: request.inline(), all: set, partial: len(request.ParametersFrom) > 0}
	if !f.source.IsPatch && !manifest.HasPlaceholder(string(r.inline)) {
		r.plan = f.stream.planOf[instanceKey{f.source.Overlay, f.source.Namespace, instance}]
	}
	if f.converter.reviewParameters(r); r.plan == nil && (len(set.Values) > 0 || r.partial) {
		f.stream.result.Unchecked++
	}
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
			if o.Spec.ExternalID == "" && !f.source.IsPatch {
				f.stream.result.Orders++
			}
			f.reviewParameters(o.Spec.oldRequest, o.Name)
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
			f.reviewParameters(o.Spec.oldRequest, o.Spec.InstanceRef.Name)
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
	if f.stream.logins[login.Name] != login.Namespace {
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
			if path := field.FieldPath(); !strings.HasPrefix(path, "status.") && !strings.HasPrefix(path, "spec.userInfo.") && path != "$patch" {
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
