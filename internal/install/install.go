// Package install puts what Chandler needs into a cluster: its types, its admission policies and its global namespace.
//
// Every function is safe for several processes at once, and only reads when the cluster is up to date.
// A type or policy replaces the cluster's copy unless that has a higher chandler.dev/schema-revision annotation.
package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/charts"
)

const (
	fieldManager = "chandler"
	// timeout bounds a call whose context has no deadline.
	timeout = 2 * time.Minute
)

// Types applies the CRDs concurrently and waits until each is served. It returns every failure, joined.
func Types(ctx context.Context, cfg *rest.Config) error {
	crds, err := load(charts.CRDs)
	if err != nil {
		return err
	}
	c, err := connect(cfg)
	if err != nil {
		return err
	}
	return installEach(ctx, crds, func(ctx context.Context, crd manifest) error {
		if err := c.apply(ctx, crd); err != nil {
			return err
		}
		return c.awaitServed(ctx, crd)
	})
}

// Policies applies the admission policies and their bindings. It returns every failure, joined.
// The API server begins to enforce them about a second later.
func Policies(ctx context.Context, cfg *rest.Config) error {
	return applyAll(ctx, cfg, charts.Policies)
}

// Roles applies the ClusterRoles for tenants, operators and other controllers.
func Roles(ctx context.Context, cfg *rest.Config) error {
	return applyAll(ctx, cfg, charts.Roles)
}

func applyAll(ctx context.Context, cfg *rest.Config, files fs.FS) error {
	manifests, err := load(files)
	if err != nil {
		return err
	}
	c, err := connect(cfg)
	if err != nil {
		return err
	}
	return installEach(ctx, manifests, c.apply)
}

// Namespace creates the namespace unless it exists.
func Namespace(ctx context.Context, cfg *rest.Config, name string) error {
	if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
		return fmt.Errorf("%q cannot be the name of a namespace: %s", name, strings.Join(faults, "; "))
	}
	namespace := manifest{new(unstructured.Unstructured), schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}}
	namespace.SetAPIVersion("v1")
	namespace.SetKind("Namespace")
	namespace.SetName(name)
	c, err := connect(cfg)
	if err != nil {
		return err
	}
	return installEach(ctx, []manifest{namespace}, func(ctx context.Context, m manifest) error {
		_, err := c.getOrCreate(ctx, m)
		return client.IgnoreAlreadyExists(err)
	})
}

type cluster struct {
	objects   dynamic.Interface
	discovery rest.Interface
}

func connect(cfg *rest.Config) (*cluster, error) {
	if cfg == nil {
		return nil, errors.New("no Kubernetes configuration was given")
	}
	cfg = rest.CopyConfig(cfg)
	if cfg.QPS == 0 {
		cfg.QPS = -1 // The default of five requests a second would add seconds to every start.
	}
	objects, err := dynamic.NewForConfig(cfg)
	if err != nil {
		return nil, fmt.Errorf("use the Kubernetes configuration: %w", err)
	}
	groups, err := discovery.NewDiscoveryClientForConfig(cfg)
	if err != nil {
		return nil, fmt.Errorf("use the Kubernetes configuration: %w", err)
	}
	return &cluster{objects: objects, discovery: groups.RESTClient()}, nil
}

// installEach installs the manifests concurrently, and names the manifest in each failure.
func installEach(ctx context.Context, manifests []manifest, install func(context.Context, manifest) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	failures := make([]error, len(manifests))
	var wg sync.WaitGroup
	for i, m := range manifests {
		wg.Go(func() {
			err := install(ctx, m)
			if apierrors.IsForbidden(err) {
				err = fmt.Errorf("%w; grant get, create and update on %s, or have an administrator install it and run with --install-types=false",
					err, m.resource.GroupResource())
			}
			if err != nil {
				failures[i] = fmt.Errorf("install %s %s: %w", m.GetKind(), m.GetName(), err)
			}
		})
	}
	wg.Wait()
	return errors.Join(failures...)
}

// getOrCreate returns the cluster's copy of the manifest. It fails if that copy is being deleted.
func (c *cluster) getOrCreate(ctx context.Context, m manifest) (*unstructured.Unstructured, error) {
	objects := c.objects.Resource(m.resource).Namespace(m.GetNamespace())
	existing, err := objects.Get(ctx, m.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return objects.Create(ctx, m.Unstructured, metav1.CreateOptions{FieldManager: fieldManager})
	case err != nil:
		return nil, err
	case existing.GetDeletionTimestamp() != nil:
		return nil, terminating(m)
	}
	return existing, nil
}

// ErrTerminating is the cause of a failure to install something that is being deleted.
var ErrTerminating = errors.New("it is being deleted")

func terminating(m manifest) error {
	inspect := fmt.Sprintf("kubectl get %s %s --output yaml", m.resource.GroupResource(), m.GetName())
	if m.resource == crdResource {
		inspect = fmt.Sprintf("kubectl get %s --all-namespaces", m.GetName())
	}
	return fmt.Errorf("%w; try again when it is gone. To see what it waits for, run: %s", ErrTerminating, inspect)
}
