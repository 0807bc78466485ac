package connection

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/chandler-catalog/chandler/osb"
)

var errFakeDial = errors.New("the fake dialer connects to nothing")

// fakeDialer touches no network. Each look-up takes the next list of answers, and the last one stays.
func fakeDialer(networks string, answers ...string) (g *allowlistDialer, dialled *[]string) {
	g, dialled = &allowlistDialer{}, new([]string)
	for network := range strings.FieldsSeq(networks) {
		g.networks = append(g.networks, netip.MustParsePrefix(network))
	}
	g.lookup = func(context.Context, string, string) (addrs []netip.Addr, _ error) {
		for addr := range strings.FieldsSeq(answers[0]) {
			addrs = append(addrs, netip.MustParseAddr(addr))
		}
		if len(answers) > 1 {
			answers = answers[1:]
		}
		return addrs, nil
	}
	g.dial = func(_ context.Context, _, address string) (net.Conn, error) {
		*dialled = append(*dialled, address)
		return nil, errFakeDial
	}
	return g, dialled
}

func TestAllowlistDialsOnlyAddressesInsideTheNetworks(t *testing.T) {
	const some, name = "192.0.2.0/24 2001:db8:1::/48", "broker.invalid"
	for _, c := range []struct{ networks, host, answers, dialled, refused string }{
		{some, "192.0.2.1", "", "192.0.2.1:80", ""},
		{some, "198.51.100.1", "", "", "198.51.100.1"},
		{some, "2001:db8:1::1", "", "[2001:db8:1::1]:80", ""},
		{some, "2001:db8:2::1", "", "", "2001:db8:2::1"},
		{some, "::ffff:192.0.2.1", "", "192.0.2.1:80", ""},
		{"::/0", "::ffff:198.51.100.1", "", "", "198.51.100.1"},
		{some, "2001:db8:1::1%eth0", "", "", "2001:db8:1::1%eth0"},
		{"0.0.0.0/0 ::/0", name, "0.0.0.0 :: ::ffff:0.0.0.0", "", "0.0.0.0, ::"},
		{some, name, "198.51.100.1 ::ffff:192.0.2.1 203.0.113.1 192.0.2.2", "192.0.2.1:80 192.0.2.2:80", ""},
		{some, name, "198.51.100.1 203.0.113.1", "", "198.51.100.1, 203.0.113.1"},
	} {
		g, dialled := fakeDialer(c.networks, c.answers)
		_, err := g.connect(t.Context(), net.JoinHostPort(c.host, "80"))
		if got := strings.Join(*dialled, " "); got != c.dialled {
			t.Errorf("%+v: dialled %q", c, got)
		}
		switch refusal := Refusal(err); {
		case c.refused == "" && errors.Is(err, errFakeDial):
		case c.refused != "" && refusal != nil && refusal.Stalled &&
			strings.Contains(refusal.Message, "is at "+c.refused) && strings.Contains(refusal.Message, "--private-broker-networks"):
		default:
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func fetch(t *testing.T, config osb.ClientConfig) error {
	t.Helper()
	client, err := osb.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	defer client.CloseIdleConnections()
	_, err = client.Catalog(t.Context(), osb.CatalogRequest{})
	return err
}

func TestNameThatChangesItsAnswerIsCheckedAgain(t *testing.T) {
	g, dialled := fakeDialer("192.0.2.0/24", "192.0.2.1", "198.51.100.1")
	config := osb.ClientConfig{URL: "http://broker.invalid", Transport: newTransport(nil, time.Minute, g)}
	if err := fetch(t, config); !errors.Is(err, errFakeDial) {
		t.Errorf("the first call: %v", err)
	}
	if err := fetch(t, config); Refusal(err) == nil || osb.KindOf(err) != osb.Unreachable {
		t.Errorf("the second call: %v", err)
	}
	if diff := cmp.Diff([]string{"192.0.2.1:80"}, *dialled); diff != "" {
		t.Error(diff)
	}
}

// Go reads the proxy variables once, so the calls are made by a child process.
func TestOnlyGlobalBrokersUseTheProxy(t *testing.T) {
	if os.Getenv("CHANDLER_TEST_CHILD") != "" {
		through := func(host string, g *allowlistDialer) error {
			login := newOAuth2Auth(&clientcredentials.Config{TokenURL: "http://login." + host + "/token"}, newTransport(nil, time.Minute, g))
			return fetch(t, osb.ClientConfig{URL: "http://" + host, Auth: login, Transport: newTransport(nil, time.Minute, g)})
		}
		if err := through("global.invalid", nil); err != nil {
			t.Error(err)
		}
		g, dialled := fakeDialer("127.0.0.0/8", "198.51.100.1") // The proxy's own address is allowed.
		if err := through("private.invalid", g); Refusal(err) == nil || len(*dialled) > 0 {
			t.Errorf("dialled %v: %v", *dialled, err)
		}
		return
	}
	var mu sync.Mutex
	var seen []string
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.URL.String())
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"access_token":"t","services":[]}`)
	}))
	defer proxy.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = []string{"CHANDLER_TEST_CHILD=1", "HTTP_PROXY=" + proxy.URL}
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	mu.Lock()
	defer mu.Unlock()
	if diff := cmp.Diff([]string{"http://login.global.invalid/token", "http://global.invalid/v2/catalog"}, seen); diff != "" {
		t.Error(diff)
	}
}
