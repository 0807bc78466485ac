package postgres

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/osb"
)

func TestDataOutlivesItsLoginAndCallsCanBeRepeated(t *testing.T) {
	r := newRig(t)
	const id, extensions = `o'rders"; DROP DATABASE postgres; -- é%s\`, `{"extensions":["hstore","citext"]}`
	made, err := r.tryProvision(id, "small", extensions)
	r.ok(err)
	again, err := r.tryProvision(id, "small", `{"extensions": ["citext", "hstore"]}`)
	if r.ok(err); made.Outcome != osb.Done || again.Outcome != osb.Existed {
		t.Errorf("the outcomes are %v and %v", made.Outcome, again.Outcome)
	}
	_, err = r.tryProvision(id, "small", "")
	r.wantKind(err, osb.Conflict)
	fetched, err := r.provider.FetchInstance(t.Context(), ref(id, "", ""))
	if r.ok(err); fetched.PlanID != "small" || string(fetched.Parameters) != extensions {
		t.Errorf("fetched the plan %s with %s", fetched.PlanID, fetched.Parameters)
	}

	first := r.bind(id, id, "")
	host, port, _ := strings.Cut(r.Address, ":")
	want := fmt.Sprintf(`{"type":"postgresql","host":%q,"port":%s,"database":%q,"username":%q,"password":%q,"uri":%q,"sslmode":"disable"}`,
		host, port, made.Metadata.Attributes["database"], first.Username, first.Password, r.URI(first.Username, first.Password, first.Database))
	binding, err := r.provider.FetchBinding(t.Context(), ref(id, id, ""))
	r.ok(err)
	if repeat := r.bind(id, id, `{"access": "read-write"}`); repeat.Outcome != osb.Existed || string(repeat.Credentials) != want || string(binding.Credentials) != want {
		t.Errorf("a repeat gave %v with %s, and a fetch %s; want %s", repeat.Outcome, repeat.Credentials, binding.Credentials, want)
	}
	_, err = r.tryBind(id, id, readOnly, "")
	r.wantKind(err, osb.Conflict)
	old := r.connect(first.URI).must("CREATE TABLE orders (id serial, item citext)", "CREATE SCHEMA more", "CREATE TABLE more.notes AS SELECT 1 n",
		"INSERT INTO orders (item) VALUES ('rope')", "COMMENT ON EXTENSION citext IS 'as a dump does'").want("SELECT current_setting('statement_timeout')", "1min")

	second, err := r.tryBind(id, "second", "", id)
	r.ok(err)
	next := r.connect(second.URI).must("ALTER TABLE orders ADD price int")
	r.ok(r.remove(id, id))
	r.wantKind(r.remove(id, id), osb.Gone)
	old.wantEnded()
	r.wantRefused(first.URI, badLogin)
	next.must("INSERT INTO orders (item) VALUES ('tar')", "DROP TABLE more.notes").want("SELECT id FROM orders WHERE item = 'ROPE'", "1").
		want("SELECT count(*) FROM pg_roles WHERE rolname = '"+first.Username+"'", "0")

	r.ok(r.remove(id, ""))
	r.wantKind(r.remove(id, ""), osb.Gone)
	_, err = r.provider.LastOperation(t.Context(), osb.PollRequest{Ref: ref(id, "", "")})
	r.wantKind(err, osb.Gone)
	next.wantEnded()
	r.wantNothingLeft()
	if log := r.log.String(); strings.Contains(log, first.Password) || strings.Contains(log, adminPassword) {
		t.Error("a password is in the log")
	}
}

func TestAReadOnlyLoginReadsEverythingAndWritesNothing(t *testing.T) {
	r := newAdmin(t)
	r.provider = r.start(plans)
	if r.Major == 14 {
		r.provision("stock")
		if len(r.log.Lines("configure a template")) != 1 {
			t.Error("no warning that everybody may create in public")
		}
		// The way out that docs/postgres.md gives.
		r.super("postgres").must("CREATE DATABASE prepared TEMPLATE template0 IS_TEMPLATE true")
		r.super("prepared").must("ALTER SCHEMA public OWNER TO pg_database_owner").close()
		r.super("postgres").must("ALTER DATABASE prepared ALLOW_CONNECTIONS false")
		r.provider = r.start(plans + "template: prepared")
	}
	r.provision("db")
	writer := r.connect(r.bind("db", "writer", "").URI).must("CREATE TABLE early AS SELECT 1 n")
	r.bind("db", "reader", readOnly)
	rotated, err := r.tryBind("db", "rotated", "", "reader")
	r.ok(err)
	writer.must("CREATE SCHEMA s", "CREATE TABLE s.late (n serial)", "INSERT INTO s.late VALUES (2)", "SET ROLE NONE", "CREATE TABLE own AS SELECT 4 n")

	reader := r.connect(rotated.URI).want("SELECT early.n + late.n + own.n FROM early, s.late, own", "7").want("SELECT current_setting('transaction_read_only')", "on")
	reader.must("SET default_transaction_read_only = off")
	for range 2 {
		reader.denied("INSERT INTO early VALUES (2)", "DROP TABLE early", "TRUNCATE own", "SELECT nextval('s.late_n_seq')", "CREATE TABLE t ()",
			"CREATE TEMP TABLE t ()", "CREATE SCHEMA mine", "SET ROLE "+rotated.Database+"_writer").must("SET ROLE NONE")
	}
}

func TestPlansApplyAndFollowTheConfiguration(t *testing.T) {
	r := newRig(t)
	database := r.provision("db")
	l := r.bind("db", "first", "")
	r.ok(r.update("", `{"extensions": ["hstore"]}`))
	r.connect(l.URI).must("CREATE TABLE t AS SELECT 'a=>1'::hstore h").close()
	r.wantKind(r.update("tiny", ""), osb.Refused, "tiny", "hstore", "[]")
	r.ok(r.update("tiny", `{"extensions": []}`))

	super := r.super("postgres")
	r.eventually("the end of earlier sessions", func() bool {
		return super.value("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND datname = '"+database+"'") == "0"
	})
	r.connect(l.URI).want("SELECT h -> 'a' FROM t", "1").want("SELECT current_setting('statement_timeout')", "0").denied("CREATE SCHEMA s", "CREATE EXTENSION ltree")
	r.connect(l.URI)
	r.wantRefused(l.URI, "too many connections")

	// A full database does not keep the broker out.
	second := r.bind("db", "second", "")
	r.ok(r.update("", `{"extensions": ["citext"]}`))
	r.wantRefused(second.URI, "too many connections for database")
	if left := time.Until(second.Metadata.ExpiresAt); left > time.Hour || left < 50*time.Minute || second.Metadata.ExpiresAt.Sub(second.Metadata.RenewBefore) != 20*time.Minute {
		t.Errorf("a login of an hour has %+v", second.Metadata)
	}
	_, err := r.tryBind("db", "long", `{"lifetime": "2h"}`, "")
	r.wantKind(err, osb.Refused, "lifetime", "1h")

	limit := "SELECT datconnlimit FROM pg_database WHERE datname = '" + database + "'"
	r.provider = r.start(strings.Replace(plans, "connectionLimit: 2", "connectionLimit: 7", 1))
	r.sweep()
	super.want(limit, "7").want("SELECT rolconnlimit FROM pg_roles WHERE rolname = '"+l.Username+"'", "7")

	// An instance outlives its plan, and a lifted limit comes back.
	r.provider = r.start("")
	super.must("ALTER DATABASE " + database + " CONNECTION LIMIT -1")
	r.sweep()
	super.want(limit, "7")
	r.connect(r.bindOnPlan("db", "third", "tiny").URI)
	r.ok(r.remove("db", ""))
	r.wantNothingLeft()
}

func TestAnExpiredLoginIsRefusedAndItsSessionsEnd(t *testing.T) {
	r := newRig(t)
	r.provision("db")
	brief, lasting := r.bind("db", "brief", `{"lifetime": "1s"}`), r.bind("db", "lasting", `{"lifetime": "1h"}`)
	open, other := r.connect(lasting.URI), r.connect(r.bind("db", "other", "").URI)
	r.eventually("the expiry", func() bool { return time.Now().After(brief.Metadata.ExpiresAt) })
	r.wantRefused(brief.URI, badLogin)

	r.super(r.admin).must("UPDATE chandler.bindings SET expires_at = now() WHERE id = 'lasting'")
	r.sweep()
	r.eventually("the session's end", func() bool { return open.try("SELECT 1") != nil })
	other.must("SELECT 1")
}

func TestBadRequestsAreRefusedByNameAndLeaveNothing(t *testing.T) {
	r := newRig(t)
	for parameters, says := range map[string]string{
		`{"extension": ["citext"]}`:                    "extension",
		`{"extensions": "citext"}`:                     "extensions",
		`{"extensions": ["citext\"; DROP ROLE x"]}`:    "extensions",
		`{"extensions": ["dblink"], "x": 1e99999}`:     `"x"`,
		`{"extensions": ["citext", "absent"]}`:         "absent",
		`{"extensions": ["citext", "pg_buffercache"]}`: "pg_buffercache",
	} {
		_, err := r.tryProvision("db", "small", parameters)
		r.wantKind(err, osb.Refused, says)
	}
	_, err := r.tryProvision("db", "huge", "")
	r.wantKind(err, osb.Refused, "huge")
	_, err = r.provider.Provision(t.Context(), osb.ProvisionRequest{Ref: ref("db", "", "small"), MaintenanceVersion: "1.0.0"})
	r.wantKind(err, osb.Refused, "maintenance_info")
	r.wantNothingLeft()

	r.provision("db")
	for _, id := range []string{"nul\x00", "\xff", strings.Repeat("x", 256)} {
		_, err := r.tryProvision(id, "small", "")
		r.wantKind(err, osb.Refused, "instance_id")
		_, err = r.tryBind("db", id, "", "")
		r.wantKind(err, osb.Refused, "binding_id")
		r.wantKind(r.remove(id, ""), osb.Gone)
		r.wantKind(r.remove("db", id), osb.Gone)
	}
	for parameters, says := range map[string]string{`{"access": "admin"}`: "access", `{"lifetime": "0s"}`: "lifetime", `{"lifetime": 5}`: "lifetime", `{"role": "super"}`: "role"} {
		_, err := r.tryBind("db", "b", parameters, "")
		r.wantKind(err, osb.Refused, says)
	}
	_, err = r.tryBind("db", "b", "", "nobody")
	r.wantKind(err, osb.Refused, "nobody")
	_, err = r.tryBind("other", "b", "", "")
	r.wantKind(err, osb.NotFound)
}

func TestWhatAnAdministratorTookOverIsNeverDropped(t *testing.T) {
	r := newRig(t)
	database := r.provision("db")
	l := r.bind("db", "b", "")
	r.connect(l.URI).must("CREATE TABLE t AS SELECT 1 n", "SET ROLE NONE", "CREATE TABLE own AS SELECT 2 n").close()
	super := r.super("postgres").must("ALTER DATABASE " + database + " IS_TEMPLATE true")
	r.wantKind(r.remove("db", ""), osb.Failed, "template")

	kept := "kept_by_" + r.admin
	super.must("ALTER DATABASE "+database+" IS_TEMPLATE false", "ALTER DATABASE "+database+" RENAME TO "+kept, "CREATE DATABASE "+database+" TEMPLATE template0 OWNER "+r.admin)
	r.wantKind(r.remove("db", ""), osb.Refused, "will not touch it")
	super.must("DROP DATABASE " + database)
	r.ok(r.remove("db", ""))
	r.sweep()
	r.super(kept).want("SELECT t.n + own.n FROM t, own", "3").close()

	super.must("DROP DATABASE " + kept)
	r.sweep()
	r.wantNothingLeft()

	// A lost database is reported, not replaced with an empty one.
	database = r.provision("db")
	super.must("DROP ROLE " + r.bind("db", "b", readOnly).Username)
	_, err := r.tryBind("db", "b", readOnly, "")
	r.wantKind(err, osb.Conflict, "rotate the binding")
	super.must("DROP DATABASE " + database)
	_, err = r.tryProvision("db", "small", "")
	r.wantKind(err, osb.Conflict, "dropped or renamed")
	_, err = r.provider.FetchInstance(t.Context(), ref("db", "", ""))
	r.wantKind(err, osb.NotFound)
	_, err = r.provider.FetchBinding(t.Context(), ref("db", "b", ""))
	r.wantKind(err, osb.NotFound)
	r.ok(r.remove("db", ""))
	r.wantNothingLeft()
}

func TestReplicasThatStartAndWorkAtOnceAgree(t *testing.T) {
	r := newAdmin(t)
	replicas := []rig{*r, *r, *r}
	// once runs a call on every replica, and wants exactly one to say that it did the work.
	once := func(what string, call func(*rig) (bool, error)) {
		var wg sync.WaitGroup
		did, errs := make([]bool, len(replicas)), make([]error, len(replicas))
		for i := range replicas {
			wg.Go(func() { did[i], errs[i] = call(&replicas[i]) })
		}
		wg.Wait()
		if r.ok(errors.Join(errs...)); strings.Count(fmt.Sprint(did), "true") != 1 {
			t.Errorf("%s was done by %v", what, did)
		}
	}
	once("opening", func(replica *rig) (first bool, err error) {
		replica.provider, err = r.open(plans)
		return replica == &replicas[0], err
	})
	once("the provision", func(replica *rig) (bool, error) {
		result, err := replica.tryProvision("db", "small", "")
		return result.Outcome == osb.Done, err
	})
	var passwords sync.Map
	once("the bind", func(replica *rig) (bool, error) {
		l, err := replica.tryBind("db", "b", "", "")
		_, seen := passwords.LoadOrStore(l.Password, true)
		return !seen, err
	})
	for _, binding := range []string{"b", ""} {
		once("the deletion", func(replica *rig) (bool, error) {
			if err := replica.remove("db", binding); osb.KindOf(err) != osb.Gone {
				return true, err
			}
			return false, nil
		})
	}
	r.provider = replicas[0].provider
	r.wantNothingLeft()
}

func TestANewAdminTakesOverThroughTheOld(t *testing.T) {
	r := newRig(t)
	r.provision("db")
	first := r.bind("db", "first", "")
	old := r.connect(first.URI).must("SET ROLE NONE", "CREATE TABLE t AS SELECT 1 n")
	heir := r.admin + "_heir"
	r.super("postgres").must("CREATE ROLE "+heir+" LOGIN CREATEDB CREATEROLE PASSWORD '"+adminPassword+"'", "GRANT "+r.admin+" TO "+heir, "ALTER ROLE "+r.admin+" NOLOGIN")
	r.provider = r.start(plans, func(config *pgx.ConnConfig) { config.User = heir })

	next := r.connect(r.bind("db", "next", "").URI)
	r.ok(r.remove("db", "first"))
	old.wantEnded()
	next.must("DROP TABLE t").want("SELECT count(*) FROM pg_roles WHERE rolname = '"+first.Username+"'", "0")
	r.ok(r.remove("db", ""))
	r.wantNothingLeft()
}

// An upgrade to 16 takes from CREATEROLE all power over the roles that lack this option.
func TestTheAdminKeepsItsRolesThroughAMajorUpgrade(t *testing.T) {
	r := newRig(t)
	database := r.provision("db")
	r.bind("db", "b", "")
	r.super("postgres").want("SELECT count(*) FROM pg_roles WHERE starts_with(rolname, '"+database+"') AND pg_has_role('"+r.admin+"', oid, 'MEMBER WITH ADMIN OPTION')", "4")
}

func TestABrokerThatLostItsTablesDoesNotCallItsInstancesGone(t *testing.T) {
	r := newRig(t)
	database := r.provision("db")
	r.provider.Close()
	r.super("postgres").must("DROP DATABASE " + r.admin + " WITH (FORCE)")
	_, err := r.open(plans)
	problem, wayOut, found := strings.Cut(fmt.Sprint(err), "run as that role: ")
	if !found || !strings.Contains(problem, database) || !strings.Contains(problem, "--state-database") {
		t.Fatalf("got %v", err)
	}
	r.connect(r.URI(r.admin, adminPassword, "postgres")).must(wayOut)
	r.provider = r.start(plans)
	r.provision("new")
	l := r.bind("new", "b", "")
	r.wantRefused(r.URI(l.Username, l.Password, r.admin), "permission denied for database")
}

func TestAServerThatWillNotDoIsRefusedWithTheWayOut(t *testing.T) {
	r := newRig(t)
	wantFailure := func(config, says string) {
		t.Helper()
		if _, err := r.open(config); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	wantFailure("template: nowhere", `no template "nowhere"`)
	super := r.super(r.admin).must("UPDATE chandler.format SET version = 2")
	wantFailure("", "run the release that wrote them")
	_, err := r.provider.Provision(t.Context(), osb.ProvisionRequest{Ref: ref("db", "", "small"), Parameters: json.RawMessage("{}")})
	r.wantKind(err, osb.Failed, "format 2")
	super.must("GRANT CONNECT ON DATABASE " + r.admin + " TO PUBLIC")
	wantFailure("", "REVOKE ALL ON DATABASE")
	super.must("ALTER DATABASE " + r.admin + " OWNER TO super")
	wantFailure("", "belongs to another role")
	super.must("ALTER ROLE " + r.admin + " NOCREATEROLE")
	wantFailure("", "CREATEDB CREATEROLE")
}
