//go:build unix

package faults

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/integration/internal/sqltest"
	"github.com/retry/retry/retrysql"
)

const endless = "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT count(*) FROM r"

var selects = retrysql.WithSafeStatements(retrysql.Selects)

func TestReadOnlySessionIsKept(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		db := d.connected(t, nil)
		readOnly := "SET SESSION TRANSACTION READ ONLY"
		switch d.Product {
		case sqltest.PostgreSQL:
			readOnly = "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"
		case sqltest.SQLite:
			readOnly = "PRAGMA query_only = on"
		}
		sqltest.Must(t, db, enter, readOnly)
		for range 2 {
			err := run(t.Context(), db, "DELETE FROM accounts")
			require.Error(t, err)
			assert.Regexp(t, "(?i)read.?only", err.Error())
			assert.True(t, retry.HadNoEffect(err))
		}
		assert.Equal(t, 2, d.count(t, "accounts"))
	})
}

func TestStatementThatWritesUnderAQuerysName(t *testing.T) {
	const text = "WITH hit AS (SELECT id FROM kv WHERE key = 'a') UPDATE kv SET n = n + 1 WHERE id IN (SELECT id FROM hit) RETURNING n"
	each(t, []*sqltest.Product{sqltest.PostgreSQL, sqltest.SQLite}, func(t *testing.T, d *database) {
		sqltest.Must(t, d.direct, "CREATE TABLE kv (id integer, key text, n integer)", "INSERT INTO kv VALUES (1, 'a', 0)")
		db := d.connected(t, nil, selects)
		err := retry.Do(t.Context(), func(ctx context.Context) error {
			return cmp.Or(db.QueryRowContext(ctx, text).Scan(new(int)), errNextStep)
		}, hasty())
		require.ErrorIs(t, err, retry.ErrPartlyDone)
		assert.Equal(t, "[[1]]", sqltest.Rows(t, d.direct, "SELECT n FROM kv"))
	})
	assert.False(t, retrysql.Selects("--select the old ones\nTRUNCATE jobs"))
}

func TestSelectOfAFunctionIsAWrite(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		create := "CREATE FUNCTION charge() RETURNS integer DETERMINISTIC BEGIN " + enter + "; RETURN 1; END"
		if d.Is(sqltest.PostgreSQL) {
			create = "CREATE FUNCTION charge() RETURNS integer LANGUAGE sql AS '" + enter + " RETURNING id'"
		}
		sqltest.Must(t, d.direct, create)
		nothing := retrysql.WithSafeStatements(func(string) bool { return false })
		thenFail := func(db *sql.DB, query string) (runs int) {
			_ = retry.Do(t.Context(), func(ctx context.Context) error {
				runs++
				require.NoError(t, db.QueryRowContext(ctx, query).Scan(new(int)))
				return errNextStep
			}, hasty())
			return runs
		}
		assert.Equal(t, 1, thenFail(d.connected(t, nil), "SELECT charge()"))
		assert.Equal(t, 1, thenFail(d.connected(t, nil, nothing), "SELECT charge()"))
		assert.Equal(t, 2, d.count(t, "entries"))

		assert.Equal(t, 3, thenFail(d.connected(t, nil), "SELECT count(*) FROM entries"))
		assert.Equal(t, 1, thenFail(d.connected(t, nil, nothing), "SELECT count(*) FROM entries"), "the user has the last word")
		assert.Equal(t, 3, thenFail(d.connected(t, nil, selects), "SELECT charge()"), "both ways")
	})
}

func TestCancelledReadIsRunAgain(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		slow := endless
		if !d.Is(sqltest.SQLite) {
			d.rival(t, lockRow)
			slow = "SELECT balance FROM accounts WHERE id = 1 FOR UPDATE"
		}
		db := d.connected(t, nil)
		var cancelled error
		require.NoError(t, retry.Do(t.Context(), func(ctx context.Context) error {
			if retry.Attempt(ctx) > 1 {
				return nil
			}
			g, ctx := errgroup.WithContext(ctx)
			g.Go(func() error { cancelled = db.QueryRowContext(ctx, slow).Scan(new(int)); return cancelled })
			g.Go(func() error { time.Sleep(100 * time.Millisecond); return errNextStep })
			return g.Wait()
		}, nil))
		require.Error(t, cancelled)
		require.NotErrorIs(t, cancelled, retry.ErrOutcomeUnknown)
	})
}

func TestProxysOwnErrorIsNoRefusal(t *testing.T) {
	each(t, mysqls, func(t *testing.T, d *database) {
		db := d.connected(t, nil)
		for i, number := range []uint16{2013, 1105} {
			const message = "#HY000the backend went away"
			packet := binary.LittleEndian.AppendUint16([]byte{byte(3 + len(message)), 0, 0, 1, 0xff}, number)
			d.proxy.Answer(append(packet, message...))
			err := run(t.Context(), db, markedEnter)
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			require.ErrorContains(t, err, "the backend went away")
			assert.False(t, retry.HadNoEffect(err))
			assert.Equal(t, i+1, d.count(t, "entries"))
		}
	})
}

type truncated struct{}

func (truncated) Value() (driver.Value, error) { return nil, io.ErrUnexpectedEOF }

func TestArgumentsErrorCostsNoSession(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		insert := "INSERT INTO scratch VALUES (?)"
		switch d.Product {
		case sqltest.PostgreSQL:
			insert = "INSERT INTO scratch VALUES ($1)"
		case sqltest.SQLite:
			d.dsn = ":memory:"
		}
		db := d.connected(t, nil, selects)
		sqltest.Must(t, db, "CREATE TEMPORARY TABLE scratch (n integer)")
		lookup := strings.Replace(insert, "INSERT INTO scratch VALUES", "SELECT n FROM scratch WHERE n IN", 1)
		require.ErrorIs(t, db.QueryRow(lookup, truncated{}).Scan(), io.ErrUnexpectedEOF)
		_, err := db.Exec(insert, truncated{})
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)

		for _, before := range [][]string{nil, {"SELECT 1"}} {
			runs := 0
			err = retrysql.InTx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
				runs++
				sqltest.Must(t, tx, before...)
				_, err := tx.ExecContext(ctx, insert, truncated{})
				return err
			}, nil)
			require.ErrorIs(t, err, io.ErrUnexpectedEOF)
			require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
			assert.Equal(t, 1, runs)
		}
		assert.Equal(t, "[[0]]", sqltest.Rows(t, db, "SELECT count(*) FROM scratch"))
	})
}

func TestNoWaitDoesNot(t *testing.T) {
	const take = "SELECT balance FROM accounts WHERE id = 1 FOR UPDATE NOWAIT"
	each(t, servers, func(t *testing.T, d *database) {
		d.rival(t, lockRow)
		var retries int
		p := hasty(retry.WithObserver(func(_ context.Context, e retry.Event) {
			if e.Kind == retry.EventRetry {
				retries++
			}
		}))
		db := d.connected(t, p, selects)
		want := d.direct.QueryRow(take).Scan(new(int))
		require.Error(t, want)
		assert.Equal(t, want, db.QueryRow(take).Scan(new(int)))
		err := retrysql.InTx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			return tx.QueryRowContext(ctx, take).Scan(new(int))
		}, p)
		require.EqualError(t, err, want.Error())
		assert.Zero(t, retries)
	})
}

func TestCloseEndsAWriteThatWaits(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		var db *sql.DB
		d.proxy.Choose(func([]byte) proxy.Fault { return proxy.CloseBeforeCommit })
		db = d.connected(t, retry.MustNew(retry.WithMaxElapsed(time.Minute), retry.WithObserver(func(_ context.Context, e retry.Event) {
			if e.Kind == retry.EventRetry {
				d.proxy.Choose(func([]byte) proxy.Fault { return 0 })
				assert.NoError(t, db.Close())
			}
		})))
		err := run(t.Context(), db, enter)
		require.ErrorContains(t, err, "database is closed")
		assert.True(t, retry.HadNoEffect(err))
		assert.Zero(t, d.count(t, "entries"))
	})
}

func TestIdempotentWriteInDoubt(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		db := d.connected(t, hasty())
		var down atomic.Bool
		d.proxy.Choose(func(request []byte) proxy.Fault {
			if down.Load() {
				return proxy.CloseBeforeCommit
			}
			if down.Store(proxy.IsCommit(request)); down.Load() {
				return proxy.CloseAfterCommit
			}
			return 0
		})
		err := run(retrysql.Idempotent(t.Context()), db, markedEnter)
		require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.False(t, retry.HadNoEffect(err))
		assert.Equal(t, 1, d.count(t, "entries"))
		_, deadLetter := retry.MustNew(retry.WithMaxAttempts(9)).Redeliver(1, err)
		assert.NoError(t, deadLetter, "it is still safe to repeat")
	})
}

func TestContextEndsBetweenQueryAndScan(t *testing.T) {
	each(t, []*sqltest.Product{sqltest.PostgreSQL, sqltest.MariaDB, sqltest.SQLite}, func(t *testing.T, d *database) {
		ctx, cancel := context.WithCancel(t.Context())
		db := d.connected(t, nil)
		row := db.QueryRowContext(ctx, enter+" RETURNING id")
		cancel()
		require.Eventually(t, func() bool { return db.Stats().InUse == 0 }, time.Minute, time.Millisecond)
		err := row.Scan(new(int))
		require.ErrorIs(t, err, context.Canceled)
		assert.False(t, retry.HadNoEffect(err))
	})
}

func TestScriptThatFailsHalfWay(t *testing.T) {
	each(t, []*sqltest.Product{sqltest.MariaDB, sqltest.MySQL, sqltest.SQLite}, func(t *testing.T, d *database) {
		const script = enter + "; INSERT INTO accounts VALUES (1, 0)"
		err := run(t.Context(), d.connected(t, nil), script)
		assert.Equal(t, 1, d.count(t, "entries"))
		assert.False(t, retry.HadNoEffect(err))
		require.EqualError(t, err, run(t.Context(), d.direct, script).Error())
	})
}

func TestStatementThatLeavesARowInMyISAM(t *testing.T) {
	each(t, mysqls, func(t *testing.T, d *database) {
		sqltest.Must(t, d.direct, "ALTER TABLE entries ENGINE = MyISAM",
			"CREATE TRIGGER logged BEFORE INSERT ON accounts FOR EACH ROW BEGIN "+enter+"; SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1205; END")
		require.ErrorIs(t, run(t.Context(), d.connected(t, hasty()), "INSERT INTO accounts VALUES (3, 0)"), retry.ErrOutcomeUnknown)
		assert.Equal(t, 1, d.count(t, "entries"))
	})
}

func TestSessionWithoutAutocommit(t *testing.T) {
	each(t, mysqls[:1], func(t *testing.T, d *database) {
		d.dsn += "&autocommit=0"
		require.Error(t, d.deadlock(t, d.connected(t, nil)), "the rest of its transaction is gone")
	})
}

func TestNothingMoreIsSentWhenNothingFails(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		var sent atomic.Int64
		d.proxy.Choose(func(request []byte) proxy.Fault {
			// Drivers ping a connection that has been idle, as it may be on a busy machine.
			if text := string(request); !strings.Contains(text, "-- ping") && !strings.HasSuffix(text, ";\x00") && len(text) > 5 {
				sent.Add(1)
			}
			return 0
		})
		requests := func(db *sql.DB, transact func(*sql.DB) error) int64 {
			require.NoError(t, db.Ping())
			sent.Store(0)
			sqltest.Must(t, db, enter)
			sqltest.Rows(t, db, "SELECT * FROM accounts")
			require.NoError(t, transact(db))
			return sent.Load()
		}
		byHand := func(db *sql.DB) error {
			tx, err := db.Begin()
			require.NoError(t, err)
			sqltest.Must(t, tx, enter, lockRow)
			return tx.Commit()
		}
		want := requests(d.bare(t), byHand)
		assert.Equal(t, want, requests(d.connected(t, nil), byHand))
		assert.Equal(t, want, requests(d.connected(t, nil), func(db *sql.DB) error {
			return retrysql.InTx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error { return run(ctx, tx, enter, lockRow) }, nil)
		}))
	})
}

func TestPolicyOfAnOpenedDatabase(t *testing.T) {
	db, err := retrysql.Open("sqlite", ":memory:", nil)
	require.NoError(t, err)
	defer db.Close()
	require.NotNil(t, retrysql.PolicyOf(db).Budget())

	bare, err := sql.Open("sqlite", ":memory:")
	require.NoError(t, err)
	defer bare.Close()
	assert.Nil(t, retrysql.PolicyOf(bare))
}

func TestCancellationKeepsAConnThatWorks(t *testing.T) {
	each(t, sqlite, func(t *testing.T, d *database) {
		d.dsn = ":memory:"
		conn, err := d.connected(t, nil).Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		sqltest.Must(t, conn, "CREATE TABLE scratch (n integer)")
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		require.Error(t, conn.QueryRowContext(ctx, endless).Scan(new(int)))
		assert.Equal(t, "[[0]]", sqltest.Rows(t, conn, "SELECT count(*) FROM scratch"))
	})
}

func TestBeginWithinATransactionByStatement(t *testing.T) {
	for _, traced := range []bool{false, true} {
		db := newDatabase(t, sqltest.Target{Product: sqltest.PostgreSQL, Driver: "postgres", Traced: traced}).connected(t, nil)
		sqltest.Must(t, db, "BEGIN", enter)
		_, err := db.Begin()
		require.ErrorContains(t, err, "unexpected transaction status")
	}
}
