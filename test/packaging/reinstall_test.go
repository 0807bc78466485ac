package packaging

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
)

func TestAPromptReinstallFindsTheLeaseFree(t *testing.T) {
	e := emptyCluster(t)
	helm(e, "install", "chandler", chart, "--create-namespace").OK()
	old := startPod(e)
	e.Register(e.Broker)

	// Helm deletes the Deployment and the roles together, so the pod has lost its rights by the time that it is told to stop.
	e.ExpectForbidden("system:serviceaccount:chandler-system:chandler")
	helm(e, "uninstall", "chandler").OK()
	wantRights(e, "system:serviceaccount:chandler-system:chandler", []right{{"list secrets", global, false}})
	old.Stop(t)
	lease := &coordinationv1.Lease{ObjectMeta: system("chandler")}
	if e.Get(lease); *lease.Spec.HolderIdentity != "" {
		t.Fatalf("%s still holds the lease", *lease.Spec.HolderIdentity)
	}

	helm(e, "install", "chandler", chart).OK()
	next := startPod(e)
	e.Provision("orders")
	if lines := next.Log.Lines("waiting, because another controller"); len(lines) > 0 {
		t.Errorf("the new controller waited: %s", lines[0])
	}
}
