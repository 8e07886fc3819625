package stacks

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retrysql"
)

// sql draws a transaction, which runs child before it commits, or a statement on
// its own.
func (b *builder) sql(in scope, child *node) *node {
	safety := pick(b, adapter.Unsafe, adapter.Unsafe, adapter.Idempotent)
	if child != nil && child.writes {
		safety = adapter.Unsafe
	}
	s := b.newSite(in, nil, safety)
	// lib/pq reports a lost reply as ErrBadConn, on which database/sql tries again.
	lost := pick(b, io.ErrUnexpectedEOF, driver.ErrBadConn)
	var connector driver.Connector = &database{s, lost}
	transaction := child != nil || b.oneIn(2)
	wrapped := !transaction || b.oneIn(2)
	label := fmt.Sprintf("SQL (InTx: %v, NewConnector: %v, a lost reply is: %v)", transaction, wrapped, lost)
	p := s.policy()
	if wrapped {
		connector = retrysql.NewConnector(connector, p)
	}
	db := sql.OpenDB(connector)
	b.t.Cleanup(func() { _ = db.Close() })

	n := s.node(label, true, func(ctx context.Context) error {
		if !s.unsafe() {
			ctx = retrysql.Idempotent(ctx)
		}
		if !transaction {
			_, err := db.ExecContext(ctx, "INSERT INTO t VALUES (1)")
			return err
		}
		return retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, "INSERT INTO t VALUES (1)"); err != nil || child == nil {
				return err
			}
			return child.run(ctx)
		}, p)
	})
	if child != nil {
		n.children = []*node{child}
		switch {
		case child.worst != harmless: // InTx takes the function's own errors to be permanent
			n.worst = fatal
		case len(s.faults) > 0 && child.writes:
			n.worst = max(n.worst, doubtful)
		case len(s.faults) > 0: // the attempts that it makes count too
			n.worst = max(n.worst, retryable)
		}
	}
	return n
}

// A database is a driver whose site sees each COMMIT, and each statement outside
// a transaction.
type database struct {
	site *site
	lost error
}

func (d *database) Driver() driver.Driver { return nil }

func (d *database) Connect(context.Context) (driver.Conn, error) {
	if err := d.site.reach(); err != nil {
		return nil, err
	}
	return &session{database: d}, nil
}

type session struct {
	*database
	inTx, broken bool
}

func (*session) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (*session) Close() error                        { return nil }
func (s *session) IsValid() bool                     { return !s.broken }

func (s *session) Begin() (driver.Tx, error) {
	s.inTx = true
	return s, nil
}

func (s *session) Rollback() error {
	s.inTx = false
	return nil
}

func (s *session) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	if s.inTx {
		return driver.RowsAffected(1), nil
	}
	return driver.RowsAffected(1), s.Commit()
}

func (s *session) Commit() error {
	s.inTx = false
	switch s.site.serve(context.Background(), "") {
	case done:
		return nil
	case refused:
		return sqlState("40001")
	case rejected:
		return sqlState("23505")
	}
	s.broken = true
	return s.lost
}

type sqlState string

func (s sqlState) Error() string    { return "SQLSTATE " + string(s) }
func (s sqlState) SQLState() string { return string(s) }
