//go:build unix

package integration

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/retrypgx"
	"github.com/retry/retry/retrysql"
)

var (
	receiptTransfers = flag.Int("transfers", 2000, "how many TestExactlyOnce makes on each database")
	steadyRows       = flag.Int("receipts", 2000, "how many live rows TestTableStaysTheSameSize keeps")

	withReceipts = retrysql.WithReceipts("receipts")
)

type transactor = func(context.Context, txFunc) error

// TestExactlyOnce makes transfers that are not idempotent, while COMMITs and the
// questions about them are lost, the primary crashes, and its standby takes over.
func TestExactlyOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts and crashes three clusters")
	}
	p, err := retrysql.NewPolicy(retry.WithMaxElapsed(2 * time.Minute))
	require.NoError(t, err)

	t.Run("PostgreSQL", func(t *testing.T) {
		c, p := postgresCluster(t), p.Fork()
		c.awaitStandby(t)
		c.run(t, c.primary, "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
		relayed := fmt.Sprintf(c.admin, c.relay.Addr())
		pooled := c.dsn(transactionPool)
		exactlyOnce(t, c, []transactor{
			pgxDriver.transactor(t, relayed, p), pqDriver.transactor(t, relayed, p), pgxPool.transactor(t, relayed, p),
			pgxDriver.transactor(t, pooled+"&default_query_exec_mode=exec", p), pqDriver.transactor(t, pooled+"&binary_parameters=yes", p),
		}, func() {
			c.awaitStandby(t)
			c.primary.Crash()
			c.run(t, c.standby, "SELECT pg_promote()")
		})
	})
	for name, start := range map[string]func(*testing.T) *cluster{"MariaDB": mariadbCluster, "MySQL": mysqlCluster} {
		t.Run(name, func(t *testing.T) {
			c, p := start(t), p.Fork()
			c.relay, err = proxy.Listen(c.primary.Addr)
			require.NoError(t, err)
			defer c.relay.Close()
			dsn := "app:app@tcp(" + c.relay.Addr() + ")/app"
			exactlyOnce(t, c, []transactor{myDriver.transactor(t, dsn, p), myDriver.transactor(t, dsn+"?interpolateParams=true", p)}, func() {
				c.run(t, c.primary, "SET GLOBAL read_only = ON")
				c.catchUp(t)
				c.run(t, c.standby, "STOP REPLICA", "SET GLOBAL read_only = OFF")
			})
		})
	}
}

const workersOfAPool = 4

// transactor returns InTx on a pool with receipts, which its workers keep full.
func (d driver) transactor(t *testing.T, dsn string, p *retry.Policy) transactor {
	if d == pgxPool {
		db := retrypgx.New(openPool(t, dsn, workersOfAPool), p, withReceipts)
		return func(ctx context.Context, fn txFunc) error {
			return retrysql.InNativeTx(ctx, db, pgx.TxOptions{}, func(ctx context.Context, tx pgx.Tx) error { return fn(ctx, nativeSession(tx)) }, p)
		}
	}
	db, err := retrysql.Open(d.name, dsn, p, withReceipts)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(workersOfAPool)
	db.SetMaxIdleConns(workersOfAPool)
	return func(ctx context.Context, fn txFunc) error {
		return retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error { return fn(ctx, d.wrap(tx)) }, p)
	}
}

func exactlyOnce(t *testing.T, c *cluster, pools []transactor, promote func()) {
	const accounts = 100
	admin := c.open(t, c.primary)
	require.NoError(t, retrysql.CreateReceipts(t.Context(), admin, "receipts"))
	c.run(t, c.primary, "CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL)")
	for id := range accounts {
		pgxDriver.wrap(admin).must(t, fmt.Sprintf("INSERT INTO accounts VALUES (%d, 0)", id))
	}

	var commitsLost, questionsLost atomic.Int64
	c.relay.Choose(func(request []byte) proxy.Fault {
		fault := proxy.CloseAfterCommit + proxy.Fault(rand.N(4))
		switch {
		case proxy.IsCommit(request) && rand.N(20) == 0:
			commitsLost.Add(1)
		case bytes.Contains(request, []byte("receipts")) && bytes.Contains(request, []byte(", 0)")) && rand.N(5) == 0:
			questionsLost.Add(1)
		default:
			return 0
		}
		return fault
	})

	queue := make(chan *transfer)
	var wg sync.WaitGroup
	for i := range len(pools) * workersOfAPool {
		wg.Go(func() {
			for tr := range queue {
				tr.err = pools[i%len(pools)](t.Context(), tr.add)
			}
		})
	}
	all := make([]transfer, *receiptTransfers)
	for id := range all {
		from := rand.N(accounts - 1)
		all[id] = transfer{id: id, from: from, to: from + 1 + rand.N(accounts-1-from), amount: 1 + rand.N(50)}
		switch queue <- &all[id]; id {
		case len(all) / 3:
			c.primary.Crash()
			assert.NoError(t, c.primary.Start())
		case 2 * len(all) / 3:
			promote()
			c.primary, c.standby = c.standby, c.primary
			c.point(c.primary)
		}
	}
	close(queue)
	wg.Wait()

	applied, check := c.entries(t), pgxDriver.wrap(c.open(t, c.primary))
	var balances [accounts]int
	for _, tr := range all {
		assert.NoError(t, tr.err, "transfer %d", tr.id)
		assert.Equal(t, 1, applied[tr.id], "transfer %d", tr.id)
		balances[tr.from] -= tr.amount
		balances[tr.to] += tr.amount
	}
	for id, want := range balances {
		assert.Equal(t, want, check.mustNumber(t, fmt.Sprint("SELECT balance FROM accounts WHERE id = ", id)))
	}
	assert.Positive(t, questionsLost.Load())
	t.Logf("%d transfers; %d COMMITs and %d settling inserts lost; %d settled as not committed",
		len(all), commitsLost.Load(), questionsLost.Load(), check.mustNumber(t, "SELECT count(*) FROM receipts WHERE committed = 0")-1)
}

func (tr *transfer) add(ctx context.Context, tx session) error {
	const move = "UPDATE accounts SET balance = balance + $1 WHERE id = $2"
	if err := tx.exec(ctx, move, -tr.amount, tr.from); err != nil {
		return err
	}
	if err := tx.exec(ctx, move, tr.amount, tr.to); err != nil {
		return err
	}
	return tx.exec(ctx, addEntry, tr.id)
}

// The answer is true of the server that gives it, whatever another has committed.
func TestReceiptOnAnAsynchronousStandby(t *testing.T) {
	c := postgresCluster(t)
	require.NoError(t, retrysql.CreateReceipts(t.Context(), c.open(t, c.primary), "receipts"))
	standby := pgxDriver.wrap(c.open(t, c.standby))
	eventually(t, "the standby has the table", func() bool {
		_, err := standby.number(t.Context(), "SELECT count(*) FROM receipts")
		return err == nil
	})
	c.run(t, c.standby, "SELECT pg_promote()") // so that it gets nothing more
	old := c.primary

	runs := 0
	require.NoError(t, pgxDriver.transactor(t, fmt.Sprintf(c.admin, c.relay.Addr()), nil)(t.Context(), func(ctx context.Context, tx session) error {
		if runs++; runs == 1 {
			c.point(c.standby)
			c.relay.Arm(proxy.CloseAfterCommit)
		}
		return insert(ctx, tx)
	}))
	assert.Equal(t, 2, runs)
	assert.Equal(t, 1, countEntries(t, c.open(t, c.standby))[0], "once, in the history that goes on")
	assert.Equal(t, 1, countEntries(t, c.open(t, old))[0], "and once in that which was left behind")
}

func TestNativeReceipts(t *testing.T) {
	d := newDatabase(t, pgxPool)
	require.NoError(t, retrysql.CreateReceipts(t.Context(), openDB(t, "pgx", d.as(d.admin), 1), "receipts"))
	for i, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
		config, err := pgxpool.ParseConfig(d.proxied())
		require.NoError(t, err)
		config.MaxConns, config.ConnConfig.DefaultQueryExecMode = 1, mode
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		require.NoError(t, err)
		defer pool.Close()
		db, ctx := retrypgx.New(pool, nil, withReceipts), t.Context()
		plain := func() error {
			return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return insert(ctx, nativeSession(tx)) })
		}
		d.proxy.Arm(proxy.DelayCommit)
		require.NoError(t, plain())
		d.proxy.Arm(proxy.CloseBeforeCommit)
		assert.True(t, retry.HadNoEffect(plain()))

		d.proxy.Arm(proxy.CloseAfterCommit)
		for range 2 {
			n, err := retrysql.InNativeTxValue(retrysql.Once(ctx, retrysql.Key{ID: mode.String()}), db, pgx.TxOptions{},
				func(ctx context.Context, tx pgx.Tx) (int, error) {
					return nativeSession(tx).number(ctx, "INSERT INTO entries SELECT count(*) FROM entries RETURNING id")
				}, nil)
			require.NoError(t, err)
			assert.Equal(t, 2*i+1, n)
		}
		assert.Equal(t, 2*i+2, d.entries(t))
	}
}

// TestTableStaysTheSameSize commits at a steady rate for four times the retention.
func TestTableStaysTheSameSize(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs in real time")
	}
	const perSecond = 1000
	retention := max(time.Second, time.Duration(*steadyRows)*time.Second/perSecond)
	each(t, []driver{pgxDriver, myDriver, sqliteDrivers[0]}, func(t *testing.T, d *database) {
		db, err := retrysql.Open(d.name, d.as(d.admin), nil, withReceipts, retrysql.WithReceiptRetention(retention))
		require.NoError(t, err)
		defer db.Close()
		db.SetMaxOpenConns(1)
		require.NoError(t, retrysql.CreateReceipts(t.Context(), db, "receipts"))
		tick := time.Tick(time.Second / perSecond)
		for period := range 4 {
			commits := 0
			for start := time.Now(); time.Since(start) < retention; commits++ {
				<-tick
				require.NoError(t, retrysql.InTx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error { return d.wrap(tx).exec(ctx, credit1) }, nil))
			}
			rows := d.direct.mustNumber(t, "SELECT count(*) FROM receipts")
			t.Logf("period %d: %d commits, %d rows", period+1, commits, rows)
			// MySQL and SQLite count whole seconds, and the next sweep can be some way off.
			assert.Less(t, rows, commits+perSecond+2000)
		}
	})
}

// BenchmarkReceipt has InTx with receipts take turns, on the same connection, with a
// bare transaction that inserts the same row. The means include the sweeps.
func BenchmarkReceipt(b *testing.B) {
	for _, d := range stdServerDrivers {
		b.Run(d.name, func(b *testing.B) {
			pg, ctx := newDatabase(b, d), context.Background()
			bare, db := onOneConnection(b, pg, withReceipts)
			require.NoError(b, retrysql.CreateReceipts(ctx, db, "receipts"))
			write := d.dialect("INSERT INTO receipts (format, id, expires, committed) VALUES (1, $1, $2, 1)")
			p := newPolicy(b)
			var spent [2]time.Duration
			timed := func(i int, run func() error) func() error {
				return func() error {
					defer func(start time.Time) { spent[i] += time.Since(start) }(time.Now())
					return run()
				}
			}
			medians := takeTurns(b, timed(0, func() error {
				tx, err := bare.BeginTx(ctx, nil)
				if err != nil {
					return err
				}
				expires := time.Now().Add(24 * time.Hour).UnixMilli()
				_, err = tx.ExecContext(ctx, credit1)
				_, receiptErr := tx.ExecContext(ctx, write, fmt.Sprintf("%012x%020x", expires, rand.Uint64()), expires)
				return errors.Join(err, receiptErr, tx.Commit())
			}), timed(1, func() error {
				return retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
					_, err := tx.ExecContext(ctx, credit1)
					return err
				}, p)
			}))
			b.ReportMetric(medians[0], "ns/op")
			b.ReportMetric(100*(medians[1]/medians[0]-1), "%extra")
			b.ReportMetric(100*(spent[1].Seconds()/spent[0].Seconds()-1), "mean-%extra")
		})
	}
}
