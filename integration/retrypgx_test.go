//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/retrypgx"
	"github.com/retry/retry/retrysql"
)

type dbtx interface {
	nativeQuerier
	Query(context.Context, string, ...any) (pgx.Rows, error)
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

func batchOf(queries ...string) *pgx.Batch {
	b := new(pgx.Batch)
	for _, q := range queries {
		b.Queue(q)
	}
	return b
}

func copyEntries(ctx context.Context, db dbtx, id any) (int64, error) {
	return db.CopyFrom(ctx, pgx.Identifier{"entries"}, []string{"id"}, pgx.CopyFromRows([][]any{{id}}))
}

// exercise returns all that it saw of db.
func exercise(ctx context.Context, db dbtx) (seen []string) {
	note := func(values ...any) { seen = append(seen, fmt.Sprintln(values...)) }
	collect := func(rows pgx.Rows, _ error) {
		note(pgx.CollectRows(rows, pgx.RowToMap))
		note(rows.CommandTag(), rows.Next())
	}
	var n int
	for _, q := range []string{"SELECT id FROM accounts ORDER BY id", "SELECT id FROM entries", "SELEC", "SELECT 1 / (2 - id) FROM accounts ORDER BY id", "SELECT 'one'"} {
		collect(db.Query(ctx, q))
		note(db.QueryRow(ctx, q).Scan(&n), n)
		note(db.Exec(ctx, q))
	}
	note(db.QueryRow(ctx, "SELECT @n::int", pgx.NamedArgs{"n": 7}).Scan(&n), n)
	note(db.QueryRow(ctx, "SELECT 1").Scan(new(pgtype.DriverBytes)))
	note(db.Exec(ctx, "SELECT $1::int", 1, 2))
	note(copyEntries(ctx, db, 1))
	note(db.Exec(ctx, "DELETE FROM entries"))

	results := db.SendBatch(ctx, batchOf("UPDATE accounts SET id = id", "SELECT id FROM accounts ORDER BY id", "SELECT 3", "SELECT 1 / (id - 1) FROM accounts", enter))
	note(results.Exec())
	collect(results.Query())
	note(results.QueryRow().Scan(&n), n)
	note(results.Exec())
	note(results.Close(), results.Close())
	note(db.SendBatch(ctx, batchOf()).Close(), db.SendBatch(ctx, batchOf("SELECT 1", "SELEC")).Close())
	for _, result := range []error{nil, errors.New("from the first callback")} {
		b := batchOf("SELECT 1", "SELECT 2")
		for _, q := range b.QueuedQueries {
			q.QueryRow(func(row pgx.Row) error { note(row.Scan(&n), n); return result })
		}
		note(db.SendBatch(ctx, b).Close())
	}
	b := new(pgx.Batch)
	b.BeginTx(pgx.TxOptions{})
	b.Queue(enter)
	results = db.SendBatch(ctx, b)
	note(results.Close(), results.Tx().Rollback(ctx))
	return seen
}

func TestNativeBehavesAsThePool(t *testing.T) {
	db := newDatabase(t, pgxPool)
	pool := openPool(t, db.proxied(), 1) // so that a connection that is not released stops the test
	assert.Equal(t, exercise(t.Context(), pool), exercise(t.Context(), retrypgx.New(pool, nil, safeSelects)))
}

func TestNativeTransactionBehavesAsThePools(t *testing.T) {
	db := newDatabase(t, pgxPool)
	pool, ctx := openPool(t, db.proxied(), 1), t.Context()
	transact := func(begin func(context.Context) (pgx.Tx, error)) (seen []string) {
		note := func(values ...any) { seen = append(seen, fmt.Sprintln(values...)) }
		for _, text := range []string{enter, "SELEC"} {
			tx, err := begin(ctx)
			require.NoError(t, err)
			note(copyEntries(ctx, tx, 1))
			note(tx.SendBatch(ctx, batchOf(enter, enter)).Close())
			inner, err := tx.Begin(ctx)
			require.NoError(t, err)
			note(inner.Exec(ctx, "INSERT INTO accounts VALUES (1, 0)"))
			note(inner.Rollback(ctx), inner.Commit(ctx))
			_, err = tx.Prepare(ctx, "count", "SELECT count(*) FROM entries")
			note(err)
			note(nativeSession(tx).number(ctx, "count"))
			note(tx.Exec(ctx, "DELETE FROM entries"))
			note(tx.Exec(ctx, text))
			err = tx.Commit(ctx)
			note(err, err == pgx.ErrTxCommitRollback, tx.Rollback(ctx))
			note(tx.Exec(ctx, enter))
			note(pool.Exec(ctx, "DELETE FROM entries"))
		}
		return seen
	}
	assert.Equal(t, transact(pool.Begin), transact(retrypgx.New(pool, nil).Begin))
}

func TestEveryNativeMethodTellsOfItsWrite(t *testing.T) {
	const returning = enter + " RETURNING id"
	d := newDatabase(t, pgxPool)
	db := retrypgx.New(openPool(t, d.proxied(), 1), nil)
	inTx := func(fn func(context.Context, pgx.Tx) error) func(context.Context) error {
		return func(ctx context.Context) error {
			return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return fn(ctx, tx) })
		}
	}
	for name, write := range map[string]func(context.Context) error{
		"Exec":      func(ctx context.Context) error { return nativeSession(db).exec(ctx, enter) },
		"QueryRow":  func(ctx context.Context) error { return db.QueryRow(ctx, returning).Scan(new(int)) },
		"SendBatch": func(ctx context.Context) error { return db.SendBatch(ctx, batchOf("SELECT 1", enter)).Close() },
		"Query": func(ctx context.Context) error {
			rows, err := db.Query(ctx, returning)
			rows.Close()
			return err
		},
		"CopyFrom": func(ctx context.Context) error {
			_, err := copyEntries(ctx, db, 1)
			return err
		},
		"a batch that begins a transaction": func(ctx context.Context) error {
			b := new(pgx.Batch)
			b.BeginTx(pgx.TxOptions{})
			b.Queue(enter)
			results := db.SendBatch(ctx, b)
			return errors.Join(results.Close(), results.Tx().Commit(ctx))
		},
		"Begin": inTx(func(ctx context.Context, tx pgx.Tx) error { return insert(ctx, nativeSession(tx)) }),
		"a savepoint": inTx(func(ctx context.Context, tx pgx.Tx) error {
			return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return insert(ctx, nativeSession(tx)) })
		}),
		"a transaction's Conn": inTx(func(ctx context.Context, tx pgx.Tx) error { return insert(ctx, nativeSession(tx.Conn())) }),
	} {
		before := d.entries(t)
		err := retry.Do(t.Context(), func(ctx context.Context) error {
			require.NoError(t, write(ctx), name)
			return errors.New("the next step failed")
		}, nil)
		require.ErrorIs(t, err, retry.ErrPartlyDone, name)
		assert.Equal(t, before+1, d.entries(t), name)
	}
}

func TestNativeScriptThatCommitsAndBeginsAgain(t *testing.T) {
	d := newDatabase(t, pgxPool)
	pool := openPool(t, d.proxied(), 1)
	for i, db := range []retrysql.NativeBeginner[pgx.TxOptions, pgx.Tx]{pool, retrypgx.New(pool, nil)} {
		err := retrysql.InNativeTx(t.Context(), db, pgx.TxOptions{}, func(ctx context.Context, tx pgx.Tx) error {
			nativeSession(tx).must(t, enter, "END AND CHAIN")
			return d.conflict(ctx, nativeSession(tx))
		}, nil)
		require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.Equal(t, i+1, d.entries(t))
	}
}

func TestNativeBatchWithoutAnswer(t *testing.T) {
	d := newDatabase(t, pgxPool)
	db := retrypgx.New(openPool(t, d.proxied(), 1), nil, safeSelects)
	send := func(second string) error {
		b := new(pgx.Batch)
		b.Queue("SELECT length($1)", proxy.Mark)
		b.Queue(second)
		d.proxy.Arm(proxy.CloseAfterCommit)
		return db.SendBatch(t.Context(), b).Close()
	}
	require.NoError(t, send("SELECT 2"))
	require.ErrorIs(t, send(enter), retry.ErrOutcomeUnknown)
	eventually(t, "the batch is applied", func() bool { return d.entries(t) == 1 })
}

func TestNativeBatchThatFailsAfterItsFirstResult(t *testing.T) {
	const conflictOnce = "INSERT INTO entries VALUES (once())"
	elsewhere := batchOf(enter, enter)
	elsewhere.QueuedQueries[1].Exec(func(pgconn.CommandTag) error { return &pgconn.PgError{Code: "40001"} })
	for name, tc := range map[string]struct {
		batch           *pgx.Batch
		failed, unknown bool
		entries         int
	}{
		"is run again after a conflict":        {batchOf(enter, conflictOnce), false, false, 2},
		"is definite after a rejection":        {batchOf(enter, "INSERT INTO accounts VALUES (1, 0)"), true, false, 0},
		"is not run again if it has committed": {batchOf("BEGIN", enter, "COMMIT", conflictOnce), true, true, 1},
		"nor for a callback's own conflict":    {elsewhere, true, true, 2},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDatabase(t, pgxPool)
			d.must(t, "CREATE SEQUENCE runs", `CREATE FUNCTION once() RETURNS integer LANGUAGE plpgsql AS $$
				BEGIN IF nextval('runs') = 1 THEN RAISE deadlock_detected; END IF; RETURN 1; END $$`)
			db := retrypgx.New(openPool(t, d.proxied(), 1), nil)
			err := retry.Do(t.Context(), func(ctx context.Context) error { return db.SendBatch(ctx, tc.batch).Close() }, nil)
			assert.Equal(t, tc.failed, err != nil, "%v", err)
			assert.Equal(t, tc.unknown, errors.Is(err, retry.ErrOutcomeUnknown), "%v", err)
			assert.Equal(t, tc.entries, d.entries(t))
		})
	}
}

func TestNativeCopyWhoseSourceFails(t *testing.T) {
	d := newDatabase(t, pgxPool)
	source := pgx.CopyFromSlice(2, func(int) ([]any, error) { return nil, errors.New("bad number") })
	_, err := retrypgx.New(openPool(t, d.proxied(), 1), nil).CopyFrom(t.Context(), pgx.Identifier{"entries"}, []string{"id"}, source)
	require.ErrorContains(t, err, "bad number")
	require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.Zero(t, d.entries(t))
}

func TestNativeBatchAndCopyOnDemotedServer(t *testing.T) {
	d := newDatabase(t, pgxPool)
	pool := openPool(t, d.proxied(), 1)
	db := retrypgx.New(pool, nil)
	// demote leaves the pool with a session from the time when the database took no writes.
	demote := func() {
		d.direct.must(t, "ALTER DATABASE postgres SET default_transaction_read_only = on")
		defer d.direct.must(t, "ALTER DATABASE postgres RESET default_transaction_read_only")
		pool.Reset()
		require.NoError(t, pool.Ping(t.Context()))
	}

	demote()
	b, calls := batchOf(enter, enter), 0
	b.QueuedQueries[0].Exec(func(pgconn.CommandTag) error { calls++; return nil })
	require.NoError(t, db.SendBatch(t.Context(), b).Close())
	assert.Equal(t, 1, calls)
	assert.Equal(t, 2, d.entries(t))

	demote()
	_, err := copyEntries(t.Context(), db, 1)
	require.ErrorContains(t, err, "25006", "its source has been read")
	require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	_, err = copyEntries(t.Context(), db, 1)
	require.NoError(t, err)
	assert.Equal(t, 3, d.entries(t))
}
