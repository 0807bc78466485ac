package disruption

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestWatchesOutlastAProxyThatSortsTheKeysOfEvents(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	target, err := url.Parse(c.Config.Host)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	if proxy.Transport, err = rest.TransportFor(c.Config); err != nil {
		t.Fatal(err)
	}
	var watches, events atomic.Int32
	proxy.ModifyResponse = func(reply *http.Response) error {
		if u := reply.Request.URL; u.Query().Get("watch") == "true" && strings.HasPrefix(u.Path, "/apis/chandler.dev/") {
			if path.Base(u.Path) == "serviceinstances" {
				watches.Add(1)
			}
			reply.Body = objectFirst(reply.Body, &events)
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, kubeconfig); err != nil {
		t.Fatal(err)
	}

	c.StartController(t, "--kubeconfig", kubeconfig)
	e := c.New(t)
	before := watches.Load()
	db := e.Provision("db")
	e.Remove(e.Bind("app", "db"), db)
	if events.Load() == 0 {
		t.Error("no event passed the proxy")
	}
	if n := watches.Load() - before; n > 0 {
		t.Errorf("the watch of instances was started again %d times", n)
	}
}

// objectFirst rewrites each event as a proxy does that decodes it into a map.
func objectFirst(body io.ReadCloser, events *atomic.Int32) io.ReadCloser {
	out, in := io.Pipe()
	go func() {
		defer func() { _ = body.Close() }()
		var err error
		for decoder := json.NewDecoder(body); err == nil; {
			var event map[string]json.RawMessage
			if err = decoder.Decode(&event); err == nil {
				events.Add(1)
				_, err = fmt.Fprintf(in, "{\"object\":%s,\"type\":%s}\n", event["object"], event["type"])
			}
		}
		in.CloseWithError(err)
	}()
	return out
}
