package postgres

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/osb"
)

func TestAServerAtItsCapacityRefusesOrdersAndLargerPlans(t *testing.T) {
	r := newAdmin(t)
	r.provider = r.start(plans + "capacity: {connections: 14, databases: 2}")
	r.provision("first")
	_, err := r.tryProvision("db", "small", "")
	r.wantKind(err, osb.Refused, "is full", "needs 10 more connections, and 4 of its 14 are left")
	r.wantKind(r.remove("db", ""), osb.Gone)
	_, err = r.tryProvision("db", "tiny", "")
	r.ok(err)
	_, err = r.tryProvision("third", "tiny", "")
	r.wantKind(err, osb.Refused, "is full", "2 databases")
	r.wantKind(r.update("small", `{"extensions": ["hstore"]}`), osb.Refused, "needs 8 more connections")
	r.connect(r.bind("db", "b", "").URI).want("SELECT count(*) FROM pg_extension WHERE extname = 'hstore'", "0")
	r.ok(r.remove("first", ""))
	r.ok(r.update("small", ""))

	// A capacity below what is given out takes nothing back.
	r.provider = r.start(plans + "capacity: {connections: 1}")
	r.provision("db")
	r.ok(r.update("", `{"extensions": ["citext"]}`))
	r.ok(r.update("tiny", ""))
	r.ok(r.remove("db", ""))
	r.wantNothingLeft()
}

func TestReplicasThatOrderAtOnceKeepToTheCapacity(t *testing.T) {
	r := newAdmin(t)
	const config = plans + "capacity: {databases: 1}"
	replicas := []rig{*r, *r, *r}
	for i := range replicas {
		replicas[i].provider = r.start(config)
	}
	// The trigger keeps each order open for long enough that the others would count the instances without it.
	super := r.super(r.admin).must("CREATE FUNCTION public.linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NEW; END'",
		"CREATE TRIGGER linger BEFORE INSERT ON chandler.instances FOR EACH ROW EXECUTE FUNCTION public.linger()")
	var wg sync.WaitGroup
	for i := range replicas {
		wg.Go(func() {
			if _, err := replicas[i].tryProvision(fmt.Sprint("db", i), "tiny", ""); err != nil && osb.KindOf(err) != osb.Refused {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	super.want("SELECT count(*) FROM chandler.instances", "1")
}

func TestTheAutomaticCapacityFollowsTheServersLimit(t *testing.T) {
	// Three connections are reserved for superusers, and ten are kept spare.
	r := newServer(t, "max_connections = 24")
	r.provider = r.start(plans + "capacity: {connections: auto}")
	r.provision("first")
	_, err := r.tryProvision("db", "tiny", "")
	r.wantKind(err, osb.Refused, "1 of its 11 are left")

	const warning = "more connections than the server can spare"
	r.provider = r.start(plans)
	before := len(r.log.Lines(warning))
	r.provision("db")
	r.start(plans)
	if after := len(r.log.Lines(warning, "allowed=20")); before != 0 || after != 2 {
		t.Errorf("with no capacity, want a warning for the order and one at the start; got %d before the order and %d after", before, after)
	}
}

// fill connects until the server is full, and returns the sessions.
func (r *rig) fill(uri string) (sessions []session) {
	r.t.Helper()
	for {
		conn, err := pgx.Connect(r.t.Context(), uri)
		if err != nil {
			if !strings.Contains(err.Error(), "connection slots are reserved") {
				r.t.Fatal(err)
			}
			return sessions
		}
		s := session{r, conn}
		r.t.Cleanup(s.close)
		sessions = append(sessions, s)
	}
}

// stopAndFill closes the provider, and lets a tenant take every connection, the provider's too.
func (r *rig) stopAndFill(uri string) []session {
	r.t.Helper()
	r.provider.Close()
	r.eventually("the end of the broker's sessions", func() bool {
		s := r.connect(uri)
		defer s.close()
		return s.value("SELECT count(*) FROM pg_stat_activity WHERE usename <> session_user AND datname IS NOT NULL") == "0"
	})
	var sessions []session
	r.eventually("a server full of the tenant's sessions", func() bool {
		sessions = append(sessions, r.fill(uri)...)
		return sessions[0].value("SELECT sum(numbackends) FROM pg_stat_database") == fmt.Sprint(len(sessions))
	})
	return sessions
}

func TestABrokerStartsOnAFullServerAndUnbindsWithTheFirstFreeConnection(t *testing.T) {
	r := newServer(t, "max_connections = 10", "autovacuum = off")
	r.provider = r.start(plans)
	r.provision("db")
	greedy := r.bind("db", "greedy", "")
	sessions := r.stopAndFill(greedy.URI)

	broker := r.serve(nil, "--dsn", r.dsn, "--config", r.file("plans.yaml", plans))
	call := func(method, path string) int {
		return status(t, http.DefaultClient, method, broker.url+path, brokerPassword, "")
	}
	const unbind = "/v2/service_instances/db/service_bindings/greedy?service_id=pg&plan_id=small"
	if got := fmt.Sprint(call("GET", "/readyz"), call("GET", "/v2/catalog"), call("DELETE", unbind)); got != "200 200 503" {
		t.Errorf("readiness, the catalog and an unbind drew %s", got)
	}
	r.eventually("the cause in the log", func() bool { return len(broker.log.Lines("DELETE", "is full")) > 0 })
	sessions[0].close()
	r.eventually("the unbind", func() bool { return call("DELETE", unbind) == http.StatusOK })
	sessions[1].wantEnded()
	r.wantRefused(greedy.URI, badLogin)
}

func TestARunningBrokerKeepsAConnectionWhenTenantsTakeTheRest(t *testing.T) {
	r := newServer(t, "max_connections = 10", "autovacuum = off")
	r.provider = r.start(plans)
	r.provision("db")
	greedy := r.bind("db", "greedy", "")
	var sessions []session
	r.eventually("a full server", func() bool {
		sessions = append(sessions, r.fill(greedy.URI)...)
		return len(sessions) == 6
	})

	_, err := r.tryProvision("another", "tiny", "")
	r.wantKind(err, osb.Failed, "is full")
	r.wantKind(r.remove("another", ""), osb.Gone)
	r.ok(r.remove("db", "greedy"))
	sessions[0].wantEnded()
}

func TestReservedConnectionsLetARestartedBrokerInAtOnce(t *testing.T) {
	r := newServer(t, "max_connections = 12", "autovacuum = off")
	if r.Major < 16 {
		t.Skip("reserved_connections came with PostgreSQL 16")
	}
	r.super("postgres").must("ALTER SYSTEM SET reserved_connections = 4", "GRANT pg_use_reserved_connections TO "+r.admin)
	r.Stop(t)
	r.Start(t)
	r.provider = r.start(plans)
	r.provision("db")
	sessions := r.stopAndFill(r.bind("db", "greedy", "").URI)

	r.provider = r.start(plans)
	_, err := r.tryBind("db", "rotated", "", "greedy")
	r.ok(err)
	r.ok(r.remove("db", "greedy"))
	sessions[0].wantEnded()
}
