package e2e

import (
	"os"
	"strings"
	"testing"

	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// kubectl answers an edit that is refused by deleting the object, which Chandler cannot tell from any other deletion.
func TestAForcedApplyDeletesUnlessTheInstanceIsProtectedAsTheManualWarns(t *testing.T) {
	e := harness.New(t)
	manifest := func(name, more string) string {
		return `{apiVersion: chandler.dev/v1, kind: ServiceInstance, metadata: {name: ` + name + `}, spec: {class: $CLASS, plan: small` + more + `}}`
	}
	bare, protected := e.Instance("bare"), e.Instance("protected")
	e.Apply("---\n" + manifest("bare", "") + "\n---\n" + manifest("protected", ", deletionProtection: true")).OK()
	e.WaitReady(bare, protected)

	e.Apply("---\n"+manifest("protected", ", deletionProtection: true, deletionPolicy: retain"), "--force").Fails("deletionProtection")
	e.WantCalls(fb.Deprovision, 0)
	e.Apply("---\n"+manifest("bare", ", deletionPolicy: retain"), "--force").Fails()
	e.WaitGone(bare)
	wantAtBroker(e, protected.Status.ExternalID)

	manual, err := os.ReadFile(harness.ProjectFile("docs/deletion.md"))
	e.Must(err)
	_, warning, _ := strings.Cut(string(manual), "## Force and replace")
	wantSaid(e, warning, "kubectl apply --force", "kubectl replace --force", "Force=true", "spec.force", "--force-replace", "deletionProtection")
}
