package reconciler

import (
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
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// Parameters reads and merges the object's parameters. Secrets and ConfigMaps are read from the API server,
// since only their metadata is cached. For large parameters it may return limits.ErrOverBudget.
func (req *Request) Parameters(ctx context.Context, inline *runtime.RawExtension, from []v1.ParameterSource) (parameters.Set, *condition.Problem, error) {
	sources := make([]parameters.Source, 0, len(from))
	req.sources = map[string]string{}
	var raw []byte
	if inline != nil {
		raw = inline.Raw
	}
	size := len(raw)
	for _, ref := range from {
		source, problem, err := req.readSource(ctx, ref)
		if problem != nil || err != nil {
			return parameters.Set{}, problem, err
		}
		size += len(source.Data)
		if err := parameters.CheckText(source.Name, size); err != nil {
			return parameters.Set{}, condition.Stall(condition.InvalidParameters, "%v", err), nil
		}
		if err := limits.ReserveIfLarge(ctx, size); err != nil {
			return parameters.Set{}, nil, err
		}
		sources = append(sources, source)
		req.sources[record.Digest(source.Name)] = req.Fingerprinter().Of(map[string]json.RawMessage{source.Name: source.Data}).Parts
	}
	set, err := parameters.Merge(raw, sources)
	if err != nil {
		return set, condition.Stall(condition.InvalidParameters, "%v", err), nil
	}
	// YAML aliases can expand a short text into a large value.
	if err := limits.ReserveIfLarge(ctx, memlimit.SizeOf(set)); err != nil {
		return parameters.Set{}, nil, err
	}
	return set, nil, nil
}

func (req *Request) readSource(ctx context.Context, from v1.ParameterSource) (parameters.Source, *condition.Problem, error) {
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
	if err := req.cluster.APIReader.Get(ctx, types.NamespacedName{Namespace: req.Name.Namespace, Name: ref.Name}, obj); apierrors.IsNotFound(err) {
		return source, condition.Wait(condition.ParametersUnavailable,
			"parametersFrom names %s %q, which does not exist; create it in namespace %s", kind, ref.Name, req.Name.Namespace), nil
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

// Fingerprinter returns the fingerprinter for the object's parameters.
func (req *Request) Fingerprinter() record.Fingerprinter {
	return record.Fingerprinter{Key: req.cluster.FingerprintKey, Salt: string(req.Kind) + "/" + req.Name.String()}
}

// JudgeSchemaFaults turns the result of a check against one of a plan's schemas into a problem, or into a warning if the
// plan does not enforce its schemas.
func JudgeSchemaFaults(plan *v1.ServicePlan, faults error) (warning string, _ *condition.Problem) {
	warning, refusal := rules.JudgeSchemaFaults(plan, faults)
	if refusal != nil {
		return "", condition.Stall(condition.InvalidParameters, "%v", refusal)
	}
	return warning, nil
}

// WithWarning puts a warning, unless it is empty, before those of a broker's reply. The status shows them all.
func WithWarning(result osb.Result, warning string) osb.Result {
	if warning != "" {
		result.Warnings = append([]string{warning}, result.Warnings...)
	}
	return result
}
