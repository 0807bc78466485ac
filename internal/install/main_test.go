package install

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/chandler-catalog/chandler/test/controlplane"
)

// The tests change what is cluster-wide, so they have a control plane of their own and take turns.
var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	var err error
	if plane, err = controlplane.Start(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if err := plane.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v\nwant it to say %q", err, part)
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// try runs a command line as an administrator would type it. The error holds what it printed.
func try(line string) (string, error) {
	cmd := exec.CommandContext(context.Background(), "/bin/sh", "-c", line)
	cmd.Env = []string{"PATH=" + filepath.Dir(plane.Kubectl), "KUBECONFIG=" + plane.Kubeconfig, "HOME=" + filepath.Dir(plane.Kubeconfig)}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", line, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

func run(t *testing.T, line string) string {
	t.Helper()
	out, err := try(line)
	must(t, err)
	return out
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// beforeWrites returns an administrator's configuration that calls the hook before each request that is not a read.
func beforeWrites(hook func()) *rest.Config {
	cfg := rest.CopyConfig(plane.Config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet {
				hook()
			}
			return next.RoundTrip(r)
		})
	})
	return cfg
}

func writesOf(t *testing.T, install func(context.Context, *rest.Config) error) int32 {
	t.Helper()
	var writes atomic.Int32
	must(t, install(t.Context(), beforeWrites(func() { writes.Add(1) })))
	return writes.Load()
}
