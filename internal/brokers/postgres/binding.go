package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/osb"
)

type binding struct {
	id, role, password string
	state              state
	options            bindingOptions
	predecessor        string
	created            time.Time
	expires            *time.Time
}

const (
	bindingColumns = "id, role, password, state, access, lifetime_seconds, predecessor_id, created_at, expires_at"
	selectBindings = "SELECT " + bindingColumns + " FROM chandler.bindings WHERE instance_id = $1"
)

func scanBinding(row pgx.CollectableRow) (b binding, err error) {
	err = row.Scan(&b.id, &b.role, &b.password, &b.state, &b.options.access, &b.options.seconds, &b.predecessor, &b.created, &b.expires)
	return b, err
}

// binding reads a binding, and fails with the given kind if there is none.
func (c lockedConn) binding(ctx context.Context, in instance, id string, missing osb.Kind) (binding, error) {
	if storable(id) {
		found, err := collect(ctx, c.conn, scanBinding, selectBindings+" AND id = $2", in.id, id)
		if err != nil {
			return binding{}, err
		} else if len(found) > 0 {
			return found[0], nil
		}
	}
	return binding{}, osb.Errorf(missing, "the instance has no binding %.100q", id)
}

func (c lockedConn) markBinding(ctx context.Context, b binding, s state) error {
	_, err := c.conn.Exec(ctx, "UPDATE chandler.bindings SET state = $2 WHERE role = $1", b.role, s)
	return err
}

// Bind creates a login. A repeat gets the same password, since the first reply may have reached an application.
func (p *Provider) Bind(ctx context.Context, req osb.BindRequest) (result osb.BindResult, err error) {
	if !storable(req.BindingID) {
		return result, badID("binding_id")
	}
	requested, err := bindingOptionsFrom(req.Parameters)
	if err != nil {
		return result, err
	}
	err = p.withInstance(ctx, req.InstanceID, osb.NotFound, func(ctx context.Context, c lockedConn, in instance) error {
		if err := p.config.checkBindIDs(req, in); err != nil {
			return err
		}
		if err := c.checkUsable(ctx, in, osb.Refused); err != nil {
			return err
		}
		b, err := c.binding(ctx, in, req.BindingID, osb.NotFound)
		switch {
		case osb.KindOf(err) == osb.NotFound:
			b, err = c.createLogin(ctx, in, req, requested)
		case err != nil:
		case b.state == deleting:
			err = osb.Errorf(osb.Conflict, "a binding with this id is being deleted; use a new id")
		case b.predecessor != req.PredecessorID || b.predecessor == "" && b.options != requested:
			err = osb.Errorf(osb.Conflict, "the binding exists with other parameters")
		default:
			err = c.checkLogin(ctx, b, osb.Conflict)
		}
		if err != nil {
			return err
		}
		if b.state == ready {
			result.Outcome = osb.Existed
		} else if err := c.finishLogin(ctx, in, b); err != nil {
			return err
		}
		result.Binding, err = p.config.server.credentialsFor(in, b, c.primary())
		return err
	})
	return result, err
}

// checkLogin fails with the given kind if a binding's role is missing, so that no useless password is returned.
func (c lockedConn) checkLogin(ctx context.Context, b binding, otherwise osb.Kind) error {
	exists, err := roleExists(ctx, c.conn, b.role)
	if err == nil && !exists {
		return osb.Errorf(otherwise, "the login %s was dropped or renamed outside the broker; rotate the binding, or delete it", b.role)
	}
	return err
}

// createLogin makes the row and the role together.
func (c lockedConn) createLogin(ctx context.Context, in instance, req osb.BindRequest, requested bindingOptions) (b binding, err error) {
	longest := in.limits.BindingSeconds
	if req.PredecessorID != "" {
		old, err := c.binding(ctx, in, req.PredecessorID, osb.Refused)
		if err != nil {
			return b, err
		}
		requested = old.options
	} else if longest > 0 && requested.seconds > longest {
		return b, badParameters(fmt.Errorf("lifetime is more than the %s that the plan allows", formatDuration(longest, time.Second)))
	}
	seconds := cmp.Or(requested.seconds, longest)
	if longest > 0 {
		seconds = min(seconds, longest)
	}
	err = pgx.BeginFunc(ctx, c.conn, func(tx pgx.Tx) error {
		// The expiry uses the server's clock, because the server enforces it.
		made, err := collect(ctx, tx, scanBinding, `INSERT INTO chandler.bindings (instance_id, id, role, state, access, lifetime_seconds, predecessor_id, expires_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, now() + make_interval(secs => nullif($8::bigint, 0))) RETURNING `+bindingColumns,
			in.id, req.BindingID, randomName(in.database+"_", 10), creating, requested.access, requested.seconds, req.PredecessorID, seconds)
		if err != nil {
			return err
		}
		b = made[0]
		create := withNames("CREATE ROLE %s LOGIN", b.role) + fmt.Sprintf(" CONNECTION LIMIT %d", in.limits.Connections)
		if b.expires != nil {
			create += " VALID UNTIL " + literal(b.expires.UTC().Format(time.RFC3339Nano))
		}
		if create, err = c.config.withPassword(create, b); err != nil {
			return err
		}
		// The login acts as its group, so the objects that it creates belong to the group, and later logins can use
		// them.
		setUp := "; GRANT %[2]s TO %[1]s; GRANT %[1]s TO CURRENT_USER" + c.grantOptions() + "; ALTER ROLE %[1]s IN DATABASE %[3]s SET role = %[2]s"
		if b.options.access == readOnly {
			setUp += "; ALTER ROLE %[1]s SET default_transaction_read_only = on"
		}
		_, err = tx.Exec(ctx, create+withNames(setUp, b.role, in.group(b.options.access), in.database))
		return err
	})
	return b, c.config.explainPasswordRefusal(err, b)
}

// finishLogin marks a binding as ready. It first grants the groups access to any objects that the login creates under
// its own role, after SET ROLE NONE.
func (c lockedConn) finishLogin(ctx context.Context, in instance, b binding) error {
	if b.options.access == readWrite {
		if err := c.inDatabase(ctx, in.database, func(conn *pgx.Conn) error {
			if _, err := conn.Exec(ctx, withNames(shareWithWriter, b.role, in.writer())+";"+withNames(shareWithReader, b.role, in.reader())); err != nil {
				return err
			}
			return c.repairSchema(ctx, conn, in)
		}); err != nil {
			return err
		}
	}
	c.log.Info("Bound", "instance", in.id, "binding", b.id, "role", b.role, "access", b.options.access)
	return c.markBinding(ctx, b, ready)
}

// FetchBinding returns a login's credentials again.
func (p *Provider) FetchBinding(ctx context.Context, ref osb.Ref) (found osb.Binding, err error) {
	err = p.withInstance(ctx, ref.InstanceID, osb.NotFound, func(ctx context.Context, c lockedConn, in instance) error {
		b, err := c.binding(ctx, in, ref.BindingID, osb.NotFound)
		if err != nil {
			return err
		}
		if b.state != ready {
			return osb.Errorf(osb.NotFound, "%s the binding was interrupted; repeat that request", b.state)
		}
		if err := c.checkLogin(ctx, b, osb.NotFound); err != nil {
			return err
		}
		found, err = p.config.server.credentialsFor(in, b, c.primary())
		return err
	})
	return found, err
}

// Unbind ends a login and its sessions. It does not wait for the role to be dropped, which any tenant can prevent.
func (p *Provider) Unbind(ctx context.Context, req osb.DeleteRequest) (osb.Result, error) {
	return osb.Result{}, p.withInstance(ctx, req.InstanceID, osb.Gone, func(ctx context.Context, c lockedConn, in instance) error {
		b, err := c.binding(ctx, in, req.BindingID, osb.Gone)
		if err != nil {
			return err
		}
		if err := c.revoke(ctx, in, b); err != nil {
			return err
		}
		c.dropRetired(ctx, in.id)
		return nil
	})
}

// revoke disables a binding's login, and replaces its row with one in retired_roles.
func (c lockedConn) revoke(ctx context.Context, in instance, b binding) error {
	if err := c.markBinding(ctx, b, deleting); err != nil {
		return err
	}
	exists, err := roleExists(ctx, c.conn, b.role)
	if err == nil && exists {
		err = c.disableLogin(ctx, in, b)
	}
	if err != nil {
		return err
	}
	c.log.Info("Unbound", "instance", in.id, "binding", b.id, "role", b.role)
	_, err = c.conn.Exec(ctx, `WITH forgotten AS (DELETE FROM chandler.bindings WHERE role = $1)
		INSERT INTO chandler.retired_roles (role, instance_id, database, heir) VALUES ($1, $2, $3, $4)`,
		b.role, in.id, in.database, in.group(b.options.access))
	return err
}

func (c lockedConn) disableLogin(ctx context.Context, in instance, b binding) error {
	group := in.group(b.options.access)
	statements := withNames("ALTER ROLE %s NOLOGIN PASSWORD NULL", b.role)
	if exists, err := roleExists(ctx, c.conn, group); err != nil {
		return err
	} else if exists {
		statements += withNames("; REVOKE %s FROM %s", group, b.role)
	}
	// A login can lock its own row in pg_authid, by changing its password in a transaction that it leaves open or
	// prepared.
	if err := retryOnContention(ctx, func() error {
		if _, err := c.terminateLogin(ctx, b.role); err != nil {
			return err
		}
		_, err := c.conn.Exec(ctx, statements)
		if hasCode(err, lockNotAvailable) {
			return errors.Join(c.rollBack(ctx, "starts_with(owner, $1) AND "+preparedWith("l.relation = 'pg_authid'::regclass"), in.database), err)
		}
		return err
	}); err != nil {
		return err
	}
	if err := waitForNone(ctx, func() (int, error) { return c.terminateLogin(ctx, b.role) }); err != nil {
		return err
	}
	// On PostgreSQL 14 a login can let other roles in, by granting itself to them.
	return c.endSessions(ctx, tenantSession+" AND datname = $1 AND NOT has_database_privilege(usesysid, datid, 'CONNECT')", in.database)
}

func roleExists(ctx context.Context, q querier, role string) (bool, error) {
	return anyRow(ctx, q, "SELECT FROM pg_roles WHERE rolname = $1", role)
}
