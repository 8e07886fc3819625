package retrypgx

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/sql/statement"
	"github.com/retry/retry/retrysql"
)

var errNilPool = retry.Permanent(errors.New("retrypgx: pool is nil"))

// A DB has the statement and transaction methods of a pool. It is safe for concurrent
// use. A call holds no connection while it waits.
type DB struct {
	pool   *pgxpool.Pool
	sender *statement.Sender
	resets atomic.Uint32 // of the pool, after demotions
}

// New returns a DB on pool, which stays the caller's to close. p and opts are those
// of [retrysql.NewConnector]. If pool is nil or an option is invalid, every call
// returns an error that says so.
func New(pool *pgxpool.Pool, p *retry.Policy, opts ...retrysql.Option) *DB {
	sender := statement.NewSender(p, opts)
	if sender.Learn(dialect.PostgreSQL); pool == nil {
		sender.Err = errNilPool
	}
	return &DB{pool: pool, sender: sender}
}

// Policy returns the policy of db, which is the one that was made for it if it was
// given none. Its [retry.Policy.Budget] shows an outage and the calls that are held.
func (db *DB) Policy() *retry.Policy { return db.sender.Policy }

// Close ends the calls that wait, and refuses new ones. It leaves the pool open.
func (db *DB) Close() { db.sender.Close() }

// Exec is [pgxpool.Pool.Exec].
func (db *DB) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return exec(ctx, db, sql, args)
}

// Query is [pgxpool.Pool.Query]. It waits for the first row, and retries nothing
// after that.
func (db *DB) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return query(ctx, db, sql, args)
}

// QueryRow is [pgxpool.Pool.QueryRow].
func (db *DB) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return firstRow(query(ctx, db, sql, args))
}

// CopyFrom is [pgxpool.Pool.CopyFrom]. It is not sent again once src has been read.
func (db *DB) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, src pgx.CopyFromSource) (int64, error) {
	return copyFrom(ctx, db, table, columns, src)
}

// SendBatch is [pgxpool.Pool.SendBatch]. It waits for the first row of the first
// query, and retries nothing after that. A batch is safe to repeat if all its queries
// are. One that begins a transaction gets [DB.BeginTx] first, which costs a round trip.
func (db *DB) SendBatch(ctx context.Context, queued *pgx.Batch) pgx.BatchResults {
	if beginsTx(queued) {
		return db.beginBatch(ctx, queued)
	}
	return sendBatch(ctx, db, queued)
}

// A target is where statements go: a pool, or a transaction.
type target interface {
	// send completes st with a connection, and run on it.
	send(ctx context.Context, st statement.Statement, run func(context.Context, *pgx.Conn) error) (statement.Reply, error)
}

func (db *DB) send(ctx context.Context, st statement.Statement, run func(context.Context, *pgx.Conn) error) (statement.Reply, error) {
	s := &session{db: db}
	st.Acquire, st.Send = s.Acquire, s.sender(run)
	return db.sender.Send(ctx, st)
}

// sender returns run as a [statement.Statement.Send].
func (s *session) sender(run func(context.Context, *pgx.Conn) error) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) {
		err := run(ctx, s.conn.Conn())
		return err == nil || !neverRan(err), err
	}
}

// neverRan reports whether err arose before the server was asked to execute anything.
func neverRan(err error) bool {
	return errors.As(err, new(*pgconn.PrepareError)) || errors.As(err, new(pgx.ErrPreprocessingBatch)) || pgconn.SafeToRetry(err)
}

func exec(ctx context.Context, to target, sql string, args []any) (tag pgconn.CommandTag, err error) {
	reply, err := to.send(ctx, statement.Statement{SQL: sql}, func(ctx context.Context, conn *pgx.Conn) (err error) {
		tag, err = conn.Exec(ctx, sql, args...)
		return err
	})
	reply.Close()
	return tag, err
}

func query(ctx context.Context, to target, sql string, args []any) (pgx.Rows, error) {
	r := new(rows)
	reply, err := to.send(ctx, statement.Statement{SQL: sql, Discard: r.discard}, func(ctx context.Context, conn *pgx.Conn) error {
		return r.start(conn.Query(ctx, sql, args...))
	})
	if err != nil {
		return failedRows(err), err
	}
	r.reply = reply
	return r, nil
}

func copyFrom(ctx context.Context, to target, table pgx.Identifier, columns []string, src pgx.CopyFromSource) (n int64, err error) {
	source := &watchedSource{CopyFromSource: src}
	st := statement.Statement{SQL: "COPY " + table.Sanitize() + " FROM STDIN", Spent: func() bool { return source.read }}
	reply, err := to.send(ctx, st, func(ctx context.Context, conn *pgx.Conn) (err error) {
		n, err = conn.CopyFrom(ctx, table, columns, source)
		return err
	})
	reply.Close()
	return n, err
}

type watchedSource struct {
	pgx.CopyFromSource
	read bool
}

func (s *watchedSource) Next() bool {
	s.read = true
	return s.CopyFromSource.Next()
}
