package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/chandler-catalog/chandler/osb"
)

// spareConnections are what the automatic capacity leaves for the broker's replicas, backups and monitoring.
const spareConnections = 10

// load is how much of the server is given out and in use.
type load struct {
	// databases counts the broker's instances, and allowed is the sum of their connection limits.
	databases, allowed int
	// slots is how many connections the server takes from ordinary roles, and open is how many it has, from anyone.
	slots, open int
}

func readLoad(ctx context.Context, q querier) (l load, err error) {
	err = q.QueryRow(ctx, `SELECT count(*), coalesce(sum((limits ->> 'connections')::int), 0),
		current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
			- coalesce(current_setting('reserved_connections', true)::int, 0),
		(SELECT sum(numbackends) FROM pg_stat_database)
		FROM chandler.instances`).Scan(&l.databases, &l.allowed, &l.slots, &l.open)
	return l, err
}

// safe returns how many connections tenants can use without locking the broker out.
func (l load) safe() int { return max(l.slots-spareConnections, 0) }

func (l load) warnIfOversubscribed(log *slog.Logger) {
	if l.allowed > l.safe() {
		log.Warn("The instances are allowed more connections than the server can spare, so tenants can lock out each other and the broker; "+
			"raise max_connections or lower the plans' limits, and set capacity.connections to auto",
			"databases", l.databases, "allowed", l.allowed, "available", l.safe())
	}
}

// growth is what a call adds to the load.
type growth struct{ databases, connections int }

// check fails if the server has no room to grow so. What is already given out is never taken back.
func (c capacity) check(l load, g growth) error {
	connections := int(c.Connections)
	if c.Connections == autoCapacity {
		connections = l.safe()
	}
	var reason string
	switch {
	case c.Databases != 0 && g.databases > 0 && l.databases+g.databases > c.Databases:
		reason = fmt.Sprintf("it has %d databases, and its capacity is %d; delete an instance", l.databases, c.Databases)
	case c.Connections != 0 && l.allowed+g.connections > connections:
		reason = fmt.Sprintf("this needs %d more connections, and %d of its %d are left; choose a smaller plan, delete an instance",
			g.connections, max(connections-l.allowed, 0), connections)
	case g.databases > 0 && l.open >= l.slots:
		return unavailable(serverFull, nil)
	default:
		return nil
	}
	return &osb.Error{Kind: osb.Refused, Status: http.StatusUnprocessableEntity,
		Description: "the PostgreSQL server is full: " + reason + ", or ask the broker's operator for more capacity"}
}

// withinCapacity runs grow, which stores an instance's new limits, if the server has room for them. Where a capacity
// is configured, one such call runs at a time, across replicas.
func (c lockedConn) withinCapacity(ctx context.Context, g growth, grow func() error) error {
	if g.connections <= 0 {
		return grow()
	}
	if c.config.capacity != (capacity{}) {
		// A lock with two keys cannot collide with the instances' locks, which have one.
		if _, err := c.conn.Exec(ctx, "SELECT pg_advisory_lock(0, 1)"); hasCode(err, lockNotAvailable) {
			return osb.Errorf(osb.Busy, "another order is being counted against the server's capacity")
		} else if err != nil {
			return err
		}
		defer c.conn.Exec(ctx, "SELECT pg_advisory_unlock(0, 1)") //nolint:errcheck // The end of the call frees every lock.
	}
	l, err := readLoad(ctx, c.conn)
	if err != nil {
		return err
	}
	if err := c.config.capacity.check(l, g); err != nil {
		return err
	}
	l.databases, l.allowed = l.databases+g.databases, l.allowed+g.connections
	l.warnIfOversubscribed(c.log)
	return grow()
}
