package wrapper

import (
	"context"
	"database/sql/driver"

	"github.com/retry/retry/internal/sql/statement"
	"github.com/retry/retry/internal/sql/transaction"
)

// A tx is a transaction as database/sql sees it.
type tx struct {
	conn  *conn
	ctx   context.Context // the caller's, for all its length
	rules *transaction.Tx
}

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	defer c.use()
	pinned, err := c.pinned(ctx)
	if err != nil {
		return nil, err
	}
	rules, err := transaction.Begin(ctx, c.connector.Sender, &baseTx{conn: c, opts: opts},
		transaction.Options{ReadOnly: opts.ReadOnly, Pinned: pinned})
	if err != nil {
		return nil, err
	}
	c.tx = &tx{c, ctx, rules}
	return c.tx, nil
}

func (t *tx) Commit() error {
	t.conn.tx = nil
	return t.rules.Commit(t.ctx)
}

func (t *tx) Rollback() error {
	t.conn.tx = nil
	err := t.rules.Rollback(t.ctx)
	// After a cancellation, database/sql would keep only a connection that can vouch for itself.
	if s := t.conn.session; s != nil && t.ctx.Err() != nil {
		s.lost = s.lost || !implements[driver.SessionResetter](s.conn) || !implements[driver.Validator](s.conn)
	}
	return err
}

// A baseTx is the driver's own transaction, as a [transaction.Conn].
type baseTx struct {
	conn *conn
	opts driver.TxOptions
	tx   driver.Tx
}

func (b *baseTx) Acquire(ctx context.Context) (statement.Session, error) { return b.conn.acquire(ctx) }
func (b *baseTx) Commit(context.Context) error                           { return b.tx.Commit() }
func (b *baseTx) Rollback(context.Context) error                         { return b.tx.Rollback() }

func (b *baseTx) Begin(ctx context.Context) (err error) {
	b.tx, err = begin(ctx, b.conn.session.conn, b.opts)
	return err
}
