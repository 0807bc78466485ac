package compat

import (
	"slices"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/test/harness"
)

// A scenario stores objects with the release, calls [site.upgrade], and then finishes their work with today's build.
type scenario struct {
	name string
	run  func(*site)
	// start is the stage in which it begins.
	start stage
}

var scenarios = []scenario{
	{"ready objects can be changed and deleted", readyObjects, released},
	{"a shared binding can be revoked", sharedBinding, released},
	{"a private broker goes on serving", privateBroker, released},
	{"operations on instances end", instanceOperations, released},
	{"operations on bindings end", bindingOperations, released},
	{"rotations end", rotations, released},
	{"a retained service can be adopted", retainedInstance, released},
	{"retained credentials can be adopted", retainedBinding, released},
	{"an adopted service can be deleted", adoptedInstance, released},
	{"migrated objects keep their former cluster", migratedObjects, released},
	{"restored objects stay attached", restoredObjects, released},
	{"backups restore", backups, released},
	{"objects of another cluster stay claimed or can be claimed", movedObjects, formerCluster},
	{"stalled specs go on once they are mended", stalledSpecs, released},
	{"refused calls go on once they are retried", refusedCalls, released},
	{"a quota still counts what exists", fullQuota, released},
	{"an orphan is deleted", orphan, released},
	{"the deletion of an orphan ends", orphanBeingDeleted, released},
	{"a failed create waits for a person", failedCreate, released},
	{"PostgreSQL keeps its databases and logins", postgresBroker, released},
	{"metrics keep their types and labels", metricsKeepTheirTypesAndLabels, released},
}

// A stage says which controller runs.
type stage int

const (
	// formerCluster is the release under another cluster id, which is how the records of a moved object come about.
	formerCluster stage = iota
	released
	upgraded
	stages
)

// A rollout takes all scenarios through the stages together, so that they share one cluster and one upgrade.
type rollout struct {
	release                      build
	releaseMetrics, todayMetrics string
	// A stage begins once every scenario has ended or is waiting for it.
	waiting [stages]sync.WaitGroup
	begun   [stages]chan struct{}
	// over is closed when the test ends, which may be before the last stage.
	over    chan struct{}
	running sync.WaitGroup
}

func TestAnUpgradeChangesNothingAndTheWorkGoesOn(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release build) {
		current := today(t)
		output(t, harness.ProjectFile("hack/helm.sh"), "version")
		c := harness.StartCluster(t)
		c.Installed = true
		e := c.Unregistered(t)
		helm(e, "install", "chandler", release.file("charts/chandler"), "--create-namespace", "--values", "testdata/values.yaml")
		awaitTypes(e)
		rights := dangerousRights(e)

		r := &rollout{release: release, releaseMetrics: harness.Address(t), todayMetrics: harness.Address(t)}
		r.start(t, c)
		defer r.end()

		r.waiting[formerCluster].Wait()
		pod := startReleasedPod(e, release, "--metrics-bind-address=0", "--cluster-id=former-cluster")
		close(r.begun[formerCluster])

		r.waiting[released].Wait()
		pod.Stop(t)
		pod = startReleasedPod(e, release, "--metrics-bind-address="+r.releaseMetrics)
		close(r.begun[released])

		r.waiting[upgraded].Wait()
		secrets := takeSecrets(e, harness.GlobalNamespace, harness.SystemNamespace)
		// With --reuse-values, helm does not even add the defaults of values that are new in the chart.
		helm(e, "upgrade", "chandler", current.file("charts/chandler"), "--reuse-values", "--dry-run=server")
		helm(e, "upgrade", "chandler", current.file("charts/chandler"), "--values", "testdata/values.yaml")
		awaitTypes(e)
		rollPod(e, pod, "--metrics-bind-address="+r.todayMetrics)
		close(r.begun[upgraded])

		r.running.Wait()
		secrets.wantKept(t, takeSecrets(e, harness.GlobalNamespace, harness.SystemNamespace))
		wantNoNewRight(e, rights, dangerousRights(e))
	})
}

// start runs each scenario as a subtest. They are not parallel subtests, whose number -parallel would limit.
func (r *rollout) start(t *testing.T, c *harness.Cluster) {
	r.over = make(chan struct{})
	for st := range stages {
		r.begun[st] = make(chan struct{})
		r.waiting[st].Add(len(scenarios))
	}
	for _, scenario := range scenarios {
		r.running.Go(func() {
			s := &site{rollout: r}
			defer s.arrive(upgraded)
			t.Run(scenario.name, func(t *testing.T) {
				s.Env = c.Unregistered(t)
				s.await(scenario.start)
				s.Register(s.Broker)
				scenario.run(s)
				if s.next < stages {
					t.Error("the scenario never reached the upgrade")
				}
			})
		})
	}
}

func (r *rollout) end() {
	close(r.over)
	r.running.Wait()
}

func helm(e *harness.Env, args ...string) {
	e.T.Helper()
	e.Run("", harness.ProjectFile("hack/helm.sh"), append([]string{"--namespace", harness.SystemNamespace}, args...)...).OK()
}

// awaitTypes waits until the API server takes objects, which is later than when the CRDs are established.
func awaitTypes(e *harness.Env) {
	e.Eventually("the types to be writable", func() bool {
		return !slices.ContainsFunc([]client.Object{e.Broker.Object.DeepCopy(), e.Instance("probe"), e.Binding("probe", "probe")}, func(obj client.Object) bool {
			return e.Client.Create(e.T.Context(), obj, client.DryRunAll) != nil
		})
	})
}

func controllerPod(e *harness.Env) corev1.PodSpec {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: harness.SystemNamespace, Name: "chandler"}}
	e.Get(deployment)
	return deployment.Spec.Template.Spec
}

// startReleasedPod stands in for the kubelet: it runs the release with the Deployment's arguments and account.
func startReleasedPod(e *harness.Env, release build, flags ...string) *harness.Process {
	args := slices.Concat(controllerPod(e).Containers[0].Args, flags,
		[]string{"--health-probe-bind-address=0", "--kubeconfig=" + e.ControllerKubeconfig(e.T)})
	return e.StartProcess(e.T, `"msg":"starting"`, []string{"POD_NAMESPACE=" + harness.SystemNamespace}, release.binary, args...)
}

// rollPod replaces the release as a Deployment would: the new pod starts before the old one stops.
// They keep out of each other's way only if they ask for the same lease.
func rollPod(e *harness.Env, old *harness.Process, flags ...string) {
	var leases coordinationv1.LeaseList
	e.Eventually("the release to hold one lease", func() bool {
		e.Must(e.Client.List(e.T.Context(), &leases, client.InNamespace(harness.SystemNamespace)))
		return len(leases.Items) == 1 && ptr.Deref(leases.Items[0].Spec.HolderIdentity, "") != ""
	})
	lease := &leases.Items[0]
	oldHolder := *lease.Spec.HolderIdentity
	e.StartController(e.T, slices.Concat(controllerPod(e).Containers[0].Args[1:], flags)...)
	old.Stop(e.T)
	e.WaitFor(lease, "today's controller to take over the release's lease", func() bool {
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		return holder != "" && holder != oldHolder
	})
}
