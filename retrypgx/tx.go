package retrypgx

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/retry/retry/internal/sql/statement"
	"github.com/retry/retry/internal/sql/transaction"
)

// Begin is [DB.BeginTx] with the server's defaults.
func (db *DB) Begin(ctx context.Context) (pgx.Tx, error) { return db.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is [pgxpool.Pool.BeginTx], by the rules of a transaction under
// [retrysql.NewConnector]. To have a whole transaction run again, give db to
// [retrysql.InNativeTx].
func (db *DB) BeginTx(ctx context.Context, opts pgx.TxOptions) (pgx.Tx, error) {
	return db.begin(ctx, opts, func(ctx context.Context, conn *pgx.Conn) (pgx.Tx, error) { return conn.BeginTx(ctx, opts) })
}

func (db *DB) begin(ctx context.Context, opts pgx.TxOptions, begin func(context.Context, *pgx.Conn) (pgx.Tx, error)) (pgx.Tx, error) {
	base := &baseTx{session: session{db: db}, begin: begin}
	rules, err := transaction.Begin(ctx, db.sender, base, transaction.Options{ReadOnly: transaction.IsReadOnly(opts)})
	if err != nil {
		return nil, err
	}
	return &tx{shared: &shared{ctx: ctx, base: base, rules: rules}}, nil
}

// A baseTx is pgx's own transaction, as a [transaction.Conn].
type baseTx struct {
	session
	begin func(context.Context, *pgx.Conn) (pgx.Tx, error)
	tx    pgx.Tx
}

func (b *baseTx) Commit(ctx context.Context) error   { return b.tx.Commit(ctx) }
func (b *baseTx) Rollback(ctx context.Context) error { return b.tx.Rollback(ctx) }

func (b *baseTx) Begin(ctx context.Context) error {
	tx, err := b.begin(ctx, b.conn.Conn())
	if err == nil {
		b.tx = tx
	}
	return err
}

// shared is what a transaction and its savepoints have in common.
type shared struct {
	ctx   context.Context // of BEGIN
	base  *baseTx
	rules *transaction.Tx
	ended bool
}

// A tx is a transaction, or a savepoint within one.
type tx struct {
	*shared
	savepoint pgx.Tx // nil for the transaction itself
	released  bool
}

func (t *tx) closed() bool { return t.ended || t.released }

func (t *tx) send(ctx context.Context, st statement.Statement, run func(context.Context, *pgx.Conn) error) (statement.Reply, error) {
	if t.closed() {
		return statement.Reply{}, pgx.ErrTxClosed
	}
	st.Send = t.base.sender(run)
	return t.rules.Send(ctx, st)
}

func (t *tx) Commit(ctx context.Context) error {
	return t.end(ctx, t.rules.Commit, pgx.Tx.Commit)
}

func (t *tx) Rollback(ctx context.Context) error {
	return t.end(ctx, t.rules.Rollback, pgx.Tx.Rollback)
}

func (t *tx) end(ctx context.Context, whole func(context.Context) error, part func(pgx.Tx, context.Context) error) error {
	switch {
	case t.closed():
		return pgx.ErrTxClosed
	case t.savepoint != nil:
		t.released = true
		return part(t.savepoint, ctx)
	}
	t.ended = true
	return whole(ctx)
}

func (t *tx) Begin(ctx context.Context) (pgx.Tx, error) {
	inner := &tx{shared: t.shared}
	_, err := t.send(ctx, statement.Statement{SQL: "SAVEPOINT sp"}, func(ctx context.Context, _ *pgx.Conn) (err error) {
		inner.savepoint, err = t.base.tx.Begin(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return inner, nil
}

func (t *tx) Prepare(ctx context.Context, name, sql string) (description *pgconn.StatementDescription, err error) {
	_, err = t.send(ctx, statement.Statement{SQL: sql}, func(ctx context.Context, conn *pgx.Conn) (err error) {
		description, err = conn.Prepare(ctx, name, sql)
		return err
	})
	return description, err
}

func (t *tx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return exec(ctx, t, sql, args)
}

func (t *tx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return query(ctx, t, sql, args)
}

func (t *tx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return firstRow(query(ctx, t, sql, args))
}

func (t *tx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, src pgx.CopyFromSource) (int64, error) {
	return copyFrom(ctx, t, table, columns, src)
}

func (t *tx) SendBatch(ctx context.Context, queued *pgx.Batch) pgx.BatchResults {
	if beginsTx(queued) {
		return pgx.FailedBatchResults(queued, errBatchInTx)
	}
	return sendBatch(ctx, t, queued)
}

func (t *tx) LargeObjects() pgx.LargeObjects {
	t.assume("SELECT lowrite(0, '')")
	return t.base.tx.LargeObjects()
}

func (t *tx) Conn() *pgx.Conn {
	t.assume("COMMIT") // or anything else
	return t.base.tx.Conn()
}

func (t *tx) assume(sql string) {
	if !t.ended {
		t.rules.Assume(t.ctx, sql)
	}
}
