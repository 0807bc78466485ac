package migrate_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestEveryCorpusFileConvertsToWhatTheAPIServerAccepts(t *testing.T) {
	corpus := os.Getenv("CHANDLER_CORPUS")
	if corpus == "" {
		t.Skip("CHANDLER_CORPUS is not set, so there are no real manifests to convert")
	}
	e := harness.Shared(t).Unregistered(t)
	files, err := filepath.Glob(filepath.Join(corpus, "service-catalog", "*.[yj]*"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no manifests: %v", err)
	}
	for _, file := range files {
		converted := e.Chandler("migrate", "-f", file).OK()
		// A dry run, so that no controller calls the addresses in them.
		accepted := e.Run(converted, e.ControlPlane.Kubectl, "create", "--dry-run=server", "--validate=strict", "-o", "name", "-f", "-").OK()
		want := strings.Count(converted, "apiVersion: chandler.dev/v1\n")
		if want == 0 || strings.Count(accepted, ".chandler.dev/") != want || strings.Contains(converted, oldGroup) {
			t.Errorf("%s became:\n%s\nof which this was accepted:\n%s", file, converted, accepted)
		}
		t.Logf("%s: %d objects", filepath.Base(file), want)
	}
}

func TestAConvertedExportStallsAndOrdersNothing(t *testing.T) {
	s := newSite(t)
	s.pair("db")
	s.Register(s.Broker)
	export := s.Kubectl("get", "serviceinstances."+oldGroup+",servicebindings."+oldGroup, "-o", "json").OK()
	s.Apply(s.Run(export, harness.Binary(t), "migrate", "-f", "-", "--kubeconfig", "/no/such/file").OK()).OK()
	s.WaitStalled(s.newInstance("db"), condition.NotGranted)
	s.migrate().OK()
	s.WaitReady(s.newInstance("db"), s.newBinding("db"))
	s.wantUntouched()
}

func TestBadInputConvertsNothing(t *testing.T) {
	e := harness.Shared(t).Unregistered(t)
	result := e.Run("apiVersion: v1\nkind: ConfigMap\n---\nkind: [\n", harness.Binary(t), "migrate", "-f", "-", "absent.yaml")
	if result.Fails("<stdin>:4: this is not valid YAML", "absent.yaml: cannot be read", "nothing was converted"); result.Stdout != "" {
		t.Errorf("got the output %q", result.Stdout)
	}
	e.Chandler("migrate").Fails("pass either -f or --from-cluster")
	e.Chandler("migrate", "--from-cluster", "-n", "shop").Fails("covers the whole cluster")
}
