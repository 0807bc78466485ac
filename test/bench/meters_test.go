package bench

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
	"k8s.io/client-go/rest"

	"github.com/chandler-catalog/chandler/test/faultybroker"
)

const mebibyte = 1 << 20

// writes is what the API server says that it was asked to store, whether or not it agreed.
type writes struct{ objects, events float64 }

func (w writes) since(before writes) writes {
	return writes{w.objects - before.objects, w.events - before.events}
}

func (w writes) sum() float64 { return w.objects + w.events }

// writes counts those of every client, apart from leases, dry runs and the account that the harness gives the controller.
func (r *rig) writes() (w writes) {
	r.T.Helper()
	for _, series := range r.scrape(r.server(), r.Config.Host)["apiserver_request_total"].GetMetric() {
		label := map[string]string{}
		for _, pair := range series.GetLabel() {
			label[pair.GetName()] = pair.GetValue()
		}
		switch {
		case !slices.Contains([]string{"POST", "PUT", "PATCH", "APPLY", "DELETE"}, label["verb"]), label["dry_run"] != "":
		case slices.Contains([]string{"leases", "subjectaccessreviews", "namespaces", "serviceaccounts"}, label["resource"]):
		case label["group"] == "rbac.authorization.k8s.io":
		case label["resource"] == "events":
			w.events += series.GetCounter().GetValue()
		default:
			w.objects += series.GetCounter().GetValue()
		}
	}
	return w
}

func (r *rig) server() *http.Client {
	r.T.Helper()
	c, err := rest.HTTPClientFor(r.Config)
	r.Must(err)
	return c
}

// serverCPU returns the milliseconds of CPU that the API server took during some work.
func (r *rig) serverCPU(work func()) float64 {
	r.T.Helper()
	seconds := func() float64 {
		return r.scrape(r.server(), r.Config.Host)["process_cpu_seconds_total"].GetMetric()[0].GetCounter().GetValue()
	}
	before := seconds()
	work()
	return 1000 * (seconds() - before)
}

// settledWrites waits until the controller has nothing left to do, and counts then.
func (r *rig) settledWrites() writes {
	r.T.Helper()
	last := writes{-1, -1}
	r.Eventually("the controller to rest", func() bool {
		before := last
		if r.gauge("workqueue_depth", "controller_runtime_active_workers") > 0 {
			last = writes{-1, -1}
			return false
		}
		last = r.writes()
		return last == before
	})
	return last
}

// changes counts the calls that change something at the broker.
func (r *rig) changes() int {
	return r.Broker.Count(faultybroker.Provision, faultybroker.Update, faultybroker.Deprovision, faultybroker.Bind, faultybroker.Unbind)
}

// gauge sums the series of some of the controller's metrics.
func (r *rig) gauge(names ...string) (sum float64) {
	r.T.Helper()
	families := r.scrape(http.DefaultClient, "http://"+r.metrics)
	for _, name := range names {
		if families[name] == nil {
			r.T.Fatalf("the controller has no metric %s", name)
		}
		for _, series := range families[name].GetMetric() {
			sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
		}
	}
	return sum
}

func (r *rig) scrape(c *http.Client, address string) map[string]*dto.MetricFamily {
	r.T.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	// Histograms are most of the text, and slow to parse.
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(r.get(c, address+"/metrics"))), func(line string) bool {
		return strings.Contains(line, "_bucket{") || strings.HasSuffix(line, " histogram\n")
	})
	families, err := parser.TextToMetricFamilies(strings.NewReader(strings.Join(lines, "")))
	r.Must(err)
	return families
}

func (r *rig) get(c *http.Client, url string) string {
	r.T.Helper()
	request, err := http.NewRequestWithContext(r.T.Context(), http.MethodGet, url, nil)
	r.Must(err)
	response, err := c.Do(request)
	r.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r.Must(err)
	return string(body)
}

// usage is the kernel's account of the controller's process. Memory is resident, in MiB.
type usage struct {
	cpu          time.Duration
	memory, peak float64
}

func (r *rig) usage() usage {
	r.T.Helper()
	process, err := procfs.NewProc(r.controller.PID())
	if err != nil {
		r.T.Skipf("CPU and memory are read from /proc, so this needs Linux: %v", err)
	}
	stat, err := process.Stat()
	r.Must(err)
	status, err := process.NewStatus()
	r.Must(err)
	return usage{time.Duration(stat.CPUTime() * float64(time.Second)), float64(status.VmRSS) / mebibyte, float64(status.VmHWM) / mebibyte}
}

// steadyWrites counts once two counts in a row agree, for a controller that never rests.
func (r *rig) steadyWrites() (last writes) {
	r.T.Helper()
	r.Eventually("the writes to end", func() bool {
		before := last
		last = r.writes()
		return last == before
	})
	return last
}
