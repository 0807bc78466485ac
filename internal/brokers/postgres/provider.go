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
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chandler-catalog/chandler/osb"
)

// workTimeout is longer than a request. If a slow DROP DATABASE were cancelled with each request, it would never finish.
const workTimeout = 10 * time.Minute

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
	server *server
	log    *slog.Logger
	// stateDatabase holds the provider's tables once prepared is true.
	stateDatabase string
	prepared      atomic.Bool
	// ctx is cancelled by Close, which interrupts all work.
	ctx    context.Context
	cancel context.CancelFunc
}

// Open checks the server and the admin's rights, and prepares the provider's own database. If the server has no free
// connection, that is left to the first call that gets one: only a running broker can unbind the tenants that fill it.
func Open(ctx context.Context, opts Options) (*Provider, error) {
	const maxName = 63
	if opts.StateDatabase == "" || len(opts.StateDatabase) > maxName {
		return nil, fmt.Errorf("--state-database must be a name of 1 to %d bytes", maxName)
	}
	p := &Provider{config: opts.Config, log: opts.Logger, stateDatabase: opts.StateDatabase}
	err := p.config.server.complete(&opts.Admin.ConnConfig.Config, p.log)
	if err != nil {
		return nil, err
	}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if p.server, err = newServer(p.ctx, opts.Admin, opts.StateDatabase); err != nil {
		p.cancel()
		return nil, err
	}
	if err := p.prepare(ctx); refusedWith(err, tooManyConnections) {
		p.log.Warn("The server has no free connection, so the broker starts without one and takes the first that it can get; "+
			"on PostgreSQL 16 or later, set reserved_connections and grant pg_use_reserved_connections to the broker's role", "error", err)
	} else if err != nil {
		p.Close()
		return nil, adviseOnStart(err)
	}
	return p, nil
}

// adviseOnStart adds the way out to a failure to connect.
func adviseOnStart(err error) error {
	const unknownSetting = "42704"
	switch _, connecting := errors.AsType[connectError](err); {
	case !connecting:
		return err
	case refusedWith(err, unknownSetting):
		return fmt.Errorf("the broker needs PostgreSQL 14 or later: %w", err)
	case errors.Is(err, pgconn.ErrStandbyConnection):
		return fmt.Errorf("the server is a standby; connect to the primary: %w", err)
	}
	return fmt.Errorf("%w; check --dsn or the PG* variables", err)
}

// Close interrupts the calls that are still running. Repeating such a call finishes its work.
func (p *Provider) Close() {
	p.cancel()
	p.server.close()
}

// A lockedConn is a connection to the state database that holds one instance's advisory lock. Statements that must
// not overlap run on this same connection, so that the lock is held until they end, even if the broker dies.
type lockedConn struct {
	conn   *pgx.Conn
	log    *slog.Logger
	config *Config
}

// primary returns the host of the DSN that the connection leads to.
func (c lockedConn) primary() endpoint {
	config := c.conn.Config()
	return endpoint{config.Host, config.Port}
}

// serverVersion is read from each connection, since the server may be upgraded while the broker runs.
func (c lockedConn) serverVersion() string { return c.conn.PgConn().ParameterStatus("server_version") }

func from16(version string) bool {
	return !strings.HasPrefix(version, "14") && !strings.HasPrefix(version, "15")
}

// grantOptions ends a GRANT that lets the admin act as a role.
func (c lockedConn) grantOptions() string { return membershipOn(c.serverVersion()) }

func membershipOn(version string) string {
	if !from16(version) {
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
	if err != nil && conn.Conn().IsClosed() {
		return unavailable(serverDown, err)
	}
	if err == nil {
		err = work(ctx, lockedConn{conn: conn.Conn(), log: p.log, config: &p.config})
	}
	return toBrokerError(err)
}

// acquire returns a connection to the state database, or the reply to a call that gets none.
func (p *Provider) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	if err := p.prepare(ctx); err != nil {
		return nil, notStarted(err)
	}
	conn, err := p.server.acquire(ctx)
	if err != nil {
		return nil, notStarted(err)
	}
	return conn, nil
}

// Ready says whether the server answers.
func (p *Provider) Ready(ctx context.Context) bool { return p.server.answers(ctx) }

// toBrokerError turns a failure into a reply. The cause is only logged, since it can name other tenants.
func toBrokerError(err error) error {
	if _, known := errors.AsType[*osb.Error](err); known || err == nil {
		return err
	}
	refusal, _ := errors.AsType[*pgconn.PgError](err)
	switch {
	case hasCode(err, tooManyConnections):
		return unavailable(serverFull, err)
	case anyHasCode(err, []string{cannotConnectNow}):
		// A server that is shutting down serves the connections that it has, and refuses new ones.
		return unavailable(serverDown, err)
	case contended(err):
		return unavailable("another session's transaction is in the way; try again when it has ended", err)
	case refusal != nil && refusal.SeverityUnlocalized == "ERROR":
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
		if reached == ready {
			return nil
		}
		// While the server takes no new connection, another attempt would fail in the same way. Report the outage instead.
		progress = osb.Progress{State: osb.StateFailed, Description: string(reached) + " it was interrupted; repeat the request"}
		return c.inDatabase(ctx, p.stateDatabase, func(*pgx.Conn) error { return nil })
	})
	return progress, err
}
