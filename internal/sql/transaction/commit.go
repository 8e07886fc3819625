package transaction

import (
	"cmp"
	"context"
	"database/sql/driver"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/receipt"
	"github.com/retry/retry/internal/sql/statement"
)

// Commit commits t. With receipts, it settles a COMMIT that gets no answer.
func (t *Tx) Commit(ctx context.Context) error {
	defer func() { t.hold.Close() }()
	call := adapter.Call{Verb: "COMMIT", Safety: t.safety()}
	write, err := call.Begin(t.ctx)
	if err = cmp.Or(t.refusal, err); err == nil {
		err = t.writeReceipt(ctx)
	}
	var undone bool
	if err != nil {
		undone, _ = t.rollback(ctx) // err says more
	} else {
		undone, err = t.commit(ctx)
	}
	if err == nil {
		write.End(adapter.Applied)
		t.early.End(adapter.Applied)
		return nil
	}

	defer write.End(adapter.None) // what follows tells them
	t.endEarly(undone || t.isWhole())
	switch {
	case !undone:
		return statement.OutcomeUnknown(context.WithoutCancel(t.ctx), call, err)
	case isRefusal(err), err == errAlreadyDone:
		return err
	case t.unverified && t.sender.MayKeepWrites():
		return statement.Disarm(err)
	}
	return statement.Proven(statement.Disarm(err))
}

// safety says who may run t again once it may have been committed.
func (t *Tx) safety() adapter.Safety {
	switch {
	case t.ReadOnly, !t.wrote:
		return adapter.ReadOnly
	case t.key != nil:
		return t.sender.Policy.Terms(adapter.Idempotent).Safety
	}
	return t.sender.Safety(t.ctx)
}

// commit sends COMMIT. With an error, undone says that there is proof of no effect.
func (t *Tx) commit(ctx context.Context) (undone bool, err error) {
	t.open = false
	dead := t.failure != nil && known.Is(t.session.Ping(ctx), driver.ErrBadConn) && ctx.Err() == nil // so that it cannot be sent
	if err = t.conn.Commit(ctx); err == nil {
		if t.verified(); t.wrote && t.sender.HasWritten() {
			t.link.prove()
		}
		if t.link != nil && t.exposed { // so that the next like it can be marked
			_, _ = t.sender.Identify(ctx, statement.Questions(t.session))
		}
		if t.id != "" && receipt.SweepIsDue() {
			t.sweep(ctx)
		}
		return false, nil
	}
	t.sender.Learn(dialect.OfError(err))
	switch {
	case isRefusal(err), dead:
		if t.unverified && !dead {
			t.verify(ctx)
		}
		if t.sender.Review(ctx, t.session, err) == statement.Demoted {
			t.link.demote()
		}
		return t.isWhole(), err
	case t.id != "" && !wasEnded(err): // otherwise the receipt was no part of it
		return t.settle(ctx, err)
	}
	t.sender.Review(ctx, t.session, err)
	return false, err
}

// isRefusal reports whether err proves that COMMIT did nothing. Only the database's own
// word does: lib/pq reports a lost reply as driver.ErrBadConn, and some versions of pgx
// as safe to retry.
func isRefusal(err error) bool {
	return known.RecognizeSQL(err).Sign.IsRejection() && !wasEnded(err)
}
