// Package actions is what a person can do to the catalog. The command line and the console are
// both built on it, so it prints nothing and asks nothing. It acts with the caller's own rights.
package actions

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// A Client acts on one cluster. Its errors name the cause and the way out, and still answer to
// the tests of package apierrors. They may quote users' text, so a caller cleans what it shows.
type Client struct {
	api             client.Client
	watcher         client.WithWatch
	globalNamespace string
	dryRun          bool
}

// New returns a client. It makes no request.
func New(config *rest.Config, globalNamespace string) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	api, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return &Client{api: client.WithFieldOwner(api, "chandler-cli"), watcher: api, globalNamespace: globalNamespace}, nil
}

// DryRun returns a client whose writes the cluster checks and does not store.
func (c *Client) DryRun() *Client {
	dry := *c
	dry.api, dry.dryRun = client.NewDryRunClient(c.api), true
	return &dry
}

// GlobalNamespace is where global brokers and receipts live.
func (c *Client) GlobalNamespace() string { return c.globalNamespace }

// Get reads an instance, a binding or a broker.
func (c *Client) Get(ctx context.Context, ref Ref) (client.Object, error) {
	obj := ref.Kind.object()
	err := c.api.Get(ctx, ref.key(), obj)
	if apierrors.IsNotFound(err) {
		names, _ := c.Names(ctx, ref.Kind, ref.Namespace) // Without them, there is only no suggestion.
		if len(names) == 0 {
			if absent := c.CheckNamespace(ctx, ref.Namespace); absent != nil {
				return nil, absent
			}
		}
		return nil, reword(err, "namespace %s has no %s %q%s See: chandler get %ss -n %s",
			ref.Namespace, ref.Kind, ref.Name, catalog.Suggestion(ref.Name, names), ref.Kind, ref.Namespace)
	}
	return obj, explain(err, "read "+ref.String(), c.keeperOf(ref))
}

// Names lists the objects of a kind in a namespace.
func (c *Client) Names(ctx context.Context, kind Kind, namespace string) ([]string, error) {
	gvk, err := c.api.GroupVersionKindFor(kind.object())
	if err != nil {
		return nil, err
	}
	return c.namesOf(ctx, gvk, namespace)
}

// Namespaces lists the cluster's namespaces.
func (c *Client) Namespaces(ctx context.Context) ([]string, error) {
	return c.namesOf(ctx, corev1.SchemeGroupVersion.WithKind("Namespace"), "")
}

func (c *Client) namesOf(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (names []string, err error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	err = c.api.List(ctx, &list, client.InNamespace(namespace))
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names, explain(err, "list each "+gvk.Kind, "an operator")
}

func (c *Client) noNamespace(ctx context.Context, cause error, namespace string) error {
	names, _ := c.Namespaces(ctx) // Without them, there is only no suggestion.
	flag := "-n"
	if namespace == c.globalNamespace {
		flag = "--global-namespace"
	}
	return reword(cause, "namespace %q does not exist%s Check %s, or create it first", namespace, catalog.Suggestion(namespace, names), flag)
}

// operator is who may work with receipts and global brokers.
func (c *Client) operator() string {
	return "an operator, with rights in namespace " + c.globalNamespace + ","
}

// keeperOf says who may change an object.
func (c *Client) keeperOf(ref Ref) string {
	if ref.Namespace == c.globalNamespace {
		return c.operator()
	}
	return "an admin of namespace " + ref.Namespace
}

// rewordedError replaces the words of an error and keeps its identity.
type rewordedError struct {
	message string
	cause   error
}

func (e *rewordedError) Error() string { return e.message }
func (e *rewordedError) Unwrap() error { return e.cause }

func reword(cause error, format string, args ...any) error {
	return &rewordedError{fmt.Sprintf(format, args...), cause}
}

// explain words the failure of a request to do something that who has the right to do.
func explain(err error, do, who string) error {
	if err == nil {
		return nil
	}
	if _, reason, byPolicy := strings.Cut(err.Error(), "denied request: "); byPolicy {
		return reword(err, "cannot %s: %s", do, reason)
	}
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		return reword(err, "the cluster does not answer (%v); check --kubeconfig and --context", unreachable.Err)
	}
	switch {
	case meta.IsNoMatchError(err):
		return reword(err, "Chandler is not installed in this cluster; check --context, or install it by running: chandler controller")
	case apierrors.IsUnauthorized(err):
		return reword(err, "the cluster does not accept your login; log in again, or check --context")
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return reword(err, "you may not %s; %s can do it", do, who)
	case apierrors.IsInvalid(err) && len(causesOf(err)) > 0:
		return reword(err, "cannot %s: %s", do, strings.Join(causesOf(err), "; "))
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return reword(err, "cannot %s: it changed meanwhile; run the command again", do)
	}
	return fmt.Errorf("cannot %s: %w", do, err)
}

// causesOf returns what the API server found wrong with an object, less its remarks on its own checks.
func causesOf(err error) (causes []string) {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if cause.Field != "" && cause.Field != "<nil>" {
				causes = append(causes, cause.Field+": "+cause.Message)
			}
		}
	}
	return causes
}
