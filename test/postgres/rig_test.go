package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chandler-catalog/chandler/internal/brokers/postgres"
	"github.com/chandler-catalog/chandler/osb"
	"github.com/chandler-catalog/chandler/test/harness"
	"github.com/chandler-catalog/chandler/test/postgresserver"
)

const adminPassword = harness.SecretPrefix + "admin"

const plans = `
service: {id: pg}
plans:
- {name: small, id: small, connectionLimit: 10, statementTimeout: 1m, extensions: [citext, hstore, pg_buffercache, absent]}
- {name: tiny, id: tiny, connectionLimit: 2, bindingLifetime: 1h, createSchemas: false, extensions: [citext]}
`

// A rig is one test's admin, whose name is also that of its state database.
type rig struct {
	*postgresserver.Server
	t        *testing.T
	admin    string
	dsn      string
	log      *harness.Log
	provider *postgres.Provider
}

var admins atomic.Int32

// newAdmin makes the test parallel, and starts no provider.
func newAdmin(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newAdminOn(t, postgresserver.Shared(t))
}

// newServer is newAdmin on a server that is the test's own.
func newServer(t *testing.T, settings ...string) *rig {
	t.Helper()
	t.Parallel()
	return newAdminOn(t, postgresserver.New(t, postgresserver.Options{Settings: settings}))
}

func newAdminOn(t *testing.T, server *postgresserver.Server) *rig {
	t.Helper()
	r := &rig{Server: server, t: t, admin: fmt.Sprint("admin", admins.Add(1)), log: &harness.Log{}}
	r.dsn = r.URI(r.admin, adminPassword, "postgres")
	r.super("postgres").must("CREATE ROLE " + r.admin + " LOGIN CREATEDB CREATEROLE PASSWORD '" + adminPassword + "'").close()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the broker's log, on PostgreSQL %d:\n%s", r.Major, r.log)
		}
	})
	return r
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := newAdmin(t)
	r.provider = r.start(plans)
	return r
}

func (r *rig) open(config string, adjust ...func(*pgx.ConnConfig)) (*postgres.Provider, error) {
	admin, err := pgxpool.ParseConfig(r.dsn)
	parsed, failure := postgres.ParseConfig([]byte(config))
	if err = errors.Join(err, failure); err != nil {
		return nil, err
	}
	for _, f := range adjust {
		f(admin.ConnConfig)
	}
	p, err := postgres.Open(r.t.Context(), postgres.Options{Admin: admin, StateDatabase: r.admin, Config: parsed, Logger: slog.New(slog.NewTextHandler(r.log, nil))})
	if err == nil {
		r.t.Cleanup(p.Close)
	}
	return p, err
}

func (r *rig) start(config string, adjust ...func(*pgx.ConnConfig)) *postgres.Provider {
	r.t.Helper()
	p, err := r.open(config, adjust...)
	r.ok(err)
	return p
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) wantKind(err error, kind osb.Kind, texts ...string) {
	r.t.Helper()
	failure, ok := errors.AsType[*osb.Error](err)
	if !ok || failure.Kind != kind {
		r.t.Fatalf("got %v (%v), want the kind %q", err, osb.KindOf(err), kind)
	}
	for _, text := range texts {
		if !strings.Contains(failure.Description, text) {
			r.t.Errorf("%q does not say %q", failure.Description, text)
		}
	}
}

func (r *rig) eventually(what string, done func() bool) {
	r.t.Helper()
	(&harness.Env{T: r.t}).Eventually(what, done)
}

// patiently repeats a call as a platform would, while another call or another session is in its way.
func patiently(call func() error) error {
	for deadline := time.Now().Add(harness.Timeout); ; {
		err := call()
		if failure, _ := errors.AsType[*pgconn.PgError](err); time.Now().After(deadline) ||
			osb.KindOf(err) != osb.Busy && (failure == nil || failure.Code != "55P03") {
			return err
		}
	}
}

func ref(instance, binding, plan string) osb.Ref {
	return osb.Ref{InstanceID: instance, BindingID: binding, ServiceID: "pg", PlanID: plan}
}

func (r *rig) tryProvision(id, plan, parameters string) (result osb.InstanceResult, err error) {
	err = patiently(func() error {
		result, err = r.provider.Provision(r.t.Context(), osb.ProvisionRequest{Ref: ref(id, "", plan), Parameters: json.RawMessage(parameters)})
		return err
	})
	return result, err
}

// provision returns the database's name.
func (r *rig) provision(id string) string {
	r.t.Helper()
	result, err := r.tryProvision(id, "small", "")
	r.ok(err)
	return result.Metadata.Attributes["database"]
}

// update changes the instance db.
func (r *rig) update(plan, parameters string) error {
	return patiently(func() error {
		_, err := r.provider.Update(r.t.Context(), osb.UpdateRequest{Ref: ref("db", "", plan), Parameters: json.RawMessage(parameters)})
		return err
	})
}

type login struct {
	Username, Password, Database, URI string
	osb.BindResult                    `json:"-"`
}

func (r *rig) tryBind(instance, id, parameters, predecessor string) (l login, err error) {
	err = patiently(func() error {
		l.BindResult, err = r.provider.Bind(r.t.Context(), osb.BindRequest{Ref: ref(instance, id, "small"), Parameters: json.RawMessage(parameters), PredecessorID: predecessor})
		return err
	})
	if err == nil {
		err = json.Unmarshal(l.Credentials, &l)
	}
	return l, err
}

const readOnly = `{"access": "read-only"}`

func (r *rig) bind(instance, id, parameters string) login {
	r.t.Helper()
	l, err := r.tryBind(instance, id, parameters, "")
	r.ok(err)
	return l
}

// remove unbinds, or deprovisions if no binding is named.
func (r *rig) remove(instance, binding string) error {
	call := r.provider.Deprovision
	if binding != "" {
		call = r.provider.Unbind
	}
	return patiently(func() error {
		_, err := call(r.t.Context(), osb.DeleteRequest{Ref: ref(instance, binding, "small")})
		return err
	})
}

// sweep runs a sweep in which every retired role is due.
func (r *rig) sweep() {
	r.t.Helper()
	r.super(r.admin).must("UPDATE chandler.retired_roles SET next_try = now()").close()
	r.ok(r.provider.Sweep(r.t.Context()))
}

// leftovers lists the databases and roles that the admin has made for tenants, and the rows that it has stored.
func (r *rig) leftovers() string {
	r.t.Helper()
	s := r.super(r.admin)
	defer s.close()
	return s.value(`SELECT string_agg(name, ' ') FROM (
		SELECT 'role:' || rolname FROM pg_roles WHERE rolname <> current_database() AND pg_has_role(current_database(), oid, 'MEMBER') AND NOT starts_with(rolname, 'pg_')
		UNION ALL SELECT 'database:' || datname FROM pg_database WHERE datname <> current_database() AND pg_has_role(current_database(), datdba, 'MEMBER')
		UNION ALL SELECT 'instance:' || id FROM chandler.instances
		UNION ALL SELECT 'retired:' || role || ':' || reason FROM chandler.retired_roles) found (name)`)
}

func (r *rig) wantNothingLeft() {
	r.t.Helper()
	if r.leftovers() != "" {
		r.sweep() // A loaded machine can make a call leave its roles to a sweep.
	}
	if left := r.leftovers(); left != "" {
		r.t.Fatalf("left behind: %s", left)
	}
}

// A session is a connection that ends with the test. Its methods fail the test.
type session struct {
	*rig
	conn *pgx.Conn
}

func (r *rig) connect(uri string) session {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), uri)
	r.ok(err)
	s := session{r, conn}
	r.t.Cleanup(s.close)
	return s
}

func (r *rig) super(database string) session {
	r.t.Helper()
	return r.connect(r.SuperURI(database))
}

func (r *rig) wantRefused(uri, reason string) {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), uri)
	if err == nil {
		conn.Close(r.t.Context())
	}
	if err == nil || !strings.Contains(err.Error(), reason) {
		r.t.Fatalf("connecting gave %v, want %q", err, reason)
	}
}

const badLogin = "password authentication failed"

func (s session) close() { _ = s.conn.Close(context.Background()) }

func (s session) try(statements string) error {
	_, err := s.conn.Exec(s.t.Context(), statements)
	return err
}

func (s session) must(statements ...string) session {
	s.t.Helper()
	for _, statement := range statements {
		if err := s.try(statement); err != nil {
			s.t.Fatalf("%s: %v", statement, err)
		}
	}
	return s
}

func (s session) denied(statements ...string) session {
	s.t.Helper()
	for _, statement := range statements {
		err := s.try(statement)
		if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != "42501" {
			s.t.Errorf("%s: got %v, want a lack of rights", statement, err)
		}
	}
	return s
}

func (s session) value(query string) (text string) {
	s.t.Helper()
	s.ok(s.conn.QueryRow(s.t.Context(), "SELECT coalesce(("+query+")::text, '')").Scan(&text))
	return text
}

func (s session) want(query, want string) session {
	s.t.Helper()
	if got := s.value(query); got != want {
		s.t.Errorf("%s: got %q, want %q", query, got, want)
	}
	return s
}

func (s session) wantEnded() {
	s.t.Helper()
	if s.try("SELECT 1") == nil || !s.conn.IsClosed() {
		s.t.Error("the session is still open")
	}
}
