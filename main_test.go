package chandler_test

import (
	"context"
	"os"
	"testing"

	"github.com/chandler-catalog/chandler/test/controlplane"
)

// TestMain points the examples' kubeconfig at a cluster of their own.
func TestMain(m *testing.M) {
	cluster, err := controlplane.Start(context.Background())
	must(err)
	defer func() { must(cluster.Stop()) }()
	must(os.Setenv("KUBECONFIG", cluster.Kubeconfig))
	m.Run()
}
