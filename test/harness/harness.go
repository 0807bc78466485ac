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
// A test with subtests that call [New] must itself call t.Parallel, or every other test waits until it has ended.
//
// A test that kills or restarts things takes a cluster of its own, in one of the long suites of hack/test.sh:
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
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// GlobalNamespace holds the tests' brokers.
const GlobalNamespace = "chandler-catalog"

// Timeout bounds each wait. It is generous, because it only costs time when a test fails.
const Timeout = 2 * time.Minute

// Parallelism is how many tests run at once. It is far above the number of cores, because the tests mostly wait. A package
// whose tests each start a cluster lowers it before it calls [Main].
var Parallelism = 16

// Speedup is how many times shorter back-off is on the [Fast] cluster.
const Speedup = 5

// A sharedCluster starts when a test first asks for it, and stops after the package's last test.
type sharedCluster struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

var (
	shared, fast, bare sharedCluster
	sharedFlags        []string
)

// Main runs a package's tests and exits. The controllers of its shared clusters get these extra flags.
func Main(m *testing.M, controllerFlags ...string) {
	// The command line is parsed later, so -parallel still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(Parallelism)); err != nil {
		panic(err)
	}
	log.SetLogger(logr.Discard())
	sharedFlags = controllerFlags
	code := m.Run()
	if err := errors.Join(shared.stop(), fast.stop(), bare.stop(), removeBinary()); err != nil {
		fmt.Fprintf(os.Stderr, "FAIL: after the tests:\n%v\n", err)
		code = 1
	}
	os.Exit(code)
}

// get returns the cluster. The first call starts it and then calls prepare.
func (s *sharedCluster) get(t testing.TB, prepare func(*Cluster) error) *Cluster {
	t.Helper()
	s.once.Do(func() {
		if s.cluster, s.err = startCluster(); s.err == nil {
			s.err = prepare(s.cluster)
		}
	})
	if s.err != nil {
		t.Fatalf("starting a shared cluster: %v", s.err)
	}
	return s.cluster
}

func (s *sharedCluster) withController(t testing.TB, flags ...string) *Cluster {
	t.Helper()
	go binary() //nolint:errcheck // Builds meanwhile. The controller's start reports the error.
	return s.get(t, func(c *Cluster) error {
		controller := c.newController(slices.Concat(sharedFlags, flags))
		// This saves a quarter of its CPU time. A test that measures memory starts a controller of its own.
		controller.env = []string{"GOGC=400"}
		return controller.start()
	})
}

func (s *sharedCluster) stop() error {
	if s.cluster == nil {
		return nil
	}
	return s.cluster.stop()
}

// Shared returns the package's cluster, on which one controller runs.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	return shared.withController(t)
}

// Fast returns a second shared cluster, for tests that wait out back-off. Its controller waits [Speedup] times
// less, so a state that ends by itself may be gone before a test sees it. Hold such a state with a broker's script.
func Fast(t testing.TB) *Cluster {
	t.Helper()
	return fast.withController(t, fmt.Sprint("--test-speedup=", Speedup))
}

// Bare returns a shared cluster that has the types and no controller. It is for tests that run one at a time,
// each with a controller of its own, which meets the objects that earlier tests left.
func Bare(t testing.TB) *Cluster {
	t.Helper()
	return bare.get(t, func(c *Cluster) error { return c.installTypes(t.Context()) })
}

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
