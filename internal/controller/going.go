package controller

import (
	"context"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/install"
)

func installTypes(ctx context.Context, cfg *rest.Config) error {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	group := v1.GroupVersion.Group
	return unlessGoing(ctx, cfg, install.Types(ctx, cfg), crds, "servicebrokers."+group, "serviceinstances."+group, "servicebindings."+group)
}

func installNamespace(ctx context.Context, cfg *rest.Config, name string) error {
	return unlessGoing(ctx, cfg, install.Namespace(ctx, cfg, name), corev1.SchemeGroupVersion.WithResource("namespaces"), name)
}

// unlessGoing only logs a failure to install objects of which one is being deleted. That deletion
// waits for finalizers that only a running controller removes, so refusing to start would never end.
func unlessGoing(ctx context.Context, cfg *rest.Config, failure error, resource schema.GroupVersionResource, names ...string) error {
	if failure == nil {
		return nil
	}
	c, err := metadata.NewForConfig(cfg)
	if err != nil {
		return failure
	}
	for _, name := range names {
		if obj, err := c.Resource(resource).Get(ctx, name, metav1.GetOptions{}); err == nil && obj.DeletionTimestamp != nil {
			logr.FromContextOrDiscard(ctx).Error(failure, "running so that the deletion can end; restart the controller afterwards to install again")
			return nil
		}
	}
	return failure
}
