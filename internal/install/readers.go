package install

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
)

// readerRole names both the ClusterRole and its RoleBinding.
const readerRole = "chandler-catalog-reader"

// Readers lets exactly these subjects read the classes and plans in the global namespace. Call it after [Roles]. If readers is nil,
// a new RoleBinding names every authenticated user, and one that exists stays as it is, so that an operator can narrow it.
func Readers(ctx context.Context, cfg *rest.Config, namespace string, readers []rbacv1.Subject) error {
	rbac, err := rbacclient.NewForConfig(cfg)
	if err != nil {
		return fmt.Errorf("use the Kubernetes configuration: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	anotherWriter := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultBackoff, anotherWriter, func() error { return bindReaders(ctx, rbac.RoleBindings(namespace), readers) })
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		err = fmt.Errorf("%w; if the cluster refuses its subjects, name others with --catalog-readers. Otherwise grant get, create and update "+
			"on rolebindings.rbac.authorization.k8s.io, or have an administrator install it and run with --install-types=false", err)
	}
	if err != nil {
		return fmt.Errorf("install RoleBinding %s: %w", readerRole, err)
	}
	return nil
}

func bindReaders(ctx context.Context, bindings rbacclient.RoleBindingInterface, readers []rbacv1.Subject) error {
	existing, err := bindings.Get(ctx, readerRole, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if readers == nil {
			readers = []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:authenticated"}}
		}
		_, err = bindings.Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: readerRole},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: readerRole},
			Subjects:   readers,
		}, metav1.CreateOptions{FieldManager: fieldManager})
	case err == nil && readers != nil && !slices.EqualFunc(existing.Subjects, readers, sameSubject):
		existing.Subjects = readers
		_, err = bindings.Update(ctx, existing, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	return err
}

// sameSubject ignores the API group, which the API server fills in from the kind.
func sameSubject(a, b rbacv1.Subject) bool {
	return a.Kind == b.Kind && a.Namespace == b.Namespace && a.Name == b.Name
}
