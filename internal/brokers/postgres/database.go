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

// databaseExists fails if the instance's name is on a database that is not the instance's.
func (c call) databaseExists(ctx context.Context, in instance) (bool, error) {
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

func (c call) createDatabase(ctx context.Context, in instance) error {
	exists, err := c.databaseExists(ctx, in)
	if err == nil && !exists {
		// A new database is open to every role, so it admits nobody until that is revoked.
		create := "CREATE DATABASE %s OWNER %s TEMPLATE %s ALLOW_CONNECTIONS false"
		if c.template == cleanTemplate {
			create += " ENCODING 'UTF8'"
		}
		err = run(ctx, c.conn, create, in.database, in.owner(), c.template)
	}
	if err != nil {
		return err
	}
	if err := run(ctx, c.conn, `REVOKE ALL ON DATABASE %[1]s FROM PUBLIC;
		GRANT CONNECT, TEMPORARY ON DATABASE %[1]s TO %[2]s;
		GRANT CONNECT ON DATABASE %[1]s TO %[3]s;
		ALTER DATABASE %[1]s ALLOW_CONNECTIONS true`, in.database, in.writer(), in.reader()); err != nil {
		return err
	}
	if err := c.inside(ctx, in.database, func(conn *pgx.Conn) error { return c.furnish(ctx, conn, in) }); err != nil {
		return err
	}
	return c.applyPlan(ctx, in)
}

// furnish gives the writer the schema public, and lets the reader read whatever the writer will make.
func (c call) furnish(ctx context.Context, conn *pgx.Conn, in instance) error {
	locked, err := holds(ctx, conn, "SELECT FROM pg_namespace WHERE nspname = 'public' AND NOT pg_has_role(nspowner, 'USAGE')")
	if err != nil {
		return err
	}
	if locked {
		c.log.Warn("The schema public belongs to a superuser, as on PostgreSQL 14, so read-only logins may be able to create objects in it; "+
			"configure a template in which it belongs to pg_database_owner", "database", in.database)
	} else if err := run(ctx, conn, `CREATE SCHEMA IF NOT EXISTS public; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
		ALTER SCHEMA public OWNER TO %s; GRANT USAGE ON SCHEMA public TO %s`, in.writer(), in.reader()); err != nil {
		return err
	}
	return run(ctx, conn, shareWithReader, in.writer(), in.reader())
}

// These take the role whose new objects are meant, and the role that gets the rights.
const (
	shareWithReader = `ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT USAGE ON SCHEMAS TO %[2]s;
		ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT SELECT ON TABLES TO %[2]s;
		ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT SELECT ON SEQUENCES TO %[2]s`
	shareWithWriter = `ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT ALL ON SCHEMAS TO %[2]s;
		ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT ALL ON TABLES TO %[2]s;
		ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT ALL ON SEQUENCES TO %[2]s`
)

// applyPlan puts an instance's limits into effect and stores them, all or nothing.
func (c call) applyPlan(ctx context.Context, in instance) error {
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

// install installs all the extensions or none. The writer does it where it may, so that the tenant can
// upgrade them, and restore a dump that comments on them.
func (c call) install(ctx context.Context, in instance, extensions []string) error {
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
	return c.inside(ctx, in.database, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, statements)
		// The server lacks or forbids it, or the tenant's objects are in its way. Other classes of error pass.
		if failure, ok := errors.AsType[*pgconn.PgError](err); ok && (failure.Code[:2] == "42" || hasCode(err, "0A000", "3F000", "58P01")) {
			return osb.Errorf(osb.Refused, "the parameter extensions cannot be met: %s", failure.Message)
		}
		return err
	})
}

// inside runs work on a connection to another database.
func (c call) inside(ctx context.Context, database string, work func(*pgx.Conn) error) error {
	config := c.conn.Config()
	// This ends well before the idle connection that holds the lock would.
	config.Database, config.RuntimeParams["statement_timeout"] = database, "2min"
	conn, err := pgx.ConnectConfig(ctx, config)
	if hasCode(err, tooManyConnections) {
		conn, err = c.squeezeIn(ctx, config, err)
	}
	if conn != nil {
		defer conn.Close(ctx)
	}
	if err != nil {
		return err
	}
	return work(conn)
}

// squeezeIn lifts a tenant's connection limit, which binds the admin too, for as long as connecting takes.
// After a crash in between, a sweep puts it back.
func (c call) squeezeIn(ctx context.Context, config *pgx.ConnConfig, refusal error) (*pgx.Conn, error) {
	var stored limits
	if c.conn.QueryRow(ctx, "SELECT limits FROM chandler.instances WHERE database = $1", config.Database).Scan(&stored) != nil {
		return nil, refusal
	}
	if err := run(ctx, c.conn, "ALTER DATABASE %s CONNECTION LIMIT -1", config.Database); err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	return conn, cmp.Or(err, run(ctx, c.conn, "ALTER DATABASE %s CONNECTION LIMIT "+fmt.Sprint(stored.Connections), config.Database))
}

// dropDatabase first ends whatever tenants have in the way. Any role can lock any database, with ALTER ROLE ... IN DATABASE.
func (c call) dropDatabase(ctx context.Context, in instance) error {
	const lockOnIt = "l.classid = 'pg_database'::regclass AND l.objid = (SELECT oid FROM pg_database WHERE datname = $1)"
	err := persist(ctx, func() error {
		if err := c.endSessions(ctx, tenantSession+" AND (datname = $1 OR pid IN (SELECT pid FROM pg_locks l WHERE "+lockOnIt+"))", in.database); err != nil {
			return err
		}
		if err := c.rollBack(ctx, "database = $1 OR starts_with(owner, '"+namePrefix+"') AND "+preparedWith(lockOnIt), in.database); err != nil {
			return err
		}
		err := run(ctx, c.conn, "DROP DATABASE %s WITH (FORCE)", in.database)
		if hasCode(err, insufficientPrivilege) {
			// The admin may not end some session. This form ends autovacuum all the same, and waits a little for others.
			err = run(ctx, c.conn, "DROP DATABASE %s", in.database)
		}
		return err
	})
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && hasCode(err, objectInUse, "42809") {
		return &osb.Error{Kind: osb.Failed, Err: err, Damage: osb.Damage{InstanceUnusable: true},
			Description: failure.Message + "; if that lasts, the server's administrator must clear it"}
	}
	return err
}
