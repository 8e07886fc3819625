package wrapper

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/receipt"
	"github.com/retry/retry/internal/sql/statement"
)

const abandonTimeout = time.Second

var errRowsOpen = errors.New("retrysql: the connection has rows open")

// A session is one connection of the driver. A conn has one at a time.
type session struct {
	conn      driver.Conn
	connector *Connector
	holder    *conn // nil for that of [On]
	stmts     map[*stmt]driver.Stmt
	state     statement.State

	demotions  uint32    // the connector's count when it was opened
	checksIdle bool      // its driver finds out whether an idle connection has died
	lastUsed   time.Time // if not

	lost, closed bool
}

// checksIdle knows that go-sql-driver/mysql and pgx do so in ResetSession, and that
// SQLite has no connection to lose.
func checksIdle(conn driver.Conn, d dialect.Dialect) bool {
	if d == dialect.PostgreSQL {
		return strings.Contains(reflect.Indirect(reflect.ValueOf(conn)).Type().PkgPath(), "/pgx")
	}
	return d == dialect.MySQL || d == dialect.SQLite
}

// On returns the session of a connection that [sql.Conn.Raw] shows.
func On(conn driver.Conn) receipt.Session { return &session{conn: conn} }

func (s *session) State() *statement.State { return &s.state }

// reading reports whether rows are open, which anything more that is sent could break.
func (s *session) reading() bool { return s.holder != nil && s.holder.cursors > 0 }

func (s *session) Ping(ctx context.Context) error {
	switch {
	case s.reading():
		return nil
	case s.dead(ctx):
		return driver.ErrBadConn
	case ctx.Err() != nil:
		return ctx.Err()
	}
	err := ping(ctx, s.conn)
	s.state.Unchecked = err != nil
	return err
}

func (s *session) Exec(ctx context.Context, text string, args ...any) (int64, error) {
	r, err := s.call(ctx, text, false, args)
	if r.closeOwned(); err != nil || len(args) == 0 {
		return 0, err
	}
	return r.result.RowsAffected()
}

func (s *session) Query(ctx context.Context, text string, args ...any) ([][]string, error) {
	r, err := s.call(ctx, text, true, args)
	defer r.closeOwned()
	if err != nil {
		return nil, err
	}
	return dialect.ReadAll(r.rows)
}

// call sends a statement of the library's own.
func (s *session) call(ctx context.Context, text string, query bool, args []any) (*request, error) {
	r := &request{text: text, query: query, given: make([]driver.NamedValue, len(args))}
	for i, arg := range args {
		r.given[i].Value = arg
	}
	switch {
	case s.lost, s.closed:
		return r, driver.ErrBadConn
	case s.reading():
		return r, errRowsOpen
	case ctx.Err() != nil: // lib/pq would close the connection for that
		return r, ctx.Err()
	}
	_, err := r.call(ctx, s)
	return r, err
}

func (s *session) Retire(demoted bool) {
	if s.lost = s.lost || !demoted; demoted {
		s.connector.demotions.CompareAndSwap(s.demotions, s.demotions+1)
	}
}

func (s *session) Release() {
	if !s.checksIdle {
		s.lastUsed = time.Now()
	}
}

// dead reports whether the driver has given the connection up. That it is not valid
// may only mean that it is unfit for the pool, as modernc's is after a cancellation.
func (s *session) dead(ctx context.Context) bool {
	if s == nil || s.valid() {
		return s == nil
	}
	_, err := s.Query(ctx, "SELECT 1")
	return known.Is(err, driver.ErrBadConn)
}

// valid reports whether the connection is fit for the pool, as far as anyone knows.
func (s *session) valid() bool {
	if s == nil || s.closed || s.lost {
		return false
	}
	v, ok := s.conn.(driver.Validator)
	return !ok || v.IsValid()
}

// reusable reports whether s may serve a new holder.
func (s *session) reusable() bool { return s.valid() && !s.demoted() }

// demoted reports whether s, or another session since s was opened, has met a demoted
// primary.
func (s *session) demoted() bool { return s.demotions != s.connector.demotions.Load() }

func (s *session) close() error {
	if s == nil || s.closed {
		return nil
	}
	for _, prepared := range s.stmts {
		_ = prepared.Close() // the end of the session frees it anyway
	}
	if s.demoted() && s.valid() {
		Abandon(s.conn, s.connector.Sender.Dialect())
	}
	s.stmts, s.closed = nil, true
	return s.conn.Close()
}

// Abandon readies a connection to a demoted primary for closing. PgBouncer would keep
// its own connection to that server, and so would a pgx pool under database/sql, unless
// the client leaves in the middle of a transaction.
func Abandon(conn driver.Conn, d dialect.Dialect) {
	if d == dialect.PostgreSQL {
		ctx, cancel := context.WithTimeout(context.Background(), abandonTimeout)
		defer cancel()
		_, _ = On(conn).Exec(ctx, "BEGIN") // it is closed either way
	}
}

// prepared returns st as it is prepared on s.
func (s *session) prepared(ctx context.Context, st *stmt) (driver.Stmt, error) {
	if prepared, ok := s.stmts[st]; ok {
		return prepared, nil
	}
	prepared, err := prepare(ctx, s.conn, st.text)
	if err != nil {
		return nil, err
	}
	if s.stmts == nil {
		s.stmts = map[*stmt]driver.Stmt{}
	}
	s.stmts[st] = prepared
	return prepared, nil
}

// forget closes what is prepared with text. A driver may share one plan among them all.
func (s *session) forget(text string) {
	for st, prepared := range s.stmts {
		if st.text == text {
			_ = prepared.Close() // it is of no use either way
			delete(s.stmts, st)
		}
	}
}
