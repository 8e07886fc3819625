package retrysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"testing"

	"github.com/retry/retry/retrysql"
)

// A stub is a driver that answers at once, with one row.
type stub struct {
	echo
	read bool
}

func (s *stub) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (*stub) CheckNamedValue(*driver.NamedValue) error       { return nil }
func (*stub) Columns() []string                              { return stubColumns }

var stubColumns = []string{"name"}

func (*stub) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	return driver.ResultNoRows, nil
}

func (s *stub) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	s.read = false
	return s, nil
}

func (s *stub) Next(dest []driver.Value) error {
	if s.read {
		return io.EOF
	}
	s.read, dest[0] = true, "item"
	return nil
}

// BenchmarkConnector shows the connector's own cost. The integration module has
// it beside a real server.
func BenchmarkConnector(b *testing.B) {
	for name, c := range map[string]driver.Connector{"bare": new(stub), "connector": retrysql.NewConnector(new(stub), nil, selects...)} {
		db := sql.OpenDB(c)
		defer db.Close()
		var item string
		for verb, run := range map[string]func() error{
			"Query": func() error { return db.QueryRow("SELECT name FROM items WHERE id = $1", 7).Scan(&item) },
			"Exec": func() error {
				_, err := db.Exec("UPDATE accounts SET balance = balance + 1 WHERE id = $1", 1)
				return err
			},
		} {
			b.Run(verb+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := run(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func (s *stub) Begin() (driver.Tx, error) { return s, nil }
func (*stub) Commit() error               { return nil }
func (*stub) Rollback() error             { return nil }

// BenchmarkInTx is the same for a transaction.
func BenchmarkInTx(b *testing.B) {
	const credit = "UPDATE accounts SET balance = balance + 1 WHERE id = 1"
	fn := func(ctx context.Context, tx *sql.Tx) error { return exec(ctx, tx, credit) }
	bare, db := sql.OpenDB(new(stub)), sql.OpenDB(retrysql.NewConnector(new(stub), nil))
	defer bare.Close()
	defer db.Close()
	p, _ := retrysql.NewPolicy()
	for name, run := range map[string]func(context.Context) error{
		"InTx": func(ctx context.Context) error { return retrysql.InTx(ctx, db, nil, fn, p) },
		"bare": func(ctx context.Context) error {
			tx, err := bare.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			return errors.Join(fn(ctx, tx), tx.Commit())
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := run(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
