package osb_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/chandler-catalog/chandler/osb"
)

// wellFormed is a good body for every call.
const wellFormed = `{"state":"succeeded","services":[],"unheard_of":1}`

func TestEveryReplyHasItsMeaning(t *testing.T) {
	type row struct {
		status                   int
		body                     string
		put, patch, delete, read string
	}
	rows := []row{
		{200, wellFormed, "existed", "done", "done", "done"},
		{200, "\uFEFF" + wellFormed, "existed", "done", "done", "done"},
		{201, wellFormed, "done", "garbled", "garbled", "garbled"},
		{202, wellFormed, "accepted", "accepted", "accepted", "garbled"},
		{202, `{"operation":null}`, "accepted", "accepted", "accepted", "garbled"},
		{202, `{"operation":"` + strings.Repeat("é", 10_000) + `"}`, "accepted", "accepted", "accepted", "garbled"},
		{202, `{"operation":"` + strings.Repeat("e", 10_001) + `"}`, "failed", "garbled", "garbled", "garbled"},
		{202, `{"operation":7}`, "failed", "garbled", "garbled", "garbled"},
		{204, "", "failed", "garbled", "garbled", "garbled"},
		{206, wellFormed, "failed", "garbled", "garbled", "garbled"},
		{422, `{"error":"ConcurrencyError","description":7}`, "busy", "busy", "busy", "busy"},
	}
	for _, body := range []string{"", "null", "[]", `"ok"`, `{"a":`, "{}{}", "<html>"} {
		rows = append(rows,
			row{200, body, "garbled", "garbled", "garbled", "garbled"},
			row{201, body, "failed", "garbled", "garbled", "garbled"},
			row{202, body, "failed", "garbled", "garbled", "garbled"})
	}
	for _, code := range []string{osb.CodeAsyncRequired, osb.CodeMaintenanceInfoConflict, osb.CodeRequiresApp} {
		rows = append(rows, row{422, `{"error":"` + code + `"}`, "refused", "refused", "refused", "refused"})
	}
	for kind, statuses := range map[string][]int{
		"garbled": {301, 302, 303, 304, 307, 308}, "refused": {400, 405, 413, 422}, "unauthorized": {401, 403},
		"not found": {404}, "unreachable": {408}, "conflict": {409}, "gone": {410}, "version refused": {412},
		"busy": {429}, "failed": {500, 501, 503}, "unknown": {502, 504},
	} {
		for _, status := range statuses {
			for _, body := range []string{"", "\n", "null", wellFormed, "\uFEFF{}"} {
				rows = append(rows, row{status, body, kind, kind, kind, kind})
			}
			for _, page := range []string{"<html>", "\n<?xml?>", "404 page not found\n", "Gone", `{"a":`} {
				switch status {
				case 404, 410:
					rows = append(rows, row{status, page, "refused", "refused", "refused", "refused"})
				case 409:
					rows = append(rows, row{status, page, "garbled", "refused", "refused", "refused"})
				default:
					rows = append(rows, row{status, page, kind, kind, kind, kind})
				}
			}
		}
	}
	for _, r := range rows {
		t.Run(fmt.Sprintf("%d %.30s", r.status, r.body), func(t *testing.T) {
			c := serve(t, osb.ClientConfig{}, func(w http.ResponseWriter, req *http.Request) {
				if req.URL.Path == "/moved" {
					t.Error("a redirect was followed")
				}
				answer(r.status, r.body, "Location", "/moved", "Content-Type", "text/html")(w, req)
			})
			got := map[string]string{}
			for name, call := range calls {
				got[name] = meaning(call(t.Context(), c))
			}
			equal(t, map[string]string{
				"provision": r.put, "bind": r.put, "update": r.patch, "deprovision": r.delete, "unbind": r.delete,
				"poll": r.read, "fetch instance": r.read, "fetch binding": r.read, "catalog": r.read,
			}, got)
		})
	}
}

func TestMeaningsThatDependOnTheCallOrTheSettings(t *testing.T) {
	lenient, old := osb.ClientConfig{LenientDelete: true}, osb.ClientConfig{APIVersion: "2.13"}
	for _, tc := range []struct {
		cfg        osb.ClientConfig
		call       string
		status     int
		body, want string
	}{
		{lenient, "deprovision", 404, "", "gone"},
		{lenient, "deprovision", 404, "404 page not found\n", "gone"},
		{lenient, "unbind", 410, "Gone", "gone"},
		{lenient, "deprovision", 404, "<html>", "refused"},
		{lenient, "deprovision", 410, "<html>", "refused"},
		{lenient, "deprovision", 200, "OK", "garbled"},
		{lenient, "poll", 410, "Gone", "refused"},
		{lenient, "unbind", 204, "", "done"},
		{lenient, "deprovision", 200, "\n", "done"},
		{lenient, "deprovision", 200, "<html>", "garbled"},
		{lenient, "deprovision", 202, "", "garbled"},
		{lenient, "poll", 404, "", "not found"},
		{old, "provision", 408, "", "failed"},
		{old, "deprovision", 408, "", "unreachable"},
		{old, "fetch binding", 200, "{}", "refused"},
		{old, "bind", 201, `{"credentials":"x"}`, "failed"},
		{old, "bind", 200, `{"credentials":[]}`, "garbled"},
		{old, "bind", 201, `{"credentials":null}`, "done"},
		{old, "poll", 200, `{"state":"pending"}`, "garbled"},
		{old, "catalog", 200, `{}`, "garbled"},
	} {
		c := serve(t, tc.cfg, answer(tc.status, tc.body))
		if got := meaning(calls[tc.call](t.Context(), c)); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestAGoneWhoseBodyNeverArrivesProvesNothing(t *testing.T) {
	c := serve(t, osb.ClientConfig{LenientDelete: true}, answer(410, "", "Content-Length", "100"))
	_, err := calls["deprovision"](t.Context(), c)
	failure(t, err, osb.Refused, "cut short")
}

func TestErrorsExplainAndKeepSecrets(t *testing.T) {
	login := base64.StdEncoding.EncodeToString([]byte("me:hunter2"))
	for want, h := range map[string]http.HandlerFunc{
		"HTTP 400 Bad: no [redacted] or [redacted] here": answer(400, `{"error":"Bad","description":"no hunter2\nor `+login+` \u001b[31mhere"}`),
		"HTTP 400: [redacted]":                           answer(400, `{"description":"hun\u0000ter2"}`),
		"HTML page rather than a broker's JSON, so it":   answer(404, "<!doctype html><p>hunter2"),
		"redirects to https://sso.example/login, and":    answer(302, "", "Location", "https://u:pw@sso.example/login;id=1?t=2#3"),
		"HTTP 500: Internal Server Error":                answer(500, "a trace"),
		"not valid JSON at line 2":                       answer(201, "{\"credentials\":\nhunter2}"),
		"limit of 1 MiB":                                 answer(201, `{"a":"`+strings.Repeat("x", 1<<20)+`"}`),
		"limit of 100 levels":                            answer(201, `{"a":`+strings.Repeat("[", 100)+strings.Repeat("]", 100)+`}`),
	} {
		_, err := calls["bind"](t.Context(), serve(t, osb.ClientConfig{Auth: osb.BasicAuth("me", "hunter2")}, h))
		failure(t, err, osb.KindOf(err), want)
	}
	c := serve(t, osb.ClientConfig{Auth: osb.BearerToken("hunter2")}, answer(200, `{"state":"failed","description":"bad\ttoken hunter2"}`))
	progress, _ := c.LastOperation(t.Context(), osb.PollRequest{Ref: bindingRef})
	equal(t, osb.Progress{State: osb.StateFailed, Description: "bad token [redacted]"}, progress)
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"7": 7 * time.Second, "-1": 0, "soon": 0, "99999999999999999999": 24 * time.Hour,
		"Mon, 02 Jan 2006 15:01:30 GMT": 90 * time.Second, "Mon, 02 Jan 2006 14:00:00 GMT": 0,
	} {
		c := serve(t, osb.ClientConfig{}, answer(429, "", "Retry-After", value, "Date", "Mon, 02 Jan 2006 15:00:00 GMT"))
		_, err := c.Provision(t.Context(), provision)
		equal(t, want, failure(t, err, osb.Busy, "").RetryAfter)
	}
}

func TestBadOptionalFieldsAreDroppedWithAWarning(t *testing.T) {
	c := serve(t, osb.ClientConfig{}, answer(201, `{
		"dashboard_url": "javascript:x", "credentials": {"n":12345678901234567890},
		"metadata": {"labels": {"a": "b", "n": 1.10, "o": {}}, "expires_at": "2030-01-01T01:00:00+01:00", "renew_before": "soon"},
		"endpoints": [{"host": "h", "ports": [80, "1-2", "0"]}, {"ports": ["1"]}]}`))
	instance, err := c.Provision(t.Context(), provision)
	equal(t, nil, err)
	equal(t, osb.InstanceResult{
		Metadata: &osb.InstanceMetadata{Labels: map[string]string{"a": "b", "n": "1.10"}},
		Result: osb.Result{Warnings: []string{
			"dashboard_url is not an http or https URL, and was left out",
			`metadata.labels["o"] is not a string, number or boolean, and was left out`,
		}},
	}, instance)
	binding, err := c.Bind(t.Context(), osb.BindRequest{Ref: bindingRef})
	equal(t, nil, err)
	equal(t, osb.Binding{
		Credentials: json.RawMessage(`{"n":12345678901234567890}`),
		Endpoints:   []osb.Endpoint{{Host: "h", Ports: []string{"80", "1-2"}}},
		Metadata:    osb.BindingMetadata{ExpiresAt: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)},
	}, binding.Binding)
	equal(t, 3, len(binding.Warnings))
}

// inProcess is a transport that needs no socket.
type inProcess http.HandlerFunc

func (h inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, req)
	return w.Result(), nil
}

func FuzzReply(f *testing.F) {
	f.Add(uint16(0), wellFormed)
	f.Add(uint16(1), `{"credentials":{"a":1},"endpoints":[{"host":"h","ports":["1"]}],"metadata":{"expires_at":"2030-01-01T00:00:00Z"}}`)
	f.Add(uint16(2), `{"operation":"x","dashboard_url":"https://a.example","metadata":{"labels":{"a":null}}}`)
	f.Add(uint16(222), `{"error":"ConcurrencyError","description":"\u001b hunter2"}`)
	f.Add(uint16(300), "\xff\xfe{\x00}")
	f.Fuzz(func(t *testing.T, offset uint16, body string) {
		status := 200 + int(offset%400)
		c := newClient(t, osb.ClientConfig{URL: "http://broker.invalid", Auth: osb.BearerToken("hunter2"), Transport: inProcess(answer(status, body))})
		for name, call := range calls {
			_, err := call(t.Context(), c)
			if err == nil {
				if status > 202 {
					t.Errorf("%s took %d for success", name, status)
				}
				continue
			}
			failure(t, err, osb.KindOf(err), "HTTP")
			s := err.Error()
			if len(s) > 4096 || !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
				t.Errorf("%s: unsafe error %q", name, s)
			}
		}
	})
}
