package retrypgx_test

import (
	"context"
	"net"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrypgx"
	"github.com/retry/retry/retrytest"
)

// The integration module has the tests that need a server.

// eachMethod calls every method of db, and hands check the error from each place
// where pgx lets a caller look for it.
func eachMethod(t *testing.T, db *retrypgx.DB, check func(error)) {
	ctx := retrytest.Context(t)
	_, err := db.Exec(ctx, "UPDATE")
	check(err)
	check(db.QueryRow(ctx, "SELECT").Scan())

	rows, err := db.Query(ctx, "SELECT")
	check(err)
	assert.Empty(t, rows.FieldDescriptions())
	_, err = pgx.CollectRows(rows, pgx.RowTo[int])
	check(err)

	_, err = db.CopyFrom(ctx, pgx.Identifier{"t"}, nil, pgx.CopyFromRows(nil))
	check(err)

	_, err = db.Begin(ctx)
	check(err)

	var batch pgx.Batch
	batch.Queue("UPDATE")
	check(db.SendBatch(ctx, &batch).Close())
}

func TestNoServer(t *testing.T) {
	config, err := pgxpool.ParseConfig("host=127.0.0.1 sslmode=disable")
	require.NoError(t, err)
	config.ConnConfig.DialFunc = func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	defer pool.Close()

	eachMethod(t, retrypgx.New(pool, retry.MustNew(retry.WithoutBudget())), func(err error) {
		require.ErrorIs(t, err, retry.ErrMaxAttempts)
		require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
	closed := retrypgx.New(pool, nil)
	assert.NotNil(t, closed.Policy().Budget())
	closed.Close()
	eachMethod(t, closed, func(err error) { require.EqualError(t, err, "sql: database is closed") })
	eachMethod(t, retrypgx.New(pool, nil, nil), func(err error) { require.EqualError(t, err, "retrysql: option 1 is nil") })
}

func TestNilPool(t *testing.T) {
	eachMethod(t, retrypgx.New(nil, nil), func(err error) { require.EqualError(t, err, "retrypgx: pool is nil") })
}
