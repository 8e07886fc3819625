//go:build unix

package faults

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/integration/internal/sqltest"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/retrysql"
)

// withReceipts returns a pool of one, so that there is never a second to settle on.
func (d *database) withReceipts(t testing.TB, p *retry.Policy, opts ...retrysql.Option) *sql.DB {
	require.NoError(t, retrysql.CreateReceipts(t.Context(), d.direct, "receipts"))
	return d.connected(t, p, append(opts, retrysql.WithReceipts("receipts"))...)
}

func addEntry(ctx context.Context, tx *sql.Tx) error { return run(ctx, tx, enter) }

func commitEntry(ctx context.Context, db interface {
	BeginTx(context.Context, *sql.TxOptions) (*sql.Tx, error)
}) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := addEntry(ctx, tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// lostCommits says of each way to lose a COMMIT whether the server gets it.
var lostCommits = map[proxy.Fault]bool{
	proxy.CloseAfterCommit: true, proxy.ResetAfterCommit: true, proxy.DelayCommit: true, proxy.CloseBeforeCommit: false,
}

func TestLostCommitIsSettled(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		db, want := d.withReceipts(t, nil), 0
		for name, inTx := range d.forms(t, db) {
			for fault, arrives := range lostCommits {
				runs := 0
				d.proxy.Arm(fault)
				require.NoError(t, inTx(t.Context(), func(ctx context.Context, tx dialect.Executor) error { runs++; return run(ctx, tx, enter) }, nil), name)
				want++
				require.Equal(t, want, d.count(t, "entries"), name)
				assert.Equal(t, arrives, runs == 1, name)
			}
		}
		g := d.gorm(t, db)
		for name, commit := range map[string]func() error{
			"by hand": func() error { return commitEntry(t.Context(), db) },
			"GORM":    func() error { return g.Create(&entry{1}).Error },
			"on a Conn": func() error {
				conn, err := db.Conn(t.Context())
				require.NoError(t, err)
				defer conn.Close()
				require.NoError(t, conn.PingContext(t.Context()))
				err = commitEntry(t.Context(), conn)
				require.Error(t, conn.PingContext(t.Context()), "its session is gone")
				return err
			},
		} {
			for fault, arrives := range lostCommits {
				d.proxy.Arm(fault)
				if err := commit(); arrives {
					require.NoError(t, err, name)
					want++
				} else {
					require.True(t, retry.HadNoEffect(err), "%s: %v", name, err)
					require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
				}
				require.Equal(t, want, d.count(t, "entries"), name)
			}
		}
	})
}

// The row that settling inserts must not pass for the transaction's own.
func TestSettlingLosesItsOwnReply(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		db := d.withReceipts(t, nil)
		var commits atomic.Int32
		d.proxy.Choose(func(request []byte) proxy.Fault {
			if !proxy.IsCommit(request) {
				return 0
			}
			return map[int32]proxy.Fault{1: proxy.CloseBeforeCommit, 2: proxy.CloseAfterCommit, 3: proxy.DelayCommit}[commits.Add(1)]
		})
		assert.True(t, retry.HadNoEffect(commitEntry(t.Context(), db)))
		assert.GreaterOrEqual(t, commits.Load(), int32(4))
		assert.Zero(t, d.count(t, "entries"))
	})
}

func TestCommitThatOutlastsItsAttempt(t *testing.T) {
	each(t, postgres, func(t *testing.T, d *database) {
		db := d.withReceipts(t, nil)
		require.NoError(t, commitEntry(t.Context(), db))
		var once sync.Once
		d.proxy.Choose(func(request []byte) proxy.Fault {
			if proxy.IsCommit(request) {
				once.Do(func() { time.Sleep(1500 * time.Millisecond) })
			}
			return 0
		})
		require.NoError(t, retrysql.InTx(t.Context(), db, nil, addEntry, hasty(retry.WithAttemptTimeout(time.Second))))
		assert.Equal(t, 2, d.count(t, "entries"))
	})
}

func TestAskingLater(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		db := d.withReceipts(t, hasty())
		unsettled := func(fault proxy.Fault) string {
			var down atomic.Bool
			d.proxy.Choose(func(request []byte) proxy.Fault {
				switch {
				case down.Load():
					return proxy.CloseBeforeCommit
				case proxy.IsCommit(request):
					down.Store(true)
					return fault
				}
				return 0
			})
			err := retry.Do(t.Context(), func(ctx context.Context) error { return retrysql.InTx(ctx, db, nil, addEntry, nil) }, nil)
			d.proxy.Choose(func([]byte) proxy.Fault { return 0 })
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			assert.False(t, retry.HadNoEffect(err))
			e, ok := errors.AsType[*retrysql.UnsettledError](err)
			require.True(t, ok, "%v", err)
			require.ErrorContains(t, err, e.Receipt)
			return e.Receipt
		}
		for fault, arrives := range lostCommits {
			before, id := d.count(t, "entries"), unsettled(fault)
			for _, pool := range []*sql.DB{db, d.direct} {
				committed, err := retrysql.SettleReceipt(t.Context(), pool, "receipts", id)
				require.NoError(t, err)
				assert.Equal(t, arrives, committed)
			}
			assert.Equal(t, arrives, d.count(t, "entries") > before)
		}

		// The server still takes the session to be alive, so its COMMIT may yet come.
		id := unsettled(proxy.Strand)
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := retrysql.SettleReceipt(ctx, d.direct, "receipts", id)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		d.proxy.Cut(100)
		committed, err := retrysql.SettleReceipt(t.Context(), d.direct, "receipts", id)
		require.NoError(t, err)
		assert.False(t, committed)
	})
}

func TestReceiptPastItsRetention(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		db := d.withReceipts(t, nil)
		id := fmt.Sprintf("%012x%020x", time.Now().Add(-time.Minute).UnixMilli(), 7)
		for range 2 {
			_, err := retrysql.SettleReceipt(t.Context(), db, "receipts", id)
			require.ErrorIs(t, err, retrysql.ErrReceiptExpired)
		}
	})
}

func TestReceiptOfATransactionThatWasRolledBack(t *testing.T) {
	each(t, sqlite, func(t *testing.T, d *database) {
		tx, err := d.withReceipts(t, nil).Begin()
		require.NoError(t, err)
		require.Error(t, run(t.Context(), tx, enter, "INSERT OR ROLLBACK INTO accounts VALUES (1, 0)"))
		require.Error(t, tx.Commit())
		assert.Zero(t, d.count(t, "entries"))
	})
}

func TestReadsNeedNoReceipt(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		db := d.connected(t, nil, retrysql.WithReceipts("absent"))
		for _, opts := range []*sql.TxOptions{nil, {ReadOnly: true}} {
			require.NoError(t, retrysql.InTx(t.Context(), db, opts, func(ctx context.Context, tx *sql.Tx) error {
				return tx.QueryRowContext(ctx, "SELECT count(*) FROM accounts").Scan(new(int))
			}, nil))
		}
	})
}

type order struct {
	Number int
	Note   string
}

// place adds an entry under key, and returns how many there are then.
func place(ctx context.Context, db *sql.DB, key retrysql.Key) (order, error) {
	return retrysql.InTxValue(retrysql.Once(ctx, key), db, nil, func(ctx context.Context, tx *sql.Tx) (o order, err error) {
		if err = addEntry(ctx, tx); err == nil {
			err = tx.QueryRowContext(ctx, "SELECT count(*) FROM entries").Scan(&o.Number)
		}
		o.Note = "naïve '\\\x00 😀"
		return o, err
	}, nil)
}

func TestKey(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		db := d.withReceipts(t, nil)
		keys := []retrysql.Key{
			{ID: "a"}, {ID: "A"}, {ID: "a "}, {ID: "a\x00"}, {ID: "\xff"}, {Scope: "ab", ID: "c"}, {Scope: "a", ID: "bc"},
			{ID: "'); DROP TABLE entries; --", Fingerprint: []byte("$1 ?")}, {Scope: strings.Repeat("s", 255), ID: strings.Repeat("k", 255)},
		}
		var first []order
		for i, key := range keys {
			o, err := place(t.Context(), db, key)
			require.NoError(t, err)
			require.Equal(t, i+1, o.Number)
			first = append(first, o)
		}
		for i, key := range keys {
			o, err := place(t.Context(), db, key)
			require.NoError(t, err)
			assert.Equal(t, first[i], o)

			ctx := retrysql.Once(t.Context(), key)
			require.ErrorIs(t, commitEntry(ctx, db), retrysql.ErrAlreadyDone)
			for name, inTx := range d.forms(t, db) {
				require.NoError(t, inTx(ctx, func(context.Context, dialect.Executor) error { return errNextStep }, nil), name)
			}

			key.Fingerprint = []byte("another request")
			_, err = place(t.Context(), db, key)
			require.ErrorIs(t, err, retrysql.ErrKeyReused)
		}
		assert.Equal(t, len(keys), d.count(t, "entries"))
	})
}

func TestKeyOfATransactionThatFailed(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		db, ctx := d.withReceipts(t, nil), retrysql.Once(t.Context(), retrysql.Key{ID: "k"})
		require.ErrorIs(t, retrysql.InTx(ctx, db, nil, func(context.Context, *sql.Tx) error { return errNextStep }, nil), errNextStep)

		runs := 0
		require.NoError(t, retry.Do(ctx, func(ctx context.Context) error {
			if err := retrysql.InTx(ctx, db, nil, addEntry, nil); err != nil {
				return err
			}
			if runs++; runs == 1 {
				return errNextStep
			}
			return nil
		}, hasty()), "an enclosing Do may repeat it")
		assert.Equal(t, 1, d.count(t, "entries"))

		_, err := place(t.Context(), db, retrysql.Key{ID: "k"})
		require.ErrorIs(t, err, retrysql.ErrAlreadyDone)
		require.ErrorContains(t, err, "stored no result")
	})
}

func TestKeyThroughALostCommit(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		db, want := d.withReceipts(t, nil), 0
		for fault := range lostCommits {
			want++
			d.proxy.Arm(fault)
			for range 2 {
				o, err := place(t.Context(), db, retrysql.Key{ID: fmt.Sprint(fault)})
				require.NoError(t, err)
				assert.Equal(t, want, o.Number)
			}
		}
	})
}

func TestCallsWithOneKeyAtOnce(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		db := d.withReceipts(t, nil)
		db.SetMaxOpenConns(8)
		for i, level := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelSerializable} {
			var runs atomic.Int32
			var g errgroup.Group
			for range 8 {
				g.Go(func() error {
					ctx := retrysql.Once(t.Context(), retrysql.Key{ID: level.String()})
					n, err := retrysql.InTxValue(ctx, db, &sql.TxOptions{Isolation: level}, func(ctx context.Context, tx *sql.Tx) (int32, error) {
						time.Sleep(20 * time.Millisecond)
						return runs.Add(1), addEntry(ctx, tx)
					}, nil)
					if d.Is(sqltest.SQLite) { // where a reader can make the first one's COMMIT fail
						return err
					}
					assert.EqualValues(t, 1, n)
					return err
				})
			}
			require.NoError(t, g.Wait())
			assert.Equal(t, i+1, d.count(t, "entries"))
		}
	})
}

// Each only inserts a row of its own, so any conflict is over the receipts.
func TestReceiptsAddNoConflicts(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		var conflicts atomic.Int32
		p, err := retrysql.NewPolicy(retry.WithObserver(func(_ context.Context, e retry.Event) {
			if e.Class == retry.ClassConflict {
				conflicts.Add(1)
				t.Log(e.Err)
			}
		}))
		require.NoError(t, err)
		db := d.withReceipts(t, p, retrysql.WithReceiptRetention(time.Minute))
		db.SetMaxOpenConns(8)
		db.SetMaxIdleConns(8)
		var commits atomic.Int32
		d.proxy.Choose(func(request []byte) proxy.Fault {
			if proxy.IsCommit(request) && commits.Add(1)%25 == 0 {
				return proxy.CloseAfterCommit
			}
			return 0
		})
		var g errgroup.Group
		for worker := range 8 {
			g.Go(func() (err error) {
				for i := 0; i < 40 && err == nil; i++ {
					ctx := t.Context()
					if i%4 != 0 {
						ctx = retrysql.Once(ctx, retrysql.Key{Scope: fmt.Sprint(worker), ID: fmt.Sprint(i / 2)})
					}
					_, err = retrysql.InTxValue(ctx, db, &sql.TxOptions{Isolation: sql.LevelSerializable},
						func(ctx context.Context, tx *sql.Tx) (int, error) { return i, addEntry(ctx, tx) }, p)
				}
				return err
			})
		}
		require.NoError(t, g.Wait())
		assert.Equal(t, 8*30, d.count(t, "entries"))
		assert.Zero(t, conflicts.Load())
	})
}

func TestCreateReceipts(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		var g errgroup.Group
		for range 8 {
			db := d.bare(t)
			g.Go(func() error { return retrysql.CreateReceipts(t.Context(), db, "Order") })
		}
		require.NoError(t, g.Wait())
		require.NoError(t, commitEntry(t.Context(), d.connected(t, nil, retrysql.WithReceipts("Order"))))

		name := map[dialect.Dialect]string{dialect.PostgreSQL: "postgres", dialect.MySQL: "mysql", dialect.SQLite: "sqlite"}[d.Dialect]
		schema := map[dialect.Dialect]string{dialect.PostgreSQL: "current_schema()", dialect.MySQL: "database()", dialect.SQLite: "'main'"}[d.Dialect]
		table := strings.Trim(sqltest.Rows(t, d.direct, "SELECT "+schema), "[]") + ".migrated"
		ddl, err := retrysql.ReceiptsDDL(name, table)
		require.NoError(t, err)
		sqltest.Must(t, d.direct, ddl)
		require.NoError(t, commitEntry(t.Context(), d.connected(t, nil, retrysql.WithReceipts(table))))
		assert.Equal(t, 1, d.count(t, "migrated"))

		sqltest.Must(t, d.direct, strings.NewReplacer("migrated", "later", "format = 1", "format = 2").Replace(ddl))
		for _, other := range []string{"later", "accounts"} {
			require.ErrorContains(t, retrysql.CreateReceipts(t.Context(), d.direct, other), "the table of receipts "+other)
			require.ErrorContains(t, commitEntry(t.Context(), d.connected(t, nil, retrysql.WithReceipts(other))), "the table of receipts "+other)
			_, err = place(t.Context(), d.connected(t, nil, retrysql.WithReceipts(other)), retrysql.Key{ID: "k"})
			require.ErrorContains(t, err, "writing to the table of receipts "+other)
		}
		assert.Equal(t, 2, d.count(t, "entries"))
	})
}

// refuses checks that a call fails at once with text, and has changed nothing.
func (d *database) refuses(t *testing.T, text string, err error) {
	t.Helper()
	require.ErrorContains(t, err, text)
	require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.NotErrorAs(t, err, new(*retry.Error))
	assert.True(t, retry.HadNoEffect(err), "%v", err)
	assert.Zero(t, d.count(t, "entries"))
}

func TestBadInputToReceipts(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		ctx, key := t.Context(), retrysql.Key{ID: "k"}
		placing := func(db *sql.DB, key retrysql.Key) error {
			_, err := place(ctx, db, key)
			return err
		}
		missing := d.connected(t, nil, retrysql.WithReceipts("absent"))
		d.refuses(t, "writing to the table of receipts absent", commitEntry(ctx, missing))
		d.refuses(t, "writing to the table of receipts absent", retrysql.InTx(ctx, missing, nil, addEntry, nil))
		d.refuses(t, "writing to the table of receipts absent", placing(missing, key))

		d.refuses(t, "a key needs a database that was opened with WithReceipts", placing(d.bare(t), key))
		d.refuses(t, "a key needs a database that was opened with WithReceipts", placing(d.connected(t, nil), key))

		db := d.withReceipts(t, nil)
		long := strings.Repeat("k", 256)
		d.refuses(t, "Key.ID is empty", placing(db, retrysql.Key{Scope: "s"}))
		d.refuses(t, "Key.ID has 256 bytes, and the limit is 255", placing(db, retrysql.Key{ID: long}))
		d.refuses(t, "Key.Scope has 256 bytes", placing(db, retrysql.Key{Scope: long, ID: "k"}))
		d.refuses(t, "a key is for a transaction", run(retrysql.Once(ctx, key), db, enter))

		storing := func(result any) error {
			_, err := retrysql.InTxValue(retrysql.Once(ctx, key), db, nil, func(ctx context.Context, tx *sql.Tx) (any, error) { return result, addEntry(ctx, tx) }, nil)
			return err
		}
		d.refuses(t, "1048577 bytes as JSON, and the limit is 1048576", storing(strings.Repeat("x", 1<<20-1)))
		d.refuses(t, "unsupported type", storing(func() {}))
		require.NoError(t, storing(strings.Repeat("x", 1<<20-2)))
		_, err := retrysql.InTxValue[string](retrysql.Once(ctx, key), db, nil, func(context.Context, *sql.Tx) (string, error) { return "", errNextStep }, nil)
		require.NoError(t, err)
		require.ErrorContains(t, placing(db, key), "its result cannot be read")
	})
}

func TestNoRightToWriteReceipts(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		require.NoError(t, retrysql.CreateReceipts(t.Context(), d.direct, "receipts"))
		var user string
		if d.Is(sqltest.PostgreSQL) {
			user = strings.Trim(sqltest.Rows(t, d.direct, "SELECT current_schema()"), "[]")
			sqltest.Must(t, d.direct, "CREATE USER "+user+" PASSWORD 'p'", "GRANT USAGE ON SCHEMA "+user+" TO "+user)
			d.dsn = strings.Replace(d.dsn, "admin@", user+":p@", 1)
		} else {
			user = strings.Trim(sqltest.Rows(t, d.direct, "SELECT database()"), "[]") + "@localhost"
			sqltest.Must(t, d.direct, "CREATE USER "+user)
			d.dsn = strings.Replace(d.dsn, "root@", strings.TrimSuffix(user, "localhost"), 1)
		}
		sqltest.Must(t, d.direct, "GRANT ALL ON entries TO "+user)
		var failures atomic.Pointer[error]
		db := d.connected(t, retry.MustNew(retry.WithObserver(func(_ context.Context, e retry.Event) {
			if e.Kind == retry.EventGiveUp {
				failures.Store(&e.Err)
			}
		})), retrysql.WithReceipts("receipts"))
		d.refuses(t, "denied", commitEntry(t.Context(), db))
		require.ErrorContains(t, retrysql.CreateReceipts(t.Context(), db, "receipts"), "denied")

		sqltest.Must(t, d.direct, "GRANT SELECT, INSERT ON receipts TO "+user)
		require.NoError(t, retrysql.CreateReceipts(t.Context(), db, "receipts"), "it needs no right to create what is there")
		for failures.Store(nil); failures.Load() == nil; {
			require.NoError(t, commitEntry(t.Context(), db))
		}
		require.ErrorContains(t, *failures.Load(), "sweeping the table of receipts", "an observer hears")

		sqltest.Must(t, d.direct, "GRANT DELETE ON receipts TO "+user)
		sqltest.Must(t, d.direct, "UPDATE receipts SET expires = 0")
		for range 3000 {
			if require.NoError(t, commitEntry(t.Context(), db)); d.count(t, "receipts WHERE expires = 0") == 0 {
				return
			}
		}
		t.Error("these three rights do not suffice to sweep")
	})
}

func TestSweepingTakesOnlyWhatHasExpired(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		db := d.withReceipts(t, nil)
		first, err := place(t.Context(), db, retrysql.Key{ID: "kept"})
		require.NoError(t, err)
		var values bytes.Buffer
		for i := range 2000 {
			fmt.Fprintf(&values, ",('old%d', 1, %d, 1)", i, time.Now().Add(-5*time.Second).UnixMilli())
		}
		sqltest.Must(t, d.direct, "INSERT INTO receipts (id, format, expires, committed) VALUES "+values.String()[1:])
		live := d.count(t, "receipts") - 2000
		for commits := 0; d.count(t, "receipts") > live; commits += 50 {
			require.Less(t, commits, 5000)
			for range 50 {
				require.NoError(t, commitEntry(t.Context(), db))
				live++
			}
		}
		assert.Equal(t, live, d.count(t, "receipts"))
		again, err := place(t.Context(), db, retrysql.Key{ID: "kept"})
		require.NoError(t, err)
		assert.Equal(t, first, again)
	})
}
