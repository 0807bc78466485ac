package osb_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chandler-catalog/chandler/osb"
)

func TestBadConfigurationIsRefusedWithoutEchoingAPassword(t *testing.T) {
	for want, cfg := range map[string]osb.ClientConfig{
		"must not hold credentials": {URL: "https://me:hunter2@b.example"},
		"credentials":               {URL: "https://me:hunter2/x@b.example"},
		"query":                     {URL: "https://b.example?password=hunter2"},
		"start with https://":       {URL: "b.example:8080"},
		"https:// or http://":       {URL: "ftp://b.example"},
		"no host":                   {URL: "https:///x"},
		"not valid":                 {URL: "https://b.example:hunter2"},
		"2.11 to 2.17":              {URL: "https://b.example", APIVersion: "2.18"},
		"negative":                  {URL: "https://b.example", Timeout: -1},
	} {
		if _, err := osb.NewClient(cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", cfg.URL, err, want)
		}
	}
}

func TestRequestsOnTheWire(t *testing.T) {
	ctx, params, where := t.Context(), json.RawMessage(`{"n":1.10}`), json.RawMessage(`{"c":1}`)
	create := func(c *osb.Client) {
		req := provision
		req.Parameters, req.Context, req.MaintenanceVersion = json.RawMessage("null"), where, "1.0.0"
		_, _ = c.Provision(ctx, req)
	}
	rotate := func(c *osb.Client) {
		_, _ = c.Bind(ctx, osb.BindRequest{Ref: bindingRef, Parameters: params, Context: where, AppGUID: "a", PredecessorID: "old", AcceptsIncomplete: true})
	}
	fetch := func(c *osb.Client) { _, _ = c.FetchInstance(ctx, instanceRef) }
	const ids, tenant = `{"service_id":"s","plan_id":"p",`, `"organization_guid":"o","space_guid":"n"`
	for _, tc := range []struct {
		version string
		call    func(*osb.Client)
		want    string
	}{
		{"2.17", create, `PUT i?accepts_incomplete=true ` + ids + tenant + `,"context":{"c":1},"maintenance_info":{"version":"1.0.0"}}`},
		{"2.11", create, `PUT i?accepts_incomplete=true ` + ids + tenant + `}`},
		{"2.17", rotate, `PUT i/service_bindings/b?accepts_incomplete=true ` + ids + `"predecessor_binding_id":"old","context":{"c":1}}`},
		{"2.12", rotate, `PUT i/service_bindings/b ` + ids + `"app_guid":"a","bind_resource":{"app_guid":"a"},"parameters":{"n":1.10}}`},
		{"2.16", fetch, `GET i?service_id=s&plan_id=p `},
		{"2.15", fetch, `GET i `},
		{"2.17", func(c *osb.Client) { _, _ = calls["unbind"](ctx, c) }, `DELETE i/service_bindings/b?accepts_incomplete=true&service_id=s&plan_id=p `},
		{"2.13", func(c *osb.Client) { _, _ = calls["unbind"](ctx, c) }, `DELETE i/service_bindings/b?service_id=s&plan_id=p `},
		{"2.17", func(c *osb.Client) { _, _ = calls["poll"](ctx, c) }, `GET i/last_operation?service_id=s&plan_id=p `},
		{"2.17", func(c *osb.Client) {
			_, _ = c.Update(ctx, osb.UpdateRequest{Ref: instanceRef, PreviousPlanID: "q"})
		}, `PATCH i ` + ids + `"previous_values":{"plan_id":"q"}}`},
		{"2.17", func(c *osb.Client) {
			_, _ = c.LastOperation(ctx, osb.PollRequest{Ref: osb.Ref{InstanceID: "a/b %2F", BindingID: ".."}, Operation: "a b+&"})
		}, `GET a%2Fb%20%252F/service_bindings/%2E%2E/last_operation?operation=a%20b%2B%26 `},
	} {
		seen := make(chan string, 1)
		cfg := osb.ClientConfig{URL: "/pre%2Ffix//\n", APIVersion: tc.version, Auth: osb.BasicAuth("me", "pw \r\n")}
		tc.call(serve(t, cfg, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, password, _ := r.BasicAuth()
			equal(t, "pw ", password)
			equal(t, tc.version, r.Header.Get("X-Broker-API-Version"))
			equal(t, tc.version >= "2.15", r.Header.Get("X-Broker-API-Request-Identity") != "")
			equal(t, len(body) > 0, r.Header.Get("Content-Type") == "application/json")
			seen <- fmt.Sprintf("%s %s %s", r.Method, strings.TrimPrefix(r.RequestURI, "/pre%2Ffix/v2/service_instances/"), body)
		}))
		if len(seen) == 0 {
			t.Fatalf("nothing was sent for %s", tc.want)
		}
		equal(t, tc.want, <-seen)
	}
}

type authFunc func(*http.Request) error

func (f authFunc) Authenticate(r *http.Request) error { return f(r) }

func TestBadRequestsAreNotSent(t *testing.T) {
	ctx := t.Context()
	never := func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s %s was sent", r.Method, r.URL) }
	c := serve(t, osb.ClientConfig{APIVersion: "2.14"}, never)
	_, err := c.Unbind(ctx, osb.DeleteRequest{Ref: instanceRef})
	failure(t, err, osb.Refused, "no binding id")
	_, err = c.Deprovision(ctx, osb.DeleteRequest{Ref: bindingRef})
	failure(t, err, osb.Refused, "use Unbind")
	_, err = c.Deprovision(ctx, osb.DeleteRequest{})
	failure(t, err, osb.Refused, "no instance id")
	_, err = c.Update(ctx, osb.UpdateRequest{Ref: instanceRef, PreviousPlanID: "p", MaintenanceVersion: "2.0.0"})
	failure(t, err, osb.Refused, "needs API version 2.15")
	for want, params := range map[string]string{"JSON object": `{hunter2`, "256 KiB": `{"a":"` + strings.Repeat("x", 256<<10) + `"}`} {
		_, err = c.Provision(ctx, osb.ProvisionRequest{Ref: instanceRef, Parameters: json.RawMessage(params)})
		failure(t, err, osb.Refused, want)
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_, err = c.Provision(cancelled, provision)
	failure(t, err, osb.Unreachable, "not sent")

	_, err = serve(t, osb.ClientConfig{Auth: osb.BearerToken("hunter2\nx")}, never).Provision(ctx, provision)
	failure(t, err, osb.Unauthorized, "line break")
	down := authFunc(func(*http.Request) error { return errors.New("no token today") })
	_, err = serve(t, osb.ClientConfig{Auth: down}, never).Provision(ctx, provision)
	failure(t, err, osb.Unreachable, "no token today")
}

func TestCatalogFindsTheVersionThatTheBrokerSpeaks(t *testing.T) {
	var speaks atomic.Value
	broker := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Broker-API-Version") != speaks.Load() {
			w.WriteHeader(http.StatusPreconditionFailed)
		}
		_, _ = io.WriteString(w, wellFormed)
	}
	c := serve(t, osb.ClientConfig{}, broker)
	for _, version := range []string{"2.14", "2.11", "2.16"} {
		speaks.Store(version)
		equal(t, "done", meaning(calls["catalog"](t.Context(), c)))
		equal(t, version, c.APIVersion())
	}
	_, err := calls["catalog"](t.Context(), serve(t, osb.ClientConfig{APIVersion: "2.17"}, broker))
	failure(t, err, osb.VersionRefused, "version 2.17")
	speaks.Store("2.10")
	_, err = calls["catalog"](t.Context(), c)
	failure(t, err, osb.VersionRefused, "2.17 to 2.11")
	equal(t, "2.16", c.APIVersion())
}

func TestFailuresToConnectAreUnreachable(t *testing.T) {
	server := httptest.NewUnstartedServer(answer(201, "{}"))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	_, err := newClient(t, osb.ClientConfig{URL: server.URL}).Provision(t.Context(), provision)
	failure(t, err, osb.Unreachable, "CA bundle")

	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(server.Certificate())
	c := newClient(t, osb.ClientConfig{URL: server.URL, TLS: trust})
	equal(t, "done", meaning(calls["provision"](t.Context(), c)))

	// This server wants a client certificate. It drains the socket, so that no reset overtakes its alert.
	strict, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer strict.Close()
	go func() {
		if conn, err := strict.Accept(); err == nil {
			defer conn.Close()
			cfg := &tls.Config{Certificates: server.TLS.Certificates, ClientAuth: tls.RequireAnyClientCert}
			_ = tls.Server(conn, cfg).HandshakeContext(t.Context())
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	_, err = newClient(t, osb.ClientConfig{URL: "https://" + strict.Addr().String(), TLS: trust}).Provision(t.Context(), provision)
	failure(t, err, osb.Unreachable, "certificate required")

	server.Close()
	_, err = newClient(t, osb.ClientConfig{URL: server.URL}).Provision(t.Context(), provision)
	failure(t, err, osb.Unreachable, "refused")
}

func TestFailuresAfterSendingAreUnknown(t *testing.T) {
	raw := func(reply string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, reply)
			_ = conn.Close()
		}
	}
	for want, reply := range map[string]string{
		"was lost": "", "malformed": "hunter2\r\n\r\n", "cut short": "HTTP/1.1 202 Accepted\r\nContent-Length: 9\r\n\r\n{}",
	} {
		for _, call := range calls {
			_, err := call(t.Context(), serve(t, osb.ClientConfig{}, raw(reply)))
			failure(t, err, osb.Unknown, want)
		}
	}
	_, err := serve(t, osb.ClientConfig{}, raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}")).Provision(t.Context(), provision)
	failure(t, err, osb.Garbled, "cut short")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = serve(t, osb.ClientConfig{}, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	}).Provision(ctx, provision)
	failure(t, err, osb.Unknown, "cancelled")
	equal(t, true, errors.Is(err, context.Canceled))
}

type silentTransport struct{}

func (silentTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestATimeoutIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := newClient(t, osb.ClientConfig{URL: "http://broker.invalid", Transport: silentTransport{}}).Provision(t.Context(), provision)
		failure(t, err, osb.Unknown, "did not reply in time")
		equal(t, time.Minute, time.Since(began))
	})
}

func TestARequestThatArrivedStaysUnknownWhenItsRetryCannotConnect(t *testing.T) {
	for _, name := range []string{"poll", "provision", "deprovision"} {
		var requests atomic.Int32
		server := httptest.NewUnstartedServer(nil)
		server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) > 1 {
				_ = server.Listener.Close()
				panic(http.ErrAbortHandler)
			}
			_, _ = io.WriteString(w, wellFormed)
		})
		server.Start()
		t.Cleanup(server.Close)
		c := newClient(t, osb.ClientConfig{URL: server.URL})
		equal(t, "done", meaning(calls["poll"](t.Context(), c)))
		equal(t, "unknown", meaning(calls[name](t.Context(), c)))
		equal(t, 2, requests.Load())
	}
}

func TestParallelCallsReuseTheirConnections(t *testing.T) {
	const parallel = 16
	var arrived, done sync.WaitGroup
	var connections atomic.Int32
	var peers sync.Map
	c := serve(t, osb.ClientConfig{}, func(w http.ResponseWriter, r *http.Request) {
		if _, known := peers.LoadOrStore(r.RemoteAddr, true); !known {
			connections.Add(1)
		}
		arrived.Done()
		arrived.Wait()
		_, _ = io.WriteString(w, wellFormed)
	})
	for range 2 {
		arrived.Add(parallel)
		for range parallel {
			done.Go(func() { equal(t, "done", meaning(calls["catalog"](t.Context(), c))) })
		}
		done.Wait()
	}
	equal(t, parallel, connections.Load())
}
