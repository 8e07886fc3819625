//go:build unix

// Package faults holds the connector, InTx and receipts to what they promise, on each
// database and with each driver bare and inside a tracer's wrapper.
package faults

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
	gormmysql "gorm.io/driver/mysql"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/integration/internal/sqltest"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/retrysql"
)

func TestMain(m *testing.M) { sqltest.Main(m) }

var (
	postgres = []*sqltest.Product{sqltest.PostgreSQL}
	mysqls   = []*sqltest.Product{sqltest.MariaDB, sqltest.MySQL}
	servers  = []*sqltest.Product{sqltest.PostgreSQL, sqltest.MariaDB, sqltest.MySQL}
	sqlite   = []*sqltest.Product{sqltest.SQLite}
)

const (
	enter = "INSERT INTO entries VALUES (0)"
	// The proxy takes this for a COMMIT.
	markedEnter = "INSERT INTO entries VALUES (length('" + proxy.Mark + "'))"
	lockRow     = "UPDATE accounts SET balance = balance + 1 WHERE id = 1"
)

var errNextStep = errors.New("the next step failed")

// A database belongs to one test. It has accounts 1 and 2, and an empty table of entries.
type database struct {
	sqltest.Target
	direct *sql.DB      // for rivals and for checking
	proxy  *proxy.Proxy // nil for SQLite
	dsn    string       // through the proxy
}

func each(t *testing.T, products []*sqltest.Product, test func(*testing.T, *database)) {
	t.Helper()
	sqltest.Each(t, products, func(t *testing.T, tg sqltest.Target) { test(t, newDatabase(t, tg)) })
}

func newDatabase(t testing.TB, tg sqltest.Target) *database {
	t.Helper()
	d := &database{Target: tg, dsn: tg.Create(t)}
	d.direct = tg.Open(t, d.dsn)
	if !tg.Is(sqltest.SQLite) {
		var err error
		d.proxy, err = proxy.Listen(tg.Server(t).Addr)
		require.NoError(t, err)
		t.Cleanup(func() { d.proxy.Close() })
		d.dsn = strings.Replace(d.dsn, tg.Server(t).Addr, d.proxy.Addr(), 1)
	}
	sqltest.Must(t, d.direct, "CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL)",
		"INSERT INTO accounts VALUES (1, 0), (2, 0)", "CREATE TABLE entries (id integer NOT NULL)")
	return d
}

// bare returns a pool of one with no connector.
func (d *database) bare(t testing.TB) *sql.DB {
	db := d.Open(t, d.dsn)
	db.SetMaxOpenConns(1)
	return db
}

// connected returns a pool of one under the connector.
func (d *database) connected(t testing.TB, p *retry.Policy, opts ...retrysql.Option) *sql.DB {
	db := sql.OpenDB(retrysql.NewConnector(d.Connector(t, d.dsn), p, opts...))
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	return db
}

func (d *database) count(t testing.TB, table string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.Trim(sqltest.Rows(t, d.direct, "SELECT count(*) FROM "+table), "[]"))
	require.NoError(t, err)
	return n
}

// rival holds the locks of some statements until the test ends, or release is called.
func (d *database) rival(t *testing.T, statements ...string) (release func()) {
	tx, err := d.direct.Begin()
	require.NoError(t, err)
	release = func() { _ = tx.Rollback() }
	t.Cleanup(release)
	sqltest.Must(t, tx, statements...)
	return release
}

// sessionID returns what tells the session of a pool of one from any other.
func (d *database) sessionID(t *testing.T, db *sql.DB) string {
	if d.Is(sqltest.PostgreSQL) {
		return sqltest.Rows(t, db, "SELECT pg_backend_pid()")
	}
	return sqltest.Rows(t, db, "SELECT connection_id()")
}

// errBusy is a conflict that needs no rival.
var errBusy = retry.Conflict(errors.New("busy"))

// conflict returns the error of a statement that has lost a race.
func (d *database) conflict(ctx context.Context, tx dialect.Executor) error {
	switch d.Dialect {
	case dialect.PostgreSQL:
		return run(ctx, tx, "DO $$ BEGIN RAISE serialization_failure; END $$")
	case dialect.MySQL:
		return run(ctx, tx, "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1205")
	}
	return errBusy
}

// deadlock has tx lose a real one on MySQL, which rolls it back.
func (d *database) deadlock(t *testing.T, tx dialect.Executor) error {
	sqltest.Must(t, d.direct, "CREATE TABLE IF NOT EXISTS weight (n integer) ENGINE = MyISAM") // the server spares who has written to one
	winner, err := d.direct.Begin()
	require.NoError(t, err)
	defer func() { _ = winner.Rollback() }()
	heavy := "INSERT INTO accounts WITH RECURSIVE r (n) AS (SELECT 10 UNION SELECT n + 1 FROM r WHERE n < 60) SELECT n, 0 FROM r"
	sqltest.Must(t, winner, heavy, "INSERT INTO weight VALUES (1)", "UPDATE accounts SET balance = 2 WHERE id = 2")
	sqltest.Must(t, tx, lockRow)
	done := make(chan error)
	go func() { done <- run(t.Context(), winner, lockRow) }()
	err = run(t.Context(), tx, "UPDATE accounts SET balance = 3 WHERE id = 2")
	require.NoError(t, <-done)
	require.ErrorContains(t, err, "1213")
	return err
}

// run runs statements until one fails.
func run(ctx context.Context, e dialect.Executor, statements ...string) error {
	for _, s := range statements {
		if _, err := e.ExecContext(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

type (
	txFunc = func(context.Context, dialect.Executor) error
	inTx   = func(context.Context, txFunc, *retry.Policy) error
)

// forms returns InTx and its kin on db.
func (d *database) forms(t *testing.T, db *sql.DB) map[string]inTx {
	x := sqlx.NewDb(db, d.Driver)
	forms := map[string]inTx{
		"InTx": func(ctx context.Context, fn txFunc, p *retry.Policy) error {
			return retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error { return fn(ctx, tx) }, p)
		},
		"sqlx": func(ctx context.Context, fn txFunc, p *retry.Policy) error {
			return retrysql.InSQLXTx(ctx, x, nil, func(ctx context.Context, tx *sqlx.Tx) error { return fn(ctx, tx) }, p)
		},
	}
	if !d.Is(sqltest.SQLite) {
		g := d.gorm(t, db)
		forms["GORM"] = func(ctx context.Context, fn txFunc, p *retry.Policy) error {
			return retrysql.InGORMTx(ctx, g, nil, func(ctx context.Context, tx *gorm.DB) error { return fn(ctx, tx.Statement.ConnPool) }, p)
		}
	}
	return forms
}

// eachForm runs test for InTx and its kin, with the connector and without.
func (d *database) eachForm(t *testing.T, test func(*testing.T, *sql.DB, inTx)) {
	for under, db := range map[string]*sql.DB{"alone": d.bare(t), "connector": d.connected(t, nil)} {
		for name, form := range d.forms(t, db) {
			t.Run(name+"/"+under, func(t *testing.T) {
				sqltest.Must(t, d.direct, "DELETE FROM entries")
				test(t, db, form)
			})
		}
	}
}

func (d *database) gorm(t *testing.T, db *sql.DB) *gorm.DB {
	dialector := gormpostgres.New(gormpostgres.Config{Conn: db})
	if d.Dialect == dialect.MySQL {
		dialector = gormmysql.New(gormmysql.Config{Conn: db})
	}
	g, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	return g
}

type entry struct {
	ID int `gorm:"primaryKey;autoIncrement:false"`
}

// hasty allows three attempts, with no waits.
func hasty(opts ...retry.Option) *retry.Policy {
	return retry.MustNew(append(opts, retry.WithBackoff(retry.Constant(0)), retry.WithoutBudget())...)
}
