package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestWhatTheClusterLacksGetsOneLineWithTheFix(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	chandler := func(kubeconfig, line string) (output string, failed bool) {
		out, err := exec.CommandContext(t.Context(), harness.Binary(t), append(strings.Fields(line), "--kubeconfig", kubeconfig)...).CombinedOutput()
		return string(out), err != nil
	}
	config, err := os.ReadFile(c.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	silent := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(silent, []byte(strings.ReplaceAll(string(config), c.Config.Host, "https://"+harness.Address(t))), 0o600); err != nil {
		t.Fatal(err)
	}
	for kubeconfig, want := range map[string]string{
		c.Kubeconfig: "Chandler is not installed", silent: "the cluster does not answer", silent + ".absent": "name another with --kubeconfig",
	} {
		for _, line := range []string{"marketplace", "get receipts", "tree", "deprovision db"} {
			if out, failed := chandler(kubeconfig, line); !failed || strings.Count(out, "\n") != 1 || !strings.Contains(out, want) {
				t.Errorf("%s: want a failure of one line with %q, got:\n%s", line, want, out)
			}
		}
	}

	// A broker registered with no scope would be private, and stall.
	c.InstallTypes(t)
	for _, line := range []string{"marketplace", "doctor"} {
		out, _ := chandler(c.Kubeconfig, line)
		wantWords(t, out, "chandler register NAME --scope cluster --url URL")
	}
}
