// Package actions implements what a user can do with the catalog. The command line and the console are both
// built on it, so it never prints or prompts. It acts with the caller's own rights.
//
// To order or change something, a caller reads a [Marketplace] or an [Editor], fills in a form of package forms,
// gets a validated [Draft], and passes it to [Client.Submit]. To inspect, it uses [Client.Overview], [Client.Tree],
// [Client.Costs] or [Client.Diagnose]. Each other action, such as adopting or deleting, has a file of its own.
package actions

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/migrate"
)

// A Client acts on one cluster. Its errors name the cause and the fix, and work with checks such as apierrors.IsNotFound.
// They may quote text from users, so the caller must clean them before showing them.
type Client struct {
	config          *rest.Config
	api             client.Client
	watcher         client.WithWatch
	globalNamespace string
	dryRun          bool
}

// New returns a client. It makes no request.
func New(config *rest.Config, globalNamespace string) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	api, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return &Client{config: config, api: client.WithFieldOwner(api, "chandler-cli"), watcher: api, globalNamespace: globalNamespace}, nil
}

// DryRun returns a client whose writes the API server validates but does not store.
func (c *Client) DryRun() *Client {
	dry := *c
	dry.api, dry.dryRun = client.NewDryRunClient(c.api), true
	return &dry
}

// GlobalNamespace returns the namespace that holds global brokers and receipts.
func (c *Client) GlobalNamespace() string { return c.globalNamespace }

// Migration returns the cluster access that a migration from Service Catalog needs.
func (c *Client) Migration() migrate.Cluster {
	return migrate.Cluster{
		API: c.api, GlobalNamespace: c.globalNamespace,
		Explain: func(err error, do string) error { return explain(err, do, "a cluster administrator") },
	}
}

// may asks the API server whether the caller has a right in a namespace.
func (c *Client) may(ctx context.Context, verb, group, resource, namespace string) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: group, Resource: resource},
	}}
	err := c.api.Create(ctx, review)
	return review.Status.Allowed, err
}
