package library

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler"
	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// hostMap keeps the service's host in a ConfigMap. docs/library.md shows it.
type hostMap struct {
	control.Binding
	found *corev1.ConfigMap
	host  string
}

func (h *hostMap) blank() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: h.Object.Namespace, Name: h.Object.Name + "-host"}}
}

func (h *hostMap) Describe() string { return fmt.Sprintf("ConfigMap %q", h.blank().Name) }

func (h *hostMap) Sense(ctx context.Context) error {
	var credentials struct{ Host string }
	if json.Unmarshal(h.Reply.Credentials, &credentials) != nil || credentials.Host == "" {
		return errors.New("the credentials have no host")
	}
	h.host, h.found = credentials.Host, h.blank()
	return client.IgnoreNotFound(h.Client.Get(ctx, client.ObjectKeyFromObject(h.found), h.found))
}

func (h *hostMap) Compare() bool { return h.found.Data["host"] != h.host }

func (h *hostMap) Respond(ctx context.Context) error {
	if h.found.Data = map[string]string{"host": h.host}; h.found.UID == "" {
		return h.Client.Create(ctx, h.found)
	}
	return h.Client.Update(ctx, h.found)
}

func (h *hostMap) Cleanup(ctx context.Context) (bool, error) {
	err := h.Client.Delete(ctx, h.blank())
	return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
}

func TestAProgramsOwnControlFunctionLivesAndEndsWithItsBinding(t *testing.T) {
	c, again := harness.Bare(t), make(chan client.Object, 1)
	start(t, c, chandler.Options{Reconcile: again, Controls: []control.Factory{
		func(b control.Binding) control.Function { return &hostMap{Binding: b} },
		func(b control.Binding) control.Function {
			if !bytes.Contains(b.Reply.Credentials, []byte("host")) {
				panic(harness.SecretPrefix + "in-a-factory")
			}
			return nil
		},
	}})
	e := c.New(t)
	e.Provision("db")
	b := e.Binding("orders", "db")
	b.Spec.Expose = &v1.Expose{Service: &v1.ExposedService{}}
	e.Create(b)
	e.WaitReady(b)
	made := e.ConfigMap("orders-host")
	if e.Get(made); made.Data["host"] != "db.invalid" {
		t.Fatalf("the ready binding's ConfigMap holds %v", made.Data)
	}

	e.Edit(made, func() { made.Data["host"] = "drift" })
	again <- b.DeepCopy()
	e.WaitFor(made, "a repair", func() bool { return made.Data["host"] == "db.invalid" })

	rotateTo := func(credentials string) {
		e.Broker.OnBind(func(b *faultybroker.Binding) { b.Credentials = json.RawMessage(credentials) })
		e.Annotate(b, v1.RotateAnnotation, credentials)
	}
	rotateTo(`{"hostname":"odd.test"}`)
	e.WaitReconciling(b, condition.WriteFailed, `ConfigMap "orders-host": the credentials have no host`)
	if !condition.IsReady(b.Status.CommonStatus) || e.Credentials(b)["hostname"] != "odd.test" {
		t.Errorf("the function's failure held up the Secret: %+v", b.Status.Conditions)
	}
	rotateTo(`{"uri":"db://odd.test"}`)
	e.WaitReconciling(b, condition.WriteFailed, "its factory panicked with a string")
	rotateTo(`{"host":"new.test"}`)
	e.WaitFor(made, "the new host", func() bool { return made.Data["host"] == "new.test" })
	e.WaitReady(b)

	e.Edit(made, func() { made.Finalizers = []string{"example.com/hold"} })
	e.Delete(b)
	e.WaitReconciling(b, condition.CleaningUp, `ConfigMap "orders-host"`)
	secret, service := e.Secret("orders"), &corev1.Service{ObjectMeta: e.Meta("orders")}
	if !e.Exists(secret) || !e.Exists(service) {
		t.Error("Chandler's own children went before the program's")
	}
	e.Edit(made, func() { made.Finalizers = nil })
	e.WaitGone(b, made, secret, service)
}
