//go:build unix

package integration

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/server"
	"github.com/retry/retry/internal/known"
)

func query(s session, q string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := s.number(ctx, q)
		return err
	}
}

// byHand runs fn in a transaction without retrysql, and rolls it back.
func (c client) byHand(fn func(session) error) func(context.Context) error {
	return func(ctx context.Context) error {
		s, tx, err := c.begin(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback(ctx) }()
		return fn(s)
	}
}

func TestClassifyStatements(t *testing.T) {
	each(t, allDrivers(), func(t *testing.T, db *database) {
		for text, q := range map[string]string{
			"syntax":               "SELEC 1",
			"(?i)duplicate|unique": "INSERT INTO accounts VALUES (1, 0) RETURNING id",
			"no rows":              "SELECT id FROM entries",
			"absent":               "SELECT id FROM absent",
			"(?i)scan":             "SELECT 'one'",
		} {
			assertClass(t, retry.ClassPermanent, text, query(db.session, q))
		}
	})
}

func assertSign(t *testing.T, want known.Sign, s session, statement string) {
	t.Helper()
	err := s.exec(t.Context(), statement)
	assert.Equal(t, want, known.RecognizeSQL(err).Sign, "%s: %v", statement, err)
}

// assertRefusals runs the everyday mistakes, each of which must be a definite failure.
func assertRefusals(t *testing.T, s session, more ...string) {
	s.must(t, "CREATE TABLE strict_rows (id integer PRIMARY KEY, n integer NOT NULL CHECK (n >= 0))", "INSERT INTO strict_rows VALUES (1, 0)")
	for _, statement := range append(more,
		"SELEC 1", "DELETE FROM absent", "UPDATE strict_rows SET absent = 1", "CREATE TABLE strict_rows (id integer)",
		"INSERT INTO strict_rows VALUES (1, 0)", "INSERT INTO strict_rows VALUES (2, NULL)", "INSERT INTO strict_rows VALUES (2, -1)",
		"INSERT INTO strict_rows (id) VALUES (2)", "INSERT INTO strict_rows VALUES (2)", "INSERT INTO strict_rows VALUES ('two', 0)",
		"INSERT INTO strict_rows VALUES ('2x', 0)", "UPDATE strict_rows SET n = 1 WHERE max(n) = 0", "UPDATE strict_rows SET n = absent(n)",
	) {
		assertSign(t, known.Rejected, s, statement)
	}
}

const raiseInMySQL = "SIGNAL SQLSTATE 'U0001'"

func TestClassifyRefusals(t *testing.T) {
	each(t, postgresDrivers, func(t *testing.T, db *database) {
		assertRefusals(t, db.session, "DO $$ BEGIN RAISE SQLSTATE 'U0001'; END $$")
	})
	each(t, mysqlDrivers, func(t *testing.T, db *database) { assertRefusals(t, db.session, raiseInMySQL) })
	each(t, sqliteDrivers, func(t *testing.T, db *database) { assertRefusals(t, db.session) })
}

const lock1 = "SELECT 1 FROM accounts WHERE id = 1 FOR UPDATE"

func TestClassifyLocks(t *testing.T) {
	each(t, serverDrivers, func(t *testing.T, db *database) {
		db.rival(t, credit1)
		if db.server == mariadb {
			assertSign(t, known.LockTimeout, db.session, lock1+" NOWAIT")
			return
		}
		assertSign(t, known.NoWait, db.session, lock1+" NOWAIT")
		db.must(t, "SET lock_timeout = 1")
		assertSign(t, known.LockTimeout, db.session, lock1)
	})
}

// MySQL has numbers that MariaDB lacks, or uses for something else.
func TestClassifyMySQL(t *testing.T) {
	dsn := "root@tcp(" + own(t, server.MySQL).Addr + ")/"
	myDriver.open(t, dsn, 1).must(t, "CREATE SCHEMA shop", "CREATE TABLE shop.accounts (id integer PRIMARY KEY)", "INSERT INTO shop.accounts VALUES (1)")
	db, rival := myDriver.open(t, dsn+"shop", 1), myDriver.open(t, dsn+"shop", 1)
	assertRefusals(t, db.session, raiseInMySQL)

	require.NoError(t, rival.byHand(func(tx session) error {
		tx.must(t, lock1)
		assertSign(t, known.NoWait, db.session, lock1+" NOWAIT")
		return nil
	})(t.Context()))

	rival.must(t, "SET GLOBAL super_read_only = ON")
	assertSign(t, known.ReadOnly, db.session, "DELETE FROM accounts")

	idle, err := openDB(t, myDriver.name, dsn+"?wait_timeout=1", 1).Conn(t.Context())
	require.NoError(t, err)
	defer idle.Close()
	var id int
	require.NoError(t, idle.QueryRowContext(t.Context(), "SELECT connection_id()").Scan(&id))
	eventually(t, "the idle session is closed", func() bool {
		return rival.mustNumber(t, fmt.Sprint("SELECT count(*) FROM information_schema.processlist WHERE id = ", id)) == 0
	})
	_, err = idle.ExecContext(t.Context(), "DO 1")
	assert.Equal(t, retry.ClassTransient, known.RecognizeSQL(err).Class, "%v", err)
}

func TestClassifyConflicts(t *testing.T) {
	each(t, serverDrivers, func(t *testing.T, db *database) {
		assertClass(t, retry.ClassConflict, "1213|40P01", db.byHand(func(tx session) error { return db.deadlock(t, tx) }))
	})
	each(t, postgresDrivers, func(t *testing.T, db *database) {
		assertClass(t, retry.ClassConflict, "40001", db.byHand(func(tx session) error { return db.overtake(t, tx) }))
	})
	each(t, mysqlDrivers, func(t *testing.T, db *database) {
		if err := db.exec(t.Context(), "SET innodb_snapshot_isolation = ON"); err != nil {
			t.Skip("this MariaDB is too old to have serialization failures:", err)
		}
		db.must(t, "SET autocommit = 0")
		assertClass(t, retry.ClassConflict, "1020", func(context.Context) error { return db.overtake(t, db.session) })
	})
	each(t, sqliteDrivers, func(t *testing.T, db *database) {
		db.must(t, "PRAGMA journal_mode = WAL")
		assertClass(t, retry.ClassConflict, "locked", db.byHand(func(tx session) error { return db.overtake(t, tx) }))
	})
}

func TestClassifyConnecting(t *testing.T) {
	each(t, serverDrivers, func(t *testing.T, db *database) {
		connect := func(dsn string) func(context.Context) error { return query(db.open(t, dsn, 1).session, "SELECT 1") }
		user, withTLS := db.schema, strings.Replace(db.as(db.admin), "disable", "require", 1)
		if db.server == postgres {
			db.must(t, "CREATE USER "+user+" PASSWORD 'right' CONNECTION LIMIT 1")
		} else {
			db.must(t, "GRANT ALL ON "+db.schema+".* TO "+user+" IDENTIFIED BY 'right' WITH MAX_USER_CONNECTIONS 1")
			withTLS += "&tls=true"
		}
		require.NoError(t, connect(db.as(user+":right"))(t.Context()))
		assertClass(t, retry.ClassThrottled, "53300|1226", connect(db.as(user+":right")))
		assertClass(t, retry.ClassPermanent, "28P01|1045", connect(db.as(user+":wrong")))
		assertClass(t, retry.ClassPermanent, "TLS|SSL", connect(withTLS))

		require.NoError(t, db.proxy.Close())
		assertClass(t, retry.ClassTransient, "refused", connect(db.proxied()))
	})
}

// These two drivers read a DSN only when they first connect.
func TestClassifyBadDSN(t *testing.T) {
	for _, d := range []driver{pgxDriver, pqDriver} {
		assertClass(t, retry.ClassPermanent, "nonsense", openDB(t, d.name, "nonsense here", 1).PingContext)
		assertClass(t, retry.ClassPermanent, "sslmode", openDB(t, d.name, "host=127.0.0.1 sslmode=perhaps", 1).PingContext)
	}
}

func TestClassifyFullMariaDB(t *testing.T) {
	db := newDatabase(t, myDriver)
	db.must(t, "CREATE USER "+db.schema, "GRANT ALL ON "+db.schema+".* TO "+db.schema, "SET GLOBAL max_connections = 10")
	defer db.must(t, "SET GLOBAL max_connections = DEFAULT")
	pool := openDB(t, db.name, db.as(db.schema), 0)
	assertClass(t, retry.ClassThrottled, "1040", func(ctx context.Context) error {
		for {
			conn, err := pool.Conn(ctx)
			if err != nil {
				return err
			}
			t.Cleanup(func() { conn.Close() })
		}
	})
}

func TestClassifyIsolationLevel(t *testing.T) {
	each(t, []driver{pgxDriver, pqDriver, myDriver}, func(t *testing.T, db *database) {
		pool := openDB(t, db.name, db.proxied(), 1)
		assertClass(t, retry.ClassPermanent, "isolation", func(ctx context.Context) error {
			_, err := pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelLinearizable})
			return err
		})
	})
}

// A standby that serves no queries answers as a server in recovery does, but
// for as long as the test needs.
func TestClassifyStartingPostgres(t *testing.T) {
	db, pg := newDatabase(t, pgxDriver), postgres.get(t)
	signal := filepath.Join(pg.Dir, "data", "standby.signal")
	pg.Crash()
	require.NoError(t, os.WriteFile(signal, nil, 0o644))
	require.NoError(t, pg.Start())
	defer func() {
		db.proxy.Cut(100) // lib/pq abandons a connection that was refused TLS, and the server would wait for it
		pg.Crash()
		assert.NoError(t, os.Remove(signal))
		assert.NoError(t, pg.Start())
	}()
	for _, d := range postgresDrivers {
		for _, mode := range []string{"disable", "prefer"} {
			dsn := strings.Replace(db.proxied(), "disable", mode, 1)
			assertClass(t, retry.ClassTransient, "57P03", query(d.open(t, dsn, 1).session, "SELECT 1"))
		}
	}
}
