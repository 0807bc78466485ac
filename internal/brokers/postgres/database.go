package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/chandler-catalog/chandler/osb"
)

// databaseExists reports whether the instance's database exists. It fails if one of that name has another owner.
func (c lockedConn) databaseExists(ctx context.Context, in instance) (bool, error) {
	var owner string
	err := c.conn.QueryRow(ctx, "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = $1", in.database).Scan(&owner)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return false, nil
	case err == nil && owner != in.owner():
		err = osb.Errorf(osb.Refused, "the database %s does not belong to the role %s, so the broker will not touch it; "+
			"have the server's administrator give it back, or rename it to keep it", in.database, in.owner())
	}
	return err == nil, err
}

func (c lockedConn) createDatabase(ctx context.Context, in instance) error {
	exists, err := c.databaseExists(ctx, in)
	if err == nil && !exists {
		// A new database is open to every role, so it admits nobody until that is revoked.
		create := "CREATE DATABASE %s OWNER %s TEMPLATE %s ALLOW_CONNECTIONS false"
		if c.config.template == cleanTemplate {
			create += " ENCODING 'UTF8'"
		}
		err = execWithNames(ctx, c.conn, create, in.database, in.owner(), c.config.template)
	}
	if err != nil {
		return err
	}
	if err := execWithNames(ctx, c.conn, `REVOKE ALL ON DATABASE %[1]s FROM PUBLIC;
		GRANT CONNECT, TEMPORARY ON DATABASE %[1]s TO %[2]s;
		GRANT CONNECT ON DATABASE %[1]s TO %[3]s;
		ALTER DATABASE %[1]s ALLOW_CONNECTIONS true`, in.database, in.writer(), in.reader()); err != nil {
		return err
	}
	if err := c.inDatabase(ctx, in.database, func(conn *pgx.Conn) error { return c.setUpSchema(ctx, conn, in) }); err != nil {
		return err
	}
	return c.applyPlan(ctx, in)
}

// applyPlan puts an instance's limits into effect and stores them, all or nothing.
func (c lockedConn) applyPlan(ctx context.Context, in instance) error {
	limit := fmt.Sprintf(" CONNECTION LIMIT %d;", in.limits.Connections)
	statements := "ALTER DATABASE %[1]s" + limit
	if in.limits.StatementMillis > 0 {
		statements += "ALTER DATABASE %[1]s SET statement_timeout = " + fmt.Sprint(in.limits.StatementMillis) + ";"
	} else {
		statements += "ALTER DATABASE %[1]s RESET statement_timeout;"
	}
	if in.limits.CreateSchemas {
		statements += "GRANT CREATE ON DATABASE %[1]s TO %[2]s;"
	} else {
		statements += "REVOKE CREATE ON DATABASE %[1]s FROM %[2]s;"
	}
	statements = withNames(statements, in.database, in.writer())
	// A login's own limit also holds in whatever other database is open to it.
	logins, err := collect(ctx, c.conn, pgx.RowTo[string],
		"SELECT role FROM chandler.bindings JOIN pg_roles ON rolname = role WHERE instance_id = $1 AND rolconnlimit <> $2", in.id, in.limits.Connections)
	if err != nil {
		return err
	}
	for _, login := range logins {
		statements += withNames("ALTER ROLE %s"+limit, login)
	}
	return pgx.BeginFunc(ctx, c.conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, statements); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "UPDATE chandler.instances SET plan_id = $2, limits = $3, extensions = $4 WHERE id = $1", in.id, in.planID, in.limits, in.extensions)
		return err
	})
}

// installExtensions installs all the extensions or none. It acts as the writer where that is allowed, so that the
// tenant can upgrade them, and restore a dump that comments on them.
func (c lockedConn) installExtensions(ctx context.Context, in instance, extensions []string) error {
	if len(extensions) == 0 {
		return nil
	}
	trusted, err := collect(ctx, c.conn, pgx.RowTo[string], `SELECT name FROM pg_available_extensions JOIN pg_available_extension_versions USING (name)
		WHERE version = default_version AND trusted AND has_database_privilege($1::name, $2::text, 'CREATE')`, in.writer(), in.database)
	if err != nil {
		return err
	}
	var statements string
	for _, name := range extensions {
		create := withNames("CREATE EXTENSION IF NOT EXISTS %s SCHEMA public CASCADE;", name)
		if slices.Contains(trusted, name) {
			create = withNames("SET ROLE %s;", in.writer()) + create + "RESET ROLE;"
		}
		statements += create
	}
	return c.inDatabase(ctx, in.database, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, statements)
		// The server lacks or forbids the extension, or it conflicts with the tenant's objects. Other errors may be
		// temporary.
		if failure, ok := errors.AsType[*pgconn.PgError](err); ok && (failure.Code[:2] == "42" || hasCode(err, "0A000", "3F000", "58P01")) {
			return osb.Errorf(osb.Refused, "the parameter extensions cannot be met: %s", failure.Message)
		}
		return err
	})
}

// inDatabase runs work on a connection to another database.
func (c lockedConn) inDatabase(ctx context.Context, database string, work func(*pgx.Conn) error) error {
	config := c.conn.Config()
	// The time-out is well below idle_session_timeout, which would close the connection that holds the lock.
	config.Database, config.RuntimeParams["statement_timeout"] = database, "2min"
	conn, err := pgx.ConnectConfig(ctx, config)
	if hasCode(err, tooManyConnections) {
		conn, err = c.connectPastLimit(ctx, config, err)
	}
	if conn != nil {
		defer conn.Close(ctx)
	}
	if err != nil {
		return err
	}
	return work(conn)
}

// connectPastLimit lifts a database's connection limit, which applies to the admin too, while it connects. After a
// crash in between, a sweep restores the limit.
func (c lockedConn) connectPastLimit(ctx context.Context, config *pgx.ConnConfig, refusal error) (*pgx.Conn, error) {
	var stored limits
	if c.conn.QueryRow(ctx, "SELECT limits FROM chandler.instances WHERE database = $1", config.Database).Scan(&stored) != nil {
		return nil, refusal
	}
	if err := execWithNames(ctx, c.conn, "ALTER DATABASE %s CONNECTION LIMIT -1", config.Database); err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	return conn, cmp.Or(err, execWithNames(ctx, c.conn, "ALTER DATABASE %s CONNECTION LIMIT "+fmt.Sprint(stored.Connections), config.Database))
}

// dropDatabase first ends the tenants' sessions and prepared transactions that would block the drop. Those can be any
// tenant's: any role can lock any database, with ALTER ROLE ... IN DATABASE.
func (c lockedConn) dropDatabase(ctx context.Context, in instance) error {
	const lockOnIt = "l.classid = 'pg_database'::regclass AND l.objid = (SELECT oid FROM pg_database WHERE datname = $1)"
	err := retryOnContention(ctx, func() error {
		if err := c.endSessions(ctx, tenantSession+" AND (datname = $1 OR pid IN (SELECT pid FROM pg_locks l WHERE "+lockOnIt+"))", in.database); err != nil {
			return err
		}
		if err := c.rollBack(ctx, "database = $1 OR starts_with(owner, '"+namePrefix+"') AND "+preparedWith(lockOnIt), in.database); err != nil {
			return err
		}
		err := execWithNames(ctx, c.conn, "DROP DATABASE %s WITH (FORCE)", in.database)
		if hasCode(err, insufficientPrivilege) {
			// The admin cannot end one of the sessions. Without FORCE, the drop still ends autovacuum, and waits
			// briefly for others.
			err = execWithNames(ctx, c.conn, "DROP DATABASE %s", in.database)
		}
		return err
	})
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && hasCode(err, objectInUse, "42809") {
		return &osb.Error{Kind: osb.Failed, Err: err, Damage: osb.Damage{InstanceUnusable: true},
			Description: failure.Message + "; if that lasts, the server's administrator must clear it"}
	}
	return err
}
