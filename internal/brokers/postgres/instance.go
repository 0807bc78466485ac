package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// namePrefix starts the name of every tenant's database and role.
const namePrefix = "chandler_"

const maxID = 255

type instance struct {
	id, database string
	state        state
	planID       string
	limits       limits
	extensions   []string
}

func (in instance) owner() string  { return in.database + "_owner" }
func (in instance) writer() string { return in.database + "_writer" }
func (in instance) reader() string { return in.database + "_reader" }

// group returns the role that a login acts as.
func (in instance) group(a access) string {
	if a == readWrite {
		return in.writer()
	}
	return in.reader()
}

func randomName(prefix string, length int) string {
	return prefix + strings.ToLower(rand.Text()[:length])
}

// storable reports whether an id fits a column of text. Ids are never part of a name.
func storable(id string) bool {
	return len(id) <= maxID && utf8.ValidString(id) && !strings.ContainsRune(id, 0)
}

func badID(field string) error {
	return osb.Errorf(osb.Refused, "%s must be UTF-8 text of at most %d bytes, with no NUL", field, maxID)
}

// instance reads an instance, and fails with the given kind if there is none.
func (c lockedConn) instance(ctx context.Context, id string, missing osb.Kind) (instance, error) {
	in, err := instance{id: id}, pgx.ErrNoRows
	if storable(id) {
		err = c.conn.QueryRow(ctx, "SELECT database, state, plan_id, limits, extensions FROM chandler.instances WHERE id = $1", id).
			Scan(&in.database, &in.state, &in.planID, &in.limits, &in.extensions)
	}
	if errors.Is(err, pgx.ErrNoRows) {
		err = osb.Errorf(missing, "the broker has no such instance")
	}
	return in, err
}

func (p *Provider) withInstance(ctx context.Context, id string, missing osb.Kind, work func(context.Context, lockedConn, instance) error) error {
	return p.locked(ctx, id, func(ctx context.Context, c lockedConn) error {
		in, err := c.instance(ctx, id, missing)
		if err != nil {
			return err
		}
		return work(ctx, c, in)
	})
}

func (c lockedConn) markInstance(ctx context.Context, in instance, s state) error {
	_, err := c.conn.Exec(ctx, "UPDATE chandler.instances SET state = $2 WHERE id = $1", in.id, s)
	return err
}

// checkUsable fails with the given kind unless the instance is ready and its database exists. A lost database is
// never created again, which would hide the loss.
func (c lockedConn) checkUsable(ctx context.Context, in instance, otherwise osb.Kind) error {
	if in.state != ready {
		return osb.Errorf(otherwise, "%s the instance was interrupted; repeat that request", in.state)
	}
	exists, err := c.databaseExists(ctx, in)
	if err == nil && !exists {
		return osb.Errorf(otherwise, "the database %s was dropped or renamed outside the broker; have it restored, or delete the instance", in.database)
	}
	return err
}

// Provision creates a database and its roles.
func (p *Provider) Provision(ctx context.Context, req osb.ProvisionRequest) (result osb.InstanceResult, err error) {
	if !storable(req.InstanceID) {
		return result, badID("instance_id")
	}
	plan, err := p.config.findPlan(req.ServiceID, req.PlanID, req.MaintenanceVersion)
	if err != nil {
		return result, err
	}
	extensions, err := plan.extensionsFrom(req.Parameters, nil)
	if err != nil {
		return result, err
	}
	err = p.locked(ctx, req.InstanceID, func(ctx context.Context, c lockedConn) error {
		in, err := c.instance(ctx, req.InstanceID, osb.NotFound)
		if osb.KindOf(err) == osb.NotFound {
			in = instance{id: req.InstanceID, database: randomName(namePrefix, 16), state: creating, planID: plan.ID, limits: plan.limits, extensions: extensions}
			err = c.withinCapacity(ctx, growth{databases: 1, connections: plan.limits.Connections}, func() error { return c.recordInstance(ctx, in, labelOf(req)) })
		}
		switch {
		case err != nil:
			return err
		case in.state == deleting:
			return osb.Errorf(osb.Conflict, "an instance with this id is being deleted; use a new id")
		case in.planID != plan.ID || !slices.Equal(slices.Sorted(slices.Values(in.extensions)), slices.Sorted(slices.Values(extensions))):
			return osb.Errorf(osb.Conflict, "the instance exists with another plan or other parameters")
		case in.state == ready:
			result.Outcome = osb.Existed
			err = c.checkUsable(ctx, in, osb.Conflict)
		default:
			err = c.finishInstance(ctx, in, plan)
		}
		if err == nil {
			result.Metadata = c.describe(ctx, in)
		}
		return err
	})
	return result, err
}

// finishInstance creates the database of a recorded instance, and marks the instance as ready.
func (c lockedConn) finishInstance(ctx context.Context, in instance, plan plan) error {
	err := c.createDatabase(ctx, in)
	if err == nil {
		err = c.installExtensions(ctx, in, in.extensions)
	}
	if osb.KindOf(err) == osb.Refused {
		// A refusal tells the platform that nothing was created. There is no binding yet, so no data is lost.
		return cmp.Or(c.remove(ctx, in), err)
	} else if err != nil {
		return err
	}
	c.log.Info("Provisioned", "instance", in.id, "database", in.database, "plan", plan.Name)
	return c.markInstance(ctx, in, ready)
}

// labelOf returns "namespace/name", which tells the server's administrator whose database it is.
func labelOf(req osb.ProvisionRequest) string {
	var from struct {
		Namespace string `json:"namespace"`
		Space     string `json:"space_name"`
		Name      string `json:"instance_name"`
	}
	_ = json.Unmarshal(req.Context, &from) // The context is optional.
	return text.Clean(cmp.Or(from.Namespace, from.Space, req.SpaceGUID)+"/"+from.Name, 2*maxID)
}

// recordInstance creates the row and the roles in one transaction, so a row proves that the broker owns the roles.
func (c lockedConn) recordInstance(ctx context.Context, in instance, label string) error {
	return pgx.BeginFunc(ctx, c.conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO chandler.instances (id, label, database, state, plan_id, limits, extensions) VALUES ($1, $2, $3, $4, $5, $6, $7)",
			in.id, label, in.database, in.state, in.planID, in.limits, in.extensions); err != nil {
			return err
		}
		return execWithNames(ctx, tx, "CREATE ROLE %[1]s; CREATE ROLE %[2]s; CREATE ROLE %[3]s; GRANT %[1]s, %[2]s, %[3]s TO CURRENT_USER"+c.grantOptions(),
			in.owner(), in.writer(), in.reader())
	})
}

// Update changes the plan, and installs more extensions.
func (p *Provider) Update(ctx context.Context, req osb.UpdateRequest) (result osb.InstanceResult, err error) {
	err = p.withInstance(ctx, req.InstanceID, osb.NotFound, func(ctx context.Context, c lockedConn, in instance) error {
		plan, err := p.config.findPlan(req.ServiceID, cmp.Or(req.PlanID, in.planID), req.MaintenanceVersion)
		if err != nil {
			return err
		}
		extensions, err := plan.extensionsFrom(req.Parameters, in.extensions)
		if err != nil {
			return err
		}
		if err := c.checkUsable(ctx, in, osb.Refused); err != nil {
			return err
		}
		added := slices.DeleteFunc(slices.Clone(extensions), func(name string) bool { return slices.Contains(in.extensions, name) })
		more := growth{connections: plan.limits.Connections - in.limits.Connections}
		in.planID, in.limits, in.extensions = plan.ID, plan.limits, extensions
		if err := c.withinCapacity(ctx, more, func() error {
			if err := c.installExtensions(ctx, in, added); err != nil {
				return err
			}
			return c.applyPlan(ctx, in)
		}); err != nil {
			return err
		}
		result.Metadata = c.describe(ctx, in)
		c.log.Info("Updated", "instance", in.id, "database", in.database, "plan", plan.Name)
		return nil
	})
	return result, err
}

// FetchInstance returns the plan and the parameters in effect, and what the database uses.
func (p *Provider) FetchInstance(ctx context.Context, ref osb.Ref) (found osb.Instance, err error) {
	err = p.withInstance(ctx, ref.InstanceID, osb.NotFound, func(ctx context.Context, c lockedConn, in instance) error {
		if err := c.checkUsable(ctx, in, osb.NotFound); err != nil {
			return err
		}
		parameters, err := json.Marshal(instanceParameters{Extensions: in.extensions})
		found = osb.Instance{ServiceID: p.config.service.ID, PlanID: in.planID, Parameters: parameters, Metadata: c.describe(ctx, in)}
		return err
	})
	return found, err
}

// Deprovision drops the database, and revokes any binding that the platform has left.
func (p *Provider) Deprovision(ctx context.Context, req osb.DeleteRequest) (osb.Result, error) {
	return osb.Result{}, p.withInstance(ctx, req.InstanceID, osb.Gone, func(ctx context.Context, c lockedConn, in instance) error {
		return c.remove(ctx, in)
	})
}

func (c lockedConn) remove(ctx context.Context, in instance) error {
	exists, err := c.databaseExists(ctx, in)
	if err != nil {
		return err
	}
	if err := c.markInstance(ctx, in, deleting); err != nil {
		return err
	}
	bindings, err := collect(ctx, c.conn, scanBinding, selectBindings, in.id)
	if err != nil {
		return err
	}
	// One login may be blocking the revocation of another, so try them all despite errors.
	for _, b := range bindings {
		err = errors.Join(err, c.revoke(ctx, in, b))
	}
	if err == nil && exists {
		err = c.dropDatabase(ctx, in)
	}
	if err != nil {
		return err
	}
	if _, err := c.conn.Exec(ctx, `WITH forgotten AS (DELETE FROM chandler.instances WHERE id = $1),
		orphaned AS (UPDATE chandler.retired_roles SET heir = '', next_try = now() WHERE database = $2)
		INSERT INTO chandler.retired_roles (role, instance_id, database, heir) SELECT unnest($3::text[]), $1, $2, ''`,
		in.id, in.database, []string{in.owner(), in.writer(), in.reader()}); err != nil {
		return err
	}
	c.log.Info("Deprovisioned", "instance", in.id, "database", in.database)
	c.dropRetired(ctx, in.id)
	return nil
}
