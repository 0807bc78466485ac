package console

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/harness"
)

// provision makes n ready instances, named db-0000 and up.
func provision(e *harness.Env, n int) {
	e.T.Helper()
	instances := make([]*v1.ServiceInstance, n)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range instances {
		instances[i] = e.Instance(fmt.Sprintf("db-%04d", i))
		group.Go(func() error { return e.Client.Create(e.T.Context(), instances[i]) })
	}
	e.Must(group.Wait())
	for _, instance := range instances {
		e.WaitReady(instance)
	}
}

// list gets a list of instances as the script does, which waits for it to load.
func (c *client) list(query string) *page {
	c.e.T.Helper()
	return c.send(c.at("/instances?"+query), nil, "Console-Script", "1")
}

func TestTheListIsPagedAndFiltered(t *testing.T) {
	e := harness.Unregistered(t)
	register(e)
	provision(e, 51)
	elsewhere := e.Instance("db-" + e.Namespace)
	elsewhere.Namespace = e.NewNamespace("b")
	e.Create(elsewhere)
	user := start(e).enter()
	for query, want := range map[string]string{
		"":                          "50 from db-0000",
		"page=2":                    "1 from db-0050",
		"page=99999999999999999999": "1 from db-0050",
		"page=-1":                   "50 from db-0000",
		"page=x":                    "50 from db-0000",
		"q=DB-004+small":            "10 from db-0040",
		"state=Ready&page=2":        "1 from db-0050",
		"state=Stalled":             "none",
		"q=db-" + e.Namespace:       "none",
		"all=1&q=db-" + e.Namespace: "1 from " + elsewhere.Namespace,
	} {
		got, listed := "none", user.list(query).want(http.StatusOK)
		if rows := listed.all("tr"); len(rows) > 0 {
			got = fmt.Sprintf("%d from %s", len(rows)-1, strings.Fields(textOf(rows[1]))[0])
		}
		if got != want {
			t.Errorf("%q lists %s, want %s", query, got, want)
		}
	}
	user.list("").want(http.StatusOK, "1–50 of 51 instances", "Next")
}

// BenchmarkTheListOf2000Instances measures whole requests to a console, on loopback.
func BenchmarkTheListOf2000Instances(b *testing.B) {
	e := harness.Shared(b).New(b)
	provision(e, 2000)
	b.Run("first", func(b *testing.B) {
		var answered, loaded time.Duration
		for b.Loop() {
			user := start(e).enter()
			began := time.Now()
			user.get("/instances").want(http.StatusOK)
			answered += time.Since(began)
			user.list("").want(http.StatusOK, "of 2000 instances")
			loaded += time.Since(began)
			user.stop()
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(answered.Seconds()*1000/float64(b.N), "ms-to-answer")
		b.ReportMetric(loaded.Seconds()*1000/float64(b.N), "ms-to-load")
	})
	user := start(e).enter()
	user.list("")
	for _, query := range []string{"page=1", "page=40", "q=db-1"} {
		b.Run(query, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				began := time.Now()
				user.get("/instances?"+query).want(http.StatusOK, "000 instances")
				times = append(times, time.Since(began))
			}
			b.ReportMetric(slices.Max(times).Seconds()*1000, "ms-at-worst")
		})
	}
}
