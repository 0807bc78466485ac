package kube

import (
	"context"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// kindOf returns the kind of one of Chandler's objects, whose own field is empty until it is read.
func kindOf(obj runtime.Object) string { return reflect.TypeOf(obj).Elem().Name() }

// MergePatch patches one of Chandler's objects, and returns the metadata that was stored. It does not change obj.
func (c *Cluster) MergePatch(ctx context.Context, obj client.Object, patch []byte) (metav1.ObjectMeta, error) {
	stored := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	stored.SetGroupVersionKind(v1.GroupVersion.WithKind(kindOf(obj)))
	err := c.Client.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch))
	return stored.ObjectMeta, err
}

// UpdateStatus stores the status of an instance or a binding, and returns the new resource version. It does not change obj.
func (c *Cluster) UpdateStatus(ctx context.Context, obj client.Object) (string, error) {
	// The API server ignores the spec here, which can be large, so it is not sent.
	meta := metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion()}
	var sent client.Object
	switch o := obj.(type) {
	case *v1.ServiceInstance:
		sent = &v1.ServiceInstance{ObjectMeta: meta, Status: *o.Status.DeepCopy()}
	case *v1.ServiceBinding:
		sent = &v1.ServiceBinding{ObjectMeta: meta, Status: *o.Status.DeepCopy()}
	}
	err := c.Client.Status().Update(ctx, sent)
	return sent.GetResourceVersion(), err
}
