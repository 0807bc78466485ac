package controller

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/install"
)

func installTypes(ctx context.Context, cfg *rest.Config) error {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	group := v1.GroupVersion.Group
	return ignoreIfTerminating(ctx, cfg, install.Types(ctx, cfg), crds, "servicebrokers."+group, "serviceinstances."+group, "servicebindings."+group)
}

func installNamespace(ctx context.Context, cfg *rest.Config, name string) error {
	return ignoreIfTerminating(ctx, cfg, install.Namespace(ctx, cfg, name), corev1.SchemeGroupVersion.WithResource("namespaces"), name)
}

// ignoreIfTerminating logs a failure to install, and returns nil, if one of the named objects is being deleted. That
// deletion waits for finalizers that only a running controller removes, so refusing to start would be a deadlock.
func ignoreIfTerminating(ctx context.Context, cfg *rest.Config, failure error, resource schema.GroupVersionResource, names ...string) error {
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

func installAll(ctx context.Context, cfg *rest.Config, global string, readers []rbacv1.Subject) error {
	if err := installTypes(ctx, cfg); err != nil {
		return err
	}
	if err := errors.Join(installNamespace(ctx, cfg, global), install.Policies(ctx, cfg), install.Roles(ctx, cfg)); err != nil {
		return err
	}
	return ignoreIfTerminating(ctx, cfg, install.Readers(ctx, cfg, global, readers), corev1.SchemeGroupVersion.WithResource("namespaces"), global)
}

// installMutatingPolicies runs in the background, because it has to wait on a new cluster, and the controllers need not.
func installMutatingPolicies(cfg *rest.Config, logger logr.Logger) manager.Runnable {
	return everyReplica(func(ctx context.Context) error {
		if err := install.MutatingPolicies(ctx, cfg); err != nil && ctx.Err() == nil {
			logger.Error(err, "brokers are not told who asked; correct this and restart the controller")
		}
		return nil
	})
}
