package e2e

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// beginDelete starts a delete of obj, and stops it in a webhook: the API server has then looked
// for finalizers, and has yet to remove the object.
func beginDelete(e *harness.Env, obj client.Object) (finish func()) {
	e.T.Helper()
	var asked, held atomic.Bool
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			return
		}
		if asked.Store(true); !*review.Request.DryRun {
			held.Store(true)
			<-released
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		_ = json.NewEncoder(w).Encode(review) // The delete then fails.
	}))
	e.T.Cleanup(func() { release(); server.Close() })
	e.Create(&registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: e.Namespace},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "slow.example.com", AdmissionReviewVersions: []string{"v1"},
			SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.Namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Delete},
				Rule:       registrationv1.Rule{APIGroups: []string{v1.GroupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{"*"}},
			}},
		}},
	})
	e.Eventually("the webhook to take effect", func() bool {
		e.Must(e.Client.Delete(e.T.Context(), obj, client.DryRunAll))
		return asked.Load()
	})
	done := make(chan error, 1)
	go func() { done <- e.Client.Delete(e.T.Context(), obj) }()
	e.Eventually("the delete to reach the webhook", held.Load)
	return func() {
		release()
		e.Must(<-done)
	}
}

// overtake deletes obj, which has just been given its finalizer, while its create is at the broker.
func overtake(e *harness.Env, obj client.Object, parameters *[]v1.ParameterSource, create fb.Kind) {
	e.T.Helper()
	*parameters = []v1.ParameterSource{{SecretKeyRef: harness.Key("late", "json")}}
	e.Create(obj)
	e.WaitFor(obj, "a status", func() bool { return harness.Condition(obj, v1.ConditionReady).Type != "" })
	finish, call := beginDelete(e, obj), e.Broker.Next(create).Hang()
	e.Create(e.Secret("late", "json", "{}"))
	e.WaitReached(call)
	if finish(); e.Exists(obj) {
		e.T.Skip("this API server does not let a delete overtake a finalizer")
	}
	call.Release()
}

func waitForLog(e *harness.Env, texts ...string) {
	e.T.Helper()
	e.Eventually(texts[0], func() bool { return len(e.Controllers()[0].Log.Lines(append(texts, e.Namespace)...)) > 0 })
}

func TestOvertakenInstanceIsDeprovisioned(t *testing.T) {
	e := harness.New(t)
	deletion := e.Broker.Next(fb.Deprovision).Async(fb.Async{Held: true})
	db := e.Instance("db")
	overtake(e, db, &db.Spec.ParametersFrom, fb.Provision)
	id := e.WaitCalls(e.Broker, fb.Deprovision, 1)[0].InstanceID
	wantReceiptRows(e, "db "+id+" Vanished false")

	successor := e.Instance("db")
	e.Create(successor)
	e.WaitCalls(e.Broker, fb.PollInstance, 2)
	deletion.Release()
	e.WaitReady(successor)
	wantReceiptRows(e)
	wantChanges(e, fb.Provision, fb.Deprovision, fb.Provision)
	if live := e.Broker.LiveInstances(); len(live) != 1 || live[0].ID != successor.Status.ExternalID {
		t.Errorf("the broker holds %v, want only the successor's", live)
	}
}

func TestOvertakenInstanceKeepsItsPolicy(t *testing.T) {
	e := harness.New(t)
	db := e.Instance("db")
	db.Spec.DeletionPolicy = v1.DeletionPolicyRetain
	overtake(e, db, &db.Spec.ParametersFrom, fb.Provision)
	waitForLog(e, "deleted with no call")
	wantReceiptRows(e, "db "+e.Broker.LiveInstances()[0].ID+" Retained false")
	wantChanges(e, fb.Provision)
}

func TestOvertakenInstanceLeavesAReceiptIfTheBrokerRefuses(t *testing.T) {
	e := harness.New(t)
	e.Broker.Every(fb.Deprovision).Reply(http.StatusBadRequest, "{}")
	db := e.Instance("db")
	overtake(e, db, &db.Spec.ParametersFrom, fb.Provision)
	waitForLog(e, "giving up")
	successor := e.Instance("db")
	e.Create(successor)
	e.WaitStalled(successor, condition.ReceiptExists, e.Broker.LiveInstances()[0].ID)
}

func TestOvertakenBindingIsUnbound(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	app := e.Binding("app", "db")
	overtake(e, app, &app.Spec.ParametersFrom, fb.Bind)
	waitForLog(e, "the credentials are revoked")
	wantChanges(e, fb.Provision, fb.Bind, fb.Unbind)
	if live, secrets := e.Broker.LiveBindings(), secretsOfBinding(e, "app"); len(live)+len(secrets) > 0 {
		t.Errorf("%d bindings and %d Secrets are left", len(live), len(secrets))
	}
}
