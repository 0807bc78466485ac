package console

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestTheAddressLetsOneBrowserIn(t *testing.T) {
	e := harness.Unregistered(t)
	c := start(e)
	stranger := c.stranger()
	for _, address := range []string{c.origin, c.at("/instances"), c.base + "/?token=", c.base + "/?token=guess", strings.Replace(c.address, c.base, c.origin, 1)} {
		locked := stranger.send(address, nil).want(http.StatusUnauthorized)
		if strings.Contains(locked.source, strings.TrimPrefix(c.base, c.origin)) || strings.Contains(locked.source, e.Namespace) {
			t.Errorf("%s tells a stranger the console's path or namespace", address)
		}
	}
	stranger.send(c.at("/instances"), nil, "Cookie", "chandler-console=").want(http.StatusUnauthorized)

	first := c.stranger()
	first.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	entered := first.send(c.address, nil).want(http.StatusSeeOther)
	cookie, err := http.ParseSetCookie(entered.header.Get("Set-Cookie"))
	e.Must(err)
	if !cookie.HttpOnly || c.origin+cookie.Path != c.base+"/" || strings.Contains(entered.header.Get("Location"), "token") {
		t.Errorf("entering gave %v", entered.header)
	}

	for range 2 {
		stranger.send(c.address, nil).want(http.StatusUnauthorized, "no longer works")
	}
	var printed []string
	e.Eventually("a second address", func() bool {
		printed = printedAddress.FindAllString(c.output.String(), -1)
		return len(printed) == 2
	})
	stranger.send(strings.TrimSpace(printed[1]), nil).want(http.StatusOK, "Marketplace")
	first.get("/instances").want(http.StatusOK)
}

func TestOnlyTheConsolesOwnPagesAreAnswered(t *testing.T) {
	e := harness.Unregistered(t)
	register(e)
	db := e.Provision("db")
	binding := e.Bind("db", "db")
	user := start(e).enter()
	port := user.origin[strings.LastIndex(user.origin, ":"):]
	form := user.get("/instances/db/delete").form("name", "db")

	// Only the headers name other hosts: each request goes to the console.
	for _, host := range []string{"rebound.example" + port, "127.0.0.1.example" + port, "localhost.example"} {
		user.send(user.at("/instances"), nil, "Host", host).want(http.StatusMisdirectedRequest)
	}
	for _, origin := range []string{"https://elsewhere.example", "null", "http://127.0.0.1:1", user.origin + "0"} {
		user.send(user.at("/instances"), nil, "Origin", origin).want(http.StatusForbidden, "other sites")
		user.send(user.at("/instances/db/delete"), form, "Origin", origin).want(http.StatusForbidden, "other sites")
	}
	forged := url.Values{"name": form["name"], "version": form["version"]}
	for _, path := range []string{
		formOf(e, fb.SmallPlan), "/instances/db/delete", "/instances/db/change", "/instances/db/bind", "/instances/db/upgrade", "/instances/db/retry",
		"/bindings/db/delete", "/bindings/db/rotate", "/bindings/db/retry", "/bindings/db/credentials",
		"/brokers/" + harness.GlobalNamespace + "/" + e.Broker.Object.Name + "/refresh",
	} {
		for _, token := range [][]string{nil, {"guess"}} {
			forged["csrf"] = token
			user.send(user.at(path), forged, "Origin", user.origin).want(http.StatusForbidden, "not one of this console's")
		}
		user.stranger().send(user.at(path), form).want(http.StatusUnauthorized)
		if linked := user.get(path + "?" + form.Encode()); strings.Contains(linked.source, fb.PasswordPrefix) {
			t.Errorf("a link to %s shows credentials", path)
		}
	}
	e.WaitReady(db, binding, e.Broker.Object)
	for _, requests := range []map[string]string{db.Annotations, binding.Annotations, e.Broker.Object.Annotations} {
		if requests[v1.RetryAnnotation]+requests[v1.RotateAnnotation] != "" {
			t.Errorf("a request got through: %v", requests)
		}
	}
	if db.Generation != 1 || binding.Generation != 1 {
		t.Error("a change or a deletion got through")
	}

	user.get(formOf(e, fb.SmallPlan)).submit("json", strings.Repeat("x", 1<<20)).want(http.StatusBadRequest, "1 MiB")
	user.stranger().send(user.origin+"/static/../templates/order.html", nil).want(http.StatusNotFound)
	shown := user.send(user.at("/bindings/db/credentials"), form, "Origin", user.origin).want(http.StatusOK, fb.PasswordPrefix)
	policy := shown.header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || shown.header.Get("Cache-Control") != "no-store" {
		t.Errorf("the headers are %v", shown.header)
	}
}

func TestTheCommandListensOnLoopbackOnlyAndOpensTheBrowser(t *testing.T) {
	e := harness.Unregistered(t)
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "8080", ""} {
		e.Chandler("console", "--open=false", "--listen", address).Fails("only a loopback address", "ssh -L")
	}
	folder, listen := t.TempDir(), harness.Address(t)
	for _, opener := range []string{"xdg-open", "open"} {
		e.Must(os.WriteFile(filepath.Join(folder, opener), []byte("#!/bin/sh\nprintf %s \"$1\" >\"$OPENED\"\n"), 0o700))
	}
	opened := filepath.Join(folder, "opened")
	c := startWith(e, []string{"PATH=" + folder, "OPENED=" + opened}, "--open", "--listen", listen)
	e.Eventually("the browser", func() bool {
		address, _ := os.ReadFile(opened)
		return string(address) == c.address
	})
	if c.origin != "http://"+listen {
		t.Errorf("it listens on %s, want %s", c.origin, listen)
	}
	e.Chandler("console", "--open=false", "--listen", listen).Fails("in use", "--listen")
}

func TestABrokersMarkupStaysText(t *testing.T) {
	e := harness.Unregistered(t)
	// markup would leave an attribute, a textarea or a title, and add an element.
	markup := func(field string) string { return `"'></textarea></title><mark>` + field + `</mark>` }
	quoted := func(field string) []byte {
		literal, _ := json.Marshal(markup(field))
		return literal
	}
	schema := fmt.Sprintf(`{"properties":{%s:{"type":"string","title":%s,"description":%s,"default":%s,"pattern":%s},
		"choice":{"enum":[%s]},"choices":{"type":"array","items":{"enum":[%s]}},"free":{"type":"object","default":{"k":%s}}},"required":["free"]}`,
		quoted("key"), quoted("title"), quoted("help"), quoted("default"), quoted("pattern"), quoted("choice"), quoted("choices"), quoted("json"))
	icon := base64.StdEncoding.EncodeToString([]byte(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1"/></svg>`))
	service := fb.Service{
		ID: markup("id"), Name: markup("class"), Description: markup("description"), Tags: []string{markup("tag")}, Bindable: true,
		Metadata: fmt.Appendf(nil, `{"displayName":%s,"longDescription":%s,"providerDisplayName":%s,"imageUrl":"https://icons.invalid/a.png",
			"documentationUrl":"javascript:void(0)","supportUrl":"https://support.invalid/?q=\"><mark>"}`, quoted("display"), quoted("long"), quoted("provider")),
		Plans: []fb.Plan{{
			ID: markup("planid"), Name: markup("plan"), Description: markup("about"), Schemas: fb.Schemas(schema, "", schema),
			Metadata: fmt.Appendf(nil, `{"displayName":%s,"bullets":[%s],"costs":[{"amount":{%s:5},"unit":%s}]}`, quoted("plantitle"), quoted("bullet"), quoted("CURRENCY"), quoted("unit")),
		}, {Name: markup("warning")}},
	}
	pictured := fb.NewService("pictured", "one")
	pictured.Metadata = []byte(`{"imageUrl":"data:image/svg+xml;base64,` + icon + `","documentationUrl":"data:text/html,x","supportUrl":"//support.invalid"}`)
	e.Broker.SetCatalog(service, pictured)
	e.Broker.OnBind(func(b *fb.Binding) { b.Credentials = fmt.Appendf(nil, `{"login":%s}`, quoted("credential")) })
	register(e)
	b := start(e).browse()
	shows := func(fields ...string) {
		t.Helper()
		for _, field := range fields {
			b.until(`[document.body.textContent, ...[...document.querySelectorAll("[placeholder]")].map((e) => e.placeholder)].join().toLowerCase().includes(%s)`, markup(field))
		}
		if n := b.eval(`document.querySelectorAll("mark").length`); n != "0" {
			t.Errorf("%s elements came from the broker", n)
		}
		if links := b.eval(`[...document.links].filter((a) => !/^(https?:\/\/|\/\w|#)/.test(a.getAttribute("href")))`); links != "" {
			t.Errorf("these became links: %s", links)
		}
	}

	shows("display", "provider", "description", "tag", "currency")
	b.until(`document.querySelectorAll(".card img").length === 1 && document.querySelector(".card img").naturalWidth`)
	b.click(".card", "pictured")
	b.see(".plan", "one")
	shows()
	b.open("/marketplace")
	b.click(".chip", "mark")
	b.until(`document.querySelectorAll(".card").length === 1`)
	b.click(".card", "display")
	shows("display", "class", "long", "plantitle", "about", "bullet", "unit")
	b.until(`[...document.querySelectorAll("[target]")].map((a) => a.host).join() === "support.invalid"`)
	b.click("[data-plan]", "")
	shows("key", "title", "help", "default", "pattern", "choice", "choices")
	b.fill("#name", "db")
	b.choose(parameter("/choice"), markup("choice"))
	b.click("#copy-yaml", "")
	b.see("#yaml", "<mark>choice")
	shows()
	work := e.Broker.Next(fb.Provision).Async(fb.Async{Held: true, Progress: markup("progress")})
	b.click("#submit", "")
	shows("progress", "class", "plan")
	work.Release()
	b.see("#state", "Ready")
	b.click("#bind", "")
	shows("key", "help")
	b.click("#submit", "")
	b.click(".node.secret button", "Credentials")
	shows("credential")
	for path, field := range map[string]string{"/instances": "class", "/instances/db/change": "choice", "/instances/db/delete": "class", "/brokers": "warning"} {
		b.open(path)
		if field == "warning" { // A warning quotes the name.
			b.until(`document.body.textContent.includes("<mark>warning")`)
			shows()
		} else {
			shows(field)
		}
	}

	// Were markup ever to get through, the policy would keep it from running.
	b.excuse("Content Security Policy")
	b.eval(`document.body.append(Object.assign(document.createElement("script"), {textContent: "window.ran = true"}))`)
	if b.eval("window.ran") != "undefined" {
		t.Error("an inline script ran")
	}
}
