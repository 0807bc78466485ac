package postgres

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// A roleDropper drops an unrelated role after each query has taken its snapshot, as another tenant's deletion can.
type roleDropper struct {
	super session
	// open is the connection whose snapshot is held.
	open *pgx.Conn
}

func (d *roleDropper) TraceQueryStart(ctx context.Context, conn *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	const idle = 'I'
	if strings.HasPrefix(query.SQL, "SELECT") && conn.PgConn().TxStatus() == idle {
		role := d.super.admin + "_unrelated"
		d.super.must("CREATE ROLE " + role)
		d.super.ok(conn.PgConn().Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").Close())
		d.super.must("DROP ROLE " + role)
		d.open = conn
	}
	return ctx
}

func (d *roleDropper) TraceQueryEnd(ctx context.Context, conn *pgx.Conn, _ pgx.TraceQueryEndData) {
	if d.open == conn {
		d.open = nil
		d.super.ok(conn.PgConn().Exec(ctx, "COMMIT").Close())
	}
}

func TestARoleThatIsDroppedDuringAQueryFailsNoCall(t *testing.T) {
	r := newAdmin(t)
	dropper := &roleDropper{super: r.super("postgres")}
	r.provider = r.start(plans, func(config *pgx.ConnConfig) { config.Tracer = dropper })
	r.provision("db")
	r.connect(r.bind("db", "b", "").URI).must("BEGIN", "CREATE TABLE t (n int)", "PREPARE TRANSACTION '"+r.admin+"'")
	r.ok(r.update("tiny", ""))
	r.ok(r.remove("db", "b"))
	r.ok(r.provider.Sweep(t.Context()))
	r.ok(r.remove("db", ""))
	r.wantNothingLeft()
}
