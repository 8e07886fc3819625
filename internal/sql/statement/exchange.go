package statement

import (
	"context"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
)

const statementName = "an SQL statement"

// An exchange is the attempts at one statement.
type exchange struct {
	Statement
	sender  *Sender
	ctx     context.Context // the caller's
	text    dialect.Text
	safety  adapter.Safety
	resends bool // after a lost reply

	demotion Demotion
	kept     bool  // a session was kept after an error that another might not have had
	ordinary error // the latest error, if it is no fault of the server or the network
	reply    Reply
}

// A Reviewed is an error of Acquire or Send after which [Sender.Review] has been
// called, or its like, and that left nothing behind.
type Reviewed struct {
	Err    error
	Health Health
}

func (r Reviewed) Error() string { return known.Text(r.Err) }

func (x *exchange) attempt(_ context.Context, a adapter.Attempt) adapter.Outcome {
	ctx, reply := x.ctx, Reply{ctx: x.ctx, sender: x.sender}
	if a.Timeout > 0 { // otherwise drivers would watch a context for nothing
		ctx, reply.timer = a.Start(ctx)
		reply.timed = true
	}
	defer func() { reply.Close() }() // unless it is handed on

	var sent bool
	var err error
	x.ordinary = nil
	if reply.session, err = x.acquire(ctx); err == nil {
		state := reply.session.State()
		state.Note(x.text, x.sender.Dialect())
		defer func() { state.sent = state.sent.And(x.text) }() // a failure is judged by what came before
		sent, err = x.Send(ctx)
	}
	if late := reply.stopTimer(); late != nil {
		switch {
		case err == nil && x.Discard != nil:
			x.Discard()
			err = late
		case err != nil && !known.RecognizeSQL(err).Sign.IsRejection():
			err = late
		} // any other reply beat the cancellation, and stands
	}
	if err != nil {
		o := x.failed(ctx, reply.session, sent, err)
		o.Final = o.Final || x.Pinned != nil || x.IsSpent()
		return o
	}
	reply.session.State().Unchecked = false
	x.reply, reply = reply, Reply{}
	return adapter.Outcome{Effect: x.succeeded()}
}

// acquire gets a session. A write that is sent down a connection that died while idle
// looks the same as one whose reply was lost, so a suspect is pinged first.
func (x *exchange) acquire(ctx context.Context) (Session, error) {
	if x.Pinned != nil {
		return x.Pinned, nil
	}
	for last := false; x.sender.closed.Err() == nil; last = true {
		s, err := x.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		if x.resends || !x.sender.suspects(s) {
			return s, nil
		}
		if err = s.Ping(ctx); err == nil {
			return s, nil
		}
		x.sender.Lose(s)
		s.Release()
		if last || ctx.Err() != nil {
			return nil, err
		}
	}
	return nil, errClosed
}

// succeeded returns the effect of a statement that has been answered.
func (x *exchange) succeeded() adapter.Effect {
	if x.safety == adapter.ReadOnly {
		return adapter.None
	}
	x.sender.Accepted(x.text)
	switch {
	case x.Discard != nil && x.reply.takeOverWrite(x.safety, x.text):
		return adapter.None
	case x.text.Changes(x.sender.Dialect()):
		return adapter.Applied
	}
	return adapter.Perhaps // a write to the calls around, but no proof to the policy
}

// failed judges an error. s is nil if there was no session to be had.
func (x *exchange) failed(ctx context.Context, s Session, sent bool, err error) adapter.Outcome {
	review, reviewed := err.(Reviewed)
	if reviewed {
		err = review.Err
	}
	fact := known.RecognizeSQL(err)
	o := adapter.Outcome{Err: Disarm(err), Effect: adapter.None, Default: fact.Class, Wait: fact.Wait}
	if s == nil && !reviewed {
		o.Default = retry.ClassUnknown // the policy knows whether the name has ever resolved
		return o
	}
	if !sent && IsMarked(err) { // an argument's own error
		return o
	}

	d := x.sender.Learn(dialect.OfError(err))
	refused := fact.Sign.IsRejection()
	undone := !sent || refused && x.wasUndone(ctx, s, d, fact) // first, since any other question clears the warnings
	health := review.Health
	if !reviewed && (fact.Sign != known.ReadOnly || !x.ReadOnlyTx) {
		health = x.sender.Review(ctx, s, err)
	}

	switch {
	case health == Demoted:
		x.demotion.Judge(&o, x.sender.HasWritten())
	case health == Lost, ctx.Err() != nil, fact.Interrupted:
	case AsksNotToWait(fact, x.text, d), fact.Class == known.Unknown, fact.Class == known.Permanent,
		fact.Sign == known.Broken && (s.State().Unwrapped || s.State().HadValuer): // not the session's EOF, since that works
		o.Default, x.ordinary = retry.ClassPermanent, err
		undone = undone || x.isDriversOwn(s, d, err)
	case fact.Sign == known.Broken && !x.resends:
		x.ordinary = err
	case fact.Sign == known.Stale, fact.Sign == known.Broken:
		if x.kept { // the driver has not forgotten the plan, or its ping says nothing
			s.Retire(false)
		}
		x.kept = true
	}
	if !undone {
		o.Effect, o.Final = adapter.Perhaps, !x.resends
	}
	switch {
	case x.ordinary != nil, reviewed, x.Pinned != nil:
	case x.Harmless: // lib/pq gives up a session on which BEGIN finds a transaction
		o.Final = o.Final || fact.Class == known.Unknown && s.State().MayBeInTx(d)
	default:
		o.Final = o.Final || x.wasInTx(ctx, s, d, health, fact)
	}
	return o
}

// wasUndone reports whether the server's refusal left nothing of the statement behind.
func (x *exchange) wasUndone(ctx context.Context, s Session, d dialect.Dialect, refusal known.Fact) bool {
	if x.safety == adapter.ReadOnly {
		return x.text.IsQuery(d)
	}
	// A statement of a form that is not listed, such as a misspelt one, is still
	// refused as a whole. But it is not sent again on the strength of that.
	forGood := refusal.Class == known.Permanent && refusal.Sign != known.ReadOnly
	if !x.text.IsPlain(d) && (!forGood || !x.text.IsOneStep(d)) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, AskTimeout)
	defer cancel()
	return d.Undid(ctx, Questions(s)) != dialect.No
}

// isDriversOwn reports whether err arose in the driver before anything was run, as
// over an argument. It is for a session that still works.
func (x *exchange) isDriversOwn(s Session, d dialect.Dialect, err error) bool {
	return s.State().Unwrapped && dialect.OfError(err) == dialect.Unknown && (x.text.IsPlain(d) || x.text.IsOneStep(d))
}

// wasInTx reports whether the statement may have been part of a transaction that was
// begun by an earlier one, so that it must not be sent again on its own.
func (x *exchange) wasInTx(ctx context.Context, s Session, d dialect.Dialect, health Health, fact known.Fact) bool {
	state := s.State()
	suspected := state.MayBeInTx(d)
	if health == Lost || !suspected && d != dialect.MySQL { // where the DSN can turn autocommit off
		return suspected
	}
	ctx, cancel := context.WithTimeout(ctx, AskTimeout)
	defer cancel()
	answer := d.InTx(ctx, Questions(s))
	if answer == dialect.No {
		state.sent = dialect.Text{}
		return suspected && fact.Class == known.Conflict // a deadlock may have ended it
	}
	return suspected || answer == dialect.Yes
}

// asTheDriverSaid returns the call's error such that an ordinary one looks as it would
// without retries. Callers assert the type of their driver's errors.
func (x *exchange) asTheDriverSaid(err error) error {
	switch _, gaveUp := err.(*retry.Error); {
	case err == nil, x.ordinary == nil:
		return err
	case known.Is(err, retry.ErrOutcomeUnknown):
		return &sameText{known.Text(x.ordinary), err}
	case gaveUp:
		return err
	}
	return x.ordinary
}
