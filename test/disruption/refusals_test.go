package disruption

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestTheControllerMeetsLimits(t *testing.T) {
	run := inTurn(t)
	run("a successor orders nothing until the receipt is written", successorWaitsForTheReceipt)
	run("deleting many bindings reads the CRDs a few times each", namespaceDeletionIsLinear)
}

func successorWaitsForTheReceipt(s scene) {
	old := s.Provision("db")
	id := old.Status.ExternalID
	hook := s.Intercept(harness.GlobalNamespace, func(*admissionv1.AdmissionRequest) (patch, refusal string) {
		return "", "no ConfigMaps here"
	}, "configmaps")
	// The first deletion must not reach the broker, and an instance that is not deleted gets its finalizer back.
	s.Edit(old, func() { old.Spec.DeletionPolicy = v1.DeletionPolicyRetain })
	for range 2 {
		s.Delete(old)
		s.Must(client.IgnoreNotFound(s.Client.Patch(s.T.Context(), old, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
		s.WaitGone(old)
		db := s.Instance("db")
		s.Create(db)
		s.WaitReason(db, condition.WriteFailed, id, "no ConfigMaps here")
		s.controller.Restart(s.T)
		s.catchUp("new")
		old = db
	}
	hook.Off()
	s.Retry(old)
	s.WaitStalled(old, condition.ReceiptExists, id)
	s.WantCalls(faultybroker.Provision, 1)
}

// crdReads returns how often the API server has been asked for one CRD.
func crdReads(s scene) (reads int) {
	s.T.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(s.Kubectl("get", "--raw", "/metrics").OK()))
	s.Must(err)
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if labels["resource"] == "customresourcedefinitions" && labels["verb"] == "GET" {
			reads += int(metric.GetCounter().GetValue())
		}
	}
	return reads
}

func namespaceDeletionIsLinear(s scene) {
	const bindings = 60
	s.Provision("db")
	var all []client.Object
	for i := range bindings {
		all = append(all, s.Binding(fmt.Sprint("app-", i), "db"))
	}
	s.Create(all...)
	s.WaitReady(all...)
	before, began := crdReads(s), time.Now()
	s.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}})
	s.WaitGone(s.Instance("db"))
	// Each object asks once, and again for every ten seconds that it waits.
	reads, most := crdReads(s)-before, max(4, 2+int(time.Since(began)/(10*time.Second)))
	if s.T.Logf("%d reads for %d bindings", reads, bindings); reads < bindings || reads > most*bindings {
		s.T.Errorf("want between 1 and %d reads for each", most)
	}
	if left := s.Broker.LiveBindings(); len(left) > 0 {
		s.T.Errorf("the broker still has %d bindings", len(left))
	}
}
