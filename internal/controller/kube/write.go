package kube

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// rawClient reaches Chandler's kinds, and decodes only metadata and errors.
func rawClient(cfg *rest.Config) (rest.Interface, error) {
	config := metadata.ConfigFor(cfg)
	config.APIPath, config.GroupVersion = "/apis", &v1.GroupVersion
	return rest.RESTClientFor(config)
}

// kindOf returns the kind of one of Chandler's objects, whose own field is empty until it is read.
func kindOf(obj runtime.Object) string { return reflect.TypeOf(obj).Elem().Name() }

// resourceOf returns the resource of a broker, an instance or a binding.
func resourceOf(obj runtime.Object) string { return strings.ToLower(kindOf(obj)) + "s" }

// MergePatch patches one of Chandler's objects, and returns its metadata as that was stored.
func (c *Cluster) MergePatch(ctx context.Context, obj client.Object, patch []byte) (metav1.ObjectMeta, error) {
	return c.write(ctx, c.writer.Patch(types.MergePatchType).Body(patch), obj)
}

// UpdateStatus stores an object's status under a version check, and returns the new version.
func (c *Cluster) UpdateStatus(ctx context.Context, obj client.Object) (string, error) {
	// The API server takes nothing else from the request, so the rest is not worth its reading.
	sent := struct {
		metav1.PartialObjectMetadata
		Status any `json:"status"`
	}{}
	sent.SetGroupVersionKind(v1.GroupVersion.WithKind(kindOf(obj)))
	sent.ObjectMeta = metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion()}
	switch o := obj.(type) {
	case *v1.ServiceInstance:
		sent.Status = o.Status
	case *v1.ServiceBinding:
		sent.Status = o.Status
	}
	body, err := json.Marshal(sent)
	if err != nil {
		return "", err
	}
	stored, err := c.write(ctx, c.writer.Put().SetHeader("Content-Type", runtime.ContentTypeJSON).SubResource("status").Body(body), obj)
	return stored.ResourceVersion, err
}

// write asks for no more than metadata in reply, which spares both ends the JSON of the whole object.
func (c *Cluster) write(ctx context.Context, request *rest.Request, obj client.Object) (metav1.ObjectMeta, error) {
	var reply metav1.PartialObjectMetadata
	err := request.Namespace(obj.GetNamespace()).Resource(resourceOf(obj)).Name(obj.GetName()).
		SetHeader("Accept", runtime.ContentTypeProtobuf+";as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Do(ctx).Into(&reply)
	return reply.ObjectMeta, err
}
