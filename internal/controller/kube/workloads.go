package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/workload"
)

// The cache keeps only a workload's name and its [workload.Summary], as JSON in the annotation trimMark. If the
// summary is longer than maxPart, the annotation is empty, and the workload is read from the API server when needed.

// NewWorkload returns an empty workload of a kind.
func NewWorkload(kind v1.WorkloadKind) client.Object {
	obj, _ := workloadTypes(kind)
	return obj
}

func workloadTypes(kind v1.WorkloadKind) (client.Object, client.ObjectList) {
	switch kind {
	case v1.WorkloadStatefulSet:
		return &appsv1.StatefulSet{}, &appsv1.StatefulSetList{}
	case v1.WorkloadDaemonSet:
		return &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}
	default:
		return &appsv1.Deployment{}, &appsv1.DeploymentList{}
	}
}

func isWorkload(obj client.Object) bool {
	switch obj.(type) {
	case *appsv1.Deployment, *appsv1.StatefulSet, *appsv1.DaemonSet:
		return true
	}
	return false
}

// shrinkWorkload replaces a workload's content with its summary.
func shrinkWorkload(obj client.Object) {
	if Trimmed(obj) {
		return
	}
	summary, err := json.Marshal(workload.Summarize(obj))
	if err != nil || len(summary) > maxPart {
		summary = nil
	}
	namespace, name, version := obj.GetNamespace(), obj.GetName(), obj.GetResourceVersion()
	reflect.ValueOf(obj).Elem().SetZero()
	obj.SetNamespace(namespace)
	obj.SetName(name)
	obj.SetResourceVersion(version)
	obj.SetAnnotations(map[string]string{trimMark: string(summary)})
}

// CachedSummary returns the summary that a cached workload holds. It reports false if that was too long to keep.
func CachedSummary(obj client.Object) (summary workload.Summary, ok bool) {
	err := json.Unmarshal([]byte(obj.GetAnnotations()[trimMark]), &summary)
	return summary, err == nil
}

// unknownSecretsKey indexes the workloads of a namespace whose summary is not cached, and which may use any Secret.
func unknownSecretsKey(namespace string) Key { return key("unknown secrets", namespace) }

func (c *Cluster) indexWorkloads(ctx context.Context) error {
	for _, kind := range workload.Kinds {
		err := c.MetadataCache.IndexField(ctx, NewWorkload(kind), keyField, func(obj client.Object) (keys []string) {
			summary, ok := CachedSummary(obj)
			if !ok {
				return []string{string(unknownSecretsKey(obj.GetNamespace()))}
			}
			for secret := range summary.Secrets {
				keys = append(keys, string(SecretKey(types.NamespacedName{Namespace: obj.GetNamespace(), Name: secret})))
			}
			return keys
		})
		if err != nil {
			return fmt.Errorf("indexing each %s: %w", kind, err)
		}
	}
	return nil
}

// Workload returns the summary of one workload, or a NotFound error.
func (c *Cluster) Workload(ctx context.Context, namespace string, w v1.Workload) (workload.Summary, error) {
	obj, name := NewWorkload(w.Kind), types.NamespacedName{Namespace: namespace, Name: w.Name}
	if err := c.MetadataCache.Get(ctx, name, obj); err != nil {
		return workload.Summary{}, err
	}
	if summary, ok := CachedSummary(obj); ok {
		return summary, nil
	}
	obj = NewWorkload(w.Kind)
	err := c.APIReader.Get(ctx, name, obj)
	return workload.Summarize(obj), err
}

// WorkloadsUsing returns the workloads whose pods use a Secret. Their summaries list that Secret alone.
func (c *Cluster) WorkloadsUsing(ctx context.Context, secret types.NamespacedName) (users []workload.Summary, err error) {
	for _, kind := range workload.Kinds {
		for _, k := range []Key{SecretKey(secret), unknownSecretsKey(secret.Namespace)} {
			_, list := workloadTypes(kind)
			if err := c.MetadataCache.List(ctx, list, client.MatchingFields{keyField: string(k)}, client.UnsafeDisableDeepCopy); err != nil {
				return nil, err
			}
			if err := meta.EachListItem(list, func(item runtime.Object) error {
				name := v1.LocalReference{Name: item.(client.Object).GetName()}
				summary, err := c.Workload(ctx, secret.Namespace, v1.Workload{Kind: kind, LocalReference: name})
				if use := summary.Secrets[secret.Name]; err == nil && use != "" {
					users = append(users, workload.Summary{Workload: summary.Workload, Managed: summary.Managed, Secrets: map[string]v1.SecretUse{secret.Name: use}})
				}
				return client.IgnoreNotFound(err)
			}); err != nil {
				return nil, err
			}
		}
	}
	return users, nil
}
