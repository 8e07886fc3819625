//go:build unix

package differential

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/dialect"
)

// A machine runs steps on a pool of one connection, each in the innermost scope
// that is open. A step that makes no sense there does nothing, so any list of steps
// is a program.
type machine struct {
	ctx    context.Context
	db     *sql.DB
	conn   *sql.Conn
	tx     *sql.Tx
	cancel context.CancelFunc // of tx

	// Once a context has ended under a statement, the driver may have lost its session.
	// The connector then says more of a failure than the driver, so only the fact is noted.
	interrupted bool
	failed      bool // something has

	prepared map[string]*sql.Stmt // on db
	log      []string
}

type scope interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// A session is a [*sql.DB] or a [*sql.Conn].
type session interface {
	scope
	BeginTx(context.Context, *sql.TxOptions) (*sql.Tx, error)
	PingContext(context.Context) error
}

func (m *machine) session() session {
	if m.conn != nil {
		return m.conn
	}
	return m.db
}

func (m *machine) scope() scope {
	if m.tx != nil {
		return m.tx
	}
	return m.session()
}

func (m *machine) note(format string, args ...any) {
	m.log = append(m.log, fmt.Sprintf(format, args...))
}

// anyType is noted for an error that says more than the driver's, whose text it keeps:
// that a script may have left something behind, or whether a failed COMMIT has.
const anyType = "of any type"

// check notes how an operation ended, and reports whether it succeeded.
func (m *machine) check(operation string, err error) bool {
	if m.failed = m.failed || err != nil; m.interrupted && err != nil {
		m.note("%s: failed", operation)
		return false
	}
	m.note("%s: %s", operation, describe(err))
	switch {
	case errors.Is(err, retry.ErrOutcomeUnknown), err != nil && operation == "End":
		m.note(anyType)
	case dialect.OfDriver(err) != dialect.Unknown, slices.Contains(sentinels, err):
		m.note("of type %T", err)
	case err != nil:
		m.note("of no type that a program can assert")
	}
	return err == nil
}

func (m *machine) pin() {
	if m.conn == nil && m.tx == nil {
		var err error
		m.conn, err = m.db.Conn(m.ctx)
		m.check("Conn", err)
	}
}

func (m *machine) unpin() {
	if m.end((*sql.Tx).Rollback); m.conn != nil {
		m.check("Conn.Close", m.conn.Close())
		m.conn = nil
	}
}

func (m *machine) ping() {
	// lib/pq answers a ping on a Conn that it has given up, and refuses all else.
	if m.tx == nil && (m.conn == nil || !m.failed) {
		m.check("Ping", m.session().PingContext(m.ctx))
	}
}

func (m *machine) begin(opts *sql.TxOptions) {
	if m.tx != nil {
		return
	}
	ctx, cancel := context.WithCancel(m.ctx)
	tx, err := m.session().BeginTx(ctx, opts)
	if m.tx, m.cancel = tx, cancel; !m.check("Begin", err) {
		cancel()
	}
}

func (m *machine) end(how func(*sql.Tx) error) {
	if m.tx != nil {
		m.check("End", how(m.tx))
		m.cancel()
		m.tx = nil
	}
}

// abandon cancels the transaction, and waits for database/sql to roll it back.
func (m *machine) abandon() {
	if m.tx == nil || m.conn != nil {
		return
	}
	for m.cancel(); m.db.Stats().InUse > 0; {
		time.Sleep(time.Millisecond)
	}
	m.end((*sql.Tx).Commit)
}

// A sender sends one text, prepared or not.
type sender interface {
	ExecContext(context.Context, ...any) (sql.Result, error)
	QueryContext(context.Context, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, ...any) *sql.Row
}

type unprepared struct {
	scope scope
	text  string
}

func (u unprepared) ExecContext(ctx context.Context, args ...any) (sql.Result, error) {
	return u.scope.ExecContext(ctx, u.text, args...)
}

func (u unprepared) QueryContext(ctx context.Context, args ...any) (*sql.Rows, error) {
	return u.scope.QueryContext(ctx, u.text, args...)
}

func (u unprepared) QueryRowContext(ctx context.Context, args ...any) *sql.Row {
	return u.scope.QueryRowContext(ctx, u.text, args...)
}

func (m *machine) direct(text string, use func(sender)) { use(unprepared{m.scope(), text}) }

// prepareHere prepares text in the present scope, and uses it twice.
func (m *machine) prepareHere(text string, use func(sender)) {
	if stmt, err := m.scope().PrepareContext(m.ctx, text); m.check("Prepare", err) {
		use(stmt)
		use(stmt)
		if err := stmt.Close(); !m.interrupted { // or it went with its session
			m.check("Stmt.Close", err)
		}
	}
}

// prepareOnce prepares text on the pool, for the rest of the program.
func (m *machine) prepareOnce(text string, use func(sender)) {
	switch stmt := m.prepared[text]; {
	case stmt != nil && m.tx != nil:
		use(m.tx.StmtContext(m.ctx, stmt))
	case m.tx != nil || m.conn != nil:
		m.direct(text, use)
	case stmt != nil:
		use(stmt)
	default:
		if stmt, err := m.db.PrepareContext(m.ctx, text); m.check("Prepare", err) {
			m.prepared[text] = stmt
			use(stmt)
		}
	}
}

func (m *machine) exec(ctx context.Context, s sender, args []any) {
	if result, err := s.ExecContext(ctx, args...); m.check("Exec", err) {
		n, err := result.RowsAffected()
		m.note("%d rows: %s", n, describe(err))
		id, err := result.LastInsertId()
		m.note("id %d: %s", id, describe(err))
	}
}

func (m *machine) queryRow(ctx context.Context, s sender, args []any) {
	var value any
	row := s.QueryRowContext(ctx, args...)
	m.check("Row.Err", row.Err())
	m.check("Row.Scan", row.Scan(&value))
	m.note("%#v", value)
}

// A method is a way to send a statement and take its result.
type method func(*machine, context.Context, sender, []any)

// query returns a way to send a query, of which read takes what it likes.
func query(read func(*machine, *sql.Rows)) method {
	return func(m *machine, ctx context.Context, s sender, args []any) {
		if rows, err := s.QueryContext(ctx, args...); m.check("Query", err) {
			read(m, rows)
			m.check("Rows.Err", rows.Err())
			m.check("Rows.Close", rows.Close())
		}
	}
}

func (m *machine) readRow(rows *sql.Rows) bool {
	if !rows.Next() {
		return false
	}
	columns, err := rows.Columns()
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	scanErr := rows.Scan(targets...)
	m.note("%v %s %s %s", columns, spell(values), describe(err), describe(scanErr))
	return true
}

func (m *machine) readAll(rows *sql.Rows) {
	for m.readRow(rows) || rows.NextResultSet() {
	}
}

// readLater passes over the first result set.
func (m *machine) readLater(rows *sql.Rows) {
	if rows.NextResultSet() {
		m.readAll(rows)
	}
}

func (m *machine) readTypes(rows *sql.Rows) {
	types, err := rows.ColumnTypes()
	m.check("ColumnTypes", err)
	for _, c := range types {
		m.note("%s %s %v %s %s %s", c.Name(), c.DatabaseTypeName(), c.ScanType(),
			fmt.Sprint(c.Length()), fmt.Sprint(c.Nullable()), fmt.Sprint(c.DecimalSize()))
	}
	m.readAll(rows)
}

// readAfterAWrite changes the table while its rows are open, as SQLite allows.
func (m *machine) readAfterAWrite(rows *sql.Rows) {
	if m.tx != nil || m.conn != nil {
		m.exec(m.ctx, unprepared{m.scope(), "UPDATE t SET n = n + 100"}, nil)
	}
	m.readAll(rows)
}
