package connection

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2/clientcredentials"

	"github.com/chandler-catalog/chandler/osb"
)

func oauth2From(t *testing.T, handler http.HandlerFunc) *oauth2Auth {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Location", "/elsewhere")
		if r.URL.Path != "/token" {
			t.Errorf("a request for %s", r.URL)
		}
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return newOAuth2Auth(&clientcredentials.Config{ClientID: "id", ClientSecret: "hush", TokenURL: server.URL + "/token"}, newTransport(nil, time.Minute, nil))
}

func neverCalled(t *testing.T) string {
	t.Helper()
	broker := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the broker was called") }))
	t.Cleanup(broker.Close)
	return broker.URL
}

func TestTokenServersFailuresSendNothingAndShowNoSecret(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		kind       osb.Kind
	}{
		{401, `{"error":"invalid_client","error_description":"hush"}`, "HTTP 401 invalid_client", osb.Unauthorized},
		{400, `{"error":"hush"}`, "HTTP 400", osb.Unauthorized},
		{307, `hush`, "redirects are not followed", osb.Unauthorized},
		{503, `hush`, "HTTP 503", osb.Unreachable},
		{200, `hush`, "holds no token", osb.Unreachable},
		{200, `{"access_token":"` + strings.Repeat("hush", 1<<19) + `"}`, "holds no token", osb.Unreachable},
		{200, `{"access_token":"hush\nhush"}`, "line break", osb.Unauthorized},
	} {
		login := oauth2From(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = fmt.Fprint(w, c.body)
		})
		err := fetch(t, osb.ClientConfig{URL: neverCalled(t), Auth: login})
		if osb.KindOf(err) != c.kind || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%d %.30s: %s: %v", c.status, c.body, osb.KindOf(err), err)
		}
	}
}

func TestHangingTokenServerEndsAtTheBrokersTimeout(t *testing.T) {
	login := oauth2From(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if err := fetch(t, osb.ClientConfig{URL: neverCalled(t), Auth: login, Timeout: 50 * time.Millisecond}); osb.KindOf(err) != osb.Unreachable {
		t.Error(err)
	}
}

func TestCallersShareATokenUntilItIsNearlyExpired(t *testing.T) {
	for lifetime, want := range map[int]int32{3600: 1, 5: 20} {
		var fetches atomic.Int32
		login := oauth2From(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"access_token":"t%d","expires_in":%d}`, fetches.Add(1), lifetime)
		})
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				if _, err := login.get(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		if callers.Wait(); fetches.Load() != want {
			t.Errorf("tokens that last %d s were fetched %d times", lifetime, fetches.Load())
		}
	}
}
