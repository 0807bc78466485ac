// Package postgres is a broker that serves the databases of one PostgreSQL server.
//
// An instance is a database and three roles that cannot log in. The owner is given to no tenant, so none can change
// the database's limits, flags or grants. The writer owns the data, and the reader may read it. A binding is a login
// that acts as the writer or the reader.
//
// Each name is random, and is stored before the database or role is created, so the broker never touches one that it
// did not create. Each call holds its instance's lock, and each step is idempotent.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chandler-catalog/chandler/osb"
)

const (
	connectTimeout = 15 * time.Second
	// workTimeout is longer than a request. If a slow DROP DATABASE were cancelled with each request, it would never
	// finish.
	workTimeout = 10 * time.Minute
)

// sessionSettings win over any that the server, the database or the role has.
var sessionSettings = map[string]string{
	// Tenants can make objects in every other schema.
	"search_path":                   "pg_catalog,pg_temp",
	"standard_conforming_strings":   "on",
	"default_transaction_isolation": "read committed",
	// A statement that waits for a table lock blocks the tenant's statements that queue behind it.
	"lock_timeout":      "2s",
	"statement_timeout": "10min",
	// These free the locks of a replica that died without closing its connections.
	"idle_session_timeout":                "5min",
	"idle_in_transaction_session_timeout": "1min",
}

// Options say where a provider works, and what it offers.
type Options struct {
	// Admin connects to any database of the server, as a role with CREATEDB and CREATEROLE.
	Admin *pgxpool.Config
	// StateDatabase names the database for the provider's own tables. Open creates it.
	StateDatabase string
	Config        Config
	Logger        *slog.Logger
}

// Provider is an [osb.Provider] that also updates and fetches. Any number may share a server.
type Provider struct {
	config Config
	pool   *pgxpool.Pool
	log    *slog.Logger
	// ctx is cancelled by Close, which interrupts all work.
	ctx    context.Context
	cancel context.CancelFunc
}

// Open checks the server and the admin's rights, and prepares the provider's own database.
func Open(ctx context.Context, opts Options) (*Provider, error) {
	admin := opts.Admin.Copy()
	admin.MaxConnIdleTime, admin.PingTimeout = time.Minute, 5*time.Second
	conn := admin.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "chandler broker")
	maps.Copy(conn.RuntimeParams, sessionSettings)

	p := &Provider{config: opts.Config, log: opts.Logger}
	if err := p.config.server.complete(&conn.Config); err != nil {
		return nil, err
	}
	if err := p.prepareServer(ctx, conn, opts.StateDatabase); err != nil {
		return nil, err
	}
	conn.Database = opts.StateDatabase
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	var err error
	if p.pool, err = pgxpool.NewWithConfig(p.ctx, admin); err != nil {
		p.cancel()
		return nil, err
	}
	if err := retryOnContention(ctx, func() error { return prepareTables(ctx, p.pool) }); err != nil {
		p.Close()
		return nil, fmt.Errorf("preparing the database %s: %w", opts.StateDatabase, err)
	}
	return p, nil
}

// Close interrupts the calls that are still running. Repeating such a call finishes its work.
func (p *Provider) Close() {
	p.cancel()
	p.pool.Close()
}

// complete fills in what the configuration omits from the admin's connection settings.
func (a *address) complete(admin *pgconn.Config) error {
	a.Host, a.Port = cmp.Or(a.Host, admin.Host), cmp.Or(a.Port, admin.Port)
	if network, _ := pgconn.NetworkAddress(a.Host, a.Port); network != "tcp" {
		return errors.New("no host is known that applications could reach; name one in --dsn or PGHOST, or as server.host in --config")
	}
	encrypted := admin.TLSConfig != nil
	eitherWay := slices.ContainsFunc(admin.Fallbacks, func(f *pgconn.FallbackConfig) bool { return (f.TLSConfig != nil) != encrypted })
	network, _ := pgconn.NetworkAddress(admin.Host, admin.Port)
	switch {
	case a.SSLMode != "" || eitherWay || network != "tcp":
	case encrypted:
		a.SSLMode = "require"
	default:
		a.SSLMode = "disable"
	}
	return nil
}

// A lockedConn is a connection to the state database that holds one instance's advisory lock. Statements that must
// not overlap run on this same connection, so that the lock is held until they end, even if the broker dies.
type lockedConn struct {
	conn *pgx.Conn
	log  *slog.Logger
	// template is the database that new ones are copied from.
	template string
}

// grantOptions ends a GRANT that lets the admin act as a role. It checks the version on each connection, since the
// server may be upgraded while the broker runs.
func (c lockedConn) grantOptions() string {
	return membershipOn(c.conn.PgConn().ParameterStatus("server_version"))
}

func membershipOn(version string) string {
	if strings.HasPrefix(version, "14") || strings.HasPrefix(version, "15") {
		// CREATEROLE is enough here, but after an upgrade the admin could neither bind nor unbind.
		return " WITH ADMIN OPTION"
	}
	// From 16 on, the creator of a role may administer it, and no more.
	return " WITH INHERIT TRUE, SET TRUE"
}

// locked runs work while no other call of any replica works on the instance.
func (p *Provider) locked(request context.Context, instanceID string, work func(context.Context, lockedConn) error) error {
	conn, err := p.acquire(request)
	if err != nil {
		return err
	}
	defer conn.Release()
	ctx, cancel := context.WithTimeout(p.ctx, workTimeout)
	defer cancel()
	defer func() {
		if _, err := conn.Exec(ctx, "SELECT pg_advisory_unlock_all()"); err != nil {
			_ = conn.Conn().Close(ctx) // That frees the lock too.
		}
	}()
	hash := fnv.New64a()
	hash.Write([]byte(instanceID))
	_, err = conn.Exec(ctx, "SELECT pg_advisory_lock($1)", int64(hash.Sum64()>>1))
	if hasCode(err, lockNotAvailable) {
		return osb.Errorf(osb.Busy, "another call is at work on this instance")
	}
	if err == nil {
		// A newer replica may have upgraded the tables since this one started.
		err = checkFormat(ctx, conn)
	}
	if err == nil {
		err = work(ctx, lockedConn{conn: conn.Conn(), log: p.log, template: p.config.template})
	}
	return toBrokerError(err)
}

func (p *Provider) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := p.pool.Acquire(ctx)
	if err != nil && p.saturated() {
		return nil, osb.Errorf(osb.Busy, "all of the broker's connections are in use")
	} else if err != nil {
		return nil, &osb.Error{Kind: osb.Failed, Status: http.StatusServiceUnavailable, Description: "the PostgreSQL server cannot be reached; nothing was changed", Err: err}
	}
	return conn, nil
}

func (p *Provider) saturated() bool {
	stat := p.pool.Stat()
	return stat.AcquiredConns() >= stat.MaxConns()
}

// Ready says whether the server answers.
func (p *Provider) Ready(ctx context.Context) bool { return p.saturated() || p.pool.Ping(ctx) == nil }

// toBrokerError turns a failure into a reply. The cause is only logged, since it can name other tenants.
func toBrokerError(err error) error {
	if _, known := errors.AsType[*osb.Error](err); known || err == nil {
		return err
	}
	if contended(err) {
		return &osb.Error{Kind: osb.Failed, Status: http.StatusServiceUnavailable, Description: "another session's transaction is in the way; try again when it has ended", Err: err}
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.SeverityUnlocalized == "ERROR" {
		return &osb.Error{Kind: osb.Failed, Description: "PostgreSQL refused a statement (SQLSTATE " + refusal.Code + "); see the broker's log", Err: err}
	}
	return &osb.Error{Kind: osb.Unknown, Description: "the connection to the PostgreSQL server failed; repeat the request", Err: err}
}

// LastOperation tells a platform that lost a reply whether its request completed. All calls are synchronous.
func (p *Provider) LastOperation(ctx context.Context, req osb.PollRequest) (osb.Progress, error) {
	progress := osb.Progress{State: osb.StateSucceeded}
	err := p.withInstance(ctx, req.InstanceID, osb.Gone, func(ctx context.Context, c lockedConn, in instance) error {
		reached := in.state
		if req.BindingID != "" {
			b, err := c.binding(ctx, in, req.BindingID, osb.Gone)
			if err != nil {
				return err
			}
			reached = b.state
		}
		if reached != ready {
			progress = osb.Progress{State: osb.StateFailed, Description: string(reached) + " it was interrupted; repeat the request"}
		}
		return nil
	})
	return progress, err
}
