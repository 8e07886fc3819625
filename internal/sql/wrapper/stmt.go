package wrapper

import (
	"context"
	"database/sql/driver"
	"errors"
)

var errNoContext = errors.New("retrysql: use ExecContext or QueryContext, as database/sql does")

// A stmt is a prepared statement. Each session of its conn prepares it when needed.
type stmt struct {
	conn *conn
	text string
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.exec(ctx, s.text, args, s)
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.query(ctx, s.text, args, s)
}

func (*stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }
func (*stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errNoContext }

// NumInput leaves the count to convert.
func (*stmt) NumInput() int { return -1 }

func (s *stmt) Close() error {
	session := s.conn.session
	if session == nil || session.stmts[s] == nil {
		return nil
	}
	defer delete(session.stmts, s)
	return session.stmts[s].Close()
}
