package bench

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const floorType = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.floor.example.com}
spec:
  group: floor.example.com
  names: {kind: Thing, plural: things}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

// warmUp is how many pairs go before any that are timed, since the first use of a type is slow.
const warmUp = 32

// prepareFloor installs the schemaless type.
func (r *rig) prepareFloor() {
	r.T.Helper()
	r.Apply(floorType).OK()
	r.Eventually("the floor's type", func() bool {
		return r.Client.Create(r.T.Context(), thing(r.names(1)[0], nil), client.DryRunAll) == nil
	})
	r.floorPairs(warmUp)
}

func thing(name client.ObjectKey, spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "floor.example.com/v1", "kind": "Thing", "spec": spec,
		"metadata": map[string]any{"namespace": name.Namespace, "name": name.Name},
	}}
}

// floorPairs makes the seven writes that no controller can do without, for each of n pairs.
func (r *rig) floorPairs(n int) time.Duration {
	r.T.Helper()
	finalizer := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":["example.com/floor"]}}`))
	status := client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`))
	names, began := r.names(n), time.Now()
	each(r, names, func(ctx context.Context, name client.ObjectKey) error {
		for _, suffix := range []string{"-instance", "-binding"} {
			obj := thing(client.ObjectKey{Namespace: name.Namespace, Name: name.Name + suffix}, map[string]any{"class": "db", "plan": "small"})
			if err := r.Client.Create(ctx, obj); err != nil {
				return err
			}
			if err := r.Client.Patch(ctx, obj, finalizer); err != nil {
				return err
			}
			if err := r.Client.Status().Patch(ctx, obj, status); err != nil {
				return err
			}
		}
		return r.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
			StringData: map[string]string{"username": name.Name, "password": "made-up"},
		})
	})
	return time.Since(began)
}

// floorCatalog creates one object for each of n entries.
func (r *rig) floorCatalog(n int) time.Duration {
	r.T.Helper()
	names, began := r.names(n), time.Now()
	each(r, names, func(ctx context.Context, name client.ObjectKey) error {
		return r.Client.Create(ctx, thing(name, map[string]any{"id": name.Name, "name": name.Name, "description": fmt.Sprint("The plan ", name.Name)}))
	})
	return time.Since(began)
}
