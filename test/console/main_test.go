// Package console tests chandler console, in a real browser and over HTTP. The tests run in parallel,
// on one cluster with one controller, and each starts a console of its own.
package console

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A console is the command, running.
type console struct {
	e *harness.Env
	// output is searched for secrets when the cluster stops.
	output *harness.Log
	// address is the one that it printed first. origin and base are its beginnings.
	address, origin, base string
	stop                  func()
}

var printedAddress = regexp.MustCompile(`((http://127\.0\.0\.1:\d+)/\w+)/\?token=\w+\n`)

// start runs a console for the test's namespace, as an administrator unless flags say otherwise.
func start(e *harness.Env, flags ...string) *console {
	e.T.Helper()
	return startWith(e, nil, flags...)
}

func startWith(e *harness.Env, environment []string, flags ...string) *console {
	e.T.Helper()
	c := &console{e: e, output: e.NewLog()}
	args := slices.Concat([]string{"console", "--open=false", "--kubeconfig", e.Kubeconfig, "-n", e.Namespace}, flags)
	cmd := exec.CommandContext(e.T.Context(), harness.Binary(e.T), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), environment...), c.output, c.output
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, harness.Timeout
	e.Must(cmd.Start())
	c.stop = sync.OnceFunc(func() {
		if e.T.Context().Err() == nil {
			e.Must(cmd.Cancel())
		}
		if _ = cmd.Wait(); !cmd.ProcessState.Success() || strings.Contains(c.output.String(), "panic") {
			e.T.Errorf("the console ended with %v:\n%s", cmd.ProcessState, c.output)
		}
	})
	e.T.Cleanup(c.stop)
	e.Eventually("the console's address", func() bool { return printedAddress.MatchString(c.output.String()) })
	found := printedAddress.FindStringSubmatch(c.output.String())
	c.address, c.base, c.origin = strings.TrimSpace(found[0]), found[1], found[2]
	return c
}

// at returns the URL of a page of the test's namespace.
func (c *console) at(path string) string { return c.base + "/ns/" + c.e.Namespace + path }

// orderPath returns the path of the form for a plan.
func orderPath(plan *v1.ServicePlan, classes []v1.ServiceClass) string {
	class := classes[slices.IndexFunc(classes, func(c v1.ServiceClass) bool { return c.Spec.ID == plan.Spec.Class.ID })]
	return "/marketplace/" + class.Namespace + "/" + class.Name + "/" + plan.Name
}

// formOf returns the path of the form for the plan of the test's broker that has a name.
func formOf(e *harness.Env, name string) string {
	e.T.Helper()
	plans := e.Plans(e.Broker.Object)
	return orderPath(&plans[slices.IndexFunc(plans, func(p v1.ServicePlan) bool { return p.Spec.Name == name })], e.Classes(e.Broker.Object))
}

// register offers the test's broker to its own namespace alone, so that no other test sees it.
func register(e *harness.Env) {
	e.T.Helper()
	spec := &e.Broker.Object.Spec
	spec.Offers = append(spec.Offers, v1.Offer{})
	for i := range spec.Offers {
		spec.Offers[i].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": e.Namespace}}
	}
	e.Register(e.Broker)
}

// grant binds a user to a ClusterRole in the test's namespace, and waits until that is in effect.
func grant(e *harness.Env, user, role string) {
	e.T.Helper()
	e.Create(&rbacv1.RoleBinding{
		ObjectMeta: e.Meta(user + "-" + role), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	})
	verb := "create"
	if role == "view" {
		verb = "list"
	}
	e.Eventually("the rights of "+role, func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               user,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: e.Namespace, Verb: verb, Group: v1.GroupVersion.Group, Resource: "serviceinstances"},
		}}
		e.Create(review)
		return review.Status.Allowed
	})
}
