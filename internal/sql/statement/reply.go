package statement

import (
	"context"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
)

// A Reply is what is held for a statement whose result is being read: its session,
// its context and its write. The zero Reply holds nothing.
type Reply struct {
	// OnFailure, if not nil, hears of the errors of a statement within a transaction.
	OnFailure func(error)

	ctx     context.Context // the caller's
	sender  *Sender
	session Session
	timer   adapter.Timer
	timed   bool
	failure error // the first

	writing bool
	write   adapter.Write
	safety  adapter.Safety
	text    dialect.Text
}

// Session returns the session that answered.
func (r *Reply) Session() Session { return r.session }

// takeOverWrite keeps the statement's write open until its result has been read,
// since a server sends the rows of a write before it commits. It reports whether the
// calls around it will hear how that ends.
func (r *Reply) takeOverWrite(safety adapter.Safety, text dialect.Text) bool {
	r.writing, r.safety, r.text = true, safety, text
	r.write, _ = r.call().Begin(r.ctx) // it is too late to refuse, and the loop then tells them
	return r.write != adapter.Write{}
}

func (r *Reply) call() adapter.Call { return adapter.Call{Verb: statementName, Safety: r.safety} }

// Failed takes the driver's error from reading the result, when it is too late to
// send the statement again, and returns the error for the caller.
func (r *Reply) Failed(err error) error {
	switch {
	case err == nil:
		return nil
	case r.OnFailure != nil:
		r.OnFailure(err)
		return err
	case r.session == nil:
		return err
	case r.failure == nil:
		r.failure = err
	}
	d := r.sender.Learn(dialect.OfError(err))
	if r.writing && known.RecognizeSQL(err).Sign.IsRejection() && r.text.IsPlain(d) && err == r.failure {
		r.write.End(adapter.None)
		r.writing = false
	}
	if r.writing {
		return OutcomeUnknown(r.ctx, r.call(), err)
	}
	return Disarm(err)
}

// Close releases the session. Call it once the result has been closed.
func (r *Reply) Close() {
	switch {
	case !r.writing:
	case r.failure != nil, r.ctx.Err() != nil:
		r.write.End(adapter.Perhaps)
	default:
		r.write.End(adapter.Applied)
	}
	if r.failure != nil {
		r.sender.Review(r.ctx, r.session, r.failure)
	}
	if r.session != nil {
		r.session.Release()
	}
	if r.timed {
		r.timer.Cancel(nil)
	}
	*r = Reply{}
}

// stopTimer lifts the attempt timeout, and returns an error if that has passed.
func (r *Reply) stopTimer() (late error) {
	if r.timed {
		if late = r.timer.Stop(nil); late != nil {
			r.timer.Cancel(late) // the timer may not have got that far
		}
	}
	return late
}
