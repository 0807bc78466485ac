package compat

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// readyObjects uses each input that a record or a Secret keeps a digest of, since a digest that is
// computed differently looks like a change.
func readyObjects(s *site) {
	s.Broker.Service.Plans[0].MaintenanceInfo = fb.MaintenanceInfo{Version: "1.2.3"}
	s.Publish(s.Broker, s.Broker.Service)
	s.Edit(s.Broker.Object, func() {
		s.Broker.Object.Spec.ContextAnnotations = []string{"example.com/team"}
		s.Broker.Object.Spec.Offers = []v1.Offer{{OfferTerms: v1.OfferTerms{DefaultParameters: harness.JSON(`{"region": "north"}`)}}}
	})
	s.WaitReady(s.Broker.Object)
	s.Broker.OnBind(func(b *fb.Binding) { b.ExpiresAt = time.Now().Add(30 * 24 * time.Hour) })

	db := s.Instance("db")
	db.Annotations = map[string]string{"example.com/team": "shop"}
	db.Spec.Parameters = harness.JSON(`{"size": 10, "ratio": 0.5, "zones": ["b", "a"], "note": "<é & ü>"}`)
	db.Spec.ParametersFrom = []v1.ParameterSource{
		{SecretKeyRef: harness.Key("admin", "password"), Path: "/admin/password"},
		{ConfigMapKeyRef: harness.Key("tuning", "yaml")},
	}
	db.Spec.Maintenance = &v1.Maintenance{Policy: v1.MaintenanceAutomatic}
	app, vcap := s.Binding("app", "db"), s.Binding("vcap", "db")
	app.Spec.Parameters = harness.JSON(`{"role": "writer"}`)
	app.Spec.Secret = v1.BindingSecret{Name: "login", Omit: []string{"uri"}, Template: map[string]v1.SecretTemplate{"address": "{{ .host }}:{{ .port }}"}}
	app.Spec.Rotation = &v1.Rotation{Every: harness.Duration(24 * time.Hour)}
	app.Spec.Expose = &v1.Expose{Service: &v1.ExposedService{}}
	vcap.Spec.Secret.Format = v1.FormatVCAP
	vcap.Spec.Restart = []v1.Workload{{Kind: v1.WorkloadDeployment, LocalReference: v1.LocalReference{Name: "web"}}}
	tuning := s.ConfigMap("tuning", "yaml", "cache: {enabled: true, megabytes: 64}")
	s.Create(s.Secret("admin", "password", harness.SecretPrefix+"admin\n"), tuning, s.deployment("web"), db, app, vcap)
	s.WaitReady(db, app, vcap)
	s.WaitFor(app, "its Service", func() bool { return app.Status.Service != nil })
	password, service := s.password(app), &corev1.Service{ObjectMeta: s.Meta(app.Status.Service.Name)}

	s.upgrade()

	// The Secret comes back from the release's private copy of the reply, without the broker's help.
	s.Broker.Every(fb.FetchBinding).Reply(503, "")
	secret := &corev1.Secret{ObjectMeta: s.Meta("login")}
	s.Get(secret)
	uid := secret.UID
	s.Delete(secret)
	s.WaitFor(secret, "a new Secret", func() bool { return secret.UID != uid })
	s.wantEqual("the password", string(secret.Data["password"]), password)
	s.wantChanges()

	s.Edit(tuning, func() { tuning.Data["yaml"] = "cache: {enabled: false}" })
	s.WaitCalls(s.Broker, fb.Update, 1)
	s.WaitReady(db)
	s.Remove(app, vcap, db)
	s.WaitGone(secret, service)
	s.wantChanges(fb.Update, fb.Unbind, fb.Unbind, fb.Deprovision)
	s.wantAtBroker()
}

func (s *site) deployment(name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{ObjectMeta: s.Meta(name), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: name}}},
		},
	}}
}

func sharedBinding(s *site) {
	guests := s.NewNamespace("guests")
	s.otherNamespaces = []string{guests}
	db, guest := s.Instance("db"), s.Binding("guest", "db")
	db.Spec.ShareWith = []v1.Share{{Namespace: guests}}
	guest.Namespace, guest.Spec.InstanceRef.Namespace = guests, s.Namespace
	s.Create(db, guest)
	s.WaitReady(db, guest)

	s.upgrade()

	s.Edit(db, func() { db.Spec.ShareWith = nil })
	s.Eventually("the revocation", func() bool { return len(s.Broker.LiveBindings()) == 0 })
	s.wantChanges(fb.Unbind)
	s.wantAtBroker(db.Status.ExternalID)
}

func privateBroker(s *site) {
	s.Broker = s.StartBroker("own", fb.Options{TLS: true})
	s.Broker.Object.Namespace, s.Broker.Login.Namespace = s.Namespace, s.Namespace
	s.Register(s.Broker)
	db, app := s.pair("db")

	s.upgrade()

	s.Remove(app, db, s.Broker.Object, s.Broker.Login)
	s.wantChanges(fb.Unbind, fb.Deprovision)
	s.wantAtBroker()
}
