//go:build unix

package integration

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/retry/retry/integration/internal/proxy"
)

type driver struct {
	name   string
	server *sharedServer // nil for SQLite
	dsn    string        // a format for the user, the address and the database
}

const postgresDSN = "postgres://%s@%s/postgres?search_path=%s&sslmode=disable"

var (
	pgxPool   = driver{"pgxpool", postgres, postgresDSN}
	pgxDriver = driver{"pgx", postgres, postgresDSN}
	pqDriver  = driver{"postgres", postgres, postgresDSN}
	myDriver  = driver{"mysql", mariadb, "%s@tcp(%s)/%s?interpolateParams=true"}

	postgresDrivers = []driver{pgxPool, pgxDriver, pqDriver}
	mysqlDrivers    = []driver{myDriver}
	serverDrivers   = slices.Concat(postgresDrivers, mysqlDrivers)
	sqliteDrivers   = []driver{{name: "sqlite", dsn: "file:%[3]s?_pragma=foreign_keys(1)&_pragma=synchronous(0)"}}
)

func allDrivers() []driver { return slices.Concat(serverDrivers, sqliteDrivers) }

// A database belongs to one test. It has accounts 1 and 2 with nothing in them,
// and an empty table of entries.
type database struct {
	driver
	client              // a pool of one, through the proxy
	direct client       // for rivals and for checking
	proxy  *proxy.Proxy // nil for SQLite

	admin, addr, schema string
}

// each runs test for each driver, on a new database.
func each(t *testing.T, drivers []driver, test func(t *testing.T, db *database)) {
	t.Helper()
	for _, d := range drivers {
		t.Run(d.name, func(t *testing.T) { test(t, newDatabase(t, d)) })
	}
}

func newDatabase(t testing.TB, d driver) *database {
	t.Helper()
	db := &database{driver: d, admin: "admin", schema: "t" + strings.ToLower(rand.Text()[:12])}
	if d.server == mariadb {
		db.admin = "root"
	}
	if d.server == nil {
		db.schema = filepath.Join(t.TempDir(), "db")
	} else {
		db.addr = d.server.get(t).Addr
		d.open(t, fmt.Sprintf(d.dsn, db.admin, db.addr, ""), 1).must(t, "CREATE SCHEMA "+db.schema)
		var err error
		db.proxy, err = proxy.Listen(db.addr)
		require.NoError(t, err)
		t.Cleanup(func() { db.proxy.Close() })
	}
	db.client, db.direct = d.open(t, db.proxied(), 1), d.open(t, db.as(db.admin), 4)
	db.direct.must(t,
		"CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL)",
		"INSERT INTO accounts VALUES (1, 0), (2, 0)",
		"CREATE TABLE entries (id integer NOT NULL)")
	return db
}

// as returns the DSN for a user, with any password after a colon.
func (db *database) as(user string) string { return fmt.Sprintf(db.dsn, user, db.addr, db.schema) }

func (db *database) proxied() string {
	if db.proxy == nil {
		return db.as(db.admin)
	}
	return fmt.Sprintf(db.dsn, db.admin, db.proxy.Addr(), db.schema)
}

func (db *database) entries(t testing.TB) int {
	t.Helper()
	return db.direct.mustNumber(t, "SELECT count(*) FROM entries")
}

// rival begins a transaction on another connection, and runs queries in it.
func (db *database) rival(t *testing.T, queries ...string) (s session, commit func() error) {
	t.Helper()
	s, tx, err := db.direct.begin(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	s.must(t, queries...)
	return s, func() error { return tx.Commit(t.Context()) }
}

const (
	enter   = "INSERT INTO entries VALUES (0)"
	credit1 = "UPDATE accounts SET balance = balance + 1 WHERE id = 1"
	credit2 = "UPDATE accounts SET balance = balance + 1 WHERE id = 2"
)

func insert(ctx context.Context, tx session) error { return tx.exec(ctx, enter) }

// deadlock has tx write to account 1 and then lose a deadlock over account 2.
// It returns that error once the winner has added 1 to account 2 and committed.
func (db *database) deadlock(t *testing.T, tx session) error {
	t.Helper()
	// MariaDB picks the lighter transaction, and PostgreSQL the first to look.
	advantage := "INSERT INTO entries SELECT seq FROM seq_1_to_20"
	if db.server == postgres {
		advantage = "SET LOCAL deadlock_timeout = '1h'"
	}
	winner, commit := db.rival(t, advantage, credit2)
	tx.must(t, credit1)
	done := make(chan error, 1)
	go func() { done <- winner.exec(t.Context(), "SELECT 1 FROM accounts WHERE id = 1 FOR UPDATE") }()
	if db.server == postgres {
		eventually(t, "the winner waits", func() bool {
			return db.direct.mustNumber(t, "SELECT count(*) FROM pg_locks WHERE NOT granted") > 0
		})
	}
	err := tx.exec(t.Context(), credit2)
	require.NoError(t, <-done)
	require.NoError(t, commit())
	return err
}

// overtake has tx read account 1 and then write it after someone else has.
func (db *database) overtake(t *testing.T, tx session) error {
	t.Helper()
	tx.mustNumber(t, "SELECT balance FROM accounts WHERE id = 1")
	db.direct.must(t, credit1)
	return tx.exec(t.Context(), credit1)
}
