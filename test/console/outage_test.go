package console

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestTheBrokersPageSaysThatCallsFail(t *testing.T) {
	e := harness.Unregistered(t)
	register(e)
	e.Broker.Every(fb.Provision).Reply(http.StatusServiceUnavailable, `{"description":"the <b>server</b> is down"}`)
	e.Create(e.Instance("db"))
	e.WaitReconciling(e.Broker.Object, condition.CallsFailing)

	var shown string
	for _, article := range start(e).enter().get("/brokers").want(http.StatusOK).all("article") {
		if id, _ := attribute(article, "id"); id == "broker-"+harness.GlobalNamespace+"/"+e.Broker.Object.Name {
			shown = textOf(article)
		}
	}
	for _, text := range []string{"Calls failing", "the <b>server</b> is down", "succeeded"} {
		if !strings.Contains(shown, text) {
			t.Errorf("want %q in %q", text, shown)
		}
	}
}
