//go:build unix

package integration

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/retrypgx"
	"github.com/retry/retry/retrysql"
	"github.com/retry/retry/retrytest"
)

var stdServerDrivers = []driver{pgxDriver, pqDriver, myDriver}

func stdDrivers() []driver { return slices.Concat(stdServerDrivers, sqliteDrivers) }

// openRetrying returns a pool of one under the connector.
func openRetrying(t testing.TB, driver, dsn string, p *retry.Policy) *sql.DB {
	t.Helper()
	db, err := retrysql.Open(driver, dsn, p, safeSelects)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	return db
}

// retrying returns a pool of one through the proxy, under the connector or retrypgx.
func (db *database) retrying(t testing.TB, p *retry.Policy) session {
	t.Helper()
	if db.driver == pgxPool {
		return nativeSession(retrypgx.New(openPool(t, db.proxied(), 1), p, safeSelects))
	}
	return db.wrap(openRetrying(t, db.name, db.proxied(), p))
}

// The proxy takes these for a COMMIT.
const (
	markedInsert = "INSERT INTO entries VALUES (length('" + proxy.Mark + "'))"
	markedSelect = "SELECT length('" + proxy.Mark + "')"
)

func TestStatementWithoutAnswer(t *testing.T) {
	forms := map[string]func(context.Context, session) error{
		"Exec": func(ctx context.Context, s session) error { return s.exec(ctx, markedInsert) },
		"with an argument": func(ctx context.Context, s session) error {
			return s.exec(ctx, "INSERT INTO entries VALUES (length($1))", proxy.Mark)
		},
		"Query": func(ctx context.Context, s session) error {
			_, err := s.number(ctx, "INSERT INTO entries VALUES (length($1)) RETURNING id", proxy.Mark)
			return err
		},
	}
	each(t, serverDrivers, func(t *testing.T, db *database) {
		s, written := db.retrying(t, nil), 0
		for name, write := range forms {
			for _, fault := range []proxy.Fault{proxy.CloseAfterCommit, proxy.ResetAfterCommit} {
				db.proxy.Arm(fault)
				err := retry.Do(t.Context(), func(ctx context.Context) error { return write(ctx, s) }, nil)
				require.ErrorIs(t, err, retry.ErrOutcomeUnknown, name)
				require.NotErrorIs(t, err, sqldriver.ErrBadConn, name)
				written++
				eventually(t, name, func() bool { return db.entries(t) >= written })
				require.Equal(t, written, db.entries(t), name)
			}
		}
		db.proxy.Arm(proxy.CloseAfterCommit)
		assert.Equal(t, len(proxy.Mark), s.mustNumber(t, markedSelect))
		db.proxy.Arm(proxy.CloseBeforeCommit)
		require.NoError(t, s.exec(retrysql.Idempotent(t.Context()), markedInsert))
		assert.Equal(t, written+1, db.entries(t))
	})
}

func TestWriteAfterIdleConnectionDied(t *testing.T) {
	each(t, serverDrivers, func(t *testing.T, db *database) {
		s := db.retrying(t, retry.MustNew(retry.WithMaxAttempts(1)))
		s.must(t, enter, enter) // pgx pings the first time that it reuses a connection
		db.proxy.Cut(100)
		time.Sleep(1100 * time.Millisecond) // one that has been idle for less is trusted
		s.must(t, enter)
		assert.Equal(t, 3, db.entries(t))
	})
}

func TestStatementThatLosesALockIsSentAgain(t *testing.T) {
	each(t, allDrivers(), func(t *testing.T, db *database) {
		for want, text := range []string{credit1, "INSERT INTO accounts SELECT 3, 0 FROM accounts WHERE id = 1 RETURNING id"} {
			lock := "LOCK TABLE accounts"
			if db.server != postgres {
				lock = "UPDATE accounts SET balance = balance"
			}
			_, commit := db.rival(t, lock)
			var retries int
			s := db.retrying(t, retry.MustNew(retry.WithObserver(func(_ context.Context, e retry.Event) {
				if e.Kind == retry.EventRetry {
					retries++
					assert.NoError(t, commit())
				}
			})))
			if db.server != nil {
				s.must(t, map[*sharedServer]string{mariadb: "SET innodb_lock_wait_timeout = 0", postgres: "SET lock_timeout = 20"}[db.server])
			}
			if want == 0 {
				s.must(t, text)
			} else {
				assert.Equal(t, 3, s.mustNumber(t, text))
			}
			assert.Equal(t, 1, retries, text)
		}
		assert.Equal(t, 1, db.direct.mustNumber(t, "SELECT sum(balance) FROM accounts"))
	})
}

// A transaction that is begun with a statement spans several holders of a pool of one.
func TestTransactionByStatementPinsTheSession(t *testing.T) {
	each(t, []driver{pqDriver, myDriver}, func(t *testing.T, db *database) {
		s := db.retrying(t, nil)
		s.must(t, "BEGIN")
		require.ErrorContains(t, db.deadlock(t, s), "eadlock")
	})
}

// behaviours are things to do with a pool, which return all that they saw.
var behaviours = map[string]func(ctx context.Context, d driver, db *sql.DB) []any{
	"named arguments": func(ctx context.Context, d driver, db *sql.DB) []any {
		seen := dump(db.QueryContext(ctx, "SELECT :a - :b", sql.Named("b", 1), sql.Named("a", 3)))
		if d == pgxDriver {
			seen = append(seen, dump(db.QueryContext(ctx, "SELECT @a::int - @b::int", pgx.NamedArgs{"b": 1, "a": 3})))
		}
		return seen
	},
	"the driver's own argument types": func(ctx context.Context, d driver, db *sql.DB) (seen []any) {
		for _, arg := range []any{uint64(1 << 63), []int{1, 2}, sql.NullString{}, struct{}{}} {
			seen = append(seen, dump(db.QueryContext(ctx, d.dialect("SELECT count(*) FROM kinds WHERE t = $1"), arg)))
		}
		return seen
	},
	"column types": func(ctx context.Context, d driver, db *sql.DB) []any {
		return append(dump(db.QueryContext(ctx, "SELECT * FROM kinds")), dump(db.QueryContext(ctx, d.dialect("SELECT * FROM kinds WHERE i = $1"), 0)))
	},
	"result sets": func(ctx context.Context, _ driver, db *sql.DB) []any {
		return append(dump(db.QueryContext(ctx, "SELECT 1 AS a; SELECT i FROM kinds WHERE i = 0; SELECT t, i FROM kinds")),
			dump(db.QueryContext(ctx, "SELECT i FROM kinds WHERE i = 0; SELECT 2 AS b")))
	},
	"prepared statements": func(ctx context.Context, d driver, db *sql.DB) []any {
		_, bad := db.PrepareContext(ctx, "SELEC")
		st, err := db.PrepareContext(ctx, d.dialect("SELECT t FROM kinds WHERE i = $1"))
		if err != nil {
			panic(err)
		}
		seen := []any{bad, dump(st.QueryContext(ctx, 1)), dump(st.QueryContext(ctx, 2)), dump(st.QueryContext(ctx))}
		tx, err := db.BeginTx(ctx, nil)
		return append(seen, err, dump(tx.StmtContext(ctx, st).QueryContext(ctx, 1)), tx.Commit(), st.Close())
	},
	"results and errors": func(ctx context.Context, d driver, db *sql.DB) []any {
		result, err := db.ExecContext(ctx, d.dialect("UPDATE accounts SET id = id WHERE id > $1"), 0)
		n, nErr := result.RowsAffected()
		_, duplicate := db.ExecContext(ctx, "INSERT INTO accounts VALUES (1, 0)")
		return []any{err, n, nErr, fmt.Sprintf("%T", duplicate), duplicate, db.QueryRowContext(ctx, "SELECT id FROM entries").Scan(&n), db.PingContext(ctx)}
	},
	"session state on a Conn": func(ctx context.Context, _ driver, db *sql.DB) []any {
		conn, err := db.Conn(ctx)
		if err != nil {
			panic(err)
		}
		_, err = conn.ExecContext(ctx, "CREATE TEMPORARY TABLE scratch AS SELECT 7 AS n")
		return []any{err, dump(conn.QueryContext(ctx, "SELECT n FROM scratch")), conn.PingContext(ctx), conn.Close(), dump(db.QueryContext(ctx, "SELECT n FROM scratch"))}
	},
	"COPY": func(ctx context.Context, d driver, db *sql.DB) []any {
		if d != pqDriver {
			return []any{"only lib/pq has it"}
		}
		tx, _ := db.BeginTx(ctx, nil)
		st, err := tx.PrepareContext(ctx, "COPY entries (id) FROM STDIN")
		_, rowErr := st.ExecContext(ctx, 5)
		_, endErr := st.ExecContext(ctx)
		return []any{err, rowErr, endErr, st.Close(), dump(tx.QueryContext(ctx, "SELECT id FROM entries")), tx.Rollback()}
	},
}

// dump returns everything about every result set.
func dump(rows *sql.Rows, err error) (seen []any) {
	if err != nil {
		return []any{err}
	}
	for more := true; more; more = rows.NextResultSet() {
		columns, err := rows.ColumnTypes()
		seen = append(seen, err)
		values := make([]any, len(columns))
		for i, c := range columns {
			seen = append(seen, c.Name(), c.DatabaseTypeName(), c.ScanType(), fmt.Sprint(c.Length()), fmt.Sprint(c.Nullable()), fmt.Sprint(c.DecimalSize()))
			values[i] = new(any)
		}
		for rows.Next() {
			seen = append(seen, rows.Scan(values...))
			for _, v := range values {
				seen = append(seen, fmt.Sprintf("%#v", *v.(*any)))
			}
		}
	}
	return append(seen, rows.Err(), rows.Close())
}

func TestConnectorBehavesAsTheDriver(t *testing.T) {
	prepares := driver{"mysql", mariadb, "%s@tcp(%s)/%s?multiStatements=true"} // it leaves arguments to a prepared statement
	each(t, append(stdDrivers(), prepares), func(t *testing.T, db *database) {
		db.must(t, "CREATE TABLE kinds (i integer NOT NULL, t varchar(9), d decimal(6, 2), day date)",
			"INSERT INTO kinds VALUES (1, 'one', 1.25, '2001-02-03'), (2, NULL, NULL, NULL)")
		for name, behaviour := range behaviours {
			want := behaviour(t.Context(), db.driver, openDB(t, db.name, db.proxied(), 1))
			got := behaviour(t.Context(), db.driver, openRetrying(t, db.name, db.proxied(), nil))
			assert.Equal(t, fmt.Sprint(want), fmt.Sprint(got), name)
		}
	})
}

func TestCancellation(t *testing.T) {
	each(t, allDrivers(), func(t *testing.T, db *database) {
		endless := "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT count(*) FROM r"
		if db.server != nil {
			endless = map[*sharedServer]string{postgres: "SELECT 1 FROM pg_sleep(60)", mariadb: "SELECT sleep(60)"}[db.server]
		}
		s := db.retrying(t, nil)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := s.number(ctx, endless)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
		require.ErrorIs(t, s.exec(ctx, enter), context.DeadlineExceeded)
		assert.Zero(t, s.mustNumber(t, "SELECT count(*) FROM entries"))

		s = db.retrying(t, retry.MustNew(retry.WithAttemptTimeout(50*time.Millisecond)))
		_, err = s.number(retrytest.Context(t), endless)
		require.ErrorIs(t, err, retry.ErrMaxAttempts)
	})
}

func TestCancelledTransactionRollsBack(t *testing.T) {
	each(t, stdDrivers(), func(t *testing.T, db *database) {
		pool := openRetrying(t, db.name, db.proxied(), nil)
		ctx, cancel := context.WithCancel(t.Context())
		tx, err := pool.BeginTx(ctx, nil)
		require.NoError(t, err)
		db.wrap(tx).must(t, enter)
		cancel()
		assert.Zero(t, db.wrap(pool).mustNumber(t, "SELECT count(*) FROM entries"))
		require.ErrorIs(t, tx.Commit(), sql.ErrTxDone)
	})
}

func TestContextEndsWhileFnIsBusy(t *testing.T) {
	each(t, stdDrivers(), func(t *testing.T, db *database) {
		for i, pool := range []*sql.DB{openDB(t, db.name, db.proxied(), 1), openRetrying(t, db.name, db.proxied(), nil)} {
			stall := func(end func()) func(context.Context, *sql.Tx) error {
				return func(ctx context.Context, tx *sql.Tx) error {
					err := db.wrap(tx).exec(ctx, enter)
					if retry.Attempt(ctx) == 1 {
						end()
						<-ctx.Done()
						time.Sleep(100 * time.Millisecond) // database/sql rolls back
					}
					return err
				}
			}
			ctx, cancel := context.WithCancel(t.Context())
			err := retrysql.InTx(ctx, pool, nil, stall(cancel), nil)
			require.ErrorIs(t, err, context.Canceled)
			require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)

			hasty := retry.MustNew(retry.WithAttemptTimeout(300 * time.Millisecond))
			require.NoError(t, retrysql.InTx(t.Context(), pool, nil, stall(func() {}), hasty))
			assert.Equal(t, i+1, db.entries(t))
		}
	})
}

func TestProcedureCalledThroughQueryIsNotRepeated(t *testing.T) {
	const body = "CREATE PROCEDURE place() BEGIN " + enter + "; SELECT 7; "
	for name, tc := range map[string]struct {
		driver       driver
		create, call string
	}{
		"PostgreSQL":                {pgxDriver, "CREATE PROCEDURE place(INOUT n integer) LANGUAGE sql AS '" + enter + " RETURNING id'", "CALL place(NULL)"},
		"MariaDB":                   {myDriver, body + "END", "CALL place()"},
		"a conflict after a result": {myDriver, body + "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213; END", "CALL place()"},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t, tc.driver)
			db.direct.must(t, tc.create)
			s := db.retrying(t, nil)
			err := retry.Do(t.Context(), func(ctx context.Context) error {
				_, err := s.number(ctx, tc.call)
				return cmp.Or(err, errors.New("the next step failed"))
			}, nil)
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			assert.Equal(t, 1, db.entries(t))
		})
	}
}

func TestWriteRolledBackAfterItsFirstRow(t *testing.T) {
	underDo := func(t *testing.T, db *database, text string) error {
		s := db.retrying(t, nil)
		return retry.Do(retrytest.Context(t), func(ctx context.Context) error {
			_, err := s.number(ctx, text)
			return err
		}, nil)
	}
	each(t, postgresDrivers, func(t *testing.T, db *database) {
		db.must(t, "CREATE TABLE cards (account integer REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)")
		err := underDo(t, db, "INSERT INTO cards VALUES (9) RETURNING account")
		require.ErrorContains(t, err, "23503")
		require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
	each(t, sqliteDrivers[:1], func(t *testing.T, db *database) {
		_, commit := db.rival(t, "SELECT * FROM accounts") // a reader holds up only the commit
		err := underDo(t, db, enter+" RETURNING id")
		require.ErrorIs(t, err, retry.ErrMaxAttempts)
		require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
		require.NoError(t, commit())
		assert.Zero(t, db.entries(t))
	})
}

// The timeout passes in a last step that nothing interrupts. PostgreSQL commits, and
// raises it on logging the duration.
func TestStatementTimeoutCanFollowACommit(t *testing.T) {
	each(t, postgresDrivers, func(t *testing.T, db *database) {
		db.must(t, `CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$
			DECLARE long text := repeat(repeat('x', 1000), 4000);
			BEGIN RETURN CASE WHEN `+strings.Repeat("md5(long) || ", 40)+`'' = '' THEN NEW END; END $$`,
			"CREATE TRIGGER slow AFTER INSERT ON entries FOR EACH ROW EXECUTE FUNCTION slow()")
		s := db.retrying(t, nil)
		s.must(t, "SET log_min_duration_statement = 0", "SET client_min_messages = log", "SET statement_timeout = 50")
		for try := 0; db.entries(t) == 0; try++ { // on a busy machine it may pass too soon
			require.Less(t, try, 100, "no write was applied")
			err := s.exec(t.Context(), enter)
			require.ErrorContains(t, err, "57014")
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		}
	})
}

func TestSessionResetAndRaw(t *testing.T) {
	db := newDatabase(t, pgxDriver)
	config, err := pgx.ParseConfig(db.proxied())
	require.NoError(t, err)
	type tenant struct{}
	pool := sql.OpenDB(retrysql.NewConnector(stdlib.GetConnector(*config, stdlib.OptionResetSession(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, fmt.Sprint("SET app.tenant = ", ctx.Value(tenant{})))
		return err
	})), nil))
	defer pool.Close()
	require.NoError(t, pool.Ping())

	conn, err := pool.Conn(context.WithValue(t.Context(), tenant{}, 7))
	require.NoError(t, err)
	defer conn.Close()
	assert.Equal(t, 7, db.wrap(conn).mustNumber(t, "SELECT current_setting('app.tenant')::int"))

	ctx := t.Context()
	err = retrysql.Raw(ctx, conn, func(driverConn any) error {
		_, err := driverConn.(*stdlib.Conn).Conn().CopyFrom(ctx, pgx.Identifier{"entries"}, []string{"id"}, pgx.CopyFromRows([][]any{{1}, {2}}))
		return err
	})
	require.NoError(t, err)
	assert.Equal(t, 2, db.entries(t))
}

func TestWrongPasswordIsPermanent(t *testing.T) {
	db := newDatabase(t, pqDriver)
	var h history
	_, err := openRetrying(t, db.name, db.as("nobody:wrong"), h.policy()).Conn(t.Context())
	assert.IsType(t, new(pq.Error), err)
	assert.Len(t, h.events, 1)
}

func TestWidenedColumn(t *testing.T) {
	const read = "SELECT balance FROM accounts WHERE id = $1"
	widths := []string{"bigint", "integer"}
	widen := func(t *testing.T, db *database) {
		db.direct.must(t, "ALTER TABLE accounts ALTER balance TYPE "+widths[0])
		widths[0], widths[1] = widths[1], widths[0]
	}
	rerunOnce := func(t *testing.T, db *database, h *history, run func() error) {
		require.NoError(t, run())
		widen(t, db)
		h.events = nil
		require.NoError(t, run())
		require.Len(t, h.events, 2)
		assert.ErrorContains(t, h.events[0].Err, "cached plan")
	}
	each(t, postgresDrivers, func(t *testing.T, db *database) {
		widths = []string{"bigint", "integer"}
		h := new(history)
		if db.driver != pqDriver { // which caches nothing by itself
			balance := func(ctx context.Context, s session) error {
				_, err := s.number(ctx, read, 1)
				return err
			}
			rerunOnce(t, db, h, func() error { return db.inTx(t.Context(), balance, h.policy()) })
			s := db.retrying(t, h.policy())
			rerunOnce(t, db, h, func() error { return balance(t.Context(), s) })
		}
		if db.driver != pgxPool {
			pool := openDB(t, db.name, db.proxied(), 1)
			st, err := pool.Prepare(read)
			require.NoError(t, err)
			rerunOnce(t, db, h, func() error {
				return retrysql.InTx(t.Context(), pool, nil, func(ctx context.Context, tx *sql.Tx) error {
					return tx.StmtContext(ctx, st).QueryRowContext(ctx, 1).Scan(new(int))
				}, h.policy())
			})
			st, err = openRetrying(t, db.name, db.proxied(), h.policy()).Prepare(read)
			require.NoError(t, err)
			rerunOnce(t, db, h, func() error { return st.QueryRow(1).Scan(new(int)) })
		}
	})
}

func TestPendingTriggerEventsArePermanent(t *testing.T) {
	each(t, postgresDrivers, func(t *testing.T, db *database) {
		db.must(t, "CREATE TABLE cards (account integer REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)")
		err := db.rejected(t, func(ctx context.Context, tx session) error {
			return tx.all(ctx, enter, "INSERT INTO cards VALUES (1)", "ALTER TABLE cards ADD note text")
		})
		assert.ErrorContains(t, err, "55006")
	})
}

func TestScriptThatCommitsIsNotRerun(t *testing.T) {
	each(t, allDrivers(), func(t *testing.T, db *database) {
		ends := []string{"COMMIT"}
		if db.server == mariadb {
			ends = append(ends, "CREATE TABLE IF NOT EXISTS more (n integer)")
		}
		ways := []func(context.Context, txFunc, *retry.Policy) error{db.inTx}
		if db.driver != pgxPool {
			pool := openRetrying(t, db.name, db.proxied(), nil)
			ways = append(ways, func(ctx context.Context, fn txFunc, p *retry.Policy) error {
				return retrysql.InTx(ctx, pool, nil, func(ctx context.Context, tx *sql.Tx) error { return fn(ctx, db.wrap(tx)) }, p)
			})
		}
		runs := 0
		for _, end := range ends {
			for _, inTx := range ways {
				runs++
				err := inTx(t.Context(), func(ctx context.Context, tx session) error {
					tx.must(t, enter, end)
					return db.conflict(ctx, tx)
				}, nil)
				require.ErrorIs(t, err, retry.ErrOutcomeUnknown, end)
				assert.Equal(t, runs, db.entries(t), end)
			}
		}
	})
}

// conflict returns the error of a statement that has lost a race.
func (db *database) conflict(ctx context.Context, tx session) error {
	switch db.server {
	case postgres:
		return tx.exec(ctx, "DO $$ BEGIN RAISE serialization_failure; END $$")
	case mariadb:
		return tx.exec(ctx, "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213")
	}
	return retry.Conflict(errors.New("busy"))
}

func TestMySQLTransactionThatAFailureEnded(t *testing.T) {
	db := newDatabase(t, myDriver)
	pool := openRetrying(t, db.name, db.proxied(), nil)
	db.inTx = func(ctx context.Context, fn txFunc, p *retry.Policy) error {
		return retrysql.InTx(ctx, pool, nil, func(ctx context.Context, tx *sql.Tx) error { return fn(ctx, db.wrap(tx)) }, p)
	}

	db.rerun(t, retry.ClassConflict, "1213", func(ctx context.Context, tx session) error {
		require.Error(t, db.deadlock(t, tx))
		assert.ErrorContains(t, tx.exec(ctx, "INSERT INTO entries VALUES (-1)"), "1213", "it would be committed on its own")
		return nil // as if nothing had happened
	}, insert)
	assert.Zero(t, db.direct.mustNumber(t, "SELECT count(*) FROM entries WHERE id < 0"))

	db.rival(t, credit1)
	runs, _, err := db.run(t, func(ctx context.Context, tx session) error {
		return tx.all(ctx, "INSERT INTO entries VALUES (-1)", "ALTER TABLE accounts NOWAIT ADD note text")
	})
	require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	require.ErrorContains(t, err, "1205")
	assert.Equal(t, 1, runs)
	assert.Equal(t, 1, db.direct.mustNumber(t, "SELECT count(*) FROM entries WHERE id < 0"))
}
