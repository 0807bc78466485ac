package e2e

import (
	"net/http"
	"strings"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const proxyPage = "<html><head><title>No such site</title></head><body><hr><center>nginx</center></body></html>"

func TestAProxysGonePageEndsNoDeletion(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	proxy := e.Broker.Every(fb.Deprovision).Reply(http.StatusGone, proxyPage)
	e.Delete(db)
	e.WaitStalled(db, condition.BrokerRefused, "410", "HTML page", "proves nothing", "proxy")
	if n := len(e.Broker.LiveInstances()); n != 1 {
		t.Fatalf("the broker has %d instances, want 1", n)
	}

	proxy.Clear()
	e.Retry(db)
	e.WaitGone(db)
	wantAtBroker(e)
}

func TestAProxysGonePageToAPollEndsNoDeletion(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	work := e.Broker.Every(fb.Deprovision).Async(fb.Async{Held: true})
	proxy := e.Broker.Every(fb.PollInstance).Reply(http.StatusGone, proxyPage)
	e.Delete(db)
	e.WaitReconciling(db, condition.BrokerError, "410", "proves nothing")

	proxy.Clear()
	work.Release()
	e.WaitGone(db)
	wantAtBroker(e)
}

// fetchFourTimes ends each wait for the next fetch, until there have been four or a new bind. Three of
// the broker's own 404s would count as proof, and the fourth fetch shows that the third was weighed.
func fetchFourTimes(e *harness.Env, app *v1.ServiceBinding, proxy *fb.Script) {
	e.T.Helper()
	for proxy.Hits() < 4 && e.Broker.Count(fb.Bind) == 1 {
		e.Retry(app)
		e.WaitFor(app, "the retry to be acted on", func() bool {
			return strings.Contains(app.Status.Record, record.Digest(app.Annotations[v1.RetryAnnotation]))
		})
	}
}

func TestAProxysNotFoundPageReplacesNoCredentials(t *testing.T) {
	e := harness.New(t)
	saved := savePairAndLoseIt(e)
	proxy := e.Broker.Every(fb.FetchBinding).Reply(http.StatusNotFound, proxyPage)
	e.Create(saved.secrets...)
	e.Create(saved.db, saved.app)
	fetchFourTimes(e, saved.app, proxy)
	e.Get(saved.app)
	if ready := harness.Condition(saved.app, "Ready"); ready.Status != "True" || e.Broker.Count(fb.Bind) > 1 {
		t.Fatalf("the binding was taken for lost after %d binds: %s", e.Broker.Count(fb.Bind), saved.app.Status.Conditions[0].Message)
	}

	proxy.Clear()
	e.Retry(saved.app)
	wantReattached(e, saved, condition.Provisioned, condition.Bound)
}

func TestAProxysNotFoundPageReplacesNoCredentialsWhoseCopyIsLost(t *testing.T) {
	e := harness.New(t)
	saved := savePairAndLoseIt(e)
	proxy := e.Broker.Every(fb.FetchBinding).Reply(http.StatusNotFound, proxyPage)
	e.Create(saved.db, saved.app)
	fetchFourTimes(e, saved.app, proxy)
	proxy.Clear()
	e.Retry(saved.app)
	wantReattached(e, saved, condition.Provisioned, condition.Bound)
}
