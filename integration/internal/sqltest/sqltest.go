//go:build unix

// Package sqltest gives a test an empty database of each product, through each of
// its drivers, bare and inside a tracer's wrapper.
package sqltest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/XSAM/otelsql"
	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // as "pgx"
	_ "github.com/lib/pq"              // as "postgres"
	_ "github.com/mattn/go-sqlite3"    // as "sqlite3"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // as "sqlite"

	"github.com/retry/retry/integration/internal/server"
	"github.com/retry/retry/internal/dialect"
)

// A Product is a database server, started by the first test that needs it.
type Product struct {
	Name    string
	Dialect dialect.Dialect
	// Drivers are the names under which its drivers are registered.
	Drivers []string

	start   func() (*server.Server, error) // nil for SQLite
	dsn     string                         // a format for the address and the database
	running *server.Server
}

const mysqlDSN = "root@tcp(%s)/%s?multiStatements=true&readTimeout=30s"

// The products.
var (
	PostgreSQL = &Product{
		Name: "PostgreSQL", Dialect: dialect.PostgreSQL, Drivers: []string{"pgx", "postgres"},
		start: server.Postgres, dsn: "postgres://admin@%s/postgres?sslmode=disable&search_path=%s",
	}
	MariaDB = &Product{Name: "MariaDB", Dialect: dialect.MySQL, Drivers: []string{"mysql"}, start: server.MariaDB, dsn: mysqlDSN}
	MySQL   = &Product{Name: "MySQL", Dialect: dialect.MySQL, Drivers: []string{"mysql"}, start: server.MySQL, dsn: mysqlDSN}
	SQLite  = &Product{
		Name: "SQLite", Dialect: dialect.SQLite, Drivers: sqliteDrivers,
		dsn: "file:%[2]s?_pragma=synchronous(0)&_sync=0&_busy_timeout=0", // each driver passes over the other's
	}

	All = []*Product{PostgreSQL, MariaDB, MySQL, SQLite}
)

// Main runs the tests, and stops the servers that they started.
func Main(m *testing.M) {
	err := mysql.SetLogger(new(mysql.NopLogger))
	m.Run()
	for _, p := range All {
		if p.running != nil {
			err = errors.Join(err, p.running.Close())
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}

// Server returns the product's server, or skips the test if that is not installed.
func (p *Product) Server(t testing.TB) *server.Server {
	t.Helper()
	if p.running == nil {
		s, err := p.start()
		server.Require(t, err)
		p.running = s
	}
	return p.running
}

// A Target is one way to reach a product.
type Target struct {
	*Product
	Driver string
	Traced bool // the driver is inside otelsql
}

// Each runs test for each way to reach each of the products.
func Each(t *testing.T, products []*Product, test func(*testing.T, Target)) {
	t.Helper()
	for _, p := range products {
		for _, name := range p.Drivers {
			t.Run(p.Name+"/"+name+"/bare", func(t *testing.T) { test(t, Target{p, name, false}) })
			t.Run(p.Name+"/"+name+"/traced", func(t *testing.T) { test(t, Target{p, name, true}) })
		}
	}
}

// Is reports whether p is one of the products.
func (p *Product) Is(products ...*Product) bool { return slices.Contains(products, p) }

// Create makes an empty database that lasts for the test, and returns its DSN.
func (tg Target) Create(t testing.TB) string {
	t.Helper()
	if tg.start == nil {
		return fmt.Sprintf(tg.dsn, "", filepath.Join(t.TempDir(), "db"))
	}
	addr, name := tg.Server(t).Addr, "t"+strings.ToLower(rand.Text()[:12])
	admin := tg.Open(t, fmt.Sprintf(tg.dsn, addr, ""))
	Must(t, admin, "CREATE SCHEMA "+name)
	require.NoError(t, admin.Close())
	return fmt.Sprintf(tg.dsn, addr, name)
}

// Connector returns the connector that [sql.Open] would use.
func (tg Target) Connector(t testing.TB, dsn string) driver.Connector {
	t.Helper()
	db, err := sql.Open(tg.Driver, dsn)
	require.NoError(t, err)
	d := db.Driver()
	require.NoError(t, db.Close())
	if tg.Traced {
		d = otelsql.WrapDriver(d)
	}
	opener, ok := d.(driver.DriverContext)
	if !ok {
		return byDSN{d, dsn}
	}
	c, err := opener.OpenConnector(dsn)
	require.NoError(t, err)
	return c
}

type byDSN struct {
	driver driver.Driver
	dsn    string
}

func (c byDSN) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c byDSN) Driver() driver.Driver                        { return c.driver }

// Open opens a pool, with no retries, that lasts for the test.
func (tg Target) Open(t testing.TB, dsn string) *sql.DB {
	t.Helper()
	db := sql.OpenDB(tg.Connector(t, dsn))
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Must runs statements that must succeed.
func Must(t testing.TB, e dialect.Executor, statements ...string) {
	t.Helper()
	for _, s := range statements {
		_, err := e.ExecContext(context.Background(), s)
		require.NoError(t, err, s)
	}
}

// Rows returns the rows of a query that must succeed, as in "[[1 a] [2 b]]".
func Rows(t testing.TB, e dialect.Executor, query string) string {
	t.Helper()
	rows, err := dialect.On(e).Query(context.Background(), query)
	require.NoError(t, err, query)
	return fmt.Sprint(rows)
}
