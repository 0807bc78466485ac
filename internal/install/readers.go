package install

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// Readers lets every authenticated user read the classes and plans in the global namespace. Call it after [Roles]. It does
// not change a RoleBinding that exists, so that an operator can narrow it.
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
	m := manifest{&unstructured.Unstructured{Object: binding}, rbacv1.SchemeGroupVersion.WithResource("rolebindings")}
	return createIfMissing(ctx, cfg, m)
}
