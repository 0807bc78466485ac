package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/osb"
)

// tenantSession picks the rows of pg_stat_activity that are tenants', and that the admin may end.
const tenantSession = "starts_with(usename, '" + namePrefix + "') AND usename <> session_user AND pg_has_role(usesysid, 'USAGE')"

// terminateSessions asks the sessions that meet a condition on pg_stat_activity to end, and counts them.
func terminateSessions(ctx context.Context, q querier, condition, arg string) (sessions int, err error) {
	err = q.QueryRow(ctx, "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE "+condition, arg).Scan(&sessions)
	return sessions, err
}

// endSessions returns once no session meets the condition.
func (c lockedConn) endSessions(ctx context.Context, condition, arg string) error {
	return waitForNone(ctx, func() (int, error) { return terminateSessions(ctx, c.conn, condition, arg) })
}

func waitForNone(ctx context.Context, count func() (int, error)) error {
	const longestGap = 10 * time.Second
	for gap := 5 * time.Millisecond; gap < longestGap; gap *= 2 {
		if sessions, err := count(); err != nil || sessions == 0 {
			return err
		}
		if err := pause(ctx, gap); err != nil {
			return err
		}
	}
	return osb.Errorf(osb.Failed, "sessions that were told to end are still there; try again")
}

// terminateLogin asks a login's sessions to end. It first restores the admin's membership in the role, which a login
// can revoke on PostgreSQL 14.
func (c lockedConn) terminateLogin(ctx context.Context, role string) (sessions int, err error) {
	err = retryOnContention(ctx, func() error {
		member, err := anyRow(ctx, c.conn, "SELECT WHERE pg_has_role($1::name, 'USAGE')", role)
		if err == nil && !member {
			err = execWithNames(ctx, c.conn, "GRANT %s TO CURRENT_USER"+c.grantOptions(), role)
		}
		if err == nil {
			sessions, err = terminateSessions(ctx, c.conn, "usename = $1", role)
		}
		return err
	}, insufficientPrivilege)
	return sessions, err
}

// preparedWith picks the rows of pg_prepared_xacts that hold a lock l which meets the condition.
func preparedWith(lock string) string {
	return `transaction IN (SELECT x.transactionid FROM pg_locks x JOIN pg_locks l USING (virtualtransaction)
		WHERE x.pid IS NULL AND l.pid IS NULL AND ` + lock + ")"
}

// rollBack ends the prepared transactions that meet a condition on pg_prepared_xacts, as far as the admin may.
// Only a transaction's owner can, and only from its database.
func (c lockedConn) rollBack(ctx context.Context, condition, arg string) error {
	type prepared struct{ GID, Owner, Database string }
	// The server may call pg_has_role for every role. For one that was just dropped, a name is an error and an oid is not.
	found, err := collect(ctx, c.conn, pgx.RowToStructByPos[prepared], `SELECT gid, owner, database FROM pg_prepared_xacts
		WHERE owner IN (SELECT rolname FROM pg_roles WHERE pg_has_role(oid, 'USAGE')) AND (`+condition+")", arg)
	if err != nil {
		return err
	}
	for _, t := range found {
		if err := c.inDatabase(ctx, t.Database, func(conn *pgx.Conn) error {
			if err := execWithNames(ctx, conn, "SET ROLE %s", t.Owner); err != nil {
				return err
			}
			_, err := conn.Exec(ctx, "ROLLBACK PREPARED "+literal(t.GID))
			return err
		}); err != nil {
			return err
		}
		c.log.Warn("Rolled back a prepared transaction that was in the way", "transaction", t.GID, "role", t.Owner, "database", t.Database)
	}
	return nil
}
