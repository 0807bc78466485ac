package console

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	natsclient "github.com/nats-io/nats.go"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/examples/nats"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// registerNATS makes the example service the test's broker. It takes no order until release is called.
func registerNATS(e *harness.Env) (release func()) {
	e.T.Helper()
	provider, err := nats.Start(0)
	e.Must(err)
	broker, released := provider.Broker(slog.New(slog.DiscardHandler)).Handler, make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			select {
			case <-released:
			case <-e.T.Context().Done():
			}
		}
		broker.ServeHTTP(w, r)
	}))
	e.T.Cleanup(func() {
		server.Close()
		e.Must(provider.Close())
	})
	e.Broker.Object.Spec.URL = server.URL
	e.Broker.Login.Data = e.Secret("", "username", nats.BrokerUsername, "password", nats.BrokerPassword).Data
	register(e)
	return func() { close(released) }
}

func connects(uri string) error {
	conn, err := natsclient.Connect(uri, natsclient.Timeout(harness.Timeout))
	if err == nil {
		conn.Close()
	}
	return err
}

func TestATenantOrdersBindsRotatesAndDeletesNATS(t *testing.T) {
	e := harness.Unregistered(t)
	release := registerNATS(e)
	grant(e, "alice", "edit")
	b := start(e, "--as", "alice").browse()

	b.click(".card", "NATS")
	b.see(".plan", "5 USD")
	b.see(".plan", "128 MiB of disk")
	b.click("[data-plan=medium]", "Order")
	b.fill("#name", "events")
	b.fill(parameter("/maxStreams"), "11")
	b.click("#submit", "Place order")
	b.see(faultOf("/maxStreams"), "at most 10")
	b.fill(parameter("/maxStreams"), "7")
	b.click("#submit", "Place order")

	b.see("#state .working", "")
	stayed := b.stay()
	release()
	b.see("#state", "Ready")
	b.see(".timeline", "Provisioned")
	stayed()
	instance := &v1.ServiceInstance{ObjectMeta: e.Meta("events")}
	if e.Get(instance); instance.Spec.Plan != "medium" || string(instance.Spec.Parameters.Raw) != `{"maxStreams":7}` {
		t.Errorf("ordered plan %q with %s", instance.Spec.Plan, instance.Spec.Parameters.Raw)
	}

	b.click("#bind", "Bind")
	b.click("#submit", "Create binding")
	b.see(".node.secret .badge", "Ready")
	binding := e.Binding("events", "events")
	e.WaitReady(binding)
	first := e.Credentials(binding)
	e.MarkSecret(first["password"])
	onPage := func() bool {
		return strings.Contains(b.eval("document.documentElement.outerHTML"), first["password"])
	}
	reveal := func() string {
		b.click(".node.secret button", "Credentials")
		b.see("dialog .mask", "•")
		if strings.Contains(b.eval("document.body.innerText"), "nats://") {
			t.Error("the values show before they are asked for")
		}
		b.click("#reveal", "")
		b.see("dialog", "nats://")
		uri := b.eval(`document.querySelector("[data-key=uri]").innerText`)
		b.do(chromedp.KeyEvent(kb.Escape))
		b.until(`!document.querySelector("dialog").firstChild`)
		return uri
	}
	if onPage() {
		t.Error("the password is on the page before it is asked for")
	}
	e.Must(connects(reveal()))
	if onPage() {
		t.Error("the password stays on the page after its dialog has closed")
	}

	b.click(".node.binding a", "Rotate")
	b.click("#submit", "Rotate")
	e.Eventually("new credentials", func() bool { return e.Credentials(binding)["password"] != first["password"] })
	b.see(".node.binding .badge", "Ready")
	second := reveal()
	if e.Must(connects(second)); second == first["uri"] {
		t.Error("the console shows the old credentials")
	}

	b.click("#delete", "Delete")
	b.see(".confirm", "with all its data")
	b.see(".confirm", "revokes the credentials")
	b.fill("#name", "event")
	b.until(`document.querySelector("#submit").disabled`)
	b.fill("#name", "events")
	b.click("#submit", "Delete instance and 1 binding")
	b.see("#none", "No instances yet")
	e.WaitGone(binding, instance)
	if err := connects(second); !errors.Is(err, natsclient.ErrAuthorization) {
		t.Errorf("connecting after the deletion: %v", err)
	}
}

func TestAnInstanceIsRetriedUpgradedAndMovedToAnotherPlan(t *testing.T) {
	e := harness.Unregistered(t)
	service := e.Broker.Service
	service.Plans[0].MaintenanceInfo.Version = "1.0.0"
	e.Broker.SetCatalog(service)
	register(e)
	refusal := e.Broker.Every(fb.Provision).Reply(http.StatusBadRequest, `{"description":"the region is full"}`)
	b := start(e).browse()
	b.open("/instances")
	b.see("#none", "No instances yet")
	stayed := b.stay()
	db := e.Instance("db")
	e.Create(db)
	b.see("#list tr", "the region is full")
	stayed()

	b.click("#list a", "db")
	b.see("#progress.stalled", "the region is full")
	b.click("#progress button", "Retry now")
	e.WaitFor(db, "the request", func() bool { return db.Annotations[v1.RetryAnnotation] != "" })
	work := e.Broker.Next(fb.Provision).Async(fb.Async{Held: true, Progress: "copying disks"})
	refusal.Clear()
	b.click("#progress button", "Retry now")
	b.see("#progress.working", "opying disks")
	work.Release()
	b.see("#state", "Ready")
	b.until(`document.querySelector("#dashboard").href.startsWith("https://dashboard.invalid/")`)

	service.Plans[0].MaintenanceInfo = fb.MaintenanceInfo{Version: "1.1.0", Description: "Mends a leak"}
	e.Publish(e.Broker, service)
	b.see("#upgrade", "Upgrade")
	b.look("upgradable")
	b.click("#upgrade", "Upgrade")
	b.see(".confirm", "Mends a leak")
	b.look("upgrade")
	b.click("#submit", "Upgrade")
	b.see(".facts", "1.1.0")

	// The new plan lacks the version that the upgrade asked for.
	b.click("#change", "Change")
	b.click(".options a", fb.LargePlan)
	b.see(".options [aria-current]", fb.LargePlan)
	b.click("#submit", "Apply")
	b.see(".node.self", fb.LargePlan)
	e.WaitReady(db)
	if got := e.Broker.LiveInstances()[0].PlanID; got != service.Plans[1].ID {
		t.Errorf("the broker has plan %s", got)
	}
}

func TestTheKeyboardAloneFindsAndOrdersAService(t *testing.T) {
	e := harness.Unregistered(t)
	queue, cache, search := fb.NewService("queue", "small"), fb.NewService("cache", "small"), fb.NewService("search", "small")
	queue.Tags, cache.Tags = []string{"Messaging", "fast"}, []string{"fast"}
	e.Broker.SetCatalog(queue, cache, search)
	register(e)
	b := start(e).browse()
	press := func(selector string) {
		b.until("document.querySelector(%s)", selector)
		for tabs := 0; b.eval("document.activeElement.matches(%s)", selector) != "true"; tabs++ {
			if tabs == 40 {
				t.Fatalf("the Tab key does not reach %s", selector)
			}
			b.do(chromedp.KeyEvent(kb.Tab))
		}
	}
	cards := func(want string) {
		b.until(`[...document.querySelectorAll(".card h2")].map((e) => e.innerText).join() === %s`, want)
	}
	cards("cache,queue,search")
	press(`.chip[href$="tag=fast"]`)
	b.do(chromedp.KeyEvent(kb.Enter))
	cards("cache,queue")
	// KeyEvent would type the character even though the page takes the key for itself.
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	e.Must(err)
	b.do(chromedp.KeyEvent("messag"))
	cards("queue")
	for _, selector := range []string{".card", "[data-plan]"} {
		press(selector)
		b.do(chromedp.KeyEvent(kb.Enter))
	}
	press("#name")
	b.do(chromedp.KeyEvent("jobs" + kb.Enter))
	b.see("#state", "Ready")
	e.WaitReady(&v1.ServiceInstance{ObjectMeta: e.Meta("jobs")})
}

func TestADeletionNeedsTheNameAndAnInstanceThatIsAsItWasShown(t *testing.T) {
	e := harness.Unregistered(t)
	register(e)
	db := e.Instance("db")
	db.Spec.DeletionPolicy = v1.DeletionPolicyRetain
	e.Create(db)
	e.WaitReady(db)
	user := start(e).enter()

	asked := user.get("/instances/db/delete").want(http.StatusOK, "leaves its")
	asked.submit("name", "").want(http.StatusOK, "That is not its name")
	e.Edit(db, func() { db.Spec.DeletionPolicy = v1.DeletionPolicyDelete })
	asked = asked.submit("name", "db").want(http.StatusOK, "nothing was done", "with all its data")
	binding := e.Bind("late", "db")
	asked = asked.submit("name", "db").want(http.StatusOK, "nothing was done", "binding "+e.Namespace+"/late")
	e.Edit(db, func() { db.Spec.DeletionProtection = true })
	if refused := asked.submit("name", "db"); refused.status == http.StatusOK || !strings.Contains(refused.source, "deletionProtection") {
		t.Errorf("deleting a protected instance gave %d: %s", refused.status, textOf(refused.root))
	}
	e.Get(db)
	if e.Get(binding); db.DeletionTimestamp != nil || binding.DeletionTimestamp != nil {
		t.Fatal("something was deleted")
	}

	user.get("/bindings/late/delete").submit("name", "late").want(http.StatusOK, "Deletion requested")
	e.WaitGone(binding)
	e.Edit(db, func() { db.Spec.DeletionProtection, db.Spec.DeletionPolicy = false, v1.DeletionPolicyRetain })
	user.get("/instances/db/delete").submit("name", "db").want(http.StatusOK, "Deletion requested")
	e.WaitGone(db)
	user.get("/brokers").want(http.StatusOK, "Receipts", e.Broker.LiveInstances()[0].ID)
}

func TestTheBrokersPageShowsWarningsAndFailuresAndRefreshes(t *testing.T) {
	e := harness.Unregistered(t)
	flawed := fb.NewService("flawed", "small")
	flawed.Plans = append(flawed.Plans, fb.Plan{Name: "without-id"})
	e.Broker.SetCatalog(flawed)
	register(e)
	user := start(e).enter()
	brokers := user.get("/brokers").want(http.StatusOK, e.Broker.Object.Status.Catalog.Warnings[0])

	e.Broker.Every(fb.Catalog).Reply(http.StatusInternalServerError, `{"description":"out of rope"}`)
	user.send(user.at("/brokers/"+harness.GlobalNamespace+"/"+e.Broker.Object.Name+"/refresh"), brokers.form()).want(http.StatusOK)
	e.WaitReason(e.Broker.Object, condition.BrokerError)
	user.get("/brokers").want(http.StatusOK, "out of rope", "Last refreshfailed")
}
