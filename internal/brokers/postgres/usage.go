package postgres

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/chandler-catalog/chandler/osb"
)

// describe returns an instance's database and what it uses now.
//
// A platform stores these attributes, and writes them again whenever they change. So that an idle database causes no
// write, they hold no time, the size is rounded, and only the tenant's own sessions count.
func (c lockedConn) describe(ctx context.Context, in instance) *osb.InstanceMetadata {
	attributes := map[string]string{"database": in.database}
	var bytes, sessions int64
	if err := c.conn.QueryRow(ctx, `SELECT pg_database_size($1::name),
		(SELECT count(*) FROM pg_stat_activity WHERE datname = $1 AND backend_type = 'client backend' AND starts_with(usename, datname))`,
		in.database).Scan(&bytes, &sessions); err != nil {
		c.log.Warn("An instance's usage could not be read, and is left out", "instance", in.id, "error", err)
	} else {
		attributes["size"], attributes["connections"] = roundedSize(bytes), fmt.Sprintf("%d of %d", sessions, in.limits.Connections)
	}
	return &osb.InstanceMetadata{Attributes: attributes}
}

// roundedSize keeps two digits, and nothing finer than a MiB.
func roundedSize(bytes int64) string {
	size, unit := math.Round(float64(bytes)/(1<<20)), "MiB"
	for _, larger := range []string{"GiB", "TiB"} {
		if size >= 1000 {
			size, unit = size/1024, larger
		}
	}
	size, _ = strconv.ParseFloat(strconv.FormatFloat(size, 'e', 1, 64), 64)
	return strconv.FormatFloat(size, 'f', -1, 64) + " " + unit
}
