package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// These are pod specs that read the Secret app, and one that reads another.
const (
	readsEnv     = `{containers: [{name: c, image: i, env: [{name: A, valueFrom: {secretKeyRef: {name: app, key: password}}}]}]}`
	readsFiles   = `{containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v, secret: {secretName: app}}]}`
	readsAnother = `{containers: [{name: c, image: i, envFrom: [{secretRef: {name: another}}]}]}`
)

// deploy applies a Deployment. This cluster runs no pods, so the test has to finish its rollouts.
func deploy(e *harness.Env, name, podSpec string) *appsv1.Deployment {
	e.T.Helper()
	e.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s},
spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %s}}}`, name, podSpec), "--server-side").OK()
	deployment := &appsv1.Deployment{ObjectMeta: e.Meta(name)}
	finishRollout(e, deployment)
	return deployment
}

func finishRollout(e *harness.Env, d *appsv1.Deployment) {
	e.T.Helper()
	e.Get(d)
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
	e.Must(e.Client.Status().Update(e.T.Context(), d))
}

func awaitRestart(e *harness.Env, d *appsv1.Deployment) {
	e.T.Helper()
	e.WaitFor(d, "a restart", func() bool { return d.Generation > d.Status.ObservedGeneration })
}

// awaitWarnings waits until the binding has one warning for each text, in order.
func awaitWarnings(e *harness.Env, b *v1.ServiceBinding, texts ...string) {
	e.T.Helper()
	e.WaitFor(b, fmt.Sprintf("the warnings %q", texts), func() bool {
		return b.Status.ObservedGeneration == b.Generation && slices.EqualFunc(b.Status.Warnings, texts, strings.Contains)
	})
}

func TestExpiringCredentialsWarnOfWorkloadsThatAreNotRestarted(t *testing.T) {
	e := onceOnlyEnv(t)
	e.Broker.OnBind(func(b *faultybroker.Binding) { b.ExpiresAt = time.Now().Add(24 * time.Hour) })
	app := e.Bind("app", "db")
	deploy(e, "other", readsAnother)
	deploy(e, "files", readsFiles)
	web := deploy(e, "web", readsEnv)

	awaitWarnings(e, app, `leave Deployment "web" with revoked credentials`)
	e.WaitEvent(app, condition.NotRestarted, `Deployment "web"`, "restartAll")
	wantSaid(e, harness.Condition(app, v1.ConditionReady).Message, `Deployment "web"`)
	wantSaid(e, chandlerIn(e, "get", "bindings").OK(), `Deployment "web"`)
	wantSaid(e, chandlerIn(e, "tree").OK(), `Deployment "web"`)
	wantSaid(e, chandlerIn(e, "doctor").Stdout, "/app: NotRestarted", `Deployment "web"`)
	wantSaid(e, strings.Join(strings.Fields(chandlerIn(e, "describe", "binding", "app").OK()), " "), "Deployment web Environment no Deployment files Files no")

	// The warning's own command is the cure.
	_, cure, _ := strings.Cut(app.Status.Warnings[0], ": kubectl ")
	e.Kubectl(strings.Fields(strings.ReplaceAll(cure, "'", ""))...).OK()
	awaitWarnings(e, app)

	e.Edit(app, func() { app.Spec.RestartAll = new(false) })
	awaitWarnings(e, app)
	e.Edit(app, func() { app.Spec.RestartAll = nil })
	awaitWarnings(e, app, `"web"`)
	e.Delete(web)
	awaitWarnings(e, app)
}

func TestCredentialsThatNeverRotateGetNoWarningUntilARotationIsAskedFor(t *testing.T) {
	e := onceOnlyEnv(t)
	deploy(e, "web", readsEnv)
	app := e.Bind("app", "db")
	wantSecretEqual(e, 0, len(app.Status.Warnings)+len(app.Status.Workloads))
	wantSaid(e, chandlerIn(e, "rotate", "app").Stderr, "warning:", `Deployment "web"`, "restartAll")
	awaitWarnings(e, app, `Deployment "web"`)
}

func TestAnOverlapTooShortForAMountedSecretGetsAWarning(t *testing.T) {
	e := onceOnlyEnv(t)
	deploy(e, "files", readsFiles)
	app := bindWithRotation(e, v1.Rotation{Overlap: harness.Duration(5 * time.Second)})
	awaitWarnings(e, app, `the overlap of 5s is too short for Deployment "files"`)
	e.Edit(app, func() { app.Spec.Rotation.Overlap = harness.Duration(5 * time.Minute) })
	awaitWarnings(e, app)
}

func TestRestartAllRollsTheWorkloadsThatUseTheSecretAndNoOthers(t *testing.T) {
	e := onceOnlyEnv(t)
	// This one uses too many Secrets for the cache to keep their names.
	many := `{containers: [{name: c, image: i, envFrom: [`
	for i := range 300 {
		many += fmt.Sprintf("{secretRef: {name: secret-%d}}, ", i)
	}
	web, files, large := deploy(e, "web", readsEnv), deploy(e, "files", readsFiles), deploy(e, "large", many+`{secretRef: {name: app}}]}]}`)
	other, managed, owner := deploy(e, "other", readsAnother), deploy(e, "managed", readsEnv), e.ConfigMap("owner")
	e.Create(owner)
	e.Kubectl("patch", "deployment", "managed", "-p",
		fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":%q,"controller":true}]}}`, owner.UID)).OK()
	app := e.Binding("app", "db")
	app.Spec.RestartAll, app.Spec.Rotation = new(true), &v1.Rotation{Overlap: harness.Duration(0)}
	e.Create(app)
	awaitWarnings(e, app, "another controller owns")
	wantSaid(e, app.Status.Warnings[0], `leave Deployment "managed" with`)
	e.WaitReady(app)
	wantGeneration := func(want int64, deployments ...*appsv1.Deployment) {
		t.Helper()
		for _, d := range deployments {
			if e.Get(d); d.Generation != want {
				t.Errorf("%s has generation %d, want %d", d.Name, d.Generation, want)
			}
		}
	}
	wantGeneration(1, web, files, large)

	e.Annotate(app, v1.RotateAnnotation, "1")
	for _, d := range []*appsv1.Deployment{large, web, files} {
		awaitRestart(e, d)
		e.WaitReconciling(app, condition.WaitingForRollout, d.Name)
		e.WantCalls(faultybroker.Unbind, 0)
		finishRollout(e, d)
	}
	awaitRotation(e, 1)
	wantGeneration(2, web, files, large)
	wantGeneration(1, other, managed)
}

// drainingPod makes a pod of a Deployment, and deletes it. With no kubelet, it stays until it is deleted by force.
func drainingPod(e *harness.Env, d *appsv1.Deployment, name string) *corev1.Pod {
	e.T.Helper()
	pod := &corev1.Pod{ObjectMeta: e.Meta(name), Spec: *d.Spec.Template.Spec.DeepCopy()}
	pod.Labels, pod.Annotations, pod.Spec.NodeName = d.Spec.Template.Labels, d.Spec.Template.Annotations, "node"
	e.Create(pod)
	e.Must(e.Client.Delete(e.T.Context(), pod, client.GracePeriodSeconds(3600)))
	return pod
}

func TestTheOverlapStartsWhenTheOldPodsAreGone(t *testing.T) {
	e := onceOnlyEnv(t)
	web := deploy(e, "web", readsEnv)
	app := e.Binding("app", "db")
	app.Spec.RestartAll, app.Spec.Rotation = new(true), &v1.Rotation{Overlap: harness.Duration(0)}
	e.Create(app)
	e.WaitReady(app)
	old := drainingPod(e, web, "old")

	e.Annotate(app, v1.RotateAnnotation, "1")
	awaitRestart(e, web)
	drainingPod(e, web, "new") // It has the new credentials, and holds nothing up.
	finishRollout(e, web)
	e.WaitReconciling(app, condition.WaitingForRollout, `old pods of Deployment "web" are still shutting down`)
	e.WantCalls(faultybroker.Unbind, 0)
	wantSaid(e, strings.Join(strings.Fields(chandlerIn(e, "describe", "binding", "app").OK()), " "), "valid until applications have the new ones")

	e.Must(e.Client.Delete(t.Context(), old, client.GracePeriodSeconds(0)))
	awaitRotation(e, 1)
}

func TestRestartAllNeedsTheRightToPatchEveryKindOfWorkload(t *testing.T) {
	e := harness.Unregistered(t)
	u := newOrderer(e)
	u.grant("*", "", "secrets")
	app := e.Binding("app", "db")
	app.Spec.RestartAll = new(false)
	e.Must(u.create(app.DeepCopy(), client.DryRunAll))

	// Nor may the user turn someone else's binding on other workloads.
	app.Spec.RestartAll = new(true)
	e.Create(app.DeepCopy())
	e.Must(u.patch(app.DeepCopy(), `{"spec":{"rotation":{"overlap":"2h"}}}`))
	wantForbidden(e, u.patch(app.DeepCopy(), `{"spec":{"secret":{"name":"another"}}}`), "spec.restartAll")

	app.Name = "second"
	for _, resource := range []string{"deployments", "statefulsets", "daemonsets"} {
		wantForbidden(e, u.create(app.DeepCopy(), client.DryRunAll), "spec.restartAll", resource)
		u.grant("patch", "apps", resource)
	}
	e.Must(u.create(app, client.DryRunAll))
}
