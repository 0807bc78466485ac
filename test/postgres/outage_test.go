package postgres

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/osb"
)

func TestACallThatCannotStartSaysWhy(t *testing.T) {
	r := newServer(t)
	r.provider = r.start(plans)
	wantUnavailable := func(says string) {
		t.Helper()
		_, err := r.tryProvision("db", "small", "")
		r.wantKind(err, osb.Failed, says)
		if failure, _ := errors.AsType[*osb.Error](err); failure.Status != http.StatusServiceUnavailable {
			t.Errorf("got %v, want a 503", err)
		}
	}
	r.super("postgres").must("ALTER ROLE " + r.admin + " PASSWORD 'changed'")
	r.Stop(t)
	// The first call finds a dead connection in the pool, and the second finds none.
	wantUnavailable("server is down")
	wantUnavailable("server is down")
	r.Start(t)
	wantUnavailable("refuses the broker's login")
	r.super("postgres").must("ALTER ROLE " + r.admin + " PASSWORD '" + adminPassword + "'")
	r.wantNothingLeft()
	r.provision("db")
}

func TestAServerThatIsShuttingDownIsAnOutageAndNotAFailedAttempt(t *testing.T) {
	r := newServer(t)
	r.provider = r.start(plans)
	r.provision("db")
	r.BeginShutdown(t)
	r.eventually("the server to refuse new connections", func() bool { return strings.Contains(r.Log(), "smart shutdown") })

	_, bindErr := r.tryBind("db", "app", "", "")
	_, pollErr := r.provider.LastOperation(t.Context(), osb.PollRequest{Ref: osb.Ref{InstanceID: "db", BindingID: "app"}})
	_, orderErr := r.tryProvision("other", "small", "")
	for _, err := range []error{bindErr, pollErr, orderErr} {
		if failure, ok := errors.AsType[*osb.Error](err); !ok || failure.Status != http.StatusServiceUnavailable || !strings.Contains(failure.Description, "server is down") {
			t.Errorf("got %v, want a 503 that says that the server is down", err)
		}
	}

	r.Stop(t)
	r.Start(t)
	r.eventually("the order to go through", func() bool { _, err := r.tryProvision("other", "small", ""); return err == nil })
	r.bind("db", "app", "")
}

func TestABrokerWhoseOwnDatabaseIsLostSaysWhatToDo(t *testing.T) {
	r := newServer(t)
	r.provider = r.start(plans)
	r.super("postgres").must("DROP DATABASE " + r.admin + " WITH (FORCE)")
	r.eventually("the advice", func() bool {
		_, err := r.tryProvision("db", "small", "")
		return err != nil && strings.Contains(err.Error(), "restore it, or restart the broker")
	})
}
