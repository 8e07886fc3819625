//go:build unix

package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrypgx"
	"github.com/retry/retry/retrysql"
	"github.com/retry/retry/retrytest"
)

func TestReadOnlyServer(t *testing.T) {
	t.Run("PostgreSQL", func(t *testing.T) {
		c := postgresCluster(t)
		readOnlyServer(t, c, postgresStacks)
		t.Run("two hosts", func(t *testing.T) { twoHosts(t, c) })
		t.Run("PgBouncer", func(t *testing.T) { downBehindPgBouncer(t, c) })
	})
	t.Run("MariaDB", func(t *testing.T) {
		c := mariadbCluster(t)
		readOnlyServer(t, c, mariadbStacks)
		t.Run("not shown by its variable", func(t *testing.T) { readOnlyUnseen(t, c) })
		t.Run("at COMMIT", func(t *testing.T) { readOnlyAtCommit(t, c) })
	})
}

// While SET GLOBAL read_only is under way, a server refuses writes and yet shows the
// variable as off. That moment cannot be held, but looks like this.
func readOnlyUnseen(t *testing.T, c *cluster) {
	c.point(c.primary)
	connector := c.connector(t, myDriver, direct)
	for i, db := range []*sql.DB{sql.OpenDB(connector), sql.OpenDB(retrysql.NewConnector(connector, nil))} {
		id, runs := 1_000_000+i, 0
		require.NoError(t, retrysql.InTx(retrytest.Context(t), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, "DO 0"); err != nil { // or the connector would begin again by itself
				return err
			}
			if runs++; runs == 1 {
				c.run(t, c.primary, "SET GLOBAL read_only = ON")
				defer c.run(t, c.primary, "SET GLOBAL read_only = OFF")
			}
			return myDriver.wrap(tx).exec(ctx, addEntry, id)
		}, nil))
		assert.Equal(t, 2, runs)
		assert.Equal(t, 1, c.entries(t)[id])
		assert.NoError(t, db.Close())
	}
}

// A server that turns read-only refuses the COMMIT of a write that it has taken.
func readOnlyAtCommit(t *testing.T, c *cluster) {
	const id = 2_000_000
	c.point(c.primary)
	db := sql.OpenDB(retrysql.NewConnector(c.connector(t, myDriver, direct), nil))
	defer db.Close()
	turn := func(to string) { c.run(t, c.primary, "SET GLOBAL read_only = "+to) }

	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	require.NoError(t, myDriver.wrap(tx).exec(t.Context(), addEntry, id))
	turn("ON")
	err = tx.Commit()
	turn("OFF")
	require.ErrorContains(t, err, "Error 1290")
	assert.True(t, retry.HadNoEffect(err))
	assert.Zero(t, c.entries(t)[id])

	runs := 0
	require.NoError(t, retrysql.InTx(retrytest.Context(t), db, nil, func(ctx context.Context, tx *sql.Tx) error {
		if runs++; runs == 1 {
			defer turn("ON")
		} else {
			turn("OFF")
		}
		return myDriver.wrap(tx).exec(ctx, addEntry, id)
	}, nil))
	assert.Equal(t, 2, runs)
	assert.Equal(t, 1, c.entries(t)[id])
}

// fill has a's pool open its connections.
func (a app) fill(t *testing.T) {
	var wg sync.WaitGroup
	for range 4 * poolSize {
		wg.Go(func() { assert.NoError(t, a.read(t.Context(), 0)) })
	}
	wg.Wait()
}

// reach makes new connections go to the primary or the standby, and breaks those of PgBouncer.
func (c *cluster) reach(t *testing.T, primary bool) {
	if c.point(c.standby); primary {
		c.point(c.primary)
	}
	if c.bouncer != nil {
		c.bouncer.Crash()
		require.NoError(t, c.bouncer.Start())
	}
}

func readOnlyServer(t *testing.T, c *cluster, stacks []stack) {
	id := 0
	ways := map[string]struct{ bare, transaction bool }{"statement": {}, "InTx": {true, true}, "InTx over the connector": {false, true}}
	for name, way := range ways {
		for _, s := range stacks {
			open := func(t *testing.T) (write func() error, a app, events *retrytest.Recorder) {
				id++
				events = new(retrytest.Recorder)
				p, err := retrysql.NewPolicy(retry.WithObserver(events.Observe))
				require.NoError(t, err)
				c.reach(t, false)
				a = c.app(t, s, way.bare, p)
				if way.transaction {
					return func() error { return a.transaction(retrytest.Context(t), id, p) }, a, events
				}
				return func() error { return a.write(retrytest.Context(t), id) }, a, events
			}
			t.Run(fmt.Sprintf("demoted/%s/%v", name, s), func(t *testing.T) {
				write, a, events := open(t)
				if s.route == direct {
					a.fill(t)
				} else { // PgBouncer has its own, of which a client can drop one at a time
					require.NoError(t, a.read(t.Context(), 0))
				}
				c.point(c.primary)
				require.NoError(t, write())
				assert.Equal(t, 1, c.entries(t)[id])
				assert.Len(t, events.Events(retry.EventRetry), 1, "whatever the size of the pool")
			})
			t.Run(fmt.Sprintf("replica/%s/%v", name, s), func(t *testing.T) {
				write, _, events := open(t)
				err := write()
				require.Error(t, err)
				assert.Regexp(t, "25006|0A000|1290", err.Error())
				require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
				assert.NotErrorAs(t, err, new(*retry.Error), "it is permanent")
				assert.Len(t, events.Events(retry.EventRetry), 1)
			})
		}
	}
}

// twoHosts has a DSN of which one host does not resolve, while the other refuses.
func twoHosts(t *testing.T, c *cluster) {
	config, err := pgxpool.ParseConfig("host=gone.invalid,up.invalid user=admin dbname=postgres sslmode=disable")
	require.NoError(t, err)
	config.ConnConfig.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		if host == "gone.invalid" {
			return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
		}
		return []string{"127.0.0.1"}, nil
	}
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	dials := 0
	config.ConnConfig.DialFunc = dialer(func() string {
		if dials++; dials <= 2 {
			return closed.Addr().String()
		}
		return c.primary.Addr
	}).DialContext
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	defer pool.Close()

	require.NoError(t, retrysql.InNativeTx(retrytest.Context(t), pool, pgx.TxOptions{}, func(context.Context, pgx.Tx) error { return nil }, nil))
	assert.Equal(t, 3, dials)
	dials = 0
	pool.Reset()
	_, err = retrypgx.New(pool, nil).Exec(retrytest.Context(t), "SELECT 1")
	require.NoError(t, err)
	assert.Equal(t, 3, dials)
}

func downBehindPgBouncer(t *testing.T, c *cluster) {
	c.reach(t, true)
	var apps []app
	for _, d := range postgresDrivers {
		for _, r := range []route{sessionPool, transactionPool} {
			apps = append(apps, c.app(t, stack{d, "", r}, true, nil))
			apps[len(apps)-1].fill(t)
		}
	}
	c.primary.Stop("INT")
	var wg sync.WaitGroup
	for i, a := range apps {
		wg.Go(func() {
			time.Sleep(time.Duration(i) * 100 * time.Millisecond) // the first is queued, and the rest turned away
			assert.NoError(t, a.transaction(t.Context(), -1, nil))
		})
	}
	time.Sleep(1500 * time.Millisecond)
	assert.NoError(t, c.primary.Start())
	wg.Wait()
	assert.Equal(t, len(apps), c.entries(t)[-1])

	for _, name := range []string{"pgx", "postgres"} {
		var h history
		db := openDB(t, name, "postgres://admin:wrong@"+c.bouncer.Addr+"/session?sslmode=disable", 1)
		err := retrysql.InTx(t.Context(), db, nil, func(context.Context, *sql.Tx) error { return nil }, h.policy())
		require.ErrorContains(t, err, "08P01")
		assert.Len(t, h.events, 1, "a failed login is permanent")
	}
}
