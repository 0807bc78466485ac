// Package validate finds what the API server or the controller would refuse in manifests, with its file and line.
package validate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/manifest"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/text"
)

// Options say what manifests are checked against.
type Options struct {
	// Namespace is for objects that name none. With OnlyNamespace, naming another is an error.
	Namespace       string
	OnlyNamespace   bool
	GlobalNamespace string
	// Cluster gives the catalog and the instances that exist. If it is nil, CatalogFiles give the catalog.
	Cluster      *actions.Client
	CatalogFiles []string
}

// An object is a manifest that is being checked. Its Namespace is never empty.
type object struct {
	manifest.Object
	report *Report
}

func (o *object) key() types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

func (o *object) addFinding(severity actions.Severity, path []string, format string, args ...any) {
	o.addFindingAt(o.Where(path...), severity, format, args...)
}

func (o *object) addFindingAt(at manifest.Location, severity actions.Severity, format string, args ...any) {
	finding := Finding{at.File, at.Line, severity, o.Kind + " " + o.key().String(), fmt.Sprintf(format, args...)}
	o.report.Findings = append(o.report.Findings, finding)
}

func (o *object) fail(path []string, format string, args ...any) {
	o.addFinding(actions.Error, path, format, args...)
}

func (o *object) warn(path []string, format string, args ...any) {
	o.addFinding(actions.Warning, path, format, args...)
}

func spec(path ...string) []string { return append([]string{"spec"}, path...) }

// A typed object has passed its CRD's schema, and has been converted to its Go type.
type typed[T any] struct {
	*object
	value *T
}

type checker struct {
	opts   Options
	report Report

	brokers   []typed[v1.ServiceBroker]
	instances []typed[v1.ServiceInstance]
	bindings  []typed[v1.ServiceBinding]
	// declared holds all of Chandler's objects among the manifests, valid or not, by kind and name.
	declared map[string]map[types.NamespacedName]*object
	// labels holds the labels of each Namespace among the manifests.
	labels map[string]map[string]string

	files    fileCatalog
	listings map[string]catalog.Listing
	// services holds what is known of each instance that has been checked or read from the cluster.
	services map[scopedName]service
}

// A scopedName names an object within one overlay of kustomize. Overlays are for different clusters, and repeat each other's names.
type scopedName struct {
	overlay string
	types.NamespacedName
}

// Check checks the objects and reports the errors that [manifest.Read] returned. It fails only if it cannot read the
// catalog or the cluster.
func Check(ctx context.Context, objects []manifest.Object, readErr error, opts Options) (Report, error) {
	c := &checker{
		opts: opts, report: Report{Findings: []Finding{}},
		declared: map[string]map[types.NamespacedName]*object{}, labels: map[string]map[string]string{},
		listings: map[string]catalog.Listing{}, services: map[scopedName]service{},
	}
	for _, fault := range manifest.Errors(readErr) {
		c.report.Findings = append(c.report.Findings, Finding{File: fault.File, Line: fault.Line, Severity: actions.Error, Message: fault.Message})
	}
	for _, o := range objects {
		for _, whole := range c.unwrap(o) {
			if err := c.checkObject(ctx, &object{whole, &c.report}); err != nil {
				return Report{}, err
			}
		}
	}
	for _, file := range opts.CatalogFiles {
		if err := c.readCatalog(file); err != nil {
			return Report{}, err
		}
	}
	for _, instance := range c.instances {
		if err := c.checkInstance(ctx, instance); err != nil {
			return Report{}, err
		}
	}
	if err := c.checkBindings(ctx); err != nil {
		return Report{}, err
	}
	slices.SortFunc(c.report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	c.report.Findings = slices.Compact(c.report.Findings) // A fault in a base shows in each overlay.
	return c.report, nil
}

// unwrap returns the whole objects that a manifest stands for, and adds a caveat for what cannot be checked.
func (c *checker) unwrap(o manifest.Object) (whole []manifest.Object) {
	switch {
	case o.NotBuilt != "":
		c.report.caveat("%s is not built, so its files are checked one by one: %s", o.File, o.NotBuilt)
	case o.IsPatch:
		c.report.Skipped++
		c.report.caveat("%s is a patch, and is not checked by itself; check its kustomization's folder, or the output of: kubectl kustomize FOLDER", o.File)
		return nil
	}
	if len(o.Objects) == 0 {
		return []manifest.Object{o}
	}
	for _, item := range o.Objects {
		filled, unset := o.FillIn(item)
		if unset != nil && item.APIVersion == v1.GroupVersion.String() {
			c.report.Skipped++
			c.report.caveat("%s: %s %s is not checked, since its template has no value for %s; check the output of: oc process --local -f %s",
				item.Where(), item.Kind, item.Name, text.ShortList(unset), o.File)
		} else {
			whole = append(whole, filled)
		}
	}
	return whole
}

// checkObject checks one manifest on its own, and keeps it for the checks that need the others.
func (c *checker) checkObject(ctx context.Context, o *object) error {
	kinds, err := schemas()
	if err != nil {
		return err
	}
	o.Namespace = cmp.Or(o.Namespace, c.opts.Namespace)
	schema, known := kinds[o.Kind]
	group, _, _ := strings.Cut(o.APIVersion, "/")
	// Other API groups have a ServiceBinding too, so only a group that is close to Chandler's counts as a typo.
	typo := known && (group == v1.GroupVersion.Version || catalog.Suggestion(group, []string{v1.GroupVersion.Group}) != ".")
	if group != v1.GroupVersion.Group && !typo {
		c.skip(o, group)
		return nil
	}
	c.report.Checked++
	c.declare(o)
	switch {
	case !known:
		o.fail([]string{"kind"}, "%s has no kind %q%s", group, o.Kind, strings.TrimSuffix(catalog.Suggestion(o.Kind, slices.Collect(maps.Keys(kinds))), "."))
	case o.APIVersion != v1.GroupVersion.String():
		o.fail([]string{"apiVersion"}, "apiVersion must be %s", v1.GroupVersion)
	case o.Kind == classKind || o.Kind == planKind:
		o.warn([]string{"kind"}, "classes and plans mirror a broker's catalog, and only the controller writes them; leave this one out")
	default:
		if body := schema.check(ctx, o); body != nil && o.checkNumbers() {
			return c.keep(o, body)
		}
	}
	return nil
}

// checkNumbers reports each number among the parameters and the default parameters that Kubernetes would round, and returns
// whether there is none.
func (o *object) checkNumbers() bool {
	inline, defaults := o.RoundedNumbers(spec("parameters")...), o.RoundedNumbers(spec("offers")...)
	const problem = "this number has more digits than Kubernetes keeps, so the broker would get another; "
	for _, at := range inline {
		o.addFindingAt(at, actions.Error, problem+parameters.LongNumberAdvice)
	}
	for _, at := range defaults {
		o.addFindingAt(at, actions.Error, problem+"put it in quotes if the broker takes a string, or else leave it to each instance's spec.parametersFrom")
	}
	return len(inline)+len(defaults) == 0
}

const (
	brokerKind   = "ServiceBroker"
	classKind    = "ServiceClass"
	planKind     = "ServicePlan"
	instanceKind = "ServiceInstance"
)

func (c *checker) skip(o *object, group string) {
	c.report.Skipped++
	var namespace metav1.PartialObjectMetadata
	switch {
	case group == "servicecatalog.k8s.io":
		o.warn([]string{"apiVersion"}, "this is Service Catalog's, and Chandler does not act on it; convert it with: chandler migrate -f")
	case o.APIVersion == "v1" && o.Kind == "Namespace" && json.Unmarshal(o.JSON, &namespace) == nil:
		c.labels[o.Name] = labels.Merge(nil, namespace.Labels) // Never nil, which would mean that the labels are unknown.
	}
}

func (c *checker) declare(o *object) {
	if c.opts.OnlyNamespace && o.Namespace != c.opts.Namespace {
		o.fail([]string{"metadata", "namespace"}, "its namespace is not %s, which -n names; leave out one of the two", c.opts.Namespace)
	}
	if c.declared[o.Kind] == nil {
		c.declared[o.Kind] = map[types.NamespacedName]*object{}
	}
	if earlier := c.declared[o.Kind][o.key()]; earlier != nil && o.Name != "" && earlier.Overlay == o.Overlay {
		o.warn([]string{"metadata", "name"}, "it is also at %s, and the last to be applied wins", earlier.Where())
	}
	c.declared[o.Kind][o.key()] = o
}

func (c *checker) keep(o *object, body map[string]any) error {
	switch o.Kind {
	case brokerKind:
		return keepAs(&c.brokers, o, body)
	case instanceKind:
		return keepAs(&c.instances, o, body)
	default:
		return keepAs(&c.bindings, o, body)
	}
}

func keepAs[T any, P interface {
	*T
	metav1.Object
}](list *[]typed[T], o *object, body map[string]any) error {
	value := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(body, value); err != nil {
		return fmt.Errorf("%s: %w", o.Where(), err)
	}
	P(value).SetNamespace(o.Namespace)
	*list = append(*list, typed[T]{o, value})
	return nil
}
