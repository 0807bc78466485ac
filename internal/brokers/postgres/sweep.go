package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/osb"
)

// Sweep does what no request asks for. It ends the sessions of expired logins, brings instances in line with
// their plans as now configured, and drops retired roles. It never drops a database.
func (p *Provider) Sweep(ctx context.Context) error {
	if err := checkFormat(ctx, p.pool); err != nil {
		return err
	}
	return errors.Join(p.endExpired(ctx), p.alignPlans(ctx), p.retryRetired(ctx))
}

// each runs work under the lock of each instance. One that is busy or gone is left to the next sweep.
func (p *Provider) each(ctx context.Context, ids []string, work func(context.Context, call, string) error) error {
	var errs []error
	for _, id := range ids {
		err := p.locked(ctx, id, func(ctx context.Context, c call) error { return work(ctx, c, id) })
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
	ids, err := collect(ctx, p.pool, pgx.RowTo[string], "SELECT DISTINCT instance_id"+expired)
	if err != nil {
		return err
	}
	return p.each(ctx, ids, func(ctx context.Context, c call, id string) error {
		roles, err := collect(ctx, c.conn, pgx.RowTo[string], "SELECT role"+expired+" AND instance_id = $1", id)
		for _, role := range roles {
			c.log.Info("Ending the sessions of an expired login", "instance", id, "role", role)
			_, failure := c.signalLogin(ctx, role)
			err = errors.Join(err, failure)
		}
		return err
	})
}

func (p *Provider) alignPlans(ctx context.Context) error {
	configured := map[string]limits{}
	for _, plan := range p.plans {
		configured[plan.ID] = plan.limits
	}
	ids, err := collect(ctx, p.pool, pgx.RowTo[string], `SELECT id FROM chandler.instances JOIN pg_database ON datname = database
		WHERE state = 'ready' AND (limits <> $1::jsonb -> plan_id OR datconnlimit <> (limits ->> 'connections')::int)`, configured)
	if err != nil {
		return err
	}
	return p.each(ctx, ids, func(ctx context.Context, c call, id string) error {
		in, err := c.instance(ctx, id, osb.Gone)
		if err != nil {
			return err
		}
		if err := c.usable(ctx, in, osb.Gone); err != nil {
			return err
		}
		if plan, ok := p.planByID(in.planID); ok {
			in.limits = plan.limits
		}
		c.log.Info("Applying the plan's limits", "instance", id, "database", in.database)
		return c.applyPlan(ctx, in)
	})
}

func (p *Provider) retryRetired(ctx context.Context) error {
	ids, err := collect(ctx, p.pool, pgx.RowTo[string], "SELECT DISTINCT instance_id FROM chandler.retired_roles WHERE next_try <= now()")
	if err != nil {
		return err
	}
	return p.each(ctx, ids, func(ctx context.Context, c call, id string) error {
		c.dropRetired(ctx, id)
		return nil
	})
}
