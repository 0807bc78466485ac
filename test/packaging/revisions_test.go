package packaging

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/harness"
)

// brokerName names the objects of the broker under the value postgres.
const brokerName = "chandler-postgres"

func TestTheCatalogAndTheOffersFollowUpgradesAndRollbacks(t *testing.T) {
	s := newSite(t)
	admin, broker := s.newAdmin("postgres"), &v1.ServiceBroker{ObjectMeta: inGlobal("postgres")}
	helm(s.Env, "install", "chandler", chart, admin, plansFlag("postgres", "one"), "--set=postgres.offers[0].maxInstances=1").OK()
	s.startController()
	s.roll(brokerName)
	s.awaitPlans(broker, "one")
	// With a database on it, a broker that a rollback deleted would never go.
	s.order("orders", "postgresql", "one")
	s.Get(broker)
	uid := broker.UID
	wantPlans := func(want ...string) {
		t.Helper()
		if got := s.plansOf(broker); !cmp.Equal(got, want) {
			t.Fatalf("when helm returns, want the plans %q, got %q", want, got)
		}
	}
	wantQuota := func(want int32) {
		t.Helper()
		if s.Get(broker); broker.UID != uid || broker.DeletionTimestamp != nil || *broker.Spec.Offers[0].MaxInstances != want {
			t.Fatalf("want the same broker with a quota of %d, got a quota of %d on %+v", want, *broker.Spec.Offers[0].MaxInstances, broker.ObjectMeta)
		}
	}

	s.helmAndRoll("upgrade", "chandler", chart, admin, plansFlag("postgres", "one", "two"), "--set=postgres.offers[0].maxInstances=2")
	wantPlans("one", "two")
	wantQuota(2)

	// In the first revision the broker is a hook, and in the others it is not.
	s.helmAndRoll("rollback", "chandler", "1")
	s.awaitPlans(broker, "one")
	wantQuota(1)
	s.helmAndRoll("rollback", "chandler", "2")
	wantPlans("one", "two")
	wantQuota(2)
}

// helmAndRoll runs helm with --wait, and meanwhile replaces the broker's pod.
func (s *site) helmAndRoll(args ...string) {
	s.T.Helper()
	d, results := s.deployment(brokerName), make(chan harness.Result, 1)
	go func() {
		defer close(results)
		results <- helm(s.Env, append(args, "--wait")...)
	}()
	before := d.Generation
	s.WaitFor(d, "a new template", func() bool { return d.Generation > before || len(results) > 0 })
	s.WaitReconciling(&v1.ServiceBroker{ObjectMeta: inGlobal("postgres")}, condition.FetchingCatalog, brokerName)
	s.roll(brokerName)
	result, ended := <-results
	if !ended {
		s.T.FailNow()
	}
	result.OK()
}

func TestTheOldAndTheNewPodsAreTrustedWhileACertificateIsRenewed(t *testing.T) {
	s := newSite(t)
	admin, broker := s.newAdmin("postgres"), &v1.ServiceBroker{ObjectMeta: inGlobal("postgres")}
	helm(s.Env, "install", "chandler", chart, admin).OK()
	s.startController()
	s.roll(brokerName)
	s.WaitReady(broker)
	old := s.secretData(system(brokerName))

	s.Remove(&corev1.Secret{ObjectMeta: system(brokerName)})
	connection := broker.Status.Connection
	helm(s.Env, "upgrade", "chandler", chart, admin).OK()
	renewed := s.secretData(system(brokerName))
	if bytes.Equal(old["tls.key"], renewed["tls.key"]) || !bytes.Equal(old["password"], renewed["password"]) {
		t.Fatal("want a new key and the same login")
	}
	// Another upgrade comes while the old pod still serves.
	s.reportPods(brokerName, 1)
	helm(s.Env, "upgrade", "chandler", chart, admin).OK()
	s.WaitFor(broker, "the controller to read the new issuer", func() bool { return broker.Status.Connection != connection })
	s.order("during", "postgresql", "small")

	s.restart(s.deployment(brokerName).Spec.Template)
	s.reportPods(brokerName, 0)
	// The next connection is a new one, since the issuers change.
	connection = broker.Status.Connection
	helm(s.Env, "upgrade", "chandler", chart, admin).OK()
	if trusted := s.secretData(inGlobal(brokerName))["ca.crt"]; !bytes.Equal(trusted, renewed["ca.crt"]) {
		t.Errorf("once the old pods are gone, want only the new issuer, got:\n%s", trusted)
	}
	s.WaitFor(broker, "the controller to drop the old issuer", func() bool { return broker.Status.Connection != connection })
	s.order("after", "postgresql", "small")
}

func TestRunningBrokersOutliveAFailedUpgrade(t *testing.T) {
	s := newSite(t)
	admin, broker := s.newAdmin("postgres"), &v1.ServiceBroker{ObjectMeta: inGlobal("postgres")}
	helm(s.Env, "install", "chandler", chart, admin, plansFlag("postgres", "one")).OK()
	running := s.deployment(brokerName).Spec.Template

	const typo = "--set=postgres.config.server.hots=db"
	helm(s.Env, "upgrade", "chandler", chart, admin, typo).Fails("/postgres/config/server", "hots")
	if got := s.deployment(brokerName).Spec.Template; !cmp.Equal(running, got) {
		t.Errorf("the refused upgrade changed the pods:\n%s", cmp.Diff(running, got))
	}

	// The new pods of these upgrades could never start.
	helm(s.Env, "upgrade", "chandler", chart, admin, "--set=postgres.loginSecret=missing,postgres.tlsSecret=missing").OK()
	s.restart(running)
	helm(s.Env, "upgrade", "chandler", chart, admin, typo, "--skip-schema-validation").OK()
	s.restart(running)
	s.startController()
	s.order("orders", "postgresql", "one")
	if got := s.plansOf(broker); !cmp.Equal(got, []string{"one"}) {
		t.Errorf("the restarted pod offers %q", got)
	}
}

func TestAnUpgradeFromTheFirstReleaseKeepsItsBrokerAndCanAddAnother(t *testing.T) {
	s := newSite(t)
	admin, broker := s.newAdmin("postgres"), &v1.ServiceBroker{ObjectMeta: inGlobal("postgres")}
	helm(s.Env, "install", "chandler", firstReleasesChart(s.Env), admin, plansFlag("postgres", "one")).OK()
	s.roll(brokerName)
	s.Get(broker)
	uid, running := broker.UID, s.deployment(brokerName).Spec.Template
	own, shared := s.secretData(system(brokerName)), s.secretData(inGlobal(brokerName))

	const more = "postgresBrokers.previews"
	helm(s.Env, "upgrade", "chandler", chart, "--reuse-values", plansFlag("postgres", "one", "two"),
		s.newAdmin(more), plansFlag(more, "tiny"), "--set="+more+".config.server.host=previews.example.com").OK()
	if s.Get(broker); broker.UID != uid || !cmp.Equal(own, s.secretData(system(brokerName))) || !cmp.Equal(shared, s.secretData(inGlobal(brokerName))) {
		t.Error("the upgrade replaced the broker, its login or its certificate")
	}
	wantRights(s.Env, "anyone", []right{{"list serviceplans.chandler.dev", global, true}})
	s.restart(running)
	s.startController()
	s.awaitPlans(broker, "one")

	s.roll(brokerName)
	s.roll(brokerName + "-previews")
	s.awaitPlans(broker, "one", "two")
	s.awaitPlans(&v1.ServiceBroker{ObjectMeta: inGlobal("postgres-previews")}, "tiny")
	if shop, preview := s.order("shop", "postgresql", "two"), s.order("preview", "postgresql-previews", "tiny"); shop["host"] != "127.0.0.1" || preview["host"] != "previews.example.com" {
		t.Errorf("the databases are on %s and %s", shop["host"], preview["host"])
	}
	if bytes.Equal(own["password"], s.secretData(system(brokerName + "-previews"))["password"]) {
		t.Error("the brokers share a login")
	}
	names := []string{brokerName, brokerName + "-previews"}
	for _, name := range names {
		service := &corev1.Service{ObjectMeta: system(name)}
		s.Get(service)
		for _, pods := range names {
			if selects := labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(s.deployment(pods).Spec.Template.Labels)); selects != (name == pods) {
				t.Errorf("the Service %s selects the pods of %s: %t", name, pods, selects)
			}
		}
	}

	helm(s.Env, "upgrade", "chandler", chart, "--reuse-values").OK()
	s.WaitGone(&corev1.ConfigMap{ObjectMeta: system(brokerName)})
}

// firstReleasesChart skips the test if the git history lacks that release, or fails it if CHANDLER_REQUIRE_ALL is 1.
func firstReleasesChart(e *harness.Env) string {
	folder := e.T.TempDir()
	archive := e.Run("", "git", "-C", harness.ProjectFile("."), "archive", "57a9709", "charts/chandler")
	if archive.Code != 0 && os.Getenv("CHANDLER_REQUIRE_ALL") != "1" {
		e.T.Skipf("the git history lacks the first release: %s", archive.Stderr)
	}
	e.Run(archive.OK(), "tar", "-x", "-f", "-", "-C", folder).OK()
	return filepath.Join(folder, "charts/chandler")
}
