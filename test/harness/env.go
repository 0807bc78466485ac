package harness

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/test/faultybroker"
)

// Env is one test's part of a cluster. Its methods fail the test on any error, and those that take an
// object update it in place.
type Env struct {
	*Cluster
	T testing.TB
	// Namespace is the test's own. Put it in the name of anything global, so that it is unique.
	Namespace string
	// Broker is the test's own, and the one that [Env.Instance] asks for.
	Broker *Broker
}

// New returns an environment whose broker is registered and ready.
func (c *Cluster) New(t testing.TB) *Env {
	t.Helper()
	e := c.Unregistered(t)
	e.Register(e.Broker)
	return e
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Unregistered returns an environment whose broker runs, but is not yet known to the cluster.
func (c *Cluster) Unregistered(t testing.TB) *Env {
	t.Helper()
	slug := notInNames.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "")
	c.mu.Lock()
	c.envs++
	e := &Env{Cluster: c, T: t, Namespace: fmt.Sprintf("%.24s-%03d", slug, c.envs)}
	c.mu.Unlock()
	t.Cleanup(func() {
		if t.Failed() {
			for _, log := range c.allLogs() {
				if lines := log.Lines(e.Namespace); len(lines) > 0 {
					t.Logf("the controller's log of %s:\n%s", e.Namespace, tail(lines))
				}
			}
		}
	})
	e.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}})
	e.Broker = e.startBroker(e.Namespace, faultybroker.Options{})
	return e
}

// NewNamespace creates another namespace for the test, and returns its name.
func (e *Env) NewNamespace(suffix string) string {
	e.T.Helper()
	name := e.Namespace + "-" + suffix
	e.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	return name
}

// Must fails the test if there is an error.
func (e *Env) Must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// Create creates objects, in order.
func (e *Env) Create(objects ...client.Object) {
	e.T.Helper()
	for _, obj := range objects {
		if err := e.Client.Create(e.T.Context(), obj); err != nil {
			e.T.Fatalf("creating %s: %v", describe(obj), err)
		}
	}
}

// Delete asks for objects to be deleted, and does not wait.
func (e *Env) Delete(objects ...client.Object) {
	e.T.Helper()
	for _, obj := range objects {
		if err := e.Client.Delete(e.T.Context(), obj); err != nil {
			e.T.Fatalf("deleting %s: %v", describe(obj), err)
		}
	}
}

// Remove deletes each object in turn, and waits until it is gone.
func (e *Env) Remove(objects ...client.Object) {
	e.T.Helper()
	for _, obj := range objects {
		e.Delete(obj)
		e.WaitGone(obj)
	}
}

// Get reads an object afresh.
func (e *Env) Get(obj client.Object) {
	e.T.Helper()
	if err := e.read(obj); err != nil {
		e.T.Fatalf("reading %s: %v", describe(obj), err)
	}
}

// Exists reads an object afresh, and says whether there is one.
func (e *Env) Exists(obj client.Object) bool {
	e.T.Helper()
	err := e.read(obj)
	e.Must(client.IgnoreNotFound(err))
	return err == nil
}

// read decodes into a new value, because decoding into the old one would keep fields that have gone.
func (e *Env) read(obj client.Object) error {
	fresh := reflect.New(reflect.TypeOf(obj).Elem())
	into := fresh.Interface().(client.Object)
	into.GetObjectKind().SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
	err := e.Client.Get(e.T.Context(), client.ObjectKeyFromObject(obj), into)
	if err == nil {
		reflect.ValueOf(obj).Elem().Set(fresh.Elem())
	}
	return err
}

// Edit reads obj, calls change to alter it, and writes it, starting again after a conflict.
func (e *Env) Edit(obj client.Object, change func()) {
	e.T.Helper()
	e.Eventually("an edit of "+describe(obj), func() bool {
		e.T.Helper()
		e.Get(obj)
		// An update would also rewrite durations in Go's spelling, which counts as a new spec.
		patch := client.MergeFromWithOptions(obj.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
		change()
		err := e.Client.Patch(e.T.Context(), obj, patch)
		if err != nil && !apierrors.IsConflict(err) {
			e.T.Fatalf("editing %s: %v", describe(obj), err)
		}
		return err == nil
	})
}

// Annotate sets one annotation.
func (e *Env) Annotate(obj client.Object, key, value string) {
	e.T.Helper()
	e.Edit(obj, func() {
		annotations := obj.GetAnnotations()
		if annotations == nil {
			annotations = map[string]string{}
		}
		annotations[key] = value
		obj.SetAnnotations(annotations)
	})
}

func describe(obj client.Object) string {
	return reflect.TypeOf(obj).Elem().Name() + " " + strings.TrimPrefix(client.ObjectKeyFromObject(obj).String(), "/")
}
