package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/osb"
)

// A fuse cuts all of a provider's connections, and refuses new ones, which to the server is a crash.
type fuse struct {
	mu    sync.Mutex
	conns []net.Conn
	// left counts down the statements that change something. The one that makes it zero is not sent.
	left  int
	blown bool
}

func (f *fuse) fit(config *pgx.ConnConfig) {
	config.Tracer = f
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.blown {
			return nil, errors.New("the fuse has blown")
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			f.conns = append(f.conns, conn)
		}
		return conn, err
	}
}

func (f *fuse) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A crash before a read leaves what one before the next write does.
	if !strings.HasPrefix(query.SQL, "SELECT") && query.SQL != "begin" {
		if f.left--; f.left == 0 {
			f.blown = true
			for _, conn := range f.conns {
				conn.Close()
			}
			f.conns = nil
		}
	}
	return ctx
}

func (*fuse) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

// set mends the fuse, to blow at the nth change, or never for zero. It says whether it had blown.
func (f *fuse) set(n int) (blown bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	blown, f.blown, f.left = f.blown, false, n
	return blown
}

func TestACrashBeforeAnyStatementIsFinishedByARepeat(t *testing.T) {
	r := newAdmin(t)
	f := &fuse{}
	for n := 1; r.provider == nil; n++ {
		f.set(n)
		r.provider, _ = r.open(plans, f.fit)
		if !f.set(0) && r.provider == nil {
			r.start(plans)
		}
	}
	super := r.super(r.admin).want("SELECT has_database_privilege('public', current_database(), 'CONNECT')", "false")
	crashes := map[string]int{}
	for n, crashed := 1, true; crashed; n++ {
		crashed = false
		twice := func(what string, call func() error) {
			t.Helper()
			f.set(n)
			err := call()
			if f.set(0) {
				crashed = true
				crashes[what]++
				if kind := osb.KindOf(err); kind != osb.Unknown && kind != osb.Failed {
					t.Errorf("%s, crashing at %d: got %v, which promises too much", what, n, err)
				}
				super.want(`SELECT count(*) FROM chandler.instances JOIN pg_database ON datname = database
					WHERE datallowconn AND has_database_privilege('public', oid, 'CONNECT')`, "0")
				if err = call(); osb.KindOf(err) == osb.Gone && (what == "unbind" || what == "deprovision") {
					err = nil
				}
			}
			if err != nil {
				t.Fatalf("%s, crashing at %d: %v", what, n, err)
			}
		}
		var l login
		twice("provision", func() (err error) { _, err = r.tryProvision("db", "small", ""); return err })
		twice("bind", func() (err error) { l, err = r.tryBind("db", "first", "", ""); return err })
		old := r.connect(l.URI).must("SET ROLE NONE", "CREATE TABLE t AS SELECT 1 n")
		twice("update", func() error { return r.update("tiny", "") })
		twice("unbind", func() error { return r.remove("db", "first") })
		old.wantEnded()
		r.ok(r.provider.Sweep(t.Context()))
		next := r.connect(r.bind("db", "next", "").URI).must("ALTER TABLE t ADD m int").
			want("SELECT datconnlimit FROM t, pg_database WHERE datname = current_database()", "2")
		twice("deprovision", func() error { return r.remove("db", "") })
		next.wantEnded()
		r.wantNothingLeft()
	}
	t.Logf("crashes on PostgreSQL %d: %v", r.Major, crashes)
	if len(crashes) != 5 {
		t.Errorf("not every call crashed: %v", crashes)
	}
}

func TestACreateThatCrashedIsNotOfferedAndCanBeUndone(t *testing.T) {
	r := newAdmin(t)
	f := &fuse{}
	r.provider = r.start(plans, f.fit)
	undo := func(binding string, create, fetch func() error) {
		for n := 1; ; n++ {
			f.set(n)
			if err := create(); !f.set(0) {
				r.ok(err)
				return
			}
			r.wantKind(patiently(fetch), osb.NotFound)
			if progress, err := r.provider.LastOperation(t.Context(), osb.PollRequest{Ref: ref("db", binding, "")}); progress.State != osb.StateFailed {
				r.wantKind(err, osb.Gone)
			}
			if err := r.remove("db", binding); err != nil {
				r.wantKind(err, osb.Gone)
			}
		}
	}
	undo("", func() (err error) { _, err = r.tryProvision("db", "small", ""); return err },
		func() (err error) { _, err = r.provider.FetchInstance(t.Context(), ref("db", "", "")); return err })
	undo("b", func() (err error) { _, err = r.tryBind("db", "b", "", ""); return err },
		func() (err error) { _, err = r.provider.FetchBinding(t.Context(), ref("db", "b", "")); return err })
	r.ok(r.remove("db", ""))
	r.wantNothingLeft()
}

func TestAnOutageIsAServerErrorThatLosesNothing(t *testing.T) {
	r := newAdmin(t)
	f := &fuse{}
	r.provider = r.start(plans, f.fit)
	r.provision("db")
	l := r.bind("db", "b", "")
	f.set(1)
	r.wantKind(r.update("tiny", ""), osb.Unknown)

	_, fetching := r.provider.FetchInstance(t.Context(), ref("db", "", ""))
	for _, err := range []error{fetching, r.remove("db", "b"), r.remove("db", "")} {
		if failure, ok := errors.AsType[*osb.Error](err); !ok || failure.Kind != osb.Unknown && failure.Status != http.StatusServiceUnavailable {
			t.Errorf("during the outage: %v", err)
		} else if strings.Contains(fmt.Sprint(err), adminPassword) {
			t.Error("the error holds the admin's password")
		}
	}
	if r.provider.Ready(t.Context()) {
		t.Error("ready during the outage")
	}
	f.set(0)
	r.eventually("readiness", func() bool { return r.provider.Ready(t.Context()) })
	r.connect(l.URI).want("SELECT current_setting('statement_timeout')", "1min")
	if again := r.bind("db", "b", ""); again.Password != l.Password {
		t.Error("the password changed")
	}
}
