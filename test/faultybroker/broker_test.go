package faultybroker_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	fb "github.com/chandler-catalog/chandler/test/faultybroker"
)

const (
	instance  = "/v2/service_instances/i"
	binding   = instance + "/service_bindings/b"
	poll      = "/last_operation"
	async     = "?accepts_incomplete=true"
	ids       = async + "&service_id=db-id&plan_id=db-small-id"
	plan      = `"service_id":"db-id","plan_id":"db-small-id"`
	create    = `{` + plan + `,"organization_guid":"o","space_guid":"s","context":{"namespace":"shop","instance_name":"orders"}}`
	bind      = `{` + plan + `}`
	toLarge   = `{"service_id":"db-id","plan_id":"db-large-id"}`
	noAnswer  = 0
	anyAnswer = ""
)

type platform struct {
	testing.TB
	*fb.Broker
	client *http.Client
	header http.Header
}

func start(t testing.TB, opts fb.Options) platform {
	b := fb.Start(t, opts)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(b.CABundle())
	login := httptest.NewRequestWithContext(t.Context(), "GET", "/", nil)
	login.SetBasicAuth(fb.Username, fb.Password)
	login.Header.Set("X-Broker-API-Version", "2.17")
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	return platform{t, b, &http.Client{Transport: transport, Timeout: time.Minute}, login.Header}
}

func (p platform) send(method, path, body string) (int, string, error) {
	req, err := http.NewRequestWithContext(p.Context(), method, p.URL()+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	req.Header = p.header.Clone()
	resp, err := p.client.Do(req)
	if err != nil {
		return noAnswer, "", err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, fmt.Sprint(resp.Header, string(text)), err
}

// want sends a request, and returns what the pattern's last group matches in the headers and body.
func (p platform) want(method, path, body string, status int, pattern string) string {
	p.Helper()
	got, text, err := p.send(method, path, body)
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if got != status || found == nil {
		p.Errorf("%s %s: got %d %s (%v), want %d %s", method, path, got, text, err, status, pattern)
		return ""
	}
	return found[len(found)-1]
}

func (p platform) holds(instances, bindings int) {
	p.Helper()
	if i, b := p.LiveInstances(), p.LiveBindings(); len(i) != instances || len(b) != bindings {
		p.Errorf("the broker holds %+v and %+v, want %d and %d", i, b, instances, bindings)
	}
}

func TestSynchronousLifeOverTLSAndAPrefix(t *testing.T) {
	p := start(t, fb.Options{TLS: true, PathPrefix: "/osb/"})
	p.want("PUT", instance, create, 201, "dashboard_url")
	p.want("PUT", instance, create, 200, "dashboard_url")
	p.want("PUT", instance, strings.Replace(create, "small", "large", 1), 409, anyAnswer)
	password := p.want("PUT", binding, bind, 201, fb.PasswordPrefix+`\w+`)
	p.want("PUT", binding, bind, 200, password)
	p.want("GET", binding, "", 200, password)
	if p.want("PUT", binding+"2", `{"predecessor_binding_id":"b"}`, 201, fb.PasswordPrefix+`\w+`) == password {
		t.Error("rotation kept the password")
	}
	p.want("PUT", binding+"3", `{"predecessor_binding_id":"x"}`, 400, "predecessor")
	p.want("PATCH", instance, `{"service_id":"db-id","maintenance_info":{"version":"9.0.0"}}`, 422, "MaintenanceInfoConflict")
	p.want("PATCH", instance, toLarge, 200, anyAnswer)
	p.want("GET", instance, "", 200, fb.LargePlanID)
	p.holds(1, 2)
	for _, path := range []string{binding, binding + "2", instance} {
		p.want("DELETE", path+ids, "", 200, anyAnswer)
		p.want("DELETE", path+ids, "", 410, anyAnswer)
	}
	p.holds(0, 0)
	if all := p.InstancesNamed("shop", "orders"); len(all) != 1 || all[0].State != fb.Deleted {
		t.Errorf("the ledger has %+v", all)
	}
	if calls := p.CallsFor("b", fb.Unbind); len(calls) != 2 || calls[1].Status != 410 || calls[1].InstanceName != "orders" {
		t.Errorf("the ledger has %v", calls)
	}
	if v := p.Violations(); len(v) != 0 {
		t.Error(v)
	}
}

func TestChecksLoginVersionAndETag(t *testing.T) {
	p := start(t, fb.Options{})
	p.header.Set("If-None-Match", p.want("GET", "/v2/catalog", "", 200, `Etag:\[(.*?)\]`))
	p.want("GET", "/v2/catalog", "", 304, anyAnswer)
	p.SetRawCatalog([]byte("<html>"))
	p.want("GET", "/v2/catalog", "", 200, "<html>$")
	p.want("PUT", instance, create, 400, "no plan")
	p.SetBearerToken("t")
	p.want("GET", "/v2/catalog", "", 401, anyAnswer)
	p.header.Set("Authorization", "Bearer t")
	p.SetVersions("2.13")
	p.want("GET", "/v2/catalog", "", 412, "2.13")
}

func TestAsynchronousOperations(t *testing.T) {
	p := start(t, fb.Options{})
	p.Every(fb.Provision, fb.Deprovision).Async(fb.Async{Polls: 1, Progress: "soon", RetryAfter: "7"})
	p.want("PUT", instance, create, 422, "AsyncRequired")
	p.holds(0, 0)
	token := p.want("PUT", instance+async, create, 202, `"operation":"(.*)"`)
	p.want("PUT", instance+async, create, 202, regexp.QuoteMeta(token))
	p.want("DELETE", instance+ids, "", 422, "ConcurrencyError")
	p.want("GET", instance, "", 404, anyAnswer)
	query := "?operation=" + url.QueryEscape(strings.ReplaceAll(token, `\u0026`, "&"))
	p.want("GET", instance+poll+query, "", 200, `Retry-After:\[7\].*soon.*in progress`)
	p.want("GET", instance+poll+query, "", 200, "succeeded")

	held := p.Next(fb.Update).Async(fb.Async{Held: true, Fail: "disk full", InstanceUnusable: true})
	p.want("PATCH", instance+async, toLarge, 202, anyAnswer)
	p.want("GET", instance+poll, "", 200, "in progress")
	p.want("PUT", binding, bind, 422, "ConcurrencyError")
	held.Release()
	p.want("GET", instance+poll, "", 200, `disk full","instance_usable":false`)
	p.want("GET", instance, "", 200, fb.SmallPlanID)

	p.want("DELETE", instance+ids, "", 202, anyAnswer)
	p.want("GET", instance+poll, "", 200, "in progress")
	p.want("GET", instance+poll, "", 410, anyAnswer)
	p.holds(0, 0)
}

func TestDeleteCancelsACancellableCreate(t *testing.T) {
	p := start(t, fb.Options{})
	held := p.Next().Async(fb.Async{Held: true, Cancellable: true})
	p.want("PUT", instance+async, create, 202, anyAnswer)
	p.want("DELETE", instance+ids, "", 200, anyAnswer)
	held.Release()
	p.holds(0, 0)
}

func TestScriptsActBeforeOrAfterTheWork(t *testing.T) {
	p := start(t, fb.Options{})
	p.Every().Named("other").Drop()
	outage := p.Every(fb.Provision).In("shop").Reply(503, "")
	p.Next(fb.Provision).Times(2).Header("Retry-After", "3").Reply(429, "slow down")
	p.want("PUT", instance, create, 429, `Retry-After:\[3\].*slow down`)
	p.want("PUT", instance, create, 429, anyAnswer)
	p.want("PUT", instance, create, 503, anyAnswer)
	outage.Clear()
	p.Next().Drop()
	p.want("PUT", instance, create, noAnswer, anyAnswer)
	p.holds(0, 0)

	p.Next().ID("i").AfterWork().Drop()
	before := p.Next().Hook(func(fb.Call) { p.holds(0, 0) })
	after := p.Next().AfterWork().Hook(func(fb.Call) { p.holds(1, 0) })
	p.want("PUT", instance, create, noAnswer, anyAnswer)
	if before.Hits() != 1 || after.Hits() != 1 {
		t.Error("a hook was not called")
	}
}

func TestLateRequestOvertakesItsDelete(t *testing.T) {
	p := start(t, fb.Options{})
	slow := p.Next(fb.Provision).Late().Reply(504, "")
	p.want("PUT", instance, create, 504, anyAnswer)
	p.want("DELETE", instance+ids, "", 410, anyAnswer)
	slow.Release()
	p.holds(1, 0)
}

func TestHungCallGoesOnWhenReleased(t *testing.T) {
	p := start(t, fb.Options{})
	hang, done := p.Next(fb.Provision).Hang(), make(chan string)
	go func() { done <- p.want("PUT", instance, create, 201, anyAnswer) }()
	<-hang.Reached()
	p.want("GET", instance, "", 404, anyAnswer)
	hang.Release()
	<-done
	if p.MaxInFlight() != 2 || p.InFlight() != 0 {
		t.Errorf("in flight: %d now, %d at most", p.InFlight(), p.MaxInFlight())
	}
}

func TestComesBackOnTheSamePort(t *testing.T) {
	p := start(t, fb.Options{})
	p.SeedInstance(fb.Instance{ID: "i"})
	p.SetQuirks(fb.NewIDsOnRestart)
	p.Down()
	if _, _, err := p.send("GET", instance, ""); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v, want a refused connection", err)
	}
	if err := p.Up(); err != nil {
		t.Fatal(err)
	}
	p.want("DELETE", instance+ids, "", 400, anyAnswer)
	suffix := p.want("GET", "/v2/catalog", "", 200, `"db-id([^"]+)","name":"db"`)
	p.want("DELETE", instance+"?service_id=db-id"+suffix+"&plan_id=db-small-id"+suffix, "", 200, anyAnswer)
}

func TestChangesBehindThePlatformsBack(t *testing.T) {
	p := start(t, fb.Options{})
	p.SeedInstance(fb.Instance{ID: "i"})
	p.SeedBinding(fb.Binding{ID: "b", InstanceID: "i", Password: "seeded"})
	p.want("GET", binding, "", 200, `"password":"seeded"`)
	p.OnBind(func(b *fb.Binding) {
		b.Credentials, b.ExpiresAt = []byte(`{"n":12345678901234567890}`), time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	})
	p.want("PUT", binding+"2", bind, 201, `12345678901234567890.*"expires_at":"2030-01-02T03:04:05.0Z"`)
	p.ChangeInstance("i", func(in *fb.Instance) { in.PlanID = fb.LargePlanID })
	p.want("GET", instance, "", 200, fb.LargePlanID)
	p.RemoveInstance("i")
	p.want("GET", instance, "", 404, anyAnswer)
	p.holds(0, 0)
}

func TestNotesViolations(t *testing.T) {
	p := start(t, fb.Options{})
	p.want("PUT", instance, bind, 400, "organization_guid")
	p.want("GET", "//v2/catalog", "", 404, anyAnswer)
	p.want("PUT", instance, create, 201, anyAnswer)
	p.want("PUT", binding, bind, 201, anyAnswer)
	p.want("GET", instance+poll+"?operation=made-up", "", 400, anyAnswer)
	p.want("DELETE", instance+ids, "", 200, anyAnswer)
	p.want("PUT", instance, create, 201, anyAnswer)
	want := "organization_guid is missing.*no such route.*operation is not one.*still has the binding b.*PUT came after a DELETE"
	if v := p.Violations(); len(v) != 5 || !regexp.MustCompile(want).MatchString(fmt.Sprint(v)) {
		t.Errorf("got %v", v)
	}
}

func TestQuirks(t *testing.T) {
	type step struct {
		method, path, body string
		status             int
		pattern            string
	}
	const other = instance + "2"
	accept := step{"PUT", other + async, create, 202, anyAnswer}
	for name, c := range map[string]struct {
		quirk fb.Quirk
		steps []step
	}{
		"old dialect":      {fb.OldDialect, []step{{"GET", instance, "", 412, `text/plain.*version 2\.14"`}}},
		"empty values":     {fb.RefusesEmptyValues, []step{{"GET", instance + poll + "?operation=", "", 400, "empty"}, {"PUT", binding, `{` + plan + `,"parameters":null}`, 400, "null"}}},
		"loose replies":    {fb.LooseProvisionReplies, []step{{"PUT", instance + "3", create, 200, "no dashboard"}, {"PUT", other + async, create, 202, `line"}$`}}},
		"repeat conflicts": {fb.RepeatConflicts, []step{{"PUT", instance, create, 409, anyAnswer}}},
		"repeat fails":     {fb.RepeatFails, []step{{"PUT", instance, create, 500, anyAnswer}}},
		"repeat says done": {fb.RepeatClaimsDone, []step{accept, {"PUT", other + async, create, 200, anyAnswer}}},
		"dead password":    {fb.RepeatBindGivesDeadPassword, []step{{"PUT", binding, bind, 201, anyAnswer}, {"PUT", binding, bind, 201, fb.DeadPassword}}},
		"empty 202":        {fb.AcceptedBindHasEmptyCredentials, []step{{"PUT", binding + async, bind, 202, `"credentials":{}`}}},
		"only on repeat": {fb.CredentialsOnlyOnRepeat, []step{
			{"PUT", binding + async, bind, 202, anyAnswer}, {"GET", binding + poll, "", 200, "succeeded"},
			{"GET", binding, "", 200, `\]{}$`}, {"PUT", binding + async, bind, 200, fb.PasswordPrefix},
		}},
		"poll says failed": {fb.IdlePollSaysFailed, []step{{"GET", instance + poll, "", 200, "failed"}}},
		"poll errs":        {fb.IdlePollErrs, []step{{"GET", other + poll, "", 500, anyAnswer}}},
		"never gone": {fb.NoUpdateAndNeverGone, []step{
			{"PATCH", instance, toLarge, 405, anyAnswer}, {"PUT", binding, bind, 201, `"port":"5432"`}, {"DELETE", other + ids, "", 500, anyAnswer},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, fb.Options{})
			p.SeedInstance(fb.Instance{ID: "i"})
			p.Every().ID("i2").Async(fb.Async{Held: true})
			p.SetQuirks(c.quirk)
			for _, s := range c.steps {
				p.want(s.method, s.path, s.body, s.status, s.pattern)
			}
		})
	}
}

// BenchmarkProvisionAndBind shows that a call costs no more in a full broker than in an empty one.
func BenchmarkProvisionAndBind(b *testing.B) {
	for _, held := range []int{0, 20_000} {
		b.Run(fmt.Sprint("held=", held), func(b *testing.B) {
			p := start(b, fb.Options{})
			p.client = &http.Client{}
			for i := range held {
				id := fmt.Sprint("seed", i)
				p.SeedInstance(fb.Instance{ID: id})
				p.SeedBinding(fb.Binding{ID: id, InstanceID: id})
			}
			for i := 0; b.Loop(); i++ {
				p.want("PUT", fmt.Sprint(instance, i), create, 201, anyAnswer)
				p.want("PUT", fmt.Sprint(instance, i, "/service_bindings/b", i), bind, 201, anyAnswer)
			}
		})
	}
}
