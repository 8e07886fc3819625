//go:build unix

package texts

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/integration/internal/server"
	"github.com/retry/retry/integration/internal/sqltest"
	"github.com/retry/retry/internal/dialect"
)

func TestMain(m *testing.M) { sqltest.Main(m) }

var (
	must   = sqltest.Must
	mysqls = []*sqltest.Product{sqltest.MariaDB, sqltest.MySQL}
)

// withTable returns a database whose table t has the rows 1 and 2.
func withTable(t *testing.T, tg sqltest.Target) *sql.DB {
	db := tg.Open(t, tg.Create(t))
	must(t, db, "CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 0), (2, 0)")
	return db
}

func begin(t *testing.T, db *sql.DB, statements ...string) *sql.Tx {
	t.Helper()
	tx, err := db.Begin()
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	must(t, tx, statements...)
	return tx
}

func fails(t *testing.T, e dialect.Executor, statement, with string) error {
	t.Helper()
	_, err := e.ExecContext(t.Context(), statement)
	require.ErrorContains(t, err, with)
	return err
}

func TestTheDialectShowsThroughAWrapper(t *testing.T) {
	sqltest.Each(t, sqltest.All, func(t *testing.T, tg sqltest.Target) {
		db := withTable(t, tg)
		if tg.Traced {
			assert.Equal(t, dialect.Unknown, dialect.OfDriver(db.Driver()))
		} else {
			assert.Equal(t, tg.Dialect, dialect.OfDriver(db.Driver()))
		}
		tx := begin(t, db)
		_, err := tx.Exec("INSERT INTO t VALUES (1, 0)")
		assert.Equal(t, tg.Dialect, dialect.OfError(fmt.Errorf("saving: %w", err)))
		assert.Equal(t, tg.Dialect, dialect.Identify(t.Context(), dialect.On(tx)), "in a transaction that has failed")
		assert.Equal(t, tg.Dialect, dialect.Identify(t.Context(), dialect.On(db)))
	})
}

func TestInTx(t *testing.T) {
	sqltest.Each(t, sqltest.All, func(t *testing.T, tg sqltest.Target) {
		db := withTable(t, tg)
		ask := func(tx *sql.Tx) dialect.Answer { return tg.Dialect.InTx(t.Context(), dialect.On(tx)) }

		tx := begin(t, db, "UPDATE t SET n = 1")
		assert.Equal(t, dialect.Yes, ask(tx))
		require.NoError(t, tx.Commit())
		assert.Equal(t, "[[2]]", sqltest.Rows(t, db, "SELECT sum(n) FROM t"), "the question leaves it as it was")
		assert.Equal(t, dialect.Unanswered, ask(tx))

		tx = begin(t, db, "UPDATE t SET n = 2")
		_ = fails(t, tx, "INSERT INTO t VALUES (1, 0)", "")
		assert.Equal(t, dialect.Yes, ask(tx))
		assert.Equal(t, dialect.Yes, tg.Dialect.Undo(t.Context(), dialect.On(tx), "", nil))
		require.NoError(t, tx.Rollback())
		assert.Equal(t, "[[2]]", sqltest.Rows(t, db, "SELECT sum(n) FROM t"))

		tx = begin(t, db, "COMMIT")
		assert.Equal(t, dialect.No, ask(tx))
		assert.Equal(t, dialect.No, ask(tx), "the question begins none")
	})
}

func TestInTxLeavesAWriteWhoseRowsAreOpen(t *testing.T) {
	sqltest.Each(t, []*sqltest.Product{sqltest.SQLite}, func(t *testing.T, tg sqltest.Target) {
		conn := connect(t, withTable(t, tg))
		rows, err := conn.QueryContext(t.Context(), "UPDATE t SET n = 1 RETURNING id")
		require.NoError(t, err)
		require.True(t, rows.Next())
		assert.Equal(t, dialect.No, tg.Dialect.InTx(t.Context(), dialect.On(conn)))
		require.NoError(t, rows.Close())
		assert.Equal(t, "[[2]]", sqltest.Rows(t, conn, "SELECT sum(n) FROM t"))
	})
}

func TestAQuestionInTheWrongDialectCommitsNothing(t *testing.T) {
	sqltest.Each(t, sqltest.All, func(t *testing.T, tg sqltest.Target) {
		db := withTable(t, tg)
		for d := dialect.Unknown; d <= dialect.SQLServer; d++ {
			tx := begin(t, db, "UPDATE t SET n = 1")
			assert.NotEqual(t, dialect.No, d.InTx(t.Context(), dialect.On(tx)), d)
			require.NoError(t, tx.Rollback())
			assert.Equal(t, "[[0]]", sqltest.Rows(t, db, "SELECT sum(n) FROM t"), d)
		}
	})
}

// undo marks a transaction, has it write and do more, and asks whether all is undone.
// The answer must be the truth.
func undo(t *testing.T, tg sqltest.Target, db *sql.DB, marked bool, more func(*sql.Tx) error) dialect.Answer {
	t.Helper()
	must(t, db, "DELETE FROM log")
	tx, mark := begin(t, db), dialect.Mark("")
	if marked {
		var err error
		mark, err = tg.Dialect.Mark(t.Context(), dialect.On(tx))
		require.NoError(t, err)
		require.NotEmpty(t, mark)
	}
	if tg.Is(sqltest.PostgreSQL) {
		must(t, tx, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE") // which a mark must not be in the way of
	}
	must(t, tx, "INSERT INTO log VALUES (1)")
	cause := more(tx)
	got := tg.Dialect.Undo(t.Context(), dialect.On(tx), mark, cause)
	if err := tx.Rollback(); got == dialect.Yes {
		assert.NoError(t, err)
	}
	assert.Equal(t, got == dialect.Yes, sqltest.Rows(t, db, "SELECT n FROM log") == "[]", "after %v", cause)
	return got
}

func TestUndo(t *testing.T) {
	sqltest.Each(t, sqltest.All, func(t *testing.T, tg sqltest.Target) {
		db := withTable(t, tg)
		db.SetMaxOpenConns(1) // so that a mark meets those before it
		must(t, db, "CREATE TABLE log (n int)")
		after := func(marked bool, statements ...string) dialect.Answer {
			return undo(t, tg, db, marked, func(tx *sql.Tx) error {
				must(t, tx, statements...)
				return fails(t, tx, "INSERT INTO t VALUES (1, 0)", "")
			})
		}
		for _, marked := range []bool{false, true} {
			assert.Equal(t, dialect.Yes, after(marked))
			assert.Equal(t, dialect.Yes, after(marked, "SAVEPOINT a", "DELETE FROM log", "ROLLBACK TO SAVEPOINT a", "RELEASE SAVEPOINT a"))
			assert.Equal(t, dialect.No, after(marked, "COMMIT"))
		}
		assert.Equal(t, dialect.No, after(true, "COMMIT", "BEGIN"))
		assert.Equal(t, dialect.Yes, after(true))
	})
}

func TestUndoOnMySQL(t *testing.T) {
	sqltest.Each(t, mysqls, func(t *testing.T, tg sqltest.Target) {
		db := withTable(t, tg)
		must(t, db, "CREATE TABLE log (n int)", "CREATE PROCEDURE begins() START TRANSACTION",
			"CREATE PROCEDURE stays() BEGIN DECLARE x int; SET x = 1; SELECT n INTO @n FROM t WHERE id = x; END")
		deadlockAfter := func(statements ...string) func(*sql.Tx) error {
			return func(tx *sql.Tx) error {
				must(t, tx, statements...)
				return loseDeadlock(t, db, tx)
			}
		}
		assert.Equal(t, dialect.Yes, undo(t, tg, db, false, deadlockAfter()))
		assert.Equal(t, dialect.Yes, undo(t, tg, db, true, deadlockAfter("CALL stays")))
		assert.Equal(t, dialect.No, undo(t, tg, db, true, deadlockAfter("CALL begins")))
		assert.Equal(t, dialect.No, undo(t, tg, db, true, deadlockAfter("CREATE TABLE u (n int)", "BEGIN")))

		must(t, db, "ALTER TABLE log ENGINE = MyISAM")
		for _, marked := range []bool{false, true} {
			assert.Equal(t, dialect.No, undo(t, tg, db, marked, deadlockAfter()))
			assert.Equal(t, dialect.No, undo(t, tg, db, marked, func(*sql.Tx) error { return nil }))
		}
	})
}

func TestUndidOfOneStatement(t *testing.T) {
	sqltest.Each(t, mysqls, func(t *testing.T, tg sqltest.Target) {
		db := withTable(t, tg)
		db.SetMaxOpenConns(1)
		for engine, want := range map[string]dialect.Answer{"InnoDB": dialect.Yes, "MyISAM": dialect.No} {
			must(t, db, "DROP TABLE IF EXISTS log", "CREATE TABLE log (n int) ENGINE = "+engine,
				"DROP TRIGGER IF EXISTS logs", "CREATE TRIGGER logs AFTER INSERT ON t FOR EACH ROW INSERT INTO log VALUES (1)")
			_ = fails(t, db, "INSERT INTO t VALUES (3, 0), (1, 0)", "1062")
			assert.Equal(t, want, tg.Dialect.Undid(t.Context(), dialect.On(db)), engine)
			assert.Equal(t, want == dialect.Yes, sqltest.Rows(t, db, "SELECT n FROM log") == "[]", engine)
		}
	})
}

// loseDeadlock makes tx the lighter of two transactions that wait for each other.
func loseDeadlock(t *testing.T, db *sql.DB, tx *sql.Tx) error {
	t.Helper()
	must(t, db, "CREATE TABLE IF NOT EXISTS ballast (n int)")
	winner := begin(t, db, "INSERT INTO ballast VALUES (0)"+strings.Repeat(", (0)", 50), "UPDATE t SET n = 2 WHERE id = 2")
	must(t, db, "CREATE TABLE IF NOT EXISTS heavy (n int) ENGINE = MyISAM")
	must(t, winner, "INSERT INTO heavy VALUES (0)") // InnoDB spares the only one that has written to such a table
	must(t, tx, "UPDATE t SET n = 1 WHERE id = 1")
	done := make(chan error, 1)
	go func() {
		_, err := winner.Exec("UPDATE t SET n = 2 WHERE id = 1")
		done <- err
	}()
	err := fails(t, tx, "UPDATE t SET n = 1 WHERE id = 2", "1213")
	require.NoError(t, <-done)
	require.NoError(t, winner.Rollback())
	return err
}

func TestDemotedOnPostgreSQL(t *testing.T) {
	sqltest.Each(t, []*sqltest.Product{sqltest.PostgreSQL}, func(t *testing.T, tg sqltest.Target) {
		db := withTable(t, tg)
		db.SetMaxIdleConns(0)
		ask := func(settings ...string) dialect.Answer {
			conn, err := db.Conn(t.Context())
			require.NoError(t, err)
			defer conn.Close()
			must(t, conn, settings...)
			return tg.Dialect.Demoted(t.Context(), dialect.On(conn), nil)
		}
		const own = "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"
		becomes := func(want dialect.Answer) {
			require.Eventually(t, func() bool { return ask() == want }, time.Minute, 5*time.Millisecond)
		}

		assert.Equal(t, dialect.No, ask())
		assert.Equal(t, dialect.No, ask(own))
		must(t, db, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
		becomes(dialect.Yes)
		assert.Equal(t, dialect.No, ask(own), "a new session would not stop the write after a promotion")
		must(t, db, "ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()")
		becomes(dialect.No)
	})
}

func TestDemotedOnMySQL(t *testing.T) {
	sqltest.Each(t, mysqls, func(t *testing.T, tg sqltest.Target) {
		conn, err := withTable(t, tg).Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		ask := func(refusal error) dialect.Answer { return tg.Dialect.Demoted(t.Context(), dialect.On(conn), refusal) }
		byServer := &mysql.MySQLError{Number: 1290, Message: "The server is running with the --read-only option"} // which root never gets

		must(t, conn, "START TRANSACTION READ ONLY")
		byTransaction := fails(t, conn, "DELETE FROM log", "1792")
		must(t, conn, "ROLLBACK")
		assert.Equal(t, dialect.No, ask(byTransaction))
		assert.Equal(t, dialect.Yes, ask(byServer))
		must(t, conn, "SET SESSION TRANSACTION READ ONLY")
		assert.Equal(t, dialect.No, ask(byServer), "a new session would not stop the write after a promotion")
	})
}

func TestDemotedOnAStandby(t *testing.T) {
	primary := sqltest.PostgreSQL.Server(t)
	standby, err := server.Standby(primary)
	require.NoError(t, err)
	defer func() { assert.NoError(t, standby.Close()) }()

	sqltest.Each(t, []*sqltest.Product{sqltest.PostgreSQL}, func(t *testing.T, tg sqltest.Target) {
		for s, want := range map[*server.Server]dialect.Answer{primary: dialect.No, standby: dialect.Yes} {
			for _, options := range []string{"", "&default_transaction_read_only=on"} {
				tx, err := tg.Open(t, "postgres://admin@"+s.Addr+"/postgres?sslmode=disable"+options).BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
				require.NoError(t, err)
				_ = fails(t, tx, "CREATE TABLE t ()", "read-only")
				assert.Equal(t, dialect.Unanswered, tg.Dialect.Demoted(t.Context(), dialect.On(tx), nil))
				assert.Equal(t, dialect.Yes, tg.Dialect.Undo(t.Context(), dialect.On(tx), "", nil))
				assert.Equal(t, want, tg.Dialect.Demoted(t.Context(), dialect.On(tx), nil))
				assert.NoError(t, tx.Rollback())
			}
		}
	})
}

func TestReadAll(t *testing.T) {
	sqltest.Each(t, sqltest.All, func(t *testing.T, tg sqltest.Target) {
		conn, err := tg.Connector(t, tg.Create(t)).Connect(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		rows, err := conn.(driver.QueryerContext).QueryContext(t.Context(), "SELECT 1, 'a' UNION ALL SELECT 2, 'b'", nil)
		require.NoError(t, err)
		all, err := dialect.ReadAll(rows)
		require.NoError(t, err)
		assert.Equal(t, [][]string{{"1", "a"}, {"2", "b"}}, all)
	})
}
