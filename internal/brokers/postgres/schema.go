package postgres

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/osb"
)

// publicSchema describes the schema public of a tenant's database, which is a copy of the template's.
type publicSchema struct {
	owner          string
	ownerSuperuser bool
	// controlled means that the admin can act as the owner, and writable that the writer can create tables.
	controlled, writable bool
}

// readPublicSchema fails with [pgx.ErrNoRows] if there is no such schema.
func readPublicSchema(ctx context.Context, conn *pgx.Conn, in instance) (s publicSchema, err error) {
	err = conn.QueryRow(ctx, `SELECT rolname, rolsuper, pg_has_role(nspowner, 'USAGE'),
		has_schema_privilege($1::name, n.oid, 'CREATE') AND has_schema_privilege($1::name, n.oid, 'USAGE')
		FROM pg_namespace n JOIN pg_roles r ON r.oid = nspowner WHERE nspname = 'public'`, in.writer()).
		Scan(&s.owner, &s.ownerSuperuser, &s.controlled, &s.writable)
	return s, err
}

// setUpSchema gives the writer the schema public, and lets the reader read whatever the writer will create. It refuses
// a database in which the tenant could not create a table.
func (c lockedConn) setUpSchema(ctx context.Context, conn *pgx.Conn, in instance) error {
	s, err := readPublicSchema(ctx, conn, in)
	switch {
	case errors.Is(err, pgx.ErrNoRows) || err == nil && s.controlled:
		err = givePublicSchema(ctx, conn, in)
	case err != nil:
	case s.writable:
		c.log.Warn("The schema public belongs to a role that the broker cannot act as, as on PostgreSQL 14, so read-only logins may be able to create objects in it; "+
			"configure a template in which it belongs to pg_database_owner", "database", in.database, "owner", s.owner)
	default:
		problem := c.whyUnwritable(s)
		err = &osb.Error{Kind: osb.Refused, Status: http.StatusUnprocessableEntity, Description: problem, Err: fmt.Errorf("the template is %s", c.config.template)}
	}
	if err != nil {
		return err
	}
	return execWithNames(ctx, conn, shareWithReader, in.writer(), in.reader())
}

func givePublicSchema(ctx context.Context, conn *pgx.Conn, in instance) error {
	return execWithNames(ctx, conn, `CREATE SCHEMA IF NOT EXISTS public; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
		ALTER SCHEMA public OWNER TO %[1]s; GRANT ALL ON SCHEMA public TO %[1]s; GRANT USAGE ON SCHEMA public TO %[2]s`, in.writer(), in.reader())
}

// whyUnwritable ends in the statement that cures it.
func (c lockedConn) whyUnwritable(s publicSchema) string {
	problem := fmt.Sprintf("no table could be created in the database, because its schema public belongs to the role %s; have the server's administrator ", s.owner)
	if s.ownerSuperuser {
		// A member of a superuser's role can become that superuser, so that grant is never advised.
		return problem + "give the broker a template in which this was run: ALTER SCHEMA public OWNER TO pg_database_owner"
	}
	grant := withNames("GRANT %s TO %s", s.owner, c.conn.Config().User)
	if from16(c.serverVersion()) {
		grant += " WITH INHERIT TRUE"
	}
	return problem + "run: " + grant
}

// repairSchema gives the writer a schema public that it should have had from the start. Earlier releases called an
// instance ready without that. Its tenant may be using other schemas, so a schema that cannot be repaired is no error.
func (c lockedConn) repairSchema(ctx context.Context, conn *pgx.Conn, in instance) error {
	s, err := readPublicSchema(ctx, conn, in)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		if in.limits.CreateSchemas {
			return nil
		}
		// Tools reset a database by dropping public, which this tenant cannot make again.
		return execWithNames(ctx, conn, "CREATE SCHEMA IF NOT EXISTS public AUTHORIZATION %s", in.writer())
	case err != nil || s.writable || strings.HasPrefix(s.owner, in.database):
		return err
	case s.controlled:
		return givePublicSchema(ctx, conn, in)
	}
	c.log.Warn("A tenant cannot write to its schema public", "database", in.database, "reason", c.whyUnwritable(s))
	return nil
}

// These statements take two roles: the one that will create objects, and the one that gets rights on them.
const (
	shareWithReader = `ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT USAGE ON SCHEMAS TO %[2]s;
		ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT SELECT ON TABLES TO %[2]s;
		ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT SELECT ON SEQUENCES TO %[2]s`
	shareWithWriter = `ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT ALL ON SCHEMAS TO %[2]s;
		ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT ALL ON TABLES TO %[2]s;
		ALTER DEFAULT PRIVILEGES FOR ROLE %[1]s GRANT ALL ON SEQUENCES TO %[2]s`
)
