package retrypgx

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/sql/statement"
)

var errBatchInTx = retry.Permanent(errors.New("retrypgx: a batch cannot begin a transaction within another"))

// beginsTx reports whether [pgx.Batch.BeginTx] has been called, which is all that can
// set a batch apart from one with the same queries.
func beginsTx(queued *pgx.Batch) bool {
	return !reflect.DeepEqual(*queued, pgx.Batch{QueuedQueries: queued.QueuedQueries})
}

// beginBatch sends the BEGIN of a batch on its own, so that it can be retried and the
// rest is part of a transaction of db. An empty SELECT takes its place among the results.
func (db *DB) beginBatch(ctx context.Context, queued *pgx.Batch) pgx.BatchResults {
	begin := queued.QueuedQueries[0]
	t, err := db.begin(ctx, pgx.TxOptions{BeginQuery: begin.SQL}, func(ctx context.Context, conn *pgx.Conn) (pgx.Tx, error) {
		alone := *queued // with its options
		alone.QueuedQueries = []*pgx.QueuedQuery{{SQL: begin.SQL}}
		results := conn.SendBatch(ctx, &alone)
		return results.Tx(), results.Close()
	})
	if err != nil {
		return pgx.FailedBatchResults(queued, err)
	}
	rest := &pgx.Batch{QueuedQueries: slices.Clone(queued.QueuedQueries)}
	rest.QueuedQueries[0] = &pgx.QueuedQuery{SQL: "SELECT WHERE false", Fn: begin.Fn}
	return txBatch{t.SendBatch(ctx, rest), t}
}

type txBatch struct {
	pgx.BatchResults
	tx pgx.Tx
}

func (b txBatch) Tx() pgx.Tx { return b.tx }

func sendBatch(ctx context.Context, to target, queued *pgx.Batch) pgx.BatchResults {
	b := new(batch)
	st := statement.Statement{Harmless: queued.Len() == 0, Discard: b.discard}
	for i, q := range queued.QueuedQueries {
		if i == 0 {
			st.SQL = q.SQL
		} else {
			st.More = append(st.More, q.SQL)
		}
	}
	var err error
	b.reply, err = to.send(ctx, st, func(ctx context.Context, conn *pgx.Conn) error { return b.start(ctx, conn, queued) })
	if err != nil {
		return pgx.FailedBatchResults(queued, err)
	}
	return b
}

// A batch is the results of one, with the first read ahead.
type batch struct {
	pgx.BatchResults
	sent   pgx.Batch // a copy, since pgx ties a batch to its connection
	first  *rows     // nil once it has been handed out
	reply  statement.Reply
	closed bool
	err    error
}

func (b *batch) start(ctx context.Context, conn *pgx.Conn, queued *pgx.Batch) error {
	b.sent = pgx.Batch{}
	for _, q := range queued.QueuedQueries {
		b.sent.Queue(q.SQL, q.Arguments...).Fn = b.callback(q.Fn)
	}
	if b.BatchResults = conn.SendBatch(ctx, &b.sent); queued.Len() == 0 {
		return nil
	}
	b.first = &rows{batch: b}
	err := b.first.start(b.BatchResults.Query())
	if err != nil {
		b.discard()
	}
	return err
}

// callback has fn read through b, and keeps its error apart from the server's. That
// may be another query's, and then says nothing of what became of the batch.
func (b *batch) callback(fn func(pgx.BatchResults) error) func(pgx.BatchResults) error {
	if fn == nil {
		return nil
	}
	return func(pgx.BatchResults) error {
		if b.err = fn(b); b.err != nil {
			b.silence()
		}
		return nil
	}
}

// discard closes the results without calling back.
func (b *batch) discard() {
	b.silence()
	if b.first != nil {
		b.first.discard()
	}
	_ = b.BatchResults.Close() // the attempt has failed already
}

func (b *batch) silence() {
	for _, q := range b.sent.QueuedQueries {
		q.Fn = nil
	}
}

func (b *batch) Query() (pgx.Rows, error) {
	if first := b.first; first != nil {
		b.first = nil
		return first, nil
	}
	result, err := b.BatchResults.Query()
	if err = b.reply.Failed(err); err != nil {
		return failedRows(err), err
	}
	return &rows{Rows: result, batch: b}, nil
}

func (b *batch) QueryRow() pgx.Row {
	return firstRow(b.Query())
}

func (b *batch) Exec() (pgconn.CommandTag, error) {
	if b.first == nil {
		tag, err := b.BatchResults.Exec()
		return tag, b.reply.Failed(err)
	}
	rows, _ := b.Query()
	rows.Close()
	return rows.CommandTag(), rows.Err()
}

func (b *batch) Close() error {
	if b.closed {
		return b.err
	}
	b.closed = true
	defer b.reply.Close()
	if first := b.first; first != nil { // pgx takes it to have been read, and would not call back
		if fn := b.sent.QueuedQueries[0].Fn; fn != nil {
			_ = fn(b) // b.err has it
		}
		first.Close()
		b.first = nil
	}
	if err := b.reply.Failed(b.BatchResults.Close()); b.err == nil {
		b.err = err
	}
	return b.err
}
