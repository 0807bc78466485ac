package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// dropRetryInterval is how long a role that could not be dropped is left alone.
	dropRetryInterval = 15 * time.Minute
	// dropTimeLimit is how long a call keeps dropping roles before it leaves the rest to a sweep.
	dropTimeLimit = 10 * time.Second
)

// retiredRole is a role that nobody can log in as, and that is still to be dropped.
type retiredRole struct{ Role, Database, Heir, Reason string }

// dropRetired drops those of an instance's retired roles that are due. Its failures are only stored and logged.
func (c lockedConn) dropRetired(ctx context.Context, instanceID string) {
	began := time.Now()
	due, err := collect(ctx, c.conn, pgx.RowToStructByPos[retiredRole],
		"SELECT role, database, heir, reason FROM chandler.retired_roles WHERE instance_id = $1 AND next_try <= now() ORDER BY next_try DESC", instanceID)
	for _, r := range due {
		if err != nil || time.Since(began) > dropTimeLimit {
			break
		}
		obstacle := c.dropRole(ctx, r)
		if obstacle == nil {
			_, err = c.conn.Exec(ctx, "DELETE FROM chandler.retired_roles WHERE role = $1", r.Role)
			continue
		}
		reason := strings.ToValidUTF8(obstacle.Error(), "?")
		if reason != r.Reason {
			c.log.Warn("A role that cannot log in is kept for now", "role", r.Role, "reason", reason)
		}
		_, err = c.conn.Exec(ctx, "UPDATE chandler.retired_roles SET reason = $2, next_try = now() + $3 WHERE role = $1", r.Role, reason, dropRetryInterval)
	}
	if err != nil {
		c.log.Warn("Dropping retired roles failed, and will be tried again", "instance", instanceID, "error", err)
	}
}

// dropRole drops a role. It never drops an object that the role owns.
func (c lockedConn) dropRole(ctx context.Context, r retiredRole) error {
	if exists, err := roleExists(ctx, c.conn, r.Role); err != nil || !exists {
		return err
	}
	// This catches a session that was logging in while the role was locked out.
	if err := waitForNone(ctx, func() (int, error) { return c.terminateLogin(ctx, r.Role) }); err != nil {
		return err
	}
	if r.Heir != "" {
		if err := c.reassignOwned(ctx, r); err != nil {
			return err
		}
	}
	if err := c.checkUnused(ctx, r.Role); err != nil {
		return err
	}
	// As the role owns nothing, DROP OWNED only takes back what was granted to it, which any tenant may have done.
	granting, err := c.databasesReferencing(ctx, r.Role, "true")
	if err != nil {
		return err
	}
	for _, database := range granting {
		if err := c.inDatabase(ctx, database, func(conn *pgx.Conn) error {
			if err := c.checkUnused(ctx, r.Role); err != nil {
				return err
			}
			return execWithNames(ctx, conn, "DROP OWNED BY %s", r.Role)
		}); err != nil {
			return fmt.Errorf("revoking its rights in the database %s: %w", database, err)
		}
	}
	return execWithNames(ctx, c.conn, "DROP ROLE %s", r.Role)
}

// owned picks the rows of pg_shdepend that stand for objects.
const owned = "deptype = 'o' AND classid <> 'pg_default_acl'::regclass"

// databasesReferencing lists the databases with a row of pg_shdepend that names the role and meets the condition.
// Server-wide objects count as being in the state database.
func (c lockedConn) databasesReferencing(ctx context.Context, role, condition string) ([]string, error) {
	return collect(ctx, c.conn, pgx.RowTo[string], `SELECT DISTINCT coalesce(datname, current_database()) FROM pg_shdepend LEFT JOIN pg_database d ON d.oid = dbid
		WHERE refclassid = 'pg_authid'::regclass AND refobjid = (SELECT oid FROM pg_roles WHERE rolname = $1)
		AND classid <> 'pg_auth_members'::regclass AND `+condition+" ORDER BY 1", role)
}

const preparedBy = "SELECT FROM pg_prepared_xacts WHERE owner = $1"

// checkUnused fails if the role owns anything, or could once a pending transaction commits.
func (c lockedConn) checkUnused(ctx context.Context, role string) error {
	pending, err := anyRow(ctx, c.conn, preparedBy+` UNION ALL SELECT FROM pg_locks
		WHERE classid = 'pg_authid'::regclass AND objid = (SELECT oid FROM pg_roles WHERE rolname = $1)`, role)
	if err != nil || pending {
		return cmp.Or(err, errors.New("an open or prepared transaction uses it"))
	}
	databases, err := anyRow(ctx, c.conn, "SELECT FROM pg_database WHERE pg_get_userbyid(datdba) = $1", role)
	if err != nil || databases {
		return cmp.Or(err, errors.New("it owns a database that the broker did not make under that name"))
	}
	owning, err := c.databasesReferencing(ctx, role, owned)
	if len(owning) > 0 {
		return fmt.Errorf("it owns objects in %s; drop or reassign them", strings.Join(owning, ", "))
	}
	return err
}

// reassignOwned gives the objects that a login owns to its group. If a lock or a prepared transaction prevents that,
// it makes the group a member of the login instead. Tenants can then act as the login, so the role is kept until the
// instance is deleted.
func (c lockedConn) reassignOwned(ctx context.Context, r retiredRole) error {
	errKept := fmt.Errorf("it holds objects or prepared transactions for %s, and goes with the instance", r.Heir)
	alreadyMember, err := anyRow(ctx, c.conn, "SELECT WHERE pg_has_role($1::name, $2::name, 'MEMBER')", r.Heir, r.Role)
	if err != nil || alreadyMember {
		return cmp.Or(err, errKept)
	}
	owning, err := c.databasesReferencing(ctx, r.Role, owned)
	if err != nil {
		return err
	}
	if slices.Contains(owning, r.Database) {
		err = c.inDatabase(ctx, r.Database, func(conn *pgx.Conn) error {
			return execWithNames(ctx, conn, "REASSIGN OWNED BY %s TO %s", r.Role, r.Heir)
		})
	}
	if err == nil {
		if prepared, err := anyRow(ctx, c.conn, preparedBy, r.Role); err != nil || !prepared {
			return err
		}
	}
	return cmp.Or(execWithNames(ctx, c.conn, "GRANT %s TO %s", r.Role, r.Heir), errKept)
}
