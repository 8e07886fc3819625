//go:build unix

package integration

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

type (
	sqlFunc = func(context.Context, *sql.Tx) error
	runner  = func(context.Context, sqlFunc) error
)

var serializable = &sql.TxOptions{Isolation: sql.LevelSerializable}

func handWritten(db *sql.DB) runner {
	return func(ctx context.Context, fn sqlFunc) error {
		tx, err := db.BeginTx(ctx, serializable)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := fn(ctx, tx); err != nil {
			return err
		}
		return tx.Commit()
	}
}

func withInTx(db *sql.DB, p *retry.Policy) runner {
	return func(ctx context.Context, fn sqlFunc) error { return retrysql.InTx(ctx, db, serializable, fn, p) }
}

func newPolicy(b *testing.B, opts ...retry.Option) *retry.Policy {
	p, err := retrysql.NewPolicy(opts...)
	require.NoError(b, err)
	return p
}

// BenchmarkOverhead has the contenders take turns on one connection, in random
// order, and reports the median of each. Noise then falls on all alike.
func BenchmarkOverhead(b *testing.B) {
	pg := newDatabase(b, pgxDriver)
	bare, db := onOneConnection(b, pg)
	fn := func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, credit1)
		return err
	}
	var contenders []func() error
	for _, run := range []runner{handWritten(bare), withInTx(db, newPolicy(b)), withInTx(db, nil), withInTx(bare, newPolicy(b))} {
		contenders = append(contenders, func() error { return run(b.Context(), fn) })
	}
	medians := takeTurns(b, contenders...)
	b.ReportMetric(medians[0], "ns/op")
	b.ReportMetric(100*(medians[1]/medians[0]-1), "InTx-%extra")
	b.ReportMetric(100*(medians[2]/medians[0]-1), "nil-policy-%extra")
	b.ReportMetric(100*(medians[3]/medians[0]-1), "no-connector-%extra")
}

func quantile(times []time.Duration, q float64) time.Duration {
	slices.Sort(times)
	return times[int(q*float64(len(times)-1))]
}

// withCenkalti is the loop that one would write on cenkalti/backoff's defaults.
func withCenkalti(db *sql.DB) runner {
	once := handWritten(db)
	return func(ctx context.Context, fn sqlFunc) error {
		return backoff.Retry(func() error {
			err := once(ctx, fn)
			if pgErr, ok := err.(*pgconn.PgError); ok && pgErr.Code == "40001" {
				return err
			}
			return backoff.Permanent(err)
		}, backoff.WithContext(backoff.NewExponentialBackOff(), ctx))
	}
}

// withFullJitter is InTx on a fixed schedule, which turns the conflict window off.
func withFullJitter(b *testing.B, db *sql.DB, base, limit time.Duration) runner {
	return withInTx(db, newPolicy(b, retry.WithBackoff(retry.Exponential(base+1, 2, limit)))) // +1: never the default schedule
}

// A load is writers that each read and write a random row so many times.
type load struct {
	name                 string
	writers, turns, rows int
	pause                time.Duration // within each transaction, for a network or the application's own work
}

// A score is the sum of a contender's rounds.
type score struct {
	runs, failed atomic.Int64
	took         time.Duration
	latencies    []time.Duration
}

// BenchmarkContention has the contenders take turns for a few rounds, each with
// the same work, and then reports on each.
func BenchmarkContention(b *testing.B) {
	const rounds = 3
	for _, l := range []load{
		{"hot-row-burst", 64, 1, 1, 0},
		{"hot-row", 64, 20, 1, 0},
		{"hot-row-slow", 64, 3, 1, 3 * time.Millisecond},
		{"many-rows-short", 64, 40, 100, 0},
		{"many-rows", 64, 200, 100, 0},
	} {
		b.Run(l.name, func(b *testing.B) {
			db := l.prepare(b)
			contenders := []struct {
				name string
				run  runner
			}{
				{"InTx", withInTx(db, newPolicy(b))},
				{"cenkalti", withCenkalti(db)},
				{"jitter-100ms", withFullJitter(b, db, 100*time.Millisecond, 10*time.Second)},
				{"jitter-5ms", withFullJitter(b, db, 5*time.Millisecond, 2*time.Second)},
			}
			scores := make([]score, len(contenders))
			for range rounds {
				for _, i := range rand.Perm(len(contenders)) {
					l.round(b.Context(), contenders[i].run, &scores[i])
				}
			}
			for i, c := range contenders {
				b.Run(c.name, scores[i].report)
			}
		})
	}
}

// prepare makes the rows, and a warm connection for each writer.
func (l load) prepare(b *testing.B) *sql.DB {
	pg := newDatabase(b, pgxDriver)
	pg.direct.must(b, "TRUNCATE accounts", fmt.Sprintf("INSERT INTO accounts SELECT generate_series(0, %d), 0", l.rows-1))
	db := openDB(b, pg.name, pg.as(pg.admin), l.writers)
	for range l.writers {
		tx, err := db.BeginTx(b.Context(), nil)
		require.NoError(b, err)
		require.NoError(b, l.increment(b.Context(), tx, -1))
		defer func() { assert.NoError(b, tx.Rollback()) }()
	}
	return db
}

func (l load) increment(ctx context.Context, tx *sql.Tx, id int) error {
	var balance int
	if err := tx.QueryRowContext(ctx, "SELECT coalesce(max(balance), 0) FROM accounts WHERE id = $1", id).Scan(&balance); err != nil {
		return err
	}
	time.Sleep(l.pause)
	_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = $1 WHERE id = $2", balance+1, id)
	return err
}

func (l load) round(ctx context.Context, run runner, s *score) {
	latencies := make([]time.Duration, l.writers*l.turns)
	start := time.Now()
	var wg sync.WaitGroup
	for own := range slices.Chunk(latencies, l.turns) {
		wg.Go(func() {
			for turn := range own {
				id, began := rand.N(l.rows), time.Now()
				if run(ctx, func(ctx context.Context, tx *sql.Tx) error { s.runs.Add(1); return l.increment(ctx, tx, id) }) != nil {
					s.failed.Add(1)
				}
				own[turn] = time.Since(began)
			}
		})
	}
	wg.Wait()
	s.took += time.Since(start)
	s.latencies = append(s.latencies, latencies...)
}

func (s *score) report(b *testing.B) {
	commits := float64(len(s.latencies)) - float64(s.failed.Load())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((float64(s.runs.Load())-commits)/commits, "aborts/commit")
	b.ReportMetric(commits/s.took.Seconds(), "commits/s")
	b.ReportMetric(float64(s.failed.Load()), "failed")
	b.ReportMetric(quantile(s.latencies, 0.99).Seconds()*1000, "p99-ms")
}
