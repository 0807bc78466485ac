package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The SQLSTATE codes that are acted on.
const (
	uniqueViolation        = "23505"
	invalidAuthorization   = "28000"
	invalidPassword        = "28P01"
	unknownDatabase        = "3D000"
	deadlockDetected       = "40P01"
	insufficientPrivilege  = "42501"
	duplicateDatabase      = "42P04"
	tooManyConnections     = "53300"
	cannotConnectNow       = "57P03"
	notInPrerequisiteState = "55000"
	objectInUse            = "55006"
	lockNotAvailable       = "55P03"
	// internalError is returned for concurrent changes to a system catalog, and by extensions for anything at all.
	internalError = "XX000"
)

func hasCode(err error, codes ...string) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, failure.Code)
}

// contended reports whether a statement failed because of another session.
func contended(err error) bool {
	// PostgreSQL never translates the message of an internal error.
	return hasCode(err, lockNotAvailable, deadlockDetected) || hasCode(err, internalError) && strings.Contains(err.Error(), "tuple concurrently")
}

// retryOnContention repeats a step a few times, while it fails with one of the codes or perhaps because of another session.
func retryOnContention(ctx context.Context, step func() error, codes ...string) error {
	const tries = 5
	for try := 1; ; try++ {
		err := step()
		if try == tries || !contended(err) && !hasCode(err, internalError) && !hasCode(err, codes...) {
			return err
		}
		if err := pause(ctx, time.Duration(try)*20*time.Millisecond); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// querier is a connection, a pool or a transaction.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// execWithNames runs statements that take no parameters, all or none. Each %s stands for a name, which it quotes.
func execWithNames(ctx context.Context, q querier, statements string, names ...string) error {
	_, err := q.Exec(ctx, withNames(statements, names...))
	return err
}

func withNames(statements string, names ...string) string {
	quoted := make([]any, len(names))
	for i, name := range names {
		quoted[i] = pgx.Identifier{name}.Sanitize()
	}
	return fmt.Sprintf(statements, quoted...)
}

// literal quotes text for a statement that takes no parameters. It relies on standard_conforming_strings.
func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// anyRow reports whether a query finds any row.
func anyRow(ctx context.Context, q querier, query string, args ...any) (found bool, err error) {
	err = q.QueryRow(ctx, "SELECT EXISTS ("+query+")", args...).Scan(&found)
	return found, err
}

// collect returns all the rows of a query.
func collect[T any](ctx context.Context, q querier, scan pgx.RowToFunc[T], query string, args ...any) ([]T, error) {
	rows, err := q.Query(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, scan)
}
