package migrate

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/manifest"
)

// A remark is a note or an error about the field at a dotted path. After a fatal one, the result must not be used.
type remark struct {
	path, text string
	fatal      bool
	// at is where in a file it applies, if that is more exact than the path.
	at manifest.Location
}

// converter turns one old object into a new one.
type converter struct {
	globalNamespace string
	// policy is set on each instance and binding.
	policy  v1.DeletionPolicy
	entries entries
	// patch means that the old object is a kustomize patch, which need not have the fields that are required of a whole one.
	patch   bool
	remarks []remark
}

func (c *converter) note(path, format string, args ...any) {
	c.remarks = append(c.remarks, remark{path: path, text: fmt.Sprintf(format, args...)})
}

func (c *converter) fail(path, format string, args ...any) {
	c.remarks = append(c.remarks, remark{path: path, text: fmt.Sprintf(format, args...), fatal: true})
}

func (c *converter) failed() bool {
	return slices.ContainsFunc(c.remarks, func(r remark) bool { return r.fatal })
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: kind}
}

// meta keeps the metadata that users wrote, and drops what servers and controllers added.
func (c *converter) meta(o metav1.ObjectMeta) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Name: o.Name, Namespace: o.Namespace, Labels: maps.Clone(o.Labels), Annotations: maps.Clone(o.Annotations)}
	if m.Name == "" {
		if m.GenerateName = o.GenerateName; m.GenerateName == "" {
			c.fail("metadata.name", "is missing; name the object")
		}
	}
	// These are only notes, since a later tool may fill in a placeholder.
	if m.Name != "" && !manifest.HasPlaceholder(m.Name) && validation.IsDNS1123Subdomain(m.Name) != nil {
		c.note("metadata.name", "Kubernetes will refuse %q; use lower-case letters, digits, - and .", m.Name)
	}
	if m.Namespace != "" && !manifest.HasPlaceholder(m.Namespace) && validation.IsDNS1123Label(m.Namespace) != nil {
		c.note("metadata.namespace", "Kubernetes will refuse %q; use lower-case letters, digits and -", m.Namespace)
	}
	for _, marks := range []map[string]string{m.Labels, m.Annotations} {
		maps.DeleteFunc(marks, func(key, _ string) bool {
			return key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(key, oldGroup+"/") || strings.HasPrefix(key, v1.GroupVersion.Group+"/")
		})
	}
	for _, owner := range o.OwnerReferences {
		c.note("metadata.ownerReferences", "left out: deleting %s %s will not delete the new object", owner.Kind, owner.Name)
	}
	for _, finalizer := range o.Finalizers {
		if finalizer != oldFinalizer {
			c.note("metadata.finalizers", "%s is left out, since its controller does not know Chandler's kinds", finalizer)
		}
	}
	return m
}

// broker converts a broker, and also returns the Secret that holds the old broker's login.
func (c *converter) broker(o oldBroker) (b *v1.ServiceBroker, login oldRef) {
	spec := o.Spec
	b = &v1.ServiceBroker{TypeMeta: typeMeta("ServiceBroker"), ObjectMeta: c.meta(o.ObjectMeta), Spec: v1.ServiceBrokerSpec{URL: strings.TrimSpace(spec.URL)}}
	scope := o.Namespace
	switch {
	case o.Kind == "ClusterServiceBroker":
		b.Namespace, scope = c.globalNamespace, ""
	case o.Namespace == c.globalNamespace:
		c.fail("metadata.namespace", "a broker in %s would serve the whole cluster; move it, or choose another --global-namespace", o.Namespace)
	default:
		c.note("kind", "this becomes a private broker, which works only where the controller runs with --private-broker-networks")
	}
	switch u, err := url.Parse(b.Spec.URL); {
	case c.patch && b.Spec.URL == "", manifest.HasPlaceholder(b.Spec.URL):
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(b.Spec.URL, "?# "):
		c.fail("spec.url", "must look like https://broker.example.com/prefix, with no query or spaces")
	case u.User != nil:
		c.fail("spec.url", "holds a login; put that in a Secret, and name it in authInfo.basic.secretRef")
	}

	auth := func(path string, from *oldSecretRef) *v1.SecretAuth {
		if login = from.SecretRef; login.Name == "" {
			c.fail(path+".secretRef", "names no Secret")
		}
		if o.Kind != "ClusterServiceBroker" {
			login.Namespace = o.Namespace
		}
		return &v1.SecretAuth{SecretRef: v1.LocalReference{Name: login.Name}}
	}
	if info := spec.AuthInfo; info.Basic != nil {
		b.Spec.Auth = &v1.BrokerAuth{Basic: auth("spec.authInfo.basic", info.Basic)}
		if info.Bearer != nil {
			c.note("spec.authInfo.bearer", "left out: a broker has one login, and Service Catalog preferred basic")
		}
	} else if info.Bearer != nil {
		b.Spec.Auth = &v1.BrokerAuth{Bearer: auth("spec.authInfo.bearer", info.Bearer)}
	}
	b.Spec.TLS, b.Spec.RefreshInterval, b.Spec.Offers = c.tls(spec), c.refreshInterval(spec), c.offers(spec, scope)
	return b, login
}

// ownLoginName is the name for a copy of a broker's login if its old name is taken in the global namespace.
func ownLoginName(broker string) string { return broker + "-login" }

func (c *converter) tls(spec oldBrokerSpec) *v1.BrokerTLS {
	if spec.CABundle == "" {
		if spec.InsecureSkipTLSVerify {
			return &v1.BrokerTLS{InsecureSkipVerify: true}
		}
		return nil
	}
	const pem = "-----BEGIN CERTIFICATE-----"
	bundle := spec.CABundle
	if decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(bundle), "")); err == nil {
		bundle = string(decoded)
	}
	if !strings.Contains(bundle, pem) || !utf8.ValidString(bundle) {
		c.fail("spec.caBundle", "is not PEM certificates in base64")
	}
	if spec.InsecureSkipTLSVerify {
		c.note("spec.insecureSkipTLSVerify", "left out, since it would make caBundle meaningless")
	}
	return &v1.BrokerTLS{CABundle: bundle}
}

func (c *converter) refreshInterval(spec oldBrokerSpec) *metav1.Duration {
	if spec.RelistBehavior == "Manual" {
		c.note("spec.relistBehavior", "Manual has no equivalent: the catalog is fetched every 10m, or as spec.refreshInterval says")
		return nil
	}
	if spec.RelistBehavior != "" && spec.RelistBehavior != "Duration" {
		c.note("spec.relistBehavior", "left out: Service Catalog knows only Duration and Manual")
	}
	if spec.RelistDuration == "" {
		return nil
	}
	interval, err := time.ParseDuration(spec.RelistDuration)
	if err != nil || interval < time.Second {
		c.fail("spec.relistDuration", "must be a duration of at least 1s, such as 15m")
	}
	return &metav1.Duration{Duration: interval}
}

// choose returns the name or id of a class or a plan. A spec can give it in several fields, and the first that is set wins.
func (c *converter) choose(kind, namespace, clusterName, localName string, externals ...string) string {
	given := slices.DeleteFunc(slices.Concat(externals, []string{clusterName, localName}), func(name string) bool { return name == "" })
	if len(given) > 1 {
		c.note("spec", "names its %s in several ways: %q is used, and %q left out", kind, given[0], given[1:])
	}
	external := cmp.Or(externals...)
	key := entryKey{kind, "", clusterName}
	if clusterName == "" {
		key = entryKey{kind, namespace, localName}
	}
	if external != "" || key.name == "" {
		return external
	}
	id, ok := c.entries.id(key)
	if !ok {
		c.fail("spec", "the name %s is a hash of the broker's id; add the exported %s to the input, or use its external name", key.name, kind)
	}
	return id
}

func (c *converter) instance(o oldInstance) *v1.ServiceInstance {
	s := o.Spec
	spec := v1.ServiceInstanceSpec{
		Class: c.choose(classKind, o.Namespace, s.ClusterServiceClassName, s.ServiceClassName,
			s.ClusterServiceClassExternalName, s.ServiceClassExternalName, s.ClusterServiceClassExternalID, s.ServiceClassExternalID),
		Plan: c.choose(planKind, o.Namespace, s.ClusterServicePlanName, s.ServicePlanName,
			s.ClusterServicePlanExternalName, s.ServicePlanExternalName, s.ClusterServicePlanExternalID, s.ServicePlanExternalID),
		Parameters: s.Parameters, ParametersFrom: c.sources(s.oldRequest), ExternalID: s.ExternalID, DeletionPolicy: c.policy,
	}
	if spec.Class == "" && !c.patch && !c.failed() {
		c.fail("spec", "names no class; add clusterServiceClassExternalName")
	}
	return &v1.ServiceInstance{TypeMeta: typeMeta("ServiceInstance"), ObjectMeta: c.meta(o.ObjectMeta), Spec: spec}
}

func (c *converter) binding(o oldBinding) *v1.ServiceBinding {
	s := o.Spec
	spec := v1.ServiceBindingSpec{
		InstanceRef: v1.Reference{Name: s.InstanceRef.Name}, Secret: c.secret(s.SecretTransforms),
		Parameters: s.Parameters, ParametersFrom: c.sources(s.oldRequest), ExternalID: s.ExternalID, DeletionPolicy: c.policy,
	}
	if spec.Secret.Name = s.SecretName; s.InstanceRef.Name == "" && !c.patch {
		c.fail("spec.instanceRef", "names no instance")
	}
	return &v1.ServiceBinding{TypeMeta: typeMeta("ServiceBinding"), ObjectMeta: c.meta(o.ObjectMeta), Spec: spec}
}

// sources converts parametersFrom, and checks that the inline parameters are an object.
func (c *converter) sources(r oldRequest) []v1.ParameterSource {
	if p := r.Parameters; p != nil && !strings.HasPrefix(string(p.Raw), "{") && !strings.HasPrefix(string(p.Raw), `"${{`) {
		c.fail("spec.parameters", "must be an object")
	}
	var sources []v1.ParameterSource
	for i, from := range r.ParametersFrom {
		if ref := from.SecretKeyRef; ref == nil || ref.Name == "" || ref.Key == "" {
			c.fail("spec.parametersFrom."+strconv.Itoa(i), "needs a secretKeyRef with a name and a key")
			continue
		}
		sources = append(sources, v1.ParameterSource{SecretKeyRef: from.SecretKeyRef})
	}
	return sources
}
