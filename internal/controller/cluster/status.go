package cluster

import (
	"context"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

func newStatusClient(mgr ctrl.Manager) (rest.Interface, error) {
	config := metadata.ConfigFor(mgr.GetConfig())
	config.APIPath, config.GroupVersion = "/apis", &schema.GroupVersion{Group: v1.GroupVersion.Group, Version: v1.GroupVersion.Version}
	return rest.RESTClientForConfigAndClient(config, mgr.GetHTTPClient())
}

// PutStatus stores an object's status under a version check, and returns the new version. It asks
// for no more than metadata in reply, which spares both ends the JSON of the whole object.
func (c *Cluster) PutStatus(ctx context.Context, obj client.Object) (string, error) {
	gvk, err := c.Client.GroupVersionKindFor(obj)
	if err != nil {
		return "", err
	}
	sent := obj.DeepCopyObject()
	sent.GetObjectKind().SetGroupVersionKind(gvk)
	body, err := json.Marshal(sent)
	if err != nil {
		return "", err
	}
	var reply metav1.PartialObjectMetadata
	err = c.statuses.Put().Namespace(obj.GetNamespace()).Resource(strings.ToLower(gvk.Kind)+"s").Name(obj.GetName()).SubResource("status").
		SetHeader("Content-Type", runtime.ContentTypeJSON).
		SetHeader("Accept", runtime.ContentTypeProtobuf+";as=PartialObjectMetadata;g=meta.k8s.io;v=v1").
		Body(body).Do(ctx).Into(&reply)
	return reply.ResourceVersion, err
}
