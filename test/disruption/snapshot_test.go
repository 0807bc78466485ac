package disruption

import (
	"strconv"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// oldSnapshot goes back to when a live instance had no record, so that it looks new, and its create
// fails. The controller that saw it created goes first, and then one that did not.
func oldSnapshot(s scene) {
	ctx, instance := s.T.Context(), s.Instance("orders")
	instance.Spec.ParametersFrom = []v1.ParameterSource{{ConfigMapKeyRef: harness.Key("settings", "size"), Path: "/size"}}
	s.Create(instance)
	s.WaitReason(instance, condition.ParametersUnavailable)
	snapshot, err := s.Snapshot(ctx)
	s.Must(err)
	s.Create(s.ConfigMap("settings", "size", "1"))
	s.WaitReady(instance)
	id := instance.Status.ExternalID

	for _, restart := range []bool{false, true} {
		if restart {
			s.controller.Kill()
		}
		outage, creates := s.failEverything(), s.Broker.Count(faultybroker.Provision)
		s.Must(s.Restore(ctx, snapshot))
		if s.Get(instance); instance.Status.Record != "" || instance.Annotations[v1.RecordAnnotation] != "" {
			s.T.Fatal("the snapshot holds a record")
		}
		s.Create(s.ConfigMap("settings", "size", "1"))
		if restart {
			s.controller.Start(s.T)
		}
		// A watch that outlives a restore hears nothing until the revisions pass the last that it saw.
		touches := 0
		s.Eventually("the create to be sent again", func() bool {
			touches++
			touch := `{"metadata":{"labels":{"touched":"` + strconv.Itoa(touches) + `"}}}`
			s.Must(s.Client.Patch(ctx, instance, client.RawPatch(types.MergePatchType, []byte(touch))))
			return s.Broker.Count(faultybroker.Provision) > creates
		})
		s.Eventually("a retry or a delete", func() bool {
			return s.Broker.Count(faultybroker.Provision) > creates+1 || s.Broker.Count(faultybroker.Deprovision) > 0
		})
		s.wantOnlyRepeats(id)

		outage.Clear()
		s.WaitReady(instance)
		s.wantOnlyRepeats(id)
		if held := s.Broker.Instances(); len(held) != 1 || !held[0].Alive || instance.Status.ExternalID != id {
			s.T.Fatalf("the instance is %s and the broker has %v, want only %s", instance.Status.ExternalID, held, id)
		}
	}
}
