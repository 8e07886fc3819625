package wrapper

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/statement"
)

// A request is an Exec or a Query from database/sql, and then its result. A conn
// makes one at a time, so it uses the same for all.
type request struct {
	conn *conn
	// statement is the request for a Sender, whose functions are bound only once.
	statement statement.Statement
	discard   func()

	text  string
	stmt  *stmt // nil unless the caller prepared it
	query bool
	ahead bool                // it could be sent again, so it is worth waiting for its first row
	given []driver.NamedValue // a copy of the caller's arguments
	args  []driver.NamedValue // where they are converted, for the driver to keep

	result driver.Result
	rows   driver.Rows
	owned  driver.Stmt // prepared for this request alone
	cursor *cursor
}

func (r *request) init(c *conn) {
	r.conn, r.discard, r.statement = c, r.closeCursor, statement.Statement{Acquire: c.acquire, Send: r.send}
}

func (r *request) start(text string, args []driver.NamedValue, st *stmt, query bool) {
	r.text, r.stmt, r.query, r.args, r.given = text, st, query, args, append(r.given[:0], args...)
	if r.statement.SQL, r.statement.Discard = text, nil; query {
		r.statement.Discard = r.discard
	}
}

// finish lets go of what is the caller's.
func (r *request) finish() {
	clear(r.given)
	r.text, r.statement.SQL, r.stmt, r.args, r.result, r.rows, r.cursor = "", "", nil, nil, nil, nil, nil
}

// send is [statement.Statement.Send].
func (r *request) send(ctx context.Context) (sent bool, err error) {
	s := r.conn.session
	sent, err = r.call(ctx, s)
	if s.state.HadValuer = err != nil && slices.ContainsFunc(r.args, isValuer); err != nil || !r.query {
		r.closeOwned()
		return sent && !r.neverRan(err), r.failed(err)
	}
	r.cursor, r.owned = r.conn.openCursor(r.rows, r.owned), nil
	if r.ahead {
		if err = r.cursor.readAhead(ctx); err != nil {
			r.closeCursor()
		}
	}
	return true, r.failed(err)
}

// isValuer reports whether the driver has left arg unconverted, to call it later.
func isValuer(arg driver.NamedValue) bool { return implements[driver.Valuer](arg.Value) }

// neverRan reports whether err is driver.ErrBadConn from the one driver that keeps the
// promise of that error, which is that the statement had no effect.
func (r *request) neverRan(err error) bool {
	return err != nil && r.conn.connector.Sender.Dialect() == dialect.MySQL &&
		known.Is(err, driver.ErrBadConn) && dialect.MySQL.Read(r.text).IsPlain(dialect.MySQL)
}

// failed has a statement prepared anew if err, which it returns, says that its plan is stale.
func (r *request) failed(err error) error {
	if err != nil && r.conn.cursors == 0 && known.RecognizeSQL(err).Sign == known.Stale {
		r.conn.session.forget(r.text)
	}
	return err
}

// closeCursor closes rows that nobody is going to read.
func (r *request) closeCursor() {
	if r.cursor != nil {
		_ = r.cursor.Close() // the attempt has failed already
		r.cursor = nil
	}
}

func (r *request) closeOwned() {
	if r.owned != nil {
		_ = r.owned.Close() // as database/sql does
		r.owned = nil
	}
}

// call hands r to the driver, and prepares it first if it has to.
func (r *request) call(ctx context.Context, s *session) (sent bool, err error) {
	var args []driver.NamedValue
	if r.stmt == nil && r.hasDirectCall(s.conn) {
		if args, err = r.convert(s.conn, nil); err != nil {
			return false, err
		}
		if err = r.callDirectly(ctx, s.conn, args); err != driver.ErrSkip {
			return true, err
		}
	}
	var prepared driver.Stmt
	if r.stmt != nil {
		prepared, err = s.prepared(ctx, r.stmt)
	} else if prepared, err = prepare(ctx, s.conn, r.text); err == nil {
		r.owned = prepared
	}
	if err == nil {
		args, err = r.convert(s.conn, prepared)
	}
	if err != nil {
		return false, err
	}
	return true, r.callPrepared(ctx, prepared, args)
}

// convert converts the arguments. One that the driver takes for itself may change how
// the rows are to be read, as go-mssqldb's queue of messages does.
func (r *request) convert(conn driver.Conn, stmt driver.Stmt) ([]driver.NamedValue, error) {
	args, err := convert(r.args[:0], r.given, conn, stmt)
	r.ahead = r.ahead && len(args) == len(r.given)
	return args, err
}
