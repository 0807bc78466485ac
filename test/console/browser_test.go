package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/chandler-catalog/chandler/test/harness"
)

// One browser runs for as long as any test uses it.
var chromium struct {
	sync.Mutex
	users int
	ctx   context.Context
	stop  func()
}

func useBrowser(t testing.TB) context.Context {
	t.Helper()
	path, err := exec.CommandContext(t.Context(), harness.ProjectFile("hack/chromium.sh")).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 3 && os.Getenv("CHANDLER_REQUIRE_ALL") != "1" {
		t.Skipf("%s", path)
	} else if err != nil {
		t.Fatalf("%v: %s", err, path)
	}
	chromium.Lock()
	defer chromium.Unlock()
	if chromium.users == 0 {
		allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(strings.TrimSpace(string(path))), chromedp.StartTimeout(2*harness.Timeout), chromedp.DisableGPU,
			chromedp.Flag("hide-scrollbars", true),
			// It reaches nothing but loopback.
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
			chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))...)
		ctx, cancel := chromedp.NewContext(allocator)
		chromium.ctx, chromium.stop = ctx, func() { cancel(); stop() }
		if err := chromedp.Do(ctx); err != nil {
			chromium.stop()
			t.Fatalf("starting %s: %v", path, err)
		}
	}
	chromium.users++
	t.Cleanup(func() {
		chromium.Lock()
		defer chromium.Unlock()
		if chromium.users--; chromium.users == 0 {
			chromium.stop()
		}
	})
	return chromium.ctx
}

// A tab is a browser of the test's own, with the console open. The test fails if it logs an error
// or a warning that was not excused, or asks for anything from elsewhere.
type tab struct {
	*console
	ctx context.Context

	mu              sync.Mutex
	faults, excused []string
}

func (c *console) browse() *tab {
	t := c.e.T
	t.Helper()
	ctx, cancel := chromedp.NewContext(useBrowser(t), chromedp.WithNewBrowserContext())
	b := &tab{console: c, ctx: ctx}
	t.Cleanup(func() {
		if t.Failed() {
			shown, _ := evaluate[string](b, `location.href + "\n" + document.body.innerText`)
			t.Logf("the browser shows %s", shown)
		}
		cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, fault := range b.faults {
			if !slices.ContainsFunc(b.excused, func(text string) bool { return strings.Contains(fault, text) }) {
				t.Errorf("the browser: %s", fault)
			}
		}
	})
	fault := func(text string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.faults = append(b.faults, text)
	}
	c.e.Must(chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			if url := sent.Request.URL; !strings.HasPrefix(url, c.origin+"/") && !strings.HasPrefix(url, "data:") {
				fault("asked for " + url)
			}
		}
	}))
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Type != chromedp.ConsoleDebug && m.Type != chromedp.ConsoleInfo {
				fault(m.String() + " at " + m.URL)
			}
		}
	}()
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	c.e.Must(err)
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(c.address))
	return b
}

// excuse lets the browser log messages that hold a text.
func (b *tab) excuse(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.excused = append(b.excused, text)
}

func run[T any](b *tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, harness.Timeout)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.e.T.Helper()
	_, err := run(b, chromedp.Steps(steps...))
	b.e.Must(err)
}

// evaluate runs an expression, in which each %s stands for a text as a string literal.
func evaluate[T any](b *tab, expression string, texts ...string) (T, error) {
	for _, text := range texts {
		literal, _ := json.Marshal(text)
		expression = strings.Replace(expression, "%s", string(literal), 1)
	}
	return run(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise, func(p *runtime.EvaluateParams) { p.UserGesture = new(true) }))
}

func (b *tab) eval(expression string, texts ...string) string {
	b.e.T.Helper()
	result, err := evaluate[string](b, "Promise.resolve("+expression+").then(String)", texts...)
	b.e.Must(err)
	return result
}

// until waits for an expression to be true on a page that has loaded and is sending no form.
// An error means that the page is not the one that it is waited for on.
func (b *tab) until(expression string, texts ...string) {
	b.e.T.Helper()
	b.e.Eventually(fmt.Sprintf("%s with %q", expression, texts), func() bool {
		holds, _ := evaluate[bool](b, `document.readyState === "complete" && !document.querySelector("form[aria-busy]") && !!(`+expression+")", texts...)
		return holds
	})
}

func (b *tab) open(path string) {
	b.e.T.Helper()
	b.do(chromedp.Navigate(b.at(path)))
}

// see waits until something that a selector matches shows a text.
func (b *tab) see(selector, text string) {
	b.e.T.Helper()
	b.until(`[...document.querySelectorAll(%s)].some((e) => e.checkVisibility() && e.innerText.includes(%s))`, selector, text)
}

// click waits for a link, a button or a box that shows a text and can be used, and clicks it.
func (b *tab) click(selector, text string) {
	b.e.T.Helper()
	const find = `[...document.querySelectorAll(%s)].find((e) => e.checkVisibility() && !e.disabled && e.innerText.includes(%s))`
	b.until("!"+find+".click()", selector, text) // It throws while there is nothing to click.
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.e.T.Helper()
	b.until(`((e) => (e.focus(), e.select(), document.activeElement === e))(document.querySelector(%s))`, selector)
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	b.e.Must(err)
}

// choose picks the option that shows a text.
func (b *tab) choose(selector, text string) {
	b.e.T.Helper()
	b.until(`[...document.querySelector(%s).options].find((o) => o.text === %s).selected = true`, selector, text)
}

// parameter selects the control of a parameter.
func parameter(pointer string) string { return `[name="p` + pointer + `"]` }

// faultOf selects the errors beside a parameter.
func faultOf(pointer string) string {
	return ".field:not(.group):has(" + parameter(pointer) + ") .error"
}

// stay marks the page, and returns a check that it was not loaded again.
func (b *tab) stay() (check func()) {
	b.e.T.Helper()
	b.until("window.stayed = true")
	return func() {
		b.e.T.Helper()
		if b.eval("window.stayed") != "true" {
			b.e.T.Error("the page was loaded again")
		}
	}
}
