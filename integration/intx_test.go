//go:build unix

package integration

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/retrysql"
)

// run makes a transaction of the first function, and of the last for any rerun.
func (db *database) run(t *testing.T, fns ...txFunc) (runs int, h history, err error) {
	t.Helper()
	err = db.inTx(t.Context(), func(ctx context.Context, tx session) error {
		runs++
		return fns[min(runs, len(fns))-1](ctx, tx)
	}, h.policy(retry.WithAtMostOnce()))
	return runs, h, err
}

// rerun checks that the transaction succeeds at its second run, after an error
// of the given class whose text matches.
func (db *database) rerun(t *testing.T, class retry.Class, text string, first, second txFunc) {
	t.Helper()
	runs, h, err := db.run(t, first, second)
	require.NoError(t, err)
	require.Equal(t, 2, runs)
	assert.Equal(t, class, h.events[0].Class, "%v", h.events[0].Err)
	assert.Regexp(t, text, h.events[0].Err.Error())
}

// rejected checks that fn runs once and certainly changes nothing, and that the
// pool's one connection works afterwards.
func (db *database) rejected(t *testing.T, fn txFunc) error {
	t.Helper()
	runs, _, err := db.run(t, fn)
	require.Error(t, err)
	require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.Equal(t, 1, runs)
	assert.Zero(t, db.mustNumber(t, "SELECT count(*) FROM entries"))
	return err
}

func TestCommitWithoutAnswerIsNotRerun(t *testing.T) {
	for name, tc := range map[string]struct {
		fault   proxy.Fault
		applied int
	}{
		"reply lost":   {proxy.CloseAfterCommit, 1},
		"reply reset":  {proxy.ResetAfterCommit, 1},
		"request lost": {proxy.CloseBeforeCommit, 0},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, serverDrivers, func(t *testing.T, db *database) {
				db.proxy.Arm(tc.fault)
				runs := 0
				eager := retry.MustNew(retry.WithRetryIf(func(error) bool { return true }))
				err := retry.Do(t.Context(), func(ctx context.Context) error {
					return db.inTx(ctx, func(ctx context.Context, tx session) error { runs++; return insert(ctx, tx) }, eager)
				}, eager)
				require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
				assert.Equal(t, 1, runs)
				assert.Equal(t, tc.applied, db.mustNumber(t, "SELECT count(*) FROM entries"), "through the pool of one")
			})
		})
	}
}

func TestConnectionLostBeforeCommitIsRerun(t *testing.T) {
	for name, lose := range map[string]func(*testing.T, *database, session){
		"cut": func(_ *testing.T, db *database, _ session) { db.proxy.Cut(100) },
		"killed": func(t *testing.T, db *database, tx session) {
			if db.server == mariadb {
				db.direct.must(t, fmt.Sprint("KILL ", tx.mustNumber(t, "SELECT connection_id()")))
			} else {
				db.direct.must(t, fmt.Sprintf("SELECT pg_terminate_backend(%d, 60000)", tx.mustNumber(t, "SELECT pg_backend_pid()")))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, serverDrivers, func(t *testing.T, db *database) {
				db.rerun(t, retry.ClassTransient, ".", func(ctx context.Context, tx session) error {
					tx.must(t, enter)
					lose(t, db, tx)
					return tx.exec(ctx, "INSERT INTO entries VALUES ($1)", 1)
				}, insert)
				assert.Equal(t, 1, db.entries(t))
			})
		})
	}
}

func TestSerializationFailureIsRerun(t *testing.T) {
	t.Run("from COMMIT", func(t *testing.T) {
		each(t, postgresDrivers, func(t *testing.T, db *database) {
			db.rerun(t, retry.ClassConflict, "40001", func(_ context.Context, tx session) error {
				tx.must(t, "SELECT count(*) FROM accounts", enter)
				_, commit := db.rival(t, "SELECT count(*) FROM entries", credit1)
				require.NoError(t, commit())
				return nil
			}, insert)
			assert.Equal(t, 1, db.entries(t))
		})
	})
	t.Run("wrapped twice", func(t *testing.T) {
		each(t, postgresDrivers, func(t *testing.T, db *database) {
			db.rerun(t, retry.ClassConflict, "^pay: credit: .*40001", func(_ context.Context, tx session) error {
				tx.must(t, enter)
				return fmt.Errorf("pay: %w", fmt.Errorf("credit: %w", db.overtake(t, tx)))
			}, insert)
			assert.Equal(t, 1, db.entries(t))
		})
	})
}

func TestSecondWriteConflicts(t *testing.T) {
	both := func(ctx context.Context, tx session) error { return tx.all(ctx, credit1, credit2) }
	landedOnce := func(t *testing.T, db *database) {
		assert.Equal(t, 1, db.direct.mustNumber(t, "SELECT balance FROM accounts WHERE id = 1"))
		assert.Equal(t, 2, db.direct.mustNumber(t, "SELECT balance FROM accounts WHERE id = 2"), "with the rival's")
	}
	t.Run("deadlock", func(t *testing.T) {
		each(t, serverDrivers, func(t *testing.T, db *database) {
			db.rerun(t, retry.ClassConflict, "1213|40P01", func(_ context.Context, tx session) error { return db.deadlock(t, tx) }, both)
			landedOnce(t, db)
		})
	})
	t.Run("lock timeout", func(t *testing.T) { // MariaDB undoes only the statement
		each(t, serverDrivers, func(t *testing.T, db *database) {
			db.must(t, map[*sharedServer]string{mariadb: "SET innodb_lock_wait_timeout = 0", postgres: "SET lock_timeout = 20"}[db.server])
			_, commit := db.rival(t, credit2)
			db.rerun(t, retry.ClassConflict, "1205|55P03", func(ctx context.Context, tx session) error {
				defer func() { require.NoError(t, commit()) }()
				return both(ctx, tx)
			}, both)
			landedOnce(t, db)
		})
	})
}

func TestBusySQLiteIsRerun(t *testing.T) {
	for name, lock := range map[string]string{"at a write": credit1, "at COMMIT": "SELECT count(*) FROM accounts"} {
		t.Run(name, func(t *testing.T) {
			each(t, sqliteDrivers, func(t *testing.T, db *database) {
				rival, commit := db.rival(t, lock)
				rival.mustNumber(t, "SELECT count(*) FROM accounts")
				db.rerun(t, retry.ClassConflict, "locked", insert, func(ctx context.Context, tx session) error {
					require.NoError(t, commit())
					return insert(ctx, tx)
				})
				assert.Equal(t, 1, db.entries(t))
			})
		})
	}
}

func TestPanicRollsBack(t *testing.T) {
	each(t, allDrivers(), func(t *testing.T, db *database) {
		assert.PanicsWithValue(t, "bug", func() {
			_, _, _ = db.run(t, func(_ context.Context, tx session) error { tx.must(t, enter); panic("bug") })
		})
		assert.Zero(t, db.inUse())
		assert.Zero(t, db.mustNumber(t, "SELECT count(*) FROM entries"))
	})
}

func TestRejectedCommitIsPermanent(t *testing.T) {
	t.Run("deferred constraint", func(t *testing.T) {
		each(t, slices.Concat(postgresDrivers, sqliteDrivers), func(t *testing.T, db *database) {
			db.must(t, "CREATE TABLE cards (account integer REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)")
			err := db.rejected(t, func(_ context.Context, tx session) error {
				tx.must(t, enter, "INSERT INTO cards VALUES (404)")
				return nil
			})
			assert.Regexp(t, "(?i)foreign key", err.Error())
		})
	})
	t.Run("swallowed error", func(t *testing.T) {
		each(t, postgresDrivers, func(t *testing.T, db *database) {
			_ = db.rejected(t, func(ctx context.Context, tx session) error {
				require.Error(t, tx.all(ctx, enter, "SELECT 1/0"))
				return nil
			})
		})
	})
	t.Run("rows left open", func(t *testing.T) {
		db := newDatabase(t, pgxPool)
		err := retrysql.InNativeTx(t.Context(), openPool(t, db.proxied(), 1), pgx.TxOptions{}, func(ctx context.Context, tx pgx.Tx) error {
			nativeSession(tx).must(t, enter)
			_, err := tx.Query(ctx, "SELECT id FROM accounts")
			return err
		}, nil)
		require.EqualError(t, err, "conn busy")
		assert.Zero(t, db.entries(t))
	})
}

func TestOtherErrorsArePermanent(t *testing.T) {
	each(t, allDrivers(), func(t *testing.T, db *database) {
		for _, want := range []error{errors.New("insufficient funds"), io.ErrUnexpectedEOF, sql.ErrNoRows} {
			err := db.rejected(t, func(_ context.Context, tx session) error { tx.must(t, enter); return want })
			require.ErrorIs(t, err, want)
		}
		var duplicate error
		err := db.rejected(t, func(ctx context.Context, tx session) error {
			duplicate = tx.all(ctx, enter, "INSERT INTO accounts VALUES (1, 0)")
			return duplicate
		})
		assert.Equal(t, duplicate, err, "the driver's own error")
	})
}

func TestEndOfContextRollsBack(t *testing.T) {
	each(t, allDrivers(), func(t *testing.T, db *database) {
		ctx, cancel := context.WithCancel(t.Context())
		err := db.inTx(ctx, func(_ context.Context, tx session) error { tx.must(t, enter); cancel(); return nil }, nil)
		require.ErrorIs(t, err, context.Canceled)
		require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.Zero(t, db.mustNumber(t, "SELECT count(*) FROM entries"))
	})
}

func TestStatementThatTimesOutIsRerun(t *testing.T) {
	each(t, serverDrivers, func(t *testing.T, db *database) {
		db.rival(t, credit1)
		var h history
		err := db.inTx(t.Context(), func(ctx context.Context, tx session) error { return tx.all(ctx, enter, credit1) },
			h.policy(retry.WithAttemptTimeout(50*time.Millisecond)))
		require.ErrorIs(t, err, retry.ErrMaxAttempts)
		assert.Zero(t, db.entries(t))
	})
}

func TestSingleConnection(t *testing.T) {
	// survivesOnlyConflicts takes InTx on one connection of db.
	survivesOnlyConflicts := func(t *testing.T, db *database, inTx func(context.Context, txFunc, *retry.Policy) error) {
		db.inTx = inTx
		db.rerun(t, retry.ClassConflict, "1213|40P01", func(_ context.Context, tx session) error { return db.deadlock(t, tx) }, insert)
		db.proxy.Cut(100)
		for range 2 { // as it finds out, and once it knows
			_, h, err := db.run(t, insert)
			require.Error(t, err)
			assert.Len(t, h.events, 1, "%v", err)
		}
	}
	each(t, []driver{pgxDriver, pqDriver, myDriver}, func(t *testing.T, db *database) {
		conn, err := openDB(t, db.name, db.proxied(), 1).Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		survivesOnlyConflicts(t, db, func(ctx context.Context, fn txFunc, p *retry.Policy) error {
			return retrysql.InTx(ctx, conn, nil, func(ctx context.Context, tx *sql.Tx) error { return fn(ctx, db.wrap(tx)) }, p)
		})
	})
	for _, name := range []string{"pgxpool.Conn", "pgx.Conn"} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t, pgxPool)
			pooled, err := openPool(t, db.proxied(), 1).Acquire(t.Context())
			require.NoError(t, err)
			defer pooled.Release()
			var conn retrysql.NativeBeginner[pgx.TxOptions, pgx.Tx] = pooled
			if name == "pgx.Conn" {
				conn = pooled.Conn()
			}
			survivesOnlyConflicts(t, db, func(ctx context.Context, fn txFunc, p *retry.Policy) error {
				return retrysql.InNativeTx(ctx, conn, pgx.TxOptions{}, func(ctx context.Context, tx pgx.Tx) error { return fn(ctx, nativeSession(tx)) }, p)
			})
		})
	}
}

func TestNativeValue(t *testing.T) {
	db := newDatabase(t, pgxPool)
	pool := openPool(t, db.proxied(), 1)
	credit := func(ctx context.Context, tx pgx.Tx) (int, error) {
		return nativeSession(tx).number(ctx, credit1+" RETURNING balance")
	}
	balance, err := retrysql.InNativeTxValue(t.Context(), pool, pgx.TxOptions{}, credit, nil)
	require.NoError(t, err)
	assert.Equal(t, 1, balance)

	db.proxy.Arm(proxy.CloseAfterCommit)
	balance, err = retrysql.InNativeTxValue(t.Context(), pool, pgx.TxOptions{}, credit, nil)
	require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.Zero(t, balance)

	err = retrysql.InNativeTx(t.Context(), pool, pgx.TxOptions{}, func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }, nil)
	require.ErrorContains(t, err, "fn must not commit")
}
