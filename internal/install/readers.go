package install

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// Readers lets every authenticated user read the classes and plans in the global namespace. It
// follows [Roles], and leaves a binding that exists as it is, so that an operator can narrow it.
func Readers(ctx context.Context, cfg *rest.Config, namespace string) error {
	const name = "chandler-catalog-reader"
	binding, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&rbacv1.RoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "RoleBinding"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:authenticated"}},
	})
	if err != nil {
		return err
	}
	c, err := connect(cfg)
	if err != nil {
		return err
	}
	m := manifest{&unstructured.Unstructured{Object: binding}, rbacv1.SchemeGroupVersion.WithResource("rolebindings")}
	return each(ctx, []manifest{m}, func(ctx context.Context, m manifest) error {
		if _, err := c.getOrCreate(ctx, m); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}
