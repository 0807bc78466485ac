package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chandler-catalog/chandler/osb"
)

// format is the version of the tables that this release reads and writes.
const format = 1

//go:embed state.sql
var tables string

// state is the stage of an instance's or a binding's life.
type state string

const (
	creating state = "creating"
	ready    state = "ready"
	deleting state = "deleting"
)

// prepareServer fails unless the admin can do the job, and creates the provider's own database.
func (p *Provider) prepareServer(ctx context.Context, admin *pgx.ConnConfig, database string) error {
	const maxName = 63
	if database == "" || len(database) > maxName {
		return fmt.Errorf("--state-database must be a name of 1 to %d bytes", maxName)
	}
	conn, err := pgx.ConnectConfig(ctx, admin)
	if hasCode(err, "42704") { // The server lacks one of sessionSettings.
		return fmt.Errorf("the broker needs PostgreSQL 14 or later: %w", err)
	} else if err != nil {
		return fmt.Errorf("%w; check --dsn or the PG* variables", err)
	}
	defer conn.Close(ctx)

	var able, standby bool
	if err := conn.QueryRow(ctx, `SELECT pg_is_in_recovery(),
		rolsuper OR rolcreatedb AND rolcreaterole AND rolinherit FROM pg_roles WHERE rolname = current_user`).Scan(&standby, &able); err != nil {
		return err
	}
	switch {
	case standby:
		return errors.New("the server is a standby; connect to the primary")
	case !able:
		return errors.New(withNames("the broker's role lacks rights; have an administrator run: ALTER ROLE %s CREATEDB CREATEROLE INHERIT", admin.User))
	}
	if err := p.checkConfig(ctx, conn); err != nil {
		return err
	}
	// Replicas may start at once.
	return retryOnContention(ctx, func() error { return p.createStateDatabase(ctx, conn, database) }, duplicateDatabase, uniqueViolation)
}

// checkConfig compares the configuration with what the server has.
func (p *Provider) checkConfig(ctx context.Context, conn *pgx.Conn) error {
	usable, err := anyRow(ctx, conn, "SELECT FROM pg_database WHERE datname = $1 AND (datistemplate OR pg_has_role(datdba, 'USAGE'))", p.config.template)
	if err != nil {
		return err
	} else if !usable {
		return fmt.Errorf("the server has no template %q; create that database with IS_TEMPLATE true, or take template out of the configuration", p.config.template)
	}
	for _, plan := range p.config.plans {
		missing, err := collect(ctx, conn, pgx.RowTo[string], "SELECT unnest($1::text[]) EXCEPT SELECT name FROM pg_available_extensions", plan.extensions)
		if err != nil {
			return err
		} else if len(missing) > 0 {
			p.log.Warn("A plan allows extensions that the server lacks; install them, or take them out of the plan", "plan", plan.Name, "extensions", missing)
		}
	}
	open, err := collect(ctx, conn, pgx.RowTo[string],
		"SELECT datname FROM pg_database WHERE datallowconn AND has_database_privilege('public', oid, 'CONNECT') ORDER BY 1")
	if len(open) > 0 {
		p.log.Warn("Tenants can connect to databases that are not theirs; have each one's owner run REVOKE CONNECT ON DATABASE ... FROM PUBLIC", "databases", open)
	}
	return err
}

// createStateDatabase makes a database that no tenant can enter. In any other, one could take the broker's locks.
func (p *Provider) createStateDatabase(ctx context.Context, conn *pgx.Conn, database string) error {
	// This is read first, since another replica may make its own database and then a tenant's at any time.
	served, err := collect(ctx, conn, pgx.RowTo[string], `SELECT datname FROM pg_database
		WHERE starts_with(datname, $1) AND pg_get_userbyid(datdba) = datname || '_owner' AND pg_has_role(datdba, 'USAGE') ORDER BY 1`, namePrefix)
	if err != nil {
		return err
	}
	var owned, allowed, public bool
	err = conn.QueryRow(ctx, `SELECT pg_has_role(datdba, 'USAGE'), datallowconn, has_database_privilege('public', oid, 'CONNECT')
		FROM pg_database WHERE datname = $1`, database).Scan(&owned, &allowed, &public)
	if errors.Is(err, pgx.ErrNoRows) && len(served) > 0 {
		// With empty tables, the broker would report every instance as gone, and platforms would forget databases
		// that exist.
		return fmt.Errorf("the broker's role has made tenants' databases, such as %s, but the database %s that would list them is missing; "+
			"correct --state-database, or restore it. To start with no instances, run as that role: %s",
			served[0], database, withNames("CREATE DATABASE %s ALLOW_CONNECTIONS false", database))
	} else if errors.Is(err, pgx.ErrNoRows) {
		p.log.Info("Creating the broker's own database", "database", database)
		owned, public = true, true
		err = execWithNames(ctx, conn, "CREATE DATABASE %s TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C' ALLOW_CONNECTIONS false", database)
	}
	switch {
	case err != nil:
		return fmt.Errorf("creating the database %s: %w", database, err)
	case !owned:
		return fmt.Errorf("the database %s belongs to another role; connect as a member of that role, or name a new database with --state-database", database)
	case !public:
		return nil
	case allowed:
		return errors.New(withNames("tenants could connect to the broker's own database; name a new one with --state-database, or run: REVOKE ALL ON DATABASE %s FROM PUBLIC", database))
	}
	return execWithNames(ctx, conn, "REVOKE ALL ON DATABASE %[1]s FROM PUBLIC; ALTER DATABASE %[1]s ALLOW_CONNECTIONS true", database)
}

func prepareTables(ctx context.Context, pool *pgxpool.Pool) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		// A lock with two keys cannot collide with the instances' locks, which have one.
		if err := execWithNames(ctx, tx, "SELECT pg_advisory_xact_lock(0, 0)"); err != nil {
			return err
		}
		made, err := anyRow(ctx, tx, "SELECT FROM pg_namespace WHERE nspname = 'chandler'")
		if err == nil && !made {
			_, err = tx.Exec(ctx, tables)
		}
		if err != nil {
			return err
		}
		return checkFormat(ctx, tx)
	})
}

func checkFormat(ctx context.Context, q querier) error {
	var stored int
	if err := q.QueryRow(ctx, "SELECT version FROM chandler.format").Scan(&stored); err != nil {
		return err
	}
	if stored != format {
		return osb.Errorf(osb.Failed, "the broker's tables have format %d, and this release reads format %d; run the release that wrote them", stored, format)
	}
	return nil
}
