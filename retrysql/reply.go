package retrysql

import (
	"context"
	"fmt"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

// A Reply is what a [Sender] holds for a statement whose result is being read: its
// session and its context. The zero Reply holds nothing.
type Reply struct {
	ctx     context.Context // the caller's
	session Session
	timer   adapter.Timer
	write   adapter.Write // open while the statement may yet be rolled back

	timed, unsafe     bool
	writing, stepwise bool // set for a write that is unsafe to repeat
}

// takeOverWrite keeps the statement's write open until its result has been read,
// since a server sends the rows of a write before it commits. It reports whether
// there is a call around it to hear how that ends.
func (r *Reply) takeOverWrite(stepwise bool) bool {
	r.writing, r.stepwise = true, stepwise
	r.write, _ = adapter.BeginWrite(r.ctx, statementName, "") // any hedged rival has lost already
	return r.write != adapter.Write{}
}

// Failed takes the driver's error from reading the result, when it is too late to
// send the statement again, and returns the error for the caller.
func (r *Reply) Failed(err error) error {
	if err == nil || r.session == nil {
		return err
	}
	fact, cancelled := known.RecognizeSQL(err), r.ctx.Err() != nil
	readOnly := fact.Sign == known.ReadOnly
	// With rows open, no ping can tell whether an unrecognised error is a lost reply.
	obscure := r.writing && fact.Class == known.Unknown
	if !cancelled && (spoilsSession(fact) || readOnly || obscure) {
		r.session.Retire(readOnly)
	}
	var unknown bool
	switch {
	case !r.writing:
		unknown = r.unsafe && !cancelled && fact.Class == known.Transient && !fact.NoEffect
	case fact.Sign.IsRejection() && !r.stepwise:
		r.write.End(adapter.None)
		r.write, r.writing = adapter.Write{}, false
	default:
		unknown = cancelled || !fact.NoEffect || readOnly || fact.Class != known.Permanent
	}
	if unknown || r.stepwise {
		announce(r.ctx, statementName, adapter.Perhaps)
	}
	if unknown {
		return fmt.Errorf("retrysql: %w: %w", retry.ErrOutcomeUnknown, disarm(err))
	}
	return disarm(err)
}

// Close releases the session. Call it once the result has been read or closed.
func (r *Reply) Close() {
	if r.writing {
		r.write.End(adapter.Applied)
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

// announce tells the calls around ctx of a write that has been made, or may have.
func announce(ctx context.Context, name string, effect adapter.Effect) {
	if w, err := adapter.BeginWrite(ctx, name, ""); err == nil {
		w.End(effect)
	}
}
