package harness

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A Webhook is a mutating admission webhook that sees the controller's writes.
type Webhook struct {
	writes atomic.Int32
	off    atomic.Bool
}

// Writes counts the requests that it has seen.
func (w *Webhook) Writes() int { return int(w.writes.Load()) }

// Off makes it let everything through unchanged.
func (w *Webhook) Off() { w.off.Store(true) }

// An Admission answers a request with a JSON patch, or with a reason to refuse it. Both may be empty.
type Admission func(*admissionv1.AdmissionRequest) (patch, refusal string)

// Intercept puts a webhook before the controller's creates and updates of some resources in a
// namespace, and returns once it is in force. It goes with the test.
func (e *Env) Intercept(namespace string, admit Admission, resources ...string) *Webhook {
	e.T.Helper()
	var probed atomic.Bool
	hook, probe := &Webhook{}, &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: e.Namespace}}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			return
		}
		request, response := review.Request, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if request.Resource.Resource == "limitranges" {
			probed.Store(true)
		} else if request.UserInfo.Username == "system:serviceaccount:"+SystemNamespace+":"+serviceAccount && !hook.off.Load() {
			hook.writes.Add(1)
			if patch, refusal := admit(request); refusal != "" {
				response.Allowed, response.Result = false, &metav1.Status{Message: refusal}
			} else if patch != "" {
				response.Patch, response.PatchType = []byte(patch), new(admissionv1.PatchTypeJSONPatch)
			}
		}
		review.Request, review.Response = nil, response
		_ = json.NewEncoder(w).Encode(review) // The API server reports a reply that did not arrive.
	}))
	config := &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: e.Namespace + "-"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "test.chandler.dev", AdmissionReviewVersions: []string{"v1"},
			SideEffects: new(registrationv1.SideEffectClassNone), FailurePolicy: new(registrationv1.Ignore),
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: append(resources, "limitranges")},
			}},
		}},
	}
	e.Create(config)
	e.T.Cleanup(func() {
		if err := e.Client.Delete(context.Background(), config); err != nil {
			e.T.Error(err)
		}
		server.Close()
	})
	e.Eventually("the webhook to be in force", func() bool {
		e.Must(e.Client.Create(e.T.Context(), probe.DeepCopy(), client.DryRunAll))
		return probed.Load()
	})
	return hook
}
