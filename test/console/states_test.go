package console

import (
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestAViewerSeesAllButSecretsAndChangesNothing(t *testing.T) {
	e := harness.Unregistered(t)
	register(e)
	e.Provision("db")
	e.Bind("app", "db")
	grant(e, "vera", "view")
	user := start(e, "--as", "vera").enter()

	user.get("/instances/db").want(http.StatusOK, "app", "You cannot read its state")
	form := user.get(formOf(e, fb.SmallPlan)).want(http.StatusOK, "You may not create instances")
	form.submit("name", "second", "do", "yaml").want(http.StatusOK, "kind: ServiceInstance")
	form.submit("name", "second").want(http.StatusOK, "You may not create instance "+e.Namespace+"/second")
	user.get("/instances/db/bind").want(http.StatusOK, "You may not create bindings")
	user.get("/instances/db/delete").want(http.StatusForbidden, "You may not delete", "an admin of namespace")
	user.get("/bindings/app/rotate").submit().want(http.StatusOK, "You may not rotate")
	user.send(user.at("/bindings/app/credentials"), form.form()).want(http.StatusForbidden, "You may not read Secret")
	user.get("/brokers").want(http.StatusForbidden, "an operator")
	user.send(user.at("/instances?all=1"), nil, "Console-Script", "1").want(http.StatusOK, "Not allowed", "every namespace")
	user.get("/namespaces").want(http.StatusOK, "type the name of yours")
	if moved := user.get("/namespaces?open=1&q=billing"); !strings.HasSuffix(moved.url, "/ns/billing/marketplace") {
		t.Errorf("typing a namespace leads to %s", moved.url)
	}
}

func TestAListIsCurrentForAUserWhoMayNotWatch(t *testing.T) {
	e := harness.Unregistered(t)
	register(e)
	e.Provision("orders")
	e.Create(&rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: e.Namespace},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{v1.GroupVersion.Group}, Resources: []string{"serviceinstances"}, Verbs: []string{"list", "create"}}},
	})
	grant(e, "lena", e.Namespace)
	user := start(e, "--as", "lena").enter()

	user.send(user.at("/instances"), nil, "Console-Script", "1").want(http.StatusOK, "orders")
	e.Provision("ledger")
	user.send(user.at("/instances"), nil, "Console-Script", "1").want(http.StatusOK, "orders", "ledger")
}

// A cable joins a console to the cluster, and can be pulled out.
type cable struct {
	kubeconfig string
	// jam holds back the cluster's answers while it is locked.
	jam sync.RWMutex

	mu    sync.Mutex
	out   bool
	conns []net.Conn
}

func newCable(e *harness.Env) *cable {
	e.T.Helper()
	listener, err := new(net.ListenConfig).Listen(e.T.Context(), "tcp", "127.0.0.1:0")
	e.Must(err)
	c := &cable{kubeconfig: filepath.Join(e.T.TempDir(), "kubeconfig")}
	e.T.Cleanup(func() {
		e.Must(listener.Close())
		c.pull(true)
	})
	config, err := clientcmd.LoadFromFile(e.Kubeconfig)
	e.Must(err)
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + listener.Addr().String()
	}
	e.Must(clientcmd.WriteToFile(*config, c.kubeconfig))
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(e.T.Context(), "tcp", strings.TrimPrefix(e.Config.Host, "https://"))
			if err != nil {
				_ = near.Close()
				continue
			}
			c.join(near, far)
		}
	}()
	return c
}

func (c *cable) join(near, far net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out {
		_, _ = near.Close(), far.Close()
		return
	}
	c.conns = append(c.conns, near, far)
	go func() { _, _ = io.Copy(near, io.TeeReader(far, c)) }()
	go func() { _, _ = io.Copy(far, near) }()
}

func (c *cable) Write(p []byte) (int, error) {
	c.jam.RLock()
	defer c.jam.RUnlock()
	return len(p), nil
}

func (c *cable) pull(out bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.out, c.conns = out, nil
}

func TestPagesSayWhenTheyAreEmptyLoadingForbiddenOrCutOffAndRecover(t *testing.T) {
	e := harness.Unregistered(t)
	cable := newCable(e)
	b := start(e, "--kubeconfig", cable.kubeconfig, "--as", "nina", "--request-timeout", "0").browse()
	b.excuse("status of 403")
	b.excuse("status of 502")
	b.excuse("net::ERR_CONNECTION")
	b.excuse("status of 401")
	b.do(chromedp.Navigate(b.origin))
	b.see(".problem", "locked")
	b.look("locked")
	b.open("/marketplace")
	b.see(".empty", "No broker offers anything")
	b.look("empty-marketplace")
	func() {
		cable.jam.Lock()
		defer cable.jam.Unlock()
		b.open("/instances")
		b.see("#loading", "")
		b.look("loading")
	}()
	b.see(".problem", "You may not list the instances")
	b.open("/instances")
	b.see(".problem", "You may not list the instances")
	b.look("forbidden")
	stayed := b.stay()
	grant(e, "nina", "edit")
	b.see("#none", "No instances yet")
	b.look("empty-instances")

	register(e)
	db := e.Provision("db")
	b.see("#list", "Ready")
	cable.pull(true)
	b.see("#offline", "The cluster does not answer")
	b.see("#list", "db")
	b.look("cut-off")
	e.Remove(db)
	e.Provision("meanwhile")
	cable.pull(false)
	b.until(`document.querySelector("#offline").hidden && [...document.querySelectorAll("#list a")].map((a) => a.text).join() === "meanwhile"`)
	stayed()

	cable.pull(true)
	b.open(formOf(e, fb.SmallPlan))
	b.see(".problem", "The cluster does not answer")
	b.look("no-cluster")
	cable.pull(false)
	b.fill("#name", "patient")
	cable.pull(true)
	b.click("#submit", "")
	b.see("#offline", "The cluster does not answer")
	cable.pull(false)
	b.click("#submit", "")
	b.see("h1", "patient")

	b.stop()
	b.see("#offline", "The console has stopped")
}
