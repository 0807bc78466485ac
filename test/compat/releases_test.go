// Package compat holds today's Chandler to what each earlier release offered and stored.
// The releases are built from git history. See docs/compatibility.md.
package compat

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A build is one version of Chandler: the folder of its source, and its binary.
type build struct{ source, binary string }

func today(t *testing.T) build {
	t.Helper()
	return build{source: harness.ProjectFile("."), binary: harness.Binary(t)}
}

func (b build) file(path string) string { return filepath.Join(b.source, path) }

// forEachRelease runs a subtest for each line of releases.txt.
func forEachRelease(t *testing.T, test func(t *testing.T, release build)) {
	t.Parallel()
	for line := range strings.Lines(string(readFile(t, "releases.txt"))) {
		if name := strings.TrimSpace(line); name != "" && !strings.HasPrefix(name, "#") {
			t.Run(name, func(t *testing.T) { test(t, buildRelease(t, name)) })
		}
	}
}

// buildRelease skips the test if the git history lacks the release, or fails it if CHANDLER_REQUIRE_ALL is 1.
func buildRelease(t *testing.T, name string) build {
	t.Helper()
	const notInHistory = 3
	out, err := exec.CommandContext(t.Context(), harness.ProjectFile("hack/released.sh"), name).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if exit.ExitCode() == notInHistory && os.Getenv("CHANDLER_REQUIRE_ALL") != "1" {
			t.Skipf("%s", exit.Stderr)
		}
		t.Fatalf("building release %s: %v\n%s", name, err, exit.Stderr)
	}
	must(t, err)
	// Go's build cache knows the source by the path at which the script compiled it.
	folder, err := filepath.EvalSymlinks(string(bytes.TrimSpace(out)))
	must(t, err)
	return build{source: filepath.Join(folder, "source"), binary: filepath.Join(folder, "chandler")}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

// output runs a program that needs no cluster. It has no deadline, since the program may have to be built.
func output(t testing.TB, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
