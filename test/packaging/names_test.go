package packaging

import (
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestDoctorWarnsOfAnotherGroupsServiceBindings(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.InstallTypes(t)
	e := c.Unregistered(t)
	const warning = "warning: APIGroup servicebinding.io: AmbiguousName"
	doctor := func() string { return strings.Join(strings.Fields(e.Chandler("doctor").Stdout), " ") }
	if out := doctor(); strings.Contains(out, "AmbiguousName") || !strings.Contains(out, "types ok") {
		t.Fatalf("with Chandler alone: %s", out)
	}
	e.Apply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicebindings.servicebinding.io}
spec:
  group: servicebinding.io
  scope: Namespaced
  names: {kind: ServiceBinding, plural: servicebindings}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`).OK()
	e.Eventually(warning, func() bool { return strings.Contains(doctor(), warning) })
	if out := doctor(); !strings.Contains(out, "servicebindings.chandler.dev and servicebindings.servicebinding.io") {
		t.Errorf("the cure lacks the full names: %s", out)
	}
}
