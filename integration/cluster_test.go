//go:build unix

package integration

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/integration/internal/server"
)

const createEntries = "CREATE TABLE entries (id integer NOT NULL)"

// A cluster is a primary and a read-only server that follows it, with an empty
// table of entries. Clients know it by a name that can lead to either.
type cluster struct {
	primary, standby *server.Server
	driver           string // for the test's own statements
	admin            string // a format for the DSN, given the address

	position, awaitPosition string // of replication, in MySQL and MariaDB

	named   atomic.Pointer[server.Server]
	relay   *proxy.Proxy   // the name, for PgBouncer
	bouncer *server.Server // nil for MariaDB
}

func postgresCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{primary: own(t, server.Postgres), driver: "pgx", admin: "postgres://admin@%s/postgres?sslmode=disable"}
	c.run(t, c.primary, createEntries)
	c.standby = own(t, func() (*server.Server, error) { return server.Standby(c.primary) })
	var err error
	c.relay, err = proxy.Listen(c.primary.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { c.relay.Close() })
	c.bouncer = own(t, func() (*server.Server, error) { return server.PgBouncer(c.relay.Addr()) })
	c.point(c.primary)
	return c
}

func mariadbCluster(t *testing.T) *cluster {
	t.Helper()
	start := func(flags ...string) *server.Server {
		return own(t, func() (*server.Server, error) { return server.MariaDBWith(flags...) })
	}
	c := &cluster{driver: "mysql", admin: "root@tcp(%s)/", position: "SELECT @@gtid_binlog_pos", awaitPosition: "SELECT MASTER_GTID_WAIT(?, 60)"}
	c.primary, c.standby = start("--server-id=1", "--log-bin=log"), start("--server-id=2", "--read-only")
	c.run(t, c.primary, "CREATE DATABASE app", "USE app", createEntries, "GRANT ALL ON app.* TO app IDENTIFIED BY 'app'")
	_, port, _ := net.SplitHostPort(c.primary.Addr)
	c.run(t, c.standby, "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_CONNECT_RETRY = 1, MASTER_PORT = "+port, "START SLAVE")
	c.catchUp(t)
	c.admin += "app"
	c.point(c.primary)
	return c
}

func mysqlCluster(t *testing.T) *cluster {
	t.Helper()
	start := func(flags ...string) *server.Server {
		flags = append(flags, "--log-bin=log", "--gtid-mode=ON", "--enforce-gtid-consistency")
		return own(t, func() (*server.Server, error) { return server.MySQLWith(flags...) })
	}
	c := &cluster{driver: "mysql", admin: "root@tcp(%s)/", position: "SELECT @@gtid_executed", awaitPosition: "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 60)"}
	c.primary, c.standby = start("--server-id=1"), start("--server-id=2", "--read-only")
	c.run(t, c.primary, "CREATE DATABASE app", "USE app", createEntries, "CREATE USER app IDENTIFIED BY 'app'", "GRANT ALL ON app.* TO app")
	_, port, _ := net.SplitHostPort(c.primary.Addr)
	c.run(t, c.standby, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, "+
		"SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 1000, SOURCE_PORT = "+port, "START REPLICA")
	c.catchUp(t)
	c.admin += "app"
	c.point(c.primary)
	return c
}

// catchUp waits until a replica of MySQL or MariaDB has all that its primary has.
func (c *cluster) catchUp(t *testing.T) {
	t.Helper()
	var position string
	require.NoError(t, c.open(t, c.primary).QueryRow(c.position).Scan(&position))
	var timedOut int
	require.NoError(t, c.open(t, c.standby).QueryRow(c.awaitPosition, position).Scan(&timedOut))
	require.Zero(t, timedOut)
}

func (c *cluster) open(t *testing.T, s *server.Server) *sql.DB {
	t.Helper()
	return openDB(t, c.driver, fmt.Sprintf(c.admin, s.Addr), 1)
}

func (c *cluster) run(t *testing.T, s *server.Server, statements ...string) {
	t.Helper()
	db := c.open(t, s)
	defer db.Close()
	pgxDriver.wrap(db).must(t, statements...)
}

// entries returns how often each id is on the primary.
func (c *cluster) entries(t *testing.T) map[int]int {
	t.Helper()
	db := c.open(t, c.primary)
	defer db.Close()
	return countEntries(t, db)
}

func countEntries(t *testing.T, db *sql.DB) map[int]int {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), "SELECT id FROM entries")
	require.NoError(t, err)
	counts := map[int]int{}
	for rows.Next() {
		var id int
		require.NoError(t, rows.Scan(&id))
		counts[id]++
	}
	require.NoError(t, rows.Err())
	return counts
}

// point makes the cluster's name lead to s. Open connections stay where they are.
func (c *cluster) point(s *server.Server) {
	if c.named.Store(s); c.relay != nil {
		c.relay.Retarget(s.Addr)
	}
}

// A route is how a client gets to a cluster: directly, or through PgBouncer.
type route string

const (
	direct          route = "direct"
	sessionPool     route = "session"
	transactionPool route = "transaction"
)

func (c *cluster) dsn(r route) string {
	if r == direct {
		return "postgres://admin@127.0.0.1/postgres?sslmode=disable" // the dialer knows better
	}
	return fmt.Sprintf("postgres://admin:admin@%s/%s?sslmode=disable", c.bouncer.Addr, r)
}

// A dialer resolves a cluster's name, for any of the drivers.
type dialer func() string

func (c *cluster) dialer(r route) dialer {
	if r == direct {
		return func() string { return c.named.Load().Addr }
	}
	return func() string { return c.bouncer.Addr }
}

func (d dialer) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, d())
}
func (d dialer) Dial(network, _ string) (net.Conn, error) { return net.Dial(network, d()) }
func (d dialer) DialTimeout(network, _ string, timeout time.Duration) (net.Conn, error) {
	return net.DialTimeout(network, d(), timeout)
}

func (c *cluster) pgxConfig(t *testing.T, r route) *pgxpool.Config {
	t.Helper()
	config, err := pgxpool.ParseConfig(c.dsn(r))
	require.NoError(t, err)
	config.ConnConfig.DialFunc = c.dialer(r).DialContext
	if r == transactionPool { // where a prepared statement does not outlast its transaction
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	return config
}

func (c *cluster) connector(t *testing.T, d driver, r route) sqldriver.Connector {
	t.Helper()
	switch d {
	case pgxDriver:
		return stdlib.GetConnector(*c.pgxConfig(t, r).ConnConfig)
	case pqDriver:
		dsn := c.dsn(r)
		if r == transactionPool {
			dsn += "&binary_parameters=yes"
		}
		connector, err := pq.NewConnector(dsn)
		require.NoError(t, err)
		connector.Dialer(c.dialer(r))
		return connector
	}
	config, err := mysql.ParseDSN("app:app@tcp(127.0.0.1)/app")
	require.NoError(t, err)
	config.DialFunc = c.dialer(r).DialContext
	connector, err := mysql.NewConnector(config)
	require.NoError(t, err)
	return connector
}
