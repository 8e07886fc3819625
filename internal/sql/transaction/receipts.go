package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/receipt"
	"github.com/retry/retry/internal/sql/statement"
)

// sweepTimeout bounds what a sweep adds to the commit that it follows.
const sweepTimeout = time.Second

var (
	errNoReceipts  = statement.Refusal(errors.New("retrysql: a key needs a database that was opened with WithReceipts"))
	errAlreadyDone = retry.Permanent(receipt.ErrAlreadyDone)
)

// receipts are a transaction's part in the table of receipts.
type receipts struct {
	table *receipt.Table // nil if it has none
	key   *receipt.Key   // may be nil
	id    receipt.ID     // of its receipt, once there is one
}

func (t *Tx) takeKey() error {
	switch t.key = keyOf(t.ctx, t.ReadOnly); {
	case t.key == nil:
		return nil
	case t.sender.Receipts == nil:
		return errNoReceipts
	}
	return statement.Refusal(t.key.Err())
}

// keyOf returns the key of a transaction under ctx, or nil.
func keyOf(ctx context.Context, readOnly bool) *receipt.Key {
	if readOnly {
		return nil
	}
	return receipt.KeyOf(ctx)
}

// findTable comes before BEGIN, since it may have to ask which database this is.
func (t *Tx) findTable(ctx context.Context) error {
	if t.sender.Receipts == nil || t.ReadOnly {
		return nil
	}
	d, err := t.sender.Identify(ctx, statement.Questions(t.session))
	if err == nil {
		t.table, err = t.sender.Receipts.In(d)
	}
	return err
}

// claim takes t's key. If an earlier transaction has it, t ends with a refusal.
func (t *Tx) claim(ctx context.Context) error {
	if t.key == nil {
		return nil
	}
	t.id = t.table.NewID()
	claimed, err := t.table.Claim(ctx, t.session, t.key, t.id)
	if claimed && err == nil {
		t.wrote = true
		return nil
	}
	if err = cmp.Or(err, t.abort(ctx)); err != nil {
		return err
	}
	result, err := t.table.Result(ctx, t.session, t.key)
	if err == nil {
		t.refusal = errAlreadyDone
		t.link.repeat(result)
	}
	return err
}

func (t *Tx) writeReceipt(ctx context.Context) error {
	if t.table == nil || !t.wrote {
		return nil
	}
	if t.key == nil {
		t.id = t.table.NewID()
	}
	err := t.table.Write(ctx, t.session, t.id, t.link.resultToStore())
	if err != nil {
		t.failed(err)
		return err
	}
	t.sender.Wrote()
	return nil
}

// settle asks, on a new session, what became of a COMMIT that failed with lost. That
// session takes the place of t's own, so a full pool is no obstacle.
func (t *Tx) settle(ctx context.Context, lost error) (undone bool, _ error) {
	t.sender.Lose(t.session) // whatever state it is in, closing it ends the transaction
	t.hold.Close()
	if t.link != nil {
		ctx = t.link.call // the attempt's time may be what ran out
	}
	var committed bool
	var err error
	t.hold, err = t.sender.Send(adapter.Attempt{}.Hook(ctx), statement.Statement{
		Harmless: true, Acquire: t.acquire,
		Send: func(ctx context.Context) (_ bool, err error) {
			if committed, err = Settle(ctx, t.table, t.session, t.id); err == nil && !committed && t.unverified {
				var table string
				table, err = t.sender.TableWithoutTransactions(ctx, statement.Questions(t.session))
				t.leaked = t.leaked || table != ""
			}
			return false, err
		},
	})
	if err == nil && t.Pinned != nil {
		t.session.Retire(false) // its holder must not take it for the one that it had
	}
	switch lost = statement.Disarm(lost); {
	case err != nil:
		return false, &receipt.UnsettledError{Receipt: string(t.id), Err: lost, Cause: err}
	case committed:
		t.verified()
		return false, nil
	}
	return t.isWhole(), fmt.Errorf("retrysql: the transaction was not committed: %w", lost)
}

// Settle makes one attempt at [receipt.Table.Settle]. That waits for as long as the
// server takes the first session to be alive, so it is cut short for the limits to hold.
func Settle(ctx context.Context, table *receipt.Table, s receipt.Session, id receipt.ID) (committed bool, err error) {
	attempt, cancel := context.WithTimeout(ctx, statement.AskTimeout)
	defer cancel()
	if committed, err = table.Settle(attempt, s, id); err != nil && attempt.Err() != nil && ctx.Err() == nil {
		err = statement.ConnectionError(fmt.Sprintf("no answer within %v: %s", statement.AskTimeout, known.Text(err)))
	}
	return committed, err
}

// sweep deletes old receipts. Its failure is not the transaction's, so only the
// policy's observers hear of one.
func (t *Tx) sweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(adapter.Attempt{}.Hook(context.WithoutCancel(ctx)), sweepTimeout)
	defer cancel()
	if err := t.table.Sweep(ctx, t.session); err != nil && known.RecognizeSQL(err).Class != known.Conflict {
		t.sender.Review(ctx, t.session, err)
		failed := adapter.Outcome{Err: err, Class: retry.ClassPermanent}
		_ = retry.Run(context.WithoutCancel(ctx), adapter.Call{Safety: adapter.ReadOnly, Leaf: true},
			func(context.Context, adapter.Attempt) adapter.Outcome { return failed }, t.sender.Policy)
	}
}
