package bench

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/test/faultybroker"
)

var (
	runs     = flag.Int("bench.runs", 3, "how many runs each median is of; the smallest size takes three times as many, and the largest a third")
	chart    = flag.String("bench.chart", "", "write a chart of time and memory against size to this SVG file")
	profiles = flag.String("bench.profiles", "", "write CPU and heap profiles to this folder")
)

var sizes = []int{200, 2000, 10000}

// BenchmarkFleet gives each run a new cluster, and ends with a table of medians.
func BenchmarkFleet(b *testing.B) {
	var all results
	measure := func(name string, work func(r *rig, note noteFunc)) {
		b.Run(name, func(b *testing.B) {
			count := *runs
			switch name {
			case sizeName(slices.Min(sizes)):
				// Its floor lasts two seconds, and so varies the most.
				count *= 3
			case sizeName(slices.Max(sizes)):
				count = max(1, count/3)
			}
			for range count {
				b.Run("run", func(b *testing.B) {
					work(newRig(b), func(unit string, value float64) {
						b.ReportMetric(value, unit)
						all.add(name, unit, value)
					})
					b.ReportMetric(0, "ns/op")
				})
			}
		})
	}
	for _, n := range sizes {
		measure(sizeName(n), func(r *rig, note noteFunc) { manyPairs(r, note, n) })
	}
	measure("one-pair", onePair)
	measure("operation", endOfAnOperation)
	measure("secrets", besideSecrets)
	measure("catalog", largeCatalog)
	measure("polls", besidePolls)

	fmt.Print("\n", all.table())
	if *chart != "" {
		if err := os.WriteFile(*chart, []byte(all.chart()), 0o644); err != nil {
			b.Fatal(err)
		}
	}
}

func sizeName(n int) string { return fmt.Sprint(n, "-pairs") }

type noteFunc func(unit string, value float64)

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func manyPairs(r *rig, note noteFunc, n int) {
	r.prepareFloor()
	var floor time.Duration
	var got burst
	note("floor-server-ms/pair", r.serverCPU(func() { floor = r.floorPairs(n) })/float64(n))
	r.start()
	profiled := r.profile(n, floor)
	note("server-ms/pair", r.serverCPU(func() { got = r.burst(n, func() time.Duration { return r.usage().cpu }) })/float64(n))
	profiled()
	note("floor-s", floor.Seconds())
	note("s", got.took.Seconds())
	note("x-floor", got.took.Seconds()/floor.Seconds())
	note("writes/pair", got.objects)
	note("events/pair", got.events)
	note("cpu-ms/pair", milliseconds(got.cpu))
	note("reconciles/pair", r.gauge("controller_runtime_reconcile_total")/float64(n+warmUp))
	note("requests/pair", r.gauge("rest_client_requests_total")/float64(n+warmUp))
	note("peak-MiB", r.usage().peak)
	if n < sizes[len(sizes)-1] {
		return
	}

	before, cpu := r.writes(), r.usage().cpu
	const idle = 20 * time.Second
	time.Sleep(idle)
	note("idle-writes", r.writes().since(before).sum())
	note("idle-cpu-%", 100*(r.usage().cpu-cpu).Seconds()/idle.Seconds())
	wrote, changed := r.quietRestart(n)
	note("restart-writes", wrote.sum())
	note("restart-changes", float64(changed))
	note("restart-peak-MiB", r.usage().peak)
	for range 3 {
		r.restart()
		note("restart-pair-ms", milliseconds(r.pairs(1)))
	}
}

// profile starts CPU profiles of the controller and the API server. The function that it returns
// waits for those, and takes one of the controller's heap.
func (r *rig) profile(n int, floor time.Duration) func() {
	if *profiles == "" {
		return func() {}
	}
	save := func(name string, c *http.Client, server, path string) {
		content := r.get(c, server+"/debug/pprof/"+path)
		if err := os.WriteFile(filepath.Join(*profiles, fmt.Sprintf("%s-%d.pprof", name, n)), []byte(content), 0o644); err != nil {
			r.T.Error(err)
		}
	}
	var both sync.WaitGroup
	cpu := fmt.Sprintf("profile?seconds=%.0f", min(3*floor.Seconds()+1, 50))
	both.Go(func() { save("controller", http.DefaultClient, "http://"+r.pprof, cpu) })
	both.Go(func() { save("api-server", r.server(), r.Config.Host, cpu) })
	return func() {
		both.Wait()
		save("heap", http.DefaultClient, "http://"+r.pprof, "heap?gc=1")
	}
}

// typical returns the median time of one pair after another, in milliseconds.
func typical(pairs func(n int) time.Duration) float64 {
	const tries = 51
	times := make([]float64, tries)
	for i := range times {
		times[i] = milliseconds(pairs(1))
	}
	return median(times)
}

func onePair(r *rig, note noteFunc) {
	r.prepareFloor()
	floor := typical(r.floorPairs)
	r.start()
	alone := typical(r.pairs)
	r.hang("hung", 200, 16)
	beside := typical(r.pairs)
	note("floor-ms", floor)
	note("ms", alone)
	note("x-floor", alone/floor)
	note("beside-200-hanging-x", beside/alone)
}

// endOfAnOperation spreads the starts out, so that the end falls at every point between two polls.
func endOfAnOperation(r *rig, note noteFunc) {
	const length, count, apart = 35 * time.Second, 18, 200 * time.Millisecond
	r.start()
	delays := make([]float64, count)
	var all sync.WaitGroup
	for i := range count {
		names, operation := r.operate(1, r.Broker)
		started, ready := time.Now(), r.when("serviceinstances", names, isReady)
		all.Go(func() {
			ends := started.Add(length + time.Duration(i-count/2)*apart)
			time.Sleep(time.Until(ends))
			operation.Release()
			delays[i] = ready()[0].Sub(ends).Seconds() / ends.Sub(started).Seconds()
		})
	}
	all.Wait()
	note("median-delay-%", 100*median(delays))
	note("worst-delay-%", 100*delays[count-1])
}

func besideSecrets(r *rig, note noteFunc) {
	const count, size = 2000, 200_000_000
	r.start()
	peakOfAStart := func() float64 {
		r.restart()
		r.pairs(1)
		return r.usage().peak
	}
	note("without-MiB", peakOfAStart())
	r.unrelatedSecrets(size, size/count)
	r.pairs(1)
	note("watching-200MB-MiB", r.usage().peak)
	note("starting-with-200MB-MiB", peakOfAStart())
}

func largeCatalog(r *rig, note noteFunc) {
	const plans = 5000
	r.prepareFloor()
	r.start()
	large, took, entries := r.importCatalog(plans)
	note("unchanged-writes", r.refetch(large).sum())
	floor := r.floorCatalog(entries)
	note("floor-s", floor.Seconds())
	note("s", took.Seconds())
	note("x-floor", took.Seconds()/floor.Seconds())
}

func besidePolls(r *rig, note noteFunc) {
	const operations = 5000
	r.start()
	alone := typical(r.pairs)
	r.operate(operations, r.Broker)
	r.steadyWrites()
	began, polls := time.Now(), r.Broker.Count(faultybroker.PollInstance)
	beside := typical(r.pairs)
	note("polls/s", float64(r.Broker.Count(faultybroker.PollInstance)-polls)/time.Since(began).Seconds())
	note("most-open-calls", float64(r.Broker.MaxInFlight()))
	note("pair-beside-x", beside/alone)
	note("peak-MiB", r.usage().peak)
}
