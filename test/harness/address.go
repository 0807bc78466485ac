package harness

import (
	"testing"

	"github.com/chandler-catalog/chandler/test/controlplane"
)

// Address returns a loopback address that is the test's own, for a child process to listen on.
func Address(t testing.TB) string {
	t.Helper()
	address, release, err := controlplane.ReserveAddress()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = release() })
	return address
}
