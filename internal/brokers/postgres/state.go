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

// prepare checks the server, and makes the provider's database and tables. After one success it does nothing. Calls
// may overlap, as those of replicas do.
func (p *Provider) prepare(ctx context.Context) error {
	if p.prepared.Load() {
		return nil
	}
	// Where the state database exists, this takes one connection and keeps it, which matters on a full server.
	conn, err := p.server.acquire(ctx)
	if err == nil {
		defer conn.Release()
		err = p.prepareServer(ctx, conn.Conn())
	} else if refusedWith(err, unknownDatabase, notInPrerequisiteState, insufficientPrivilege, invalidAuthorization) {
		if err = p.prepareNewServer(ctx); err != nil {
			return err
		}
		if conn, err = p.server.acquire(ctx); err == nil {
			defer conn.Release()
		}
	}
	if err != nil {
		return err
	}
	if err := retryOnContention(ctx, func() error { return prepareTables(ctx, conn) }); err != nil {
		return fmt.Errorf("preparing the database %s: %w", p.stateDatabase, err)
	}
	l, err := readLoad(ctx, conn)
	if err != nil {
		return err
	}
	l.warnIfOversubscribed(p.log)
	p.prepared.Store(true)
	return nil
}

// prepareNewServer is prepareServer for a state database that cannot be connected to yet.
func (p *Provider) prepareNewServer(ctx context.Context) error {
	conn, err := p.server.connectAdminDatabase(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return p.prepareServer(ctx, conn)
}

// prepareServer fails unless the admin can do the job, and creates the provider's own database.
func (p *Provider) prepareServer(ctx context.Context, conn *pgx.Conn) error {
	able, err := anyRow(ctx, conn, "SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolcreatedb AND rolcreaterole AND rolinherit)")
	if err != nil {
		return err
	} else if !able {
		return errors.New(withNames("the broker's role lacks rights; have an administrator run: ALTER ROLE %s CREATEDB CREATEROLE INHERIT", conn.Config().User))
	}
	if err := p.checkConfig(ctx, conn); err != nil {
		return err
	}
	// Replicas may start at once.
	return retryOnContention(ctx, func() error { return p.createStateDatabase(ctx, conn, p.stateDatabase) }, duplicateDatabase, uniqueViolation)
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

func prepareTables(ctx context.Context, conn *pgxpool.Conn) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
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
