package compat

import (
	"go/ast"
	"go/token"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	fb "github.com/chandler-catalog/chandler/test/faultybroker"
)

// metricsKeepTheirTypesAndLabels gives each controller the work that makes every metric show.
func metricsKeepTheirTypesAndLabels(s *site) {
	s.Broker.OnBind(func(b *fb.Binding) { b.ExpiresAt = time.Now().Add(30 * 24 * time.Hour) })
	s.pair("db")
	var released surface
	names := declaredMetrics(s)
	s.Eventually("the release to show each of "+strings.Join(names, ", "), func() bool {
		released = scrape(s, s.rollout.releaseMetrics)
		for _, name := range names {
			if !released[feature{name, "is a metric"}] {
				return false
			}
		}
		return true
	})

	s.upgrade()

	s.Provision("another")
	wantKept(s.T, released, scrape(s, s.rollout.todayMetrics),
		feature{"chandler_broker_calls_total", "is a COUNTER"}, feature{"chandler_objects", "has the label state"})
}

var metricName = regexp.MustCompile(`^chandler(_[a-z]+)+$`)

// declaredMetrics finds the names in the source of the release's controller, since a metric with no series is in no scrape.
func declaredMetrics(s *site) (names []string) {
	for _, file := range parse(s.T, token.NewFileSet(), s.rollout.release.file("internal/controller")) {
		for _, literal := range nodes[*ast.BasicLit](file) {
			if name := stringIn(literal); metricName.MatchString(name) {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		s.T.Fatal("found no metric in the release's source")
	}
	return names
}

// scrape lists Chandler's own metrics, and not those of its libraries.
func scrape(s *site, address string) surface {
	request, err := http.NewRequestWithContext(s.T.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	s.Must(err)
	reply, err := http.DefaultClient.Do(request)
	s.Must(err)
	defer reply.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	s.Must(err)
	found := surface{}
	for name, family := range families {
		if !metricName.MatchString(name) {
			continue
		}
		found.add(name, "is a metric", "is a "+family.GetType().String())
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				found.add(name, "has the label "+label.GetName())
			}
		}
	}
	return found
}
