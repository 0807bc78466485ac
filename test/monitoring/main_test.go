// Package monitoring tests what other tools make of Chandler: Prometheus, Grafana, Argo CD and kstatus.
package monitoring

import (
	"os"
	"testing"

	"github.com/chandler-catalog/chandler/test/harness"
)

const config = "../../config/monitoring/"

func TestMain(m *testing.M) { harness.Main(m) }

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
