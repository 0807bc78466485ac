package postgres

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chandler-catalog/chandler/osb"
)

const (
	connectTimeout = 15 * time.Second
	// freeConnectionWait is how long a call keeps trying to connect to a server that has no free connection.
	freeConnectionWait = 5 * time.Second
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

// A server connects to whichever host of the DSN is the primary.
//
// It has a pool for each host, because pgx's own fallback would not do. That stops at a standby which does not have a
// new database yet, and does not tell which host it chose.
type server struct {
	// pools connect to the state database.
	pools []*pgxpool.Pool
	// primary is the index of the pool that last worked.
	primary atomic.Int64
	// adminDatabase is the DSN's own database, from which the state database is created.
	adminDatabase string
}

// newServer makes no connection yet.
func newServer(ctx context.Context, admin *pgxpool.Config, stateDatabase string) (*server, error) {
	s := &server{adminDatabase: admin.ConnConfig.Database}
	for _, host := range hostsOf(&admin.ConnConfig.Config) {
		config := admin.Copy()
		// Each sweep uses a connection, so one is never idle for this long. Unless the DSN limits its lifetime, the
		// broker keeps that one for good, and can still unbind after tenants have taken all the others.
		config.MaxConnIdleTime, config.PingTimeout = 2*sweepInterval, 5*time.Second
		if pgxDefault := time.Hour; config.MaxConnLifetime == pgxDefault {
			config.MaxConnLifetime = 0
		}
		conn := config.ConnConfig
		conn.Database, conn.ConnectTimeout = stateDatabase, cmp.Or(conn.ConnectTimeout, connectTimeout)
		conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "chandler broker")
		maps.Copy(conn.RuntimeParams, sessionSettings)
		restrictTo(&conn.Config, host)
		pool, err := pgxpool.NewWithConfig(ctx, config)
		if err != nil {
			s.close()
			return nil, err
		}
		s.pools = append(s.pools, pool)
	}
	return s, nil
}

func (s *server) close() {
	for _, pool := range s.pools {
		pool.Close()
	}
}

// attemptsOf lists the ways in which pgx would connect. A host has two if TLS is optional.
func attemptsOf(config *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

func hostsOf(config *pgconn.Config) (hosts []endpoint) {
	for _, attempt := range attemptsOf(config) {
		if host := (endpoint{attempt.Host, attempt.Port}); !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// restrictTo makes a configuration connect to one of its hosts, and only while that is a primary.
func restrictTo(config *pgconn.Config, host endpoint) {
	attempts := slices.DeleteFunc(attemptsOf(config), func(a *pgconn.FallbackConfig) bool { return endpoint{a.Host, a.Port} != host })
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = host.host, host.port, attempts[0].TLSConfig, attempts[1:]
	targetSessionAttrs := config.ValidateConnect
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		if err := pgconn.ValidateConnectTargetSessionAttrsPrimary(ctx, conn); err != nil || targetSessionAttrs == nil {
			return err
		}
		return targetSessionAttrs(ctx, conn)
	}
}

// A connectError holds the failure of each host that was tried.
type connectError []error

func (e connectError) Error() string   { return errors.Join(e...).Error() }
func (e connectError) Unwrap() []error { return e }

// refusedWith reports whether any host refused a connection with one of the codes.
func refusedWith(err error, codes ...string) bool {
	failures, _ := errors.AsType[connectError](err)
	return anyHasCode(failures, codes)
}

// anyHasCode looks at every cause of an error, and not only at the first. Where TLS is optional, each host has two.
func anyHasCode(err error, codes []string) bool {
	if joined, ok := errors.AsType[joinedError](err); ok {
		return slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return anyHasCode(err, codes) })
	}
	return hasCode(err, codes...)
}

type joinedError interface {
	error
	Unwrap() []error
}

// errPoolInUse means that the broker itself is using all the connections that pool_max_conns allows.
var errPoolInUse = osb.Errorf(osb.Busy, "all of the broker's connections are in use")

// tryHosts calls connect for one host after another, starting with the last known primary, until it succeeds.
func (s *server) tryHosts(ctx context.Context, connect func(context.Context, *pgxpool.Pool) error) error {
	var failures connectError
	first := int(s.primary.Load())
	for i := range s.pools {
		at := (first + i) % len(s.pools)
		attempt, cancel := context.WithTimeout(ctx, connectTimeout)
		err := connect(attempt, s.pools[at])
		cancel()
		switch {
		case err == nil:
			s.primary.Store(int64(at))
			return nil
		case saturated(s.pools[at]):
			return errPoolInUse
		}
		failures = append(failures, err)
	}
	return failures
}

func saturated(pool *pgxpool.Pool) bool {
	stat := pool.Stat()
	return stat.AcquiredConns() >= stat.MaxConns()
}

// waitForConnection is tryHosts, repeated for a short while if the server has no free connection. A tenant may close
// one, or another call may return one to the pool.
func (s *server) waitForConnection(ctx context.Context, connect func(context.Context, *pgxpool.Pool) error) error {
	for deadline := time.Now().Add(freeConnectionWait); ; {
		err := s.tryHosts(ctx, connect)
		if !refusedWith(err, tooManyConnections) || time.Now().After(deadline) || pause(ctx, 200*time.Millisecond) != nil {
			return err
		}
	}
}

// acquire returns a connection to the state database on the primary.
func (s *server) acquire(ctx context.Context) (conn *pgxpool.Conn, err error) {
	err = s.waitForConnection(ctx, func(ctx context.Context, pool *pgxpool.Pool) (err error) {
		conn, err = pool.Acquire(ctx)
		return err
	})
	return conn, err
}

// connectAdminDatabase returns a connection to the DSN's own database on the primary.
func (s *server) connectAdminDatabase(ctx context.Context) (conn *pgx.Conn, err error) {
	err = s.waitForConnection(ctx, func(ctx context.Context, pool *pgxpool.Pool) (err error) {
		config := pool.Config().ConnConfig
		config.Database = s.adminDatabase
		conn, err = pgx.ConnectConfig(ctx, config)
		return err
	})
	return conn, err
}

// answers reports whether the server is up, even if it has no free connection.
func (s *server) answers(ctx context.Context) bool {
	if saturated(s.pools[s.primary.Load()]) {
		return true
	}
	err := s.tryHosts(ctx, func(ctx context.Context, pool *pgxpool.Pool) error { return pool.Ping(ctx) })
	return err == nil || refusedWith(err, tooManyConnections)
}

// These descriptions end up in a user's condition, after which a platform adds what it will do.
const (
	serverDown = "the PostgreSQL server is down, or the broker cannot reach it"
	serverFull = "the PostgreSQL server is full: all of its connections are in use"
)

// unavailable is the reply to a call that may succeed later, as it is.
func unavailable(description string, cause error) error {
	return &osb.Error{Kind: osb.Failed, Status: http.StatusServiceUnavailable, Description: description, Err: cause}
}

// notStarted is the reply to a call that failed before it could change anything.
func notStarted(err error) error {
	if _, known := errors.AsType[*osb.Error](err); known {
		return err
	}
	_, connecting := errors.AsType[connectError](err)
	switch {
	case refusedWith(err, tooManyConnections):
		return unavailable(serverFull, err)
	case refusedWith(err, invalidAuthorization, invalidPassword, insufficientPrivilege):
		return unavailable("the PostgreSQL server refuses the broker's login; see the broker's log", err)
	case refusedWith(err, unknownDatabase):
		return unavailable("the PostgreSQL server has lost the broker's own database; an operator must restore it, "+
			"or restart the broker if all data is lost for good", err)
	case !connecting || refusedWith(err, notInPrerequisiteState):
		return unavailable("the broker cannot use the PostgreSQL server; see the broker's log", err)
	case errors.Is(err, pgconn.ErrStandbyConnection):
		return unavailable("the PostgreSQL primary is down, and only a standby answers", err)
	}
	return unavailable(serverDown, err)
}
