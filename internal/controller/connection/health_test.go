package connection

import (
	"net/http"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/osb"
)

var (
	someBroker     = types.NamespacedName{Name: "one"}
	errUnreachable = &osb.Error{Kind: osb.Unreachable}
	errServerDown  = &osb.Error{Kind: osb.Failed, Status: http.StatusServiceUnavailable}
)

func TestWhichCallsMakeAnOutage(t *testing.T) {
	timeout, failed, refused := &osb.Error{Kind: osb.Unknown}, &osb.Error{Kind: osb.Failed}, &osb.Error{Kind: osb.Refused}
	for name, row := range map[string]struct {
		calls []*osb.Error
		want  bool
	}{
		"two failures":               {[]*osb.Error{errUnreachable, errUnreachable}, false},
		"three failures":             {[]*osb.Error{errUnreachable, timeout, errServerDown}, true},
		"a success between failures": {[]*osb.Error{timeout, timeout, nil, timeout}, false},
		"errors about requests":      {[]*osb.Error{failed, failed, failed, refused, refused, refused}, false},
		"a 500 during an outage":     {[]*osb.Error{timeout, timeout, timeout, failed}, true},
		"a refusal after an outage":  {[]*osb.Error{timeout, timeout, timeout, refused}, false},
	} {
		health, now := CallHealth{brokers: map[types.NamespacedName]*callHealth{}}, time.Now()
		for _, err := range row.calls {
			health.observe(someBroker, err, now)
		}
		if _, got := health.Outage(someBroker, now); got != row.want {
			t.Errorf("%s: outage is %v", name, got)
		}
	}
}

func TestABrokerThatFailsOffAndOnRarelyChangesItsStatus(t *testing.T) {
	health, start, changes := CallHealth{brokers: map[types.NamespacedName]*callHealth{}}, time.Now(), 0
	for i := range 6000 {
		if err := []*osb.Error{errServerDown, errServerDown, errServerDown, nil}[i%4]; health.observe(someBroker, err, start.Add(time.Duration(i)*10*time.Millisecond)) {
			changes++
		}
	}
	if changes != 4 {
		t.Errorf("%d changes in a minute, want two outages", changes)
	}
}

func TestAnOutageEndsWithoutACall(t *testing.T) {
	for _, cause := range []*osb.Error{errUnreachable, errServerDown} {
		health, now := CallHealth{brokers: map[types.NamespacedName]*callHealth{}}, time.Now()
		for range failuresUntilOutage {
			health.observe(someBroker, cause, now)
		}
		health.CatalogFetched(someBroker)
		if _, lasts := health.Outage(someBroker, now); lasts != (cause == errServerDown) {
			t.Errorf("%v: after a fetch of the catalog, outage is %v", cause, lasts)
		}
		if _, lasts := health.Outage(someBroker, now.Add(outageMemory)); lasts {
			t.Errorf("%v: the outage is never forgotten", cause)
		}
	}
}
