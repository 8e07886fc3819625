package transaction

import (
	"context"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/statement"
)

// abandon ends t if err shows that it is better begun on another session, and then
// returns err for the retry loop.
func (t *Tx) abandon(ctx context.Context, st *statement.Statement, err error) error {
	d := t.sender.Learn(dialect.OfError(err))
	repeatable := t.empty && t.texts.KeepsTx(d) && !st.IsSpent()
	if !repeatable || ctx.Err() != nil || statement.IsMarked(err) {
		return nil
	}
	health := statement.Working
	switch fact := known.RecognizeSQL(err); {
	case fact.Sign == known.ReadOnly && t.retireIfDemoted(ctx, err):
		health = statement.Demoted
	case fact.Class == known.Transient:
		health = t.sender.Review(ctx, t.session, err)
	}
	if health == statement.Working {
		return nil
	}
	t.afterLoss = t.afterLoss || health == statement.Lost && t.wrote && t.sender.Safety(t.ctx) == adapter.Unsafe
	_ = t.abort(ctx) // its session is about to be closed
	return statement.Reviewed{Err: err, Health: health}
}

// restart begins t again and sends st, which was its first statement. Most drivers can
// BEGIN on a read-only server or a dead connection's pooler, so this is the first that
// is heard of either, and GORM makes each write such a transaction.
func (t *Tx) restart(ctx context.Context, st *statement.Statement, lost error) error {
	t.hold.Close()
	var own error // of st in the new transaction
	again := statement.Statement{
		Harmless: true, ReadOnlyTx: t.ReadOnly,
		Acquire: func(ctx context.Context) (statement.Session, error) {
			if first := lost; first != nil {
				lost = nil
				return nil, first
			}
			return t.acquire(ctx)
		},
		Send: func(attemptCtx context.Context) (bool, error) {
			if err := t.begin(attemptCtx, t.ctx); err != nil || t.refusal != nil {
				own = t.refusal
				return false, err
			}
			if _, own = st.Send(ctx); own == nil {
				return false, nil
			}
			return false, t.abandon(ctx, st, own)
		},
	}
	var err error
	if t.hold, err = t.sender.Send(ctx, again); err != nil {
		t.refusal = errGone
		return err
	}
	return own
}
