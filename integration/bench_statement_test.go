//go:build unix

package integration

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/retrypgx"
	"github.com/retry/retry/retrysql"
)

// BenchmarkStatement has the bare driver and the connector, or retrypgx, take turns
// on the same connection. It reports the median of the first, and how much longer
// that of the second is.
func BenchmarkStatement(b *testing.B) {
	// The rows are there already, so this is as little as a server can do with so much text.
	row := "(7, 'O''Brien, Ann', 19.99, NULL, '2027-01-02 15:04:05')"
	bulk := "INSERT INTO items SELECT id, name FROM (VALUES " + strings.Repeat(row+", ", 9999) + row + ") v (id, name) ON CONFLICT DO NOTHING"
	for _, d := range postgresDrivers {
		db := newDatabase(b, d)
		db.must(b, "CREATE TABLE items (id integer PRIMARY KEY, name text NOT NULL)",
			"INSERT INTO items SELECT n, 'item ' || n FROM generate_series(1, 100000) n", "VACUUM ANALYZE items")
		bare, retrying := contenders(b, db)
		for _, load := range []struct {
			name string
			run  func(context.Context, contender) error
		}{
			{"1_row", func(ctx context.Context, c contender) error {
				return c.query(ctx, "SELECT id, name FROM items WHERE id = $1", 7)
			}},
			{"100000_rows", func(ctx context.Context, c contender) error {
				return c.query(ctx, "SELECT id, name FROM items WHERE id > $1", 0)
			}},
			{"write", func(ctx context.Context, c contender) error {
				return c.exec(ctx, "UPDATE accounts SET balance = balance + 1 WHERE id = $1", 1)
			}},
			{"10000_literal_rows", func(ctx context.Context, c contender) error { return c.exec(ctx, bulk) }},
		} {
			b.Run(d.name+"/"+load.name, func(b *testing.B) {
				ctx := context.Background()
				medians := takeTurns(b, func() error { return load.run(ctx, bare) }, func() error { return load.run(ctx, retrying) })
				b.ReportMetric(medians[0], "ns/op")
				b.ReportMetric(100*(medians[1]/medians[0]-1), "%extra")
			})
		}
	}
}

// takeTurns runs the contenders in random order, so that noise falls on all alike,
// and returns the median time of each.
func takeTurns(b *testing.B, contenders ...func() error) (medians []float64) {
	times := make([][]time.Duration, len(contenders))
	for b.Loop() {
		for _, i := range rand.Perm(len(contenders)) {
			start := time.Now()
			err := contenders[i]()
			times[i] = append(times[i], time.Since(start))
			require.NoError(b, err)
		}
	}
	for _, t := range times {
		medians = append(medians, float64(quantile(t, 0.5)))
	}
	return medians
}

type contender struct {
	exec, query func(ctx context.Context, query string, args ...any) error
}

func contenders(b *testing.B, db *database) (bare, retrying contender) {
	if db.driver == pgxPool {
		pool := openPool(b, db.as(db.admin), 1)
		return nativeContender(pool), nativeContender(retrypgx.New(pool, nil, safeSelects))
	}
	plain, wrapped := onOneConnection(b, db, safeSelects)
	return stdContender(plain), stdContender(wrapped)
}

// onOneConnection returns two pools that share a connection, the second under the connector.
func onOneConnection(b *testing.B, db *database, opts ...retrysql.Option) (bare, retrying *sql.DB) {
	d := openDB(b, db.name, db.as(db.admin), 1).Driver()
	conn, err := d.Open(db.as(db.admin))
	require.NoError(b, err)
	b.Cleanup(func() { conn.Close() })
	one := oneConnection{d, conn}
	return sql.OpenDB(one), sql.OpenDB(retrysql.NewConnector(one, nil, opts...))
}

type oneConnection struct {
	driver sqldriver.Driver
	conn   sqldriver.Conn
}

func (c oneConnection) Connect(context.Context) (sqldriver.Conn, error) { return c.conn, nil }
func (c oneConnection) Driver() sqldriver.Driver                        { return c.driver }

func stdContender(db *sql.DB) contender {
	return contender{
		exec: func(ctx context.Context, query string, args ...any) error {
			_, err := db.ExecContext(ctx, query, args...)
			return err
		},
		query: func(ctx context.Context, query string, args ...any) error {
			rows, err := db.QueryContext(ctx, query, args...)
			if err != nil {
				return err
			}
			defer rows.Close()
			var id int
			var name string
			for rows.Next() {
				if err := rows.Scan(&id, &name); err != nil {
					return err
				}
			}
			return rows.Err()
		},
	}
}

func nativeContender(db dbtx) contender {
	return contender{
		exec: nativeSession(db).exec,
		query: func(ctx context.Context, query string, args ...any) error {
			rows, _ := db.Query(ctx, query, args...)
			_, err := pgx.ForEachRow(rows, []any{new(int), new(string)}, func() error { return nil })
			return err
		},
	}
}
