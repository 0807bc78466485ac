package compat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
	"github.com/chandler-catalog/chandler/test/postgresserver"
)

const postgresConfig = `
service: {name: %s}
plans:
- {name: small, connectionLimit: 10, statementTimeout: 1m, bindingLifetime: 720h, extensions: [citext]}
- {name: large, connectionLimit: 40, statementTimeout: 15m, extensions: [citext]}
`

// A postgresSite runs chandler broker postgres behind one address, as a Service would.
type postgresSite struct {
	*site
	server *postgresserver.Server
	// admin names the broker's role and its state database.
	admin string
	pod   atomic.Pointer[url.URL]
	// changes counts the calls that are not a GET.
	changes atomic.Int32
}

func postgresBroker(s *site) {
	p := newPostgresSite(s)
	old := p.startBroker(s.rollout.release.binary)
	class := p.register()
	db := s.Instance("db")
	db.Spec.Class, db.Spec.Parameters = class, harness.JSON(`{"extensions": ["citext"]}`)
	writer, reader, gone := s.Binding("writer", "db"), s.Binding("reader", "db"), s.Binding("gone", "db")
	reader.Spec.Parameters = harness.JSON(`{"access": "read-only"}`)
	s.Create(db, writer, reader, gone)
	s.WaitReady(db, writer, reader, gone)
	first, readOnly, revoked := p.uri(writer), p.uri(reader), p.uri(gone)
	p.exec(first, "CREATE TABLE orders (item citext)", "INSERT INTO orders VALUES ('rope')")
	s.chandler("rotate", "binding", writer.Name)
	s.WaitFor(writer, "a new login", func() bool { return p.uri(writer) != first })
	second := p.uri(writer)
	// A role with a prepared transaction cannot be dropped, so the broker keeps it as a retired role.
	p.exec(revoked, "SET ROLE NONE", "BEGIN", "CREATE TABLE never ()", "PREPARE TRANSACTION '"+p.admin+"'")
	s.Remove(gone)
	p.wantEveryTableFilled()

	before, changesBefore := p.takeServer(), p.changes.Load()
	current := p.startBroker(harness.Binary(s.T))
	old.Stop(s.T)
	s.upgrade()
	before.wantKept(s.T, p.takeServer())
	if n := p.changes.Load() - changesBefore; n != 0 {
		s.T.Errorf("the broker was asked for %d changes:\n%s", n, current.Log)
	}

	for _, uri := range []string{first, second, readOnly} {
		s.wantEqual("the order", p.query(uri, "SELECT item::text FROM orders WHERE item = 'ROPE'")[0], "rope")
	}
	p.wantRefused(revoked)
	s.wantEqual("the login that the broker reads from its tables", p.fetchURI(db, reader), readOnly)

	s.Edit(db, func() { db.Spec.Plan = "large" })
	s.WaitReady(db)
	s.wantEqual("the time-out of the new plan", p.query(second, "SHOW statement_timeout")[0], "15min")
	s.Edit(writer, func() { writer.Spec.Rotation = &v1.Rotation{Overlap: harness.Duration(0)} })
	s.Eventually("the end of the overlap", func() bool { return p.refuses(first) })
	fresh := s.Bind("fresh", "db")
	p.exec(p.uri(fresh), "INSERT INTO orders VALUES ('tar')")
	s.Remove(writer, reader, fresh)
	p.wantRefused(second)
	p.wantRefused(readOnly)
	s.Remove(db)
	after := p.takeServer()
	for name := range before {
		if _, left := after[name]; left {
			s.T.Errorf("%s is left on the server", name)
		}
	}
}

func newPostgresSite(s *site) *postgresSite {
	p := &postgresSite{site: s, server: postgresserver.Shared(s.T), admin: fmt.Sprint("admin", postgresAdmins.Add(1))}
	p.exec(p.server.SuperURI("postgres"), "CREATE ROLE "+p.admin+" LOGIN CREATEDB CREATEROLE PASSWORD '"+adminPassword+"'")
	return p
}

const adminPassword = harness.SecretPrefix + "postgres-admin"

// postgresAdmins keeps the releases apart, which share the server.
var postgresAdmins atomic.Int32

// startBroker starts a pod, which gets all later calls.
func (p *postgresSite) startBroker(binary string) *harness.Process {
	config, address := filepath.Join(p.T.TempDir(), "config.yaml"), harness.Address(p.T)
	p.Must(os.WriteFile(config, fmt.Appendf(nil, postgresConfig, p.Namespace+"-postgres"), 0o600))
	env := []string{
		"CHANDLER_BROKER_USERNAME=" + fb.Username, "CHANDLER_BROKER_PASSWORD=" + fb.Password,
		"CHANDLER_BROKER_DSN=" + p.server.URI(p.admin, adminPassword, "postgres"),
	}
	process := p.StartProcess(p.T, `"Serving"`, env, binary, "broker", "postgres", "--listen", address, "--config", config, "--state-database", p.admin)
	p.pod.Store(&url.URL{Scheme: "http", Host: address})
	return process
}

// register returns the name of the broker's class.
func (p *postgresSite) register() string {
	service := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if r.In.Method != http.MethodGet {
			p.changes.Add(1)
		}
		r.SetURL(p.pod.Load())
	}})
	p.T.Cleanup(service.Close)
	broker := &v1.ServiceBroker{ObjectMeta: p.Meta(p.Namespace + "-postgres"), Spec: v1.ServiceBrokerSpec{URL: service.URL, Auth: p.Broker.Object.Spec.Auth}}
	broker.Namespace = harness.GlobalNamespace
	p.Create(broker)
	p.WaitReady(broker)
	p.otherBrokers = append(p.otherBrokers, broker)
	return broker.Name
}

func (p *postgresSite) uri(binding *v1.ServiceBinding) string {
	p.T.Helper()
	credentials := p.Credentials(binding)
	p.MarkSecret(credentials["password"])
	return credentials["uri"]
}

// fetchURI asks the broker itself for a binding's credentials.
func (p *postgresSite) fetchURI(db *v1.ServiceInstance, binding *v1.ServiceBinding) string {
	p.T.Helper()
	address := p.pod.Load().JoinPath("v2/service_instances", db.Status.ExternalID, "service_bindings", binding.Status.ExternalID)
	request, err := http.NewRequestWithContext(p.T.Context(), http.MethodGet, address.String(), nil)
	p.Must(err)
	request.SetBasicAuth(fb.Username, fb.Password)
	request.Header.Set("X-Broker-API-Version", "2.17")
	reply, err := http.DefaultClient.Do(request)
	p.Must(err)
	defer reply.Body.Close()
	var body struct{ Credentials struct{ URI string } }
	p.Must(json.NewDecoder(reply.Body).Decode(&body))
	return body.Credentials.URI
}

func (p *postgresSite) connect(uri string) *pgx.Conn {
	p.T.Helper()
	conn, err := pgx.Connect(p.T.Context(), uri)
	p.Must(err)
	return conn
}

func (p *postgresSite) exec(uri string, statements ...string) {
	p.T.Helper()
	conn := p.connect(uri)
	defer conn.Close(context.Background())
	for _, statement := range statements {
		_, err := conn.Exec(p.T.Context(), statement)
		p.Must(err)
	}
}

// query returns one column of text.
func (p *postgresSite) query(uri, statement string) []string {
	p.T.Helper()
	conn := p.connect(uri)
	defer conn.Close(context.Background())
	rows, err := conn.Query(p.T.Context(), statement)
	p.Must(err)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	p.Must(err)
	return values
}

// refuses reports whether the server turns down a login, for its password or its role.
func (p *postgresSite) refuses(uri string) bool {
	conn, err := pgx.Connect(p.T.Context(), uri)
	if err == nil {
		p.Must(conn.Close(p.T.Context()))
	}
	const invalidAuthorization = "28"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(refusal.Code, invalidAuthorization)
}

func (p *postgresSite) wantRefused(uri string) {
	p.T.Helper()
	if !p.refuses(uri) {
		p.T.Error("a revoked login is not refused")
	}
}

func (p *postgresSite) wantEveryTableFilled() {
	state := p.server.SuperURI(p.admin)
	tables := p.query(state, "SELECT tablename::text FROM pg_tables WHERE schemaname = 'chandler'")
	if len(tables) == 0 {
		p.T.Fatal("the release made no table")
	}
	for _, table := range tables {
		if len(p.query(state, "SELECT 'a row' FROM "+pgx.Identifier{"chandler", table}.Sanitize())) == 0 {
			p.T.Errorf("the scenario leaves the release's table %s empty", table)
		}
	}
}

// takeServer describes the databases and roles that brokers have made on the server. It leaves out the
// broker's own tables, which a later version may convert.
func (p *postgresSite) takeServer() snapshot {
	taken := snapshot{}
	for _, row := range p.query(p.server.SuperURI("postgres"), `
		SELECT format('the role %s=%s', rolname, (oid, rolcanlogin, rolconnlimit, rolvaliduntil, md5(rolpassword),
			ARRAY(SELECT roleid FROM pg_auth_members WHERE member = r.oid ORDER BY 1),
			ARRAY(SELECT setconfig::text FROM pg_db_role_setting WHERE setrole = r.oid ORDER BY 1)))
		FROM pg_authid r WHERE rolname !~ '^(pg_|super$|admin\d+$)'
		UNION ALL
		SELECT format('the database %s=%s', datname, (oid, datdba, datconnlimit, datacl,
			ARRAY(SELECT setconfig::text FROM pg_db_role_setting WHERE setdatabase = d.oid AND setrole = 0)))
		FROM pg_database d WHERE datname !~ '^(template\d|postgres|admin\d+)$'`) {
		name, facts, _ := strings.Cut(row, "=")
		taken[name] = facts
	}
	return taken
}
