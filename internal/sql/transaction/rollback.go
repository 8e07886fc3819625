package transaction

import (
	"cmp"
	"context"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/record"
	"github.com/retry/retry/internal/sql/statement"
)

// failed takes note of a statement's error.
func (t *Tx) failed(err error) {
	d, fact := t.sender.Learn(dialect.OfError(err)), known.RecognizeSQL(err)
	if statement.AsksNotToWait(fact, t.texts, d) {
		t.link.refuseToWait()
	}
	if fact.Sign == known.RolledBack { // even if it comes from rows, when nothing can be asked
		t.refusal = err
	}
	// After an error PostgreSQL refuses all that follows, which says nothing new.
	if ordinary := fact.Sign == known.Rejected && fact.Class == known.Permanent; !ordinary && !statement.IsMarked(err) {
		t.failure = err
	}
}

// askAfter finds out whether the server has ended t over err: a deadlock does that,
// except on PostgreSQL, and on SQLite other errors can. Each further statement would
// then commit by itself.
func (t *Tx) askAfter(ctx context.Context, err error) {
	d, conflict := t.sender.Dialect(), known.RecognizeSQL(err).Class == known.Conflict
	if d == dialect.PostgreSQL || !conflict && d != dialect.SQLite {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, statement.AskTimeout)
	defer cancel()
	ask := statement.Questions(t.session)
	if d.Undid(ctx, ask) == dialect.No { // a deadlock warns here, and not at the ROLLBACK
		t.leaked = true
	}
	if d.InTx(ctx, ask) == dialect.No {
		if t.outside = true; conflict {
			t.refusal = err
		}
	}
}

// retireIfDemoted asks whether t's server is to blame for a refusal as read-only. On
// PostgreSQL t has failed, and is left so.
func (t *Tx) retireIfDemoted(ctx context.Context, refusal error) bool {
	if t.ReadOnly {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, statement.AskTimeout)
	defer cancel()
	if t.sender.Dialect() == dialect.PostgreSQL {
		_, _ = t.session.Exec(ctx, "ROLLBACK AND CHAIN") // which holds a pooler to this server
		defer dialect.Identify(ctx, statement.Questions(t.session))
	}
	demoted := t.sender.IsDemoted(ctx, t.session, refusal)
	if demoted {
		t.session.Retire(true)
	}
	return demoted
}

// Rollback rolls t back, and tells the calls around it if that may not undo it all.
func (t *Tx) Rollback(ctx context.Context) error {
	defer t.hold.Close()
	undone, err := t.rollback(ctx)
	t.endEarly(undone)
	return err
}

func (t *Tx) rollback(ctx context.Context) (undone bool, err error) {
	if !t.open {
		return t.isWhole(), nil
	}
	asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), statement.AskTimeout)
	defer cancel()
	ask, d := statement.Questions(t.session), t.sender.Dialect()
	matters := t.wrote && record.Of(t.ctx) != nil // somebody might run it again
	if matters {
		d, _ = t.sender.Identify(asking, ask)
	}
	if matters && t.refusal != nil && d.Undid(asking, ask) == dialect.No { // a deadlock that came from rows
		t.leaked = true
	}
	vouched := t.mark != "" && d.Undo(asking, ask, t.mark, t.failure) == dialect.Yes
	readOnly := known.RecognizeSQL(t.failure).Sign == known.ReadOnly
	if readOnly && t.retireIfDemoted(asking, t.failure) {
		t.link.demote()
	}
	if err = t.abort(ctx); matters && err == nil {
		t.verify(asking)
	}
	if cause := cmp.Or(err, t.failure); cause != nil && (!readOnly || err != nil) {
		t.sender.Review(ctx, t.session, cause)
	}
	return t.isWhole() || vouched && !t.leaked, err
}

// verify asks whether the rollback that t's session has just made undid all of it.
func (t *Tx) verify(ctx context.Context) {
	answer := t.sender.Dialect().Undid(ctx, statement.Questions(t.session))
	if t.leaked = t.leaked || answer == dialect.No; answer != dialect.Unanswered {
		t.verified()
	}
}

func (t *Tx) verified() {
	t.unverified = false
	t.undo.Verified()
}

// isWhole reports whether t is sure to take effect whole or not at all.
func (t *Tx) isWhole() bool { return !t.leaked && t.texts.KeepsTx(t.sender.Dialect()) }

// endEarly tells the calls around t, which was not committed, what it has left behind.
func (t *Tx) endEarly(undone bool) {
	if undone {
		t.early.End(adapter.None)
		return
	}
	_ = t.expose() // if it is refused, the run that t belongs to is over
	t.early.End(adapter.Perhaps)
}
