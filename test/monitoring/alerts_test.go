package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

func alerts(t *testing.T) (rules []rule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	if err := yaml.Unmarshal([]byte(read(t, config+"alerts.yaml")), &file); err != nil || len(file.Groups) == 0 {
		t.Fatalf("no groups: %v", err)
	}
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// panels returns the dashboard's queries, with its variables filled in.
func panels(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, config+"dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("no panels: %v", err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$__rate_interval", "5m", "$broker", ".*").Replace(target.Expr))
		}
	}
	return queries
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "../../hack/promtool.sh", args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 3 && os.Getenv("CHANDLER_REQUIRE_ALL") == "" {
		t.Skipf("%s", out)
	} else if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
}

func TestEveryAlertHasACureATestAndAPlaceInTheManual(t *testing.T) {
	tests, manual := read(t, "testdata/alerts_test.yaml"), read(t, "../../docs/operations.md")
	for _, r := range alerts(t) {
		if r.Annotations["cure"] == "" || !strings.Contains(tests, "alertname: "+r.Alert+"\n    exp_alerts:") || !strings.Contains(manual, "`"+r.Alert+"`") {
			t.Errorf("%s lacks one of them", r.Alert)
		}
	}
}

func TestAlertsFireOnlyWhenTheyShould(t *testing.T) {
	promtool(t, "test", "rules", "testdata/alerts_test.yaml")
}

func TestDashboardQueriesParse(t *testing.T) {
	rules := "groups:\n- name: panels\n  rules:\n"
	for i, query := range panels(t) {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, query)
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "check", "rules", path)
}
