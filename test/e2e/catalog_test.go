package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// mirrorVersions returns the resource version of each class and plan of the test's broker.
func mirrorVersions(e *harness.Env) map[string]string {
	versions := map[string]string{}
	for _, class := range e.Classes(e.Broker.Object) {
		versions["class "+class.Spec.Name] = class.ResourceVersion
	}
	for _, plan := range e.Plans(e.Broker.Object) {
		versions["plan "+plan.Spec.Name] = plan.ResourceVersion
	}
	return versions
}

func TestRefreshOnTheIntervalUsesETagsAndWritesOnlyWhatChanged(t *testing.T) {
	e := harness.Unregistered(t)
	broker := e.Broker.Object
	broker.Spec.RefreshInterval = harness.Duration(time.Second)
	e.Register(e.Broker)
	before, brokerBefore := mirrorVersions(e), broker.ResourceVersion

	second := e.WaitCalls(e.Broker, faultybroker.Catalog, 3)[1]
	if second.Header.Get("If-None-Match") == "" || second.Status != http.StatusNotModified {
		t.Errorf("the second fetch had If-None-Match %q and drew %d, want an ETag and 304", second.Header.Get("If-None-Match"), second.Status)
	}

	// The same catalog in full, as from a broker that has no ETags.
	same, err := json.MarshalIndent(map[string][]faultybroker.Service{"services": {e.Broker.Service}}, "", " ")
	e.Must(err)
	full := e.Broker.Every(faultybroker.Catalog).Reply(http.StatusOK, string(same))
	e.Eventually("two full fetches", func() bool { return full.Hits() >= 2 })
	full.Clear()
	e.Get(broker)
	if diff := cmp.Diff(before, mirrorVersions(e)); diff != "" || broker.ResourceVersion != brokerBefore {
		t.Errorf("an unchanged catalog was written; the broker went from version %s to %s:\n%s", brokerBefore, broker.ResourceVersion, diff)
	}

	digest := broker.Status.Catalog.Digest
	e.Broker.Service.Plans[1].Description = "Now larger"
	e.Broker.SetCatalog(e.Broker.Service)
	e.WaitFor(broker, "the new catalog", func() bool { return broker.Status.Catalog.Digest != digest })
	for name, version := range mirrorVersions(e) {
		if written := version != before[name]; written != (name == "plan large") {
			t.Errorf("%s: written is %t", name, written)
		}
	}
}

func TestCatalogIsFetchedOnAnEditAndOnANewLogin(t *testing.T) {
	e := harness.New(t)
	broker, login, class := e.Broker.Object, e.Broker.Login, e.Broker.Service.Name

	e.Broker.SetCatalog(faultybroker.NewService(class, "edited"))
	e.Edit(broker, func() { broker.Spec.MaxConcurrentRequests = 3 })
	e.WaitReady(broker)
	wantPlanNames(e, "edited")

	e.Broker.SetCatalog(faultybroker.NewService(class, "new", "login"))
	e.Broker.SetBasicAuth("other", faultybroker.Password)
	e.Edit(login, func() { login.Data["username"] = []byte("other") })
	e.WaitFor(broker, "the new catalog", func() bool { return broker.Status.Catalog.Plans == 2 })
	wantPlanNames(e, "login", "new")
	e.WantCalls(faultybroker.Catalog, 3)
}

func TestBadCatalogIsNamedAndTheLastGoodOneStaysInUse(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]struct {
		status     int
		body, want string
	}{
		"server error":   {500, `{"description": "the disk is full"}`, "the disk is full"},
		"cut short":      {200, `{"services": [{"id": "a", `, "JSON"},
		"no services":    {200, `{}`, "services"},
		"too large":      {200, `{"services": [], "padding": "` + strings.Repeat("x", 32<<20) + `"}`, "limit of 32 MiB"},
		"too deep":       {200, `{"services": [], "deep": ` + strings.Repeat("[", 101) + strings.Repeat("]", 101) + `}`, "limit of 100"},
		"too many plans": {200, `{"services": [{"id":"s","name":"s","description":"d","bindable":true,"plans":[` + strings.Repeat("{},", 20_000) + `{}]}]}`, "limit of 20000"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			broker, before := e.Broker.Object, mirrorVersions(e)
			fault := e.Broker.Every(faultybroker.Catalog).Reply(bad.status, bad.body)
			e.Refresh(e.Broker)
			e.WaitReason(broker, condition.BrokerError, bad.want)

			if ready := harness.Condition(broker, v1.ConditionReady); ready.Status != "True" || !strings.Contains(ready.Message, "last good catalog") {
				t.Errorf("Ready is %s: %s", ready.Status, ready.Message)
			}
			if diff := cmp.Diff(before, mirrorVersions(e)); diff != "" {
				t.Errorf("the classes and plans changed:\n%s", diff)
			}
			e.Provision("db")

			fault.Clear()
			e.Refresh(e.Broker)
			e.WaitReady(broker)
		})
	}
}

func TestUnusedBrokerTakesItsCatalogWithIt(t *testing.T) {
	e := harness.New(t)
	e.Remove(e.Broker.Object)
	if left := mirrorVersions(e); len(left) > 0 {
		t.Errorf("these are left: %v", left)
	}
}

func TestEveryCorpusCatalogImportsWithAllItsPlans(t *testing.T) {
	t.Parallel()
	corpus := os.Getenv("CHANDLER_CORPUS")
	if corpus == "" {
		t.Skip("CHANDLER_CORPUS is not set")
	}
	files, err := filepath.Glob(filepath.Join(corpus, "catalogs", "*.json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no catalogs in %s: %v", corpus, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			e := harness.Unregistered(t)
			raw, err := os.ReadFile(file)
			e.Must(err)
			var catalog struct {
				Services []struct {
					ID    string
					Plans []struct{ ID, Name string }
				}
			}
			e.Must(json.Unmarshal(raw, &catalog))
			e.Broker.SetRawCatalog(raw)
			e.Register(e.Broker)

			var want, got []string
			for _, service := range catalog.Services {
				for _, plan := range service.Plans {
					want = append(want, service.ID+" "+plan.ID+" "+plan.Name)
				}
			}
			for _, plan := range e.Plans(e.Broker.Object) {
				got = append(got, plan.Spec.Class.ID+" "+plan.Spec.ID+" "+plan.Spec.Name)
			}
			slices.Sort(want)
			slices.Sort(got)
			if diff := cmp.Diff(want, got); diff != "" || len(want) == 0 {
				t.Errorf("the plans (-want +got):\n%s\nwarnings: %q", diff, e.Broker.Object.Status.Catalog.Warnings)
			}
			if n := len(e.Classes(e.Broker.Object)); n != len(catalog.Services) {
				t.Errorf("%d classes, want %d", n, len(catalog.Services))
			}
			e.Remove(e.Broker.Object)
		})
	}
}
