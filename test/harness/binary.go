package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

var binaryDir string

// binary builds the command. Unlike go build, go run keeps what it links in the build cache, so
// only the first package pays for the link, and "running" it with cp takes a copy.
// CHANDLER_BINARY names another build to test, such as a release that a new test must fail on.
var binary = sync.OnceValues(func() (path string, err error) {
	if given := os.Getenv("CHANDLER_BINARY"); given != "" {
		return filepath.Abs(given)
	}
	if binaryDir, err = os.MkdirTemp("", "chandler-binary-"); err != nil {
		return "", err
	}
	path = filepath.Join(binaryDir, "chandler")
	args := []string{"run", "-exec", "cp"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	args = append(args, "github.com/chandler-catalog/chandler/cmd/chandler", path)
	if out, err := exec.CommandContext(context.Background(), "go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building chandler: %w\n%s", err, out)
	}
	return path, nil
})

// Binary returns the path of the chandler command, built once, with the race detector if the test has it.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func removeBinary() error { return os.RemoveAll(binaryDir) }
