package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/install"
)

// SystemNamespace holds the controller's ServiceAccount and its lease.
const SystemNamespace = "chandler-system"

const serviceAccount = "chandler"

// ProjectFile returns the absolute path of a file in the repository.
func ProjectFile(path string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "..", "..", path)
}

// accountObjects are the namespaces, accounts, roles and bindings of the plain manifests.
var accountObjects = sync.OnceValues(func() (objects []*unstructured.Unstructured, err error) {
	file, err := os.Open(ProjectFile("config/install.yaml"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	kinds := []string{"Namespace", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"}
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		obj := &unstructured.Unstructured{}
		if err := decoder.Decode(&obj.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if slices.Contains(kinds, obj.GetKind()) {
			objects = append(objects, obj)
		}
	}
})

// install adds what is missing. The types and policies come from their source, so that they need no make generate.
func (c *Cluster) install(ctx context.Context) error {
	if err := install.Types(ctx, c.Config); err != nil && !errors.Is(err, install.ErrTerminating) {
		return err
	}
	objects, err := accountObjects()
	if err != nil {
		return err
	}
	for _, obj := range objects {
		err := c.Client.Create(ctx, obj.DeepCopy())
		if client.IgnoreAlreadyExists(err) != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return err
		}
	}
	return install.Policies(ctx, c.Config)
}

// controllerAccess returns the path of a kubeconfig with a token of the controller's ServiceAccount.
func (c *Cluster) controllerAccess() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*Timeout)
	defer cancel()
	if !c.Installed {
		if err := c.install(ctx); err != nil {
			return "", err
		}
	}
	if err := c.awaitRoles(ctx); err != nil {
		return "", err
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: SystemNamespace, Name: serviceAccount}}
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	if err := c.Client.SubResource("token").Create(ctx, account, token); err != nil {
		return "", err
	}
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	if err != nil {
		return "", err
	}
	for _, user := range config.AuthInfos {
		user.Token = token.Status.Token
	}
	// Each start has its own file, which goes with the control plane's folder.
	folder, err := os.MkdirTemp(filepath.Dir(c.Kubeconfig), "controller-")
	if err != nil {
		return "", err
	}
	path := filepath.Join(folder, "kubeconfig")
	return path, clientcmd.WriteToFile(*config, path)
}

// awaitRoles waits until the authorizer, which reads from caches, has seen the controller's two bindings.
func (c *Cluster) awaitRoles(ctx context.Context) (err error) {
	for _, right := range []authorizationv1.ResourceAttributes{
		{Verb: "list", Group: "chandler.dev", Resource: "serviceinstances"},
		{Verb: "create", Group: "coordination.k8s.io", Resource: "leases", Namespace: SystemNamespace},
	} {
		if !poll(func() bool {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:" + SystemNamespace + ":" + serviceAccount, ResourceAttributes: &right,
			}}
			err = c.Client.Create(ctx, review)
			return review.Status.Allowed
		}) {
			return errors.Join(fmt.Errorf("it may not %s %s", right.Verb, right.Resource), err)
		}
	}
	return nil
}
