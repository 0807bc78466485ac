package reconciler

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/text"
)

// Parameters reads and merges an object's parameters. Sources are read live, since only their
// metadata is cached. Large parameters need a slot of the budget, so it may return cluster.ErrNoSlot.
func (s *Request) Parameters(ctx context.Context, inline *runtime.RawExtension, from []v1.ParameterSource) (parameters.Set, *condition.Problem, error) {
	sources := make([]parameters.Source, 0, len(from))
	s.sources = map[string]string{}
	var raw []byte
	if inline != nil {
		raw = inline.Raw
	}
	size := len(raw)
	for _, ref := range from {
		source, problem, err := s.readSource(ctx, ref)
		if problem != nil || err != nil {
			return parameters.Set{}, problem, err
		}
		size += len(source.Data)
		if err := parameters.CheckText(source.Name, size); err != nil {
			return parameters.Set{}, condition.Stall(condition.InvalidParameters, "%v", err), nil
		}
		if err := reserveFor(ctx, size); err != nil {
			return parameters.Set{}, nil, err
		}
		sources = append(sources, source)
		s.sources[record.Digest(source.Name)] = s.Fingerprinter().Of(map[string]json.RawMessage{source.Name: source.Data}).Parts
	}
	set, err := parameters.Merge(raw, sources)
	if err != nil {
		return set, condition.Stall(condition.InvalidParameters, "%v", err), nil
	}
	// YAML's aliases can make much of a short text.
	if err := reserveFor(ctx, memlimit.SizeOf(set)); err != nil {
		return parameters.Set{}, nil, err
	}
	return set, nil, nil
}

func reserveFor(ctx context.Context, size int) error {
	if size > memlimit.Large {
		return limits.Reserve(ctx)
	}
	return nil
}

func (s *Request) readSource(ctx context.Context, from v1.ParameterSource) (parameters.Source, *condition.Problem, error) {
	var (
		secret    corev1.Secret
		configMap corev1.ConfigMap
		obj       client.Object = &secret
	)
	kind, ref := "Secret", from.SecretKeyRef
	if ref == nil {
		kind, ref, obj = "ConfigMap", from.ConfigMapKeyRef, &configMap
	}
	source := parameters.Source{Name: fmt.Sprintf("key %q of %s %q", ref.Key, kind, ref.Name), Secret: obj == &secret, Path: from.Path}
	if err := s.APIReader.Get(ctx, types.NamespacedName{Namespace: s.Name.Namespace, Name: ref.Name}, obj); apierrors.IsNotFound(err) {
		return source, condition.Wait(condition.ParametersUnavailable,
			"parametersFrom names %s %q, which does not exist; create it in namespace %s", kind, ref.Name, s.Name.Namespace), nil
	} else if err != nil {
		return source, nil, fmt.Errorf("reading %s %q: %w", kind, ref.Name, err)
	}

	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	var found bool
	if source.Data, found = data[ref.Key]; !found {
		return source, condition.Stall(condition.ParametersUnavailable, "%s %q has no key %q; add it, or name one of its keys: %s",
			kind, ref.Name, ref.Key, text.Clean(strings.Join(slices.Sorted(maps.Keys(data)), ", "), 1024)), nil
	}
	return source, nil, nil
}

// Fingerprinter returns what makes the object's fingerprints.
func (s *Request) Fingerprinter() record.Fingerprinter {
	return record.Fingerprinter{Key: s.FingerprintKey, Salt: string(s.kind) + "/" + s.Name.String()}
}

// Namespace returns the object's namespace, which is shared and must not be changed.
func (s *Request) Namespace(ctx context.Context) (*corev1.Namespace, error) {
	namespace, name := &corev1.Namespace{}, types.NamespacedName{Name: s.Name.Namespace}
	err := s.Client.Get(ctx, name, namespace, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		err = s.APIReader.Get(ctx, name, namespace)
	}
	return namespace, err
}

// Terminating says why nothing may be created in a namespace, or returns nil.
func Terminating(namespace *corev1.Namespace) *condition.Problem {
	if namespace.DeletionTimestamp == nil {
		return nil
	}
	return condition.Wait(condition.NamespaceTerminating, "namespace %s is being deleted, so nothing is created in it", namespace.Name)
}

// Context is the Kubernetes profile's context object.
type Context struct {
	Platform             string            `json:"platform"`
	Namespace            string            `json:"namespace"`
	ClusterID            string            `json:"clusterid"`
	InstanceName         string            `json:"instance_name,omitempty"`
	NamespaceAnnotations map[string]string `json:"namespace_annotations,omitempty"`
	InstanceAnnotations  map[string]string `json:"instance_annotations,omitempty"`
}

// Context returns the context that every request of the object carries, given its instance's record.
func (s *Request) Context(instance record.Record) Context {
	return Context{Platform: "kubernetes", Namespace: s.Name.Namespace, ClusterID: cmp.Or(instance.FormerCluster, s.ID)}
}

// JSON returns the context as it is sent.
func (c Context) JSON() json.RawMessage {
	data, err := json.Marshal(c)
	if err != nil {
		panic(fmt.Sprintf("a context holds only strings: %v", err))
	}
	return data
}
