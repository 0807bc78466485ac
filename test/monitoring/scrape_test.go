package monitoring

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A replica is a controller that serves metrics.
type replica struct {
	*harness.Controller
	url string
}

func startReplica(t *testing.T, c *harness.Cluster) replica {
	t.Helper()
	address := harness.Address(t)
	return replica{
		c.StartController(t, "--leader-elect", "--metrics-bind-address", address, "--private-broker-networks", "127.0.0.1/32"),
		"http://" + address + "/metrics",
	}
}

// scrape returns nothing until the replica listens.
func (r replica) scrape(e *harness.Env) string {
	e.T.Helper()
	request, err := http.NewRequestWithContext(e.T.Context(), http.MethodGet, r.url, nil)
	e.Must(err)
	resp, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		e.T.Fatalf("%s: %v: %s", resp.Status, err, body)
	}
	return string(body)
}

// wait waits for lines of the scrape, in which $B is the test's broker.
func (r replica) wait(e *harness.Env, lines ...string) {
	e.T.Helper()
	for _, line := range lines {
		line = strings.ReplaceAll(line, "$B", fmt.Sprintf("broker=%q", e.Broker.Object.Name))
		e.Eventually(line, func() bool { return strings.Contains(r.scrape(e), "\n"+line+"\n") })
	}
}

func (r replica) value(e *harness.Env, series string) float64 {
	e.T.Helper()
	_, rest, _ := strings.Cut(r.scrape(e), "\n"+strings.ReplaceAll(series, "$B", fmt.Sprintf("broker=%q", e.Broker.Object.Name))+" ")
	number, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil {
		e.T.Fatalf("%s: %v", series, err)
	}
	return value
}

var (
	metricName = regexp.MustCompile(`\b[a-z]+(?:_[a-z]+)+\b`)
	notMetrics = regexp.MustCompile(`"[^"]*"|histogram_quantile`)
)

func TestScrapesTellWhatHappenedAndOnlyTheLeaderCounts(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	leader := startReplica(t, c)
	e := c.New(t)
	standby := startReplica(t, c)

	e.Broker.Next(fb.Provision).AfterWork().Reply(http.StatusInternalServerError, "{}")
	e.Broker.Next(fb.Bind).Async(fb.Async{Polls: 1})
	e.Broker.OnBind(func(b *fb.Binding) { b.ExpiresAt = time.Now().Add(10 * time.Hour) })
	db, app, typo := e.Provision("orders-db"), e.Bind("shop-app", "orders-db"), e.Instance("typo")
	typo.Spec.Plan = "huge"
	e.Create(typo)
	for range 2 {
		tenant := c.Unregistered(t)
		tenant.Broker.Object.Namespace, tenant.Broker.Login.Namespace = tenant.Namespace, tenant.Namespace
		tenant.Broker.Object.Name = "tenants-own"
		tenant.Register(tenant.Broker)
	}
	leader.wait(e,
		`chandler_leader{shard=""} 1`,
		`chandler_broker_calls_total{$B,operation="catalog",outcome="ok"} 1`,
		`chandler_broker_calls_total{broker="(private)",operation="catalog",outcome="ok"} 2`,
		`chandler_broker_calls_total{$B,operation="provision",outcome="failed"} 1`,
		`chandler_broker_call_duration_seconds_count{$B,operation="provision"} 2`,
		`chandler_operation_duration_seconds_count{$B,operation="provision",outcome="succeeded"} 1`,
		`chandler_operation_duration_seconds_count{$B,operation="bind",outcome="succeeded"} 1`,
		`chandler_mitigations_total{$B,kind="instance"} 1`,
		`chandler_mitigations_total{$B,kind="binding"} 0`,
		`chandler_catalog_refresh_interval_seconds{$B} 600`,
		`chandler_objects{kind="broker",state="ready"} 3`,
		`chandler_objects{kind="instance",state="ready"} 1`,
		`chandler_objects{kind="instance",state="stalled"} 1`,
		`chandler_objects{kind="binding",state="ready"} 1`)
	if left := leader.value(e, `chandler_credential_expiry_seconds{$B,renewal="scheduled"}`); left < 9*3600 || left > 10*3600 {
		t.Errorf("the credentials have %v s left", left)
	}
	if age := leader.value(e, `chandler_catalog_age_seconds{$B}`); age <= 0 || age > time.Since(e.Broker.Object.CreationTimestamp.Time).Seconds() {
		t.Errorf("the catalog is %v s old", age)
	}

	scrape, queries := leader.scrape(e), panels(t)
	for _, r := range alerts(t) {
		queries = append(queries, r.Expr)
	}
	for _, query := range queries {
		names := metricName.FindAllString(notMetrics.ReplaceAllString(query, ""), -1)
		if len(names) == 0 {
			t.Errorf("no metric was found in %s", query)
		}
		for _, name := range names {
			if !strings.Contains(scrape, "\n"+name+"{") && !strings.Contains(scrape, "\n"+name+" ") {
				t.Errorf("%s is not in the scrape", name)
			}
		}
	}
	for _, name := range []string{db.Name, app.Name, "tenants-own", harness.SecretPrefix} {
		if strings.Contains(scrape, name) {
			t.Errorf("the scrape shows %s", name)
		}
	}

	standby.wait(e, `chandler_leader{shard=""} 0`)
	if n := strings.Count(standby.scrape(e), "\nchandler_"); n != 1 {
		t.Errorf("the standby has %d series", n)
	}
	leader.Stop(t)
	standby.wait(e, `chandler_leader{shard=""} 1`, `chandler_objects{kind="instance",state="stalled"} 1`,
		`chandler_broker_calls_total{$B,operation="catalog",outcome="ok"} 1`)

	e.Remove(app, db, typo, e.Broker.Object)
	e.Eventually("the broker's series to go", func() bool { return !strings.Contains(standby.scrape(e), e.Broker.Object.Name) })
	standby.wait(e, `chandler_objects{kind="broker",state="ready"} 2`)
}
