// Package harness runs the real chandler binary on a real control plane, for end-to-end tests.
//
// A package that uses it calls [Main]. Most tests then share one cluster and one controller:
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestPlanChanges(t *testing.T) {
//		e := harness.New(t) // Parallel, with its own namespace and its own registered broker.
//		e.Broker.Next(faultybroker.Update).Reply(500, "")
//		db := e.Provision("db")
//		e.Edit(db, func() { db.Spec.Plan = faultybroker.LargePlan })
//		e.WaitReady(db)
//	}
//
// A test that kills or restarts things takes a cluster of its own, in a package of its own:
//
//	c := harness.StartCluster(t)
//	controller := c.StartController(t)
//	e := c.New(t)
//
// Some checks need no asking. Every wait checks that the conditions are consistent. A test fails if
// its brokers saw a breach of the protocol. A cluster fails if a secret shows in a log, an event or
// one of Chandler's objects, or if a controller panicked, raced or died, or was forbidden something
// that no test announced with [Cluster.ExpectForbidden].
package harness

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// GlobalNamespace holds the tests' brokers.
const GlobalNamespace = "chandler-catalog"

// Timeout bounds each wait. It is generous, because it only costs time when a test fails.
const Timeout = 60 * time.Second

// parallelism is far above the number of cores, because the tests mostly wait.
const parallelism = "16"

var shared struct {
	flags   []string
	cluster *Cluster
}

// Main runs a package's tests and exits. The shared cluster starts when a test first asks for it,
// and its controller gets these extra flags.
func Main(m *testing.M, controllerFlags ...string) {
	// The command line is parsed later, so -parallel still wins.
	if err := flag.Set("test.parallel", parallelism); err != nil {
		panic(err)
	}
	log.SetLogger(logr.Discard())
	shared.flags = controllerFlags
	code := m.Run()
	var err error
	if shared.cluster != nil {
		err = shared.cluster.stop()
	}
	if err = errors.Join(err, removeBinary()); err != nil {
		fmt.Fprintf(os.Stderr, "FAIL: after the tests:\n%v\n", err)
		code = 1
	}
	os.Exit(code)
}

// Shared returns the package's cluster, on which one controller runs.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	if err := startShared(); err != nil {
		t.Fatalf("starting the shared cluster: %v", err)
	}
	return shared.cluster
}

var startShared = sync.OnceValue(func() (err error) {
	go binary() //nolint:errcheck // Builds meanwhile. The controller's start reports the error.
	if shared.cluster, err = startCluster(); err != nil {
		return err
	}
	return shared.cluster.newController(shared.flags).start()
})

// New makes the test parallel, and returns [Cluster.New] on the shared cluster.
func New(t *testing.T) *Env {
	t.Helper()
	t.Parallel()
	return Shared(t).New(t)
}

// Unregistered makes the test parallel, and returns [Cluster.Unregistered] on the shared cluster.
func Unregistered(t *testing.T) *Env {
	t.Helper()
	t.Parallel()
	return Shared(t).Unregistered(t)
}
