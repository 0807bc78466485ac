package console

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

var screenshots = flag.String("screenshots", "", "A folder for a picture of each page, in both themes and at two widths")

// look checks that the page fits a small phone, and that all that can be used has a name.
func (b *tab) look(name string) {
	b.e.T.Helper()
	b.until("true")
	for _, width := range []int64{360, 1280} {
		b.do(chromedp.EmulateViewport(width, 800))
		if wide := b.eval("document.documentElement.scrollWidth > document.documentElement.clientWidth"); wide != "false" {
			b.e.T.Errorf("page %s is wider than %d pixels", name, width)
		}
		if *screenshots != "" {
			b.shoot(fmt.Sprintf("%s-%d", name, width))
		}
	}
	if nameless := b.eval(`[...document.querySelectorAll("a, button, select, textarea, input:not([type=hidden])")]
		.filter((e) => !(e.ariaLabel || e.labels?.length || e.matches("a, button") && e.textContent.trim())).map((e) => e.outerHTML)`); nameless != "" {
		b.e.T.Errorf("page %s has controls with no name: %s", name, nameless)
	}
}

func (b *tab) shoot(name string) {
	b.e.T.Helper()
	for _, theme := range []string{"dark", "light"} {
		b.prefer(theme)
		b.until(`!document.getAnimations().some((a) => a instanceof CSSTransition)`)
		picture, err := run(b, chromedp.FullScreenshot(100))
		b.e.Must(err)
		b.e.Must(os.WriteFile(filepath.Join(*screenshots, name+"-"+theme+".png"), picture, 0o600))
	}
}

// prefer sets the system's theme.
func (b *tab) prefer(theme string) {
	b.e.T.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
	})
	b.e.Must(err)
}

func TestEveryPageFitsAPhoneAndNamesItsControls(t *testing.T) {
	e := harness.Unregistered(t)
	if *screenshots != "" {
		e.Namespace, e.Broker.Object.Name = "shop", "platform"
		e.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}})
	}
	e.Broker.Object.Spec.Offers = []v1.Offer{{Classes: []string{"postgresql"}, DefaultPlan: "standard", OfferTerms: v1.OfferTerms{MaxInstances: new(int32(5))}}}
	stock(e)
	order := func(name, class, plan string) *v1.ServiceInstance {
		return &v1.ServiceInstance{ObjectMeta: e.Meta(name), Spec: v1.ServiceInstanceSpec{Class: class, Plan: plan}}
	}
	e.Broker.Every(fb.Provision).Named("products").Async(fb.Async{Held: true, Progress: "starting node 2 of 3"})
	e.Broker.Every(fb.Provision).Named("sessions").Reply(http.StatusBadRequest, `{"description":"the region has no room for another node"}`)
	orders, long, retained := order("orders", "postgresql", "standard"), order("invoices-of-the-second-half-of-the-year-kept-for-the-auditors", "bucket", ""), order("exports", "bucket", "")
	orders.Spec.Parameters = harness.JSON(`{"region":"eu-west","storageGB":50}`)
	orders.Spec.ParametersFrom = []v1.ParameterSource{{SecretKeyRef: harness.Key("orders-admin", "password"), Path: "/admin/password"}}
	retained.Spec.DeletionPolicy = v1.DeletionPolicyRetain
	e.Create(e.Secret("orders-admin", "password", harness.SecretPrefix+"pw"), orders, long, retained, order("products", "search", ""), order("sessions", "cache", "4gb"))
	e.WaitReady(orders, long, retained)
	e.Remove(retained)
	e.Bind("checkout", "orders")
	e.Bind("reports", "orders")

	b := start(e).browse()
	form := formOf(e, "standard")
	for _, p := range []struct{ name, path, shows string }{
		{"marketplace", "/marketplace", "PostgreSQL"},
		{"no-match", "/marketplace?q=rope", "No service matches"},
		{"class", path.Dir(form), "4 of 5 left"},
		{"many-plans", path.Dir(formOf(e, "4gb")), "Sized on request"},
		{"instances", "/instances", "no room"},
		{"instance", "/instances/orders", "reports"},
		{"working", "/instances/products", "node 2 of 3"},
		{"stalled", "/instances/sessions", "no room"},
		{"long-name", "/instances/" + long.Name, "No bindings"},
		{"change", "/instances/orders/change", "In effect"},
		{"bind", "/instances/orders/bind", "Create binding"},
		{"rotate", "/bindings/reports/rotate", "overlap"},
		{"delete", "/instances/orders/delete", "2 bindings"},
		{"brokers", "/brokers", "exports"},
		{"namespaces", "/namespaces", e.Namespace},
		{"order", form, "Administrator"},
	} {
		b.open(p.path)
		b.see("main", p.shows)
		b.look(p.name)
	}
	b.fill(parameter("/storageGB"), "5")
	b.click("#submit", "")
	b.see(".error", "required")
	b.look("faults")
	b.open(formOf(e, "dev"))
	b.fill("#name", "trial")
	b.click("#copy-yaml", "")
	b.see("#yaml", "ServiceInstance")
	b.look("yaml")
	b.open("/instances/orders")
	b.click(".node.secret button", "Credentials")
	b.click("#reveal", "")
	b.look("credentials")

	const dark = `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`
	b.prefer("dark")
	b.until(dark)
	b.click("#theme", "")
	b.open("/instances")
	b.until("!(" + dark + ")")
}
