package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/osb"
)

// Sweep does the periodic work. It ends the sessions of expired logins, applies the plans' current limits to their
// instances, and drops retired roles. It never drops a database.
func (p *Provider) Sweep(ctx context.Context) error {
	if err := p.withConn(ctx, func(conn querier) error { return checkFormat(ctx, conn) }); err != nil {
		return err
	}
	return errors.Join(p.endExpired(ctx), p.applyConfiguredLimits(ctx), p.retryRetired(ctx))
}

// withConn runs work that needs no instance's lock.
func (p *Provider) withConn(ctx context.Context, work func(querier) error) error {
	conn, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return work(conn)
}

// forEachInstance runs work under the lock of each instance whose id the query returns. One that is busy or gone
// is left to the next sweep.
func (p *Provider) forEachInstance(ctx context.Context, query string, args []any, work func(context.Context, lockedConn, string) error) error {
	var ids []string
	if err := p.withConn(ctx, func(conn querier) (err error) {
		ids, err = collect(ctx, conn, pgx.RowTo[string], query, args...)
		return err
	}); err != nil {
		return err
	}
	var errs []error
	for _, id := range ids {
		err := p.locked(ctx, id, func(ctx context.Context, c lockedConn) error { return work(ctx, c, id) })
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if kind := osb.KindOf(err); err != nil && kind != osb.Busy && kind != osb.Gone {
			errs = append(errs, fmt.Errorf("instance %q: %w", id, err))
		}
	}
	return errors.Join(errs...)
}

// endExpired is needed because PostgreSQL checks a password's expiry only at login.
func (p *Provider) endExpired(ctx context.Context) error {
	const expired = " FROM chandler.bindings WHERE expires_at < now() AND role IN (SELECT usename FROM pg_stat_activity)"
	return p.forEachInstance(ctx, "SELECT DISTINCT instance_id"+expired, nil, func(ctx context.Context, c lockedConn, id string) error {
		roles, err := collect(ctx, c.conn, pgx.RowTo[string], "SELECT role"+expired+" AND instance_id = $1", id)
		for _, role := range roles {
			c.log.Info("Ending the sessions of an expired login", "instance", id, "role", role)
			_, failure := c.terminateLogin(ctx, role)
			err = errors.Join(err, failure)
		}
		return err
	})
}

func (p *Provider) applyConfiguredLimits(ctx context.Context) error {
	configured := map[string]limits{}
	for _, plan := range p.config.plans {
		configured[plan.ID] = plan.limits
	}
	const outdated = `SELECT id FROM chandler.instances JOIN pg_database ON datname = database
		WHERE state = 'ready' AND (limits <> $1::jsonb -> plan_id OR datconnlimit <> (limits ->> 'connections')::int)`
	return p.forEachInstance(ctx, outdated, []any{configured}, func(ctx context.Context, c lockedConn, id string) error {
		in, err := c.instance(ctx, id, osb.Gone)
		if err != nil {
			return err
		}
		if err := c.checkUsable(ctx, in, osb.Gone); err != nil {
			return err
		}
		if plan, ok := p.config.planByID(in.planID); ok {
			in.limits = plan.limits
		}
		c.log.Info("Applying the plan's limits", "instance", id, "database", in.database)
		return c.applyPlan(ctx, in)
	})
}

func (p *Provider) retryRetired(ctx context.Context) error {
	const due = "SELECT DISTINCT instance_id FROM chandler.retired_roles WHERE next_try <= now()"
	return p.forEachInstance(ctx, due, nil, func(ctx context.Context, c lockedConn, id string) error {
		c.dropRetired(ctx, id)
		return nil
	})
}
