package retrysql

import (
	"cmp"
	"context"
	"database/sql/driver"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

const statementName = "an SQL statement"

// An exchange is the attempts at one statement.
type exchange struct {
	Statement
	sender       *Sender
	safety       adapter.Safety
	demotion     demotion
	reply        Reply
	unrecognised bool // the latest error is an answer in words that nothing knows
}

func (x *exchange) attempt(ctx context.Context, a adapter.Attempt) adapter.Outcome {
	x.unrecognised = false
	reply := Reply{ctx: ctx, unsafe: x.safety == adapter.Unsafe}
	if a.Timeout > 0 { // otherwise drivers would watch a context for nothing
		ctx, reply.timer = a.Start(ctx)
		reply.timed = true
	}
	defer func() { reply.Close() }() // unless it is handed on

	var sent bool
	var err error
	if reply.session, err = x.acquire(ctx, reply.unsafe && !x.pinned); err == nil {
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
		o.Final = o.Final || x.pinned || x.Spent != nil && x.Spent()
		return o
	}
	x.reply, reply = reply, Reply{}
	return adapter.Outcome{Effect: x.succeeded()}
}

// succeeded returns the effect of a statement that has been answered. One with rows
// counts as a write unless it looks like a plain read.
func (x *exchange) succeeded() adapter.Effect {
	if x.safety == adapter.ReadOnly {
		return adapter.None
	}
	shape, hasRows := shapeOf(x.Text), x.Discard != nil
	for _, text := range x.More {
		shape = shape.then(shapeOf(text))
	}
	x.sender.accepted(shape)
	switch {
	case hasRows && x.More == nil && shape.selects():
		return adapter.None
	case hasRows && x.reply.unsafe && x.reply.takeOverWrite(shape.stepwise):
		return adapter.None
	case shape.needsPrimary:
		return adapter.Applied
	}
	return adapter.Perhaps // a write to the calls around, but no proof to the policy
}

// acquire gets a session. A write that is sent down a connection that died while
// idle looks the same as one whose reply was lost, so verify rules that out first.
func (x *exchange) acquire(ctx context.Context, verify bool) (Session, error) {
	for last := false; ; last = true {
		s, err := x.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		if !verify || !suspect(s) {
			return s, nil
		}
		if err = s.Ping(ctx); err == nil {
			return s, nil
		}
		s.Retire(false)
		s.Release()
		if last || ctx.Err() != nil {
			return nil, err
		}
	}
}

// suspect reports whether s may have died. A server that ends an idle session
// says so or closes it, and either leaves something to read.
func suspect(s Session) bool {
	own, ok := s.(*session)
	return ok && own.unproven() || readable(s.Socket())
}

// failed judges an error, and retires the session if that is to blame. s is nil
// if there was none to be had.
func (x *exchange) failed(ctx context.Context, s Session, sent bool, err error) adapter.Outcome {
	o := adapter.Outcome{Err: disarm(err), Effect: adapter.None}
	if s == nil {
		return o
	}
	_, marks := known.Read(err, nil)
	fact := known.RecognizeSQL(err)
	o.Default = fact.Class
	lost := false
	switch {
	case marks.Class != known.Unknown && !sent: // an argument's own error
	case fact.Sign == known.ReadOnly && !x.readOnlyTx:
		s.Retire(true)
		x.demotion.judge(&o, x.sender.hasWritten())
	case ctx.Err() != nil: // the driver knows best what that did to the session
		lost = !fact.Sign.IsRejection()
	case fact.Class == known.Unknown:
		if lost = (sent || !x.pinned) && s.Ping(ctx) != nil; lost {
			s.Retire(false)
		} else {
			o.Default, x.unrecognised = retry.ClassPermanent, true
		}
	case spoilsSession(fact):
		s.Retire(false)
	}
	switch {
	case !sent:
	case lost, fact.Class != known.Unknown && !fact.NoEffect:
		o.Effect = adapter.Perhaps
	case x.safety != adapter.Unsafe || !shapeOf(x.Text).stepwise:
	case cmp.Or(o.Default, fact.Class) != retry.ClassPermanent:
		o.Effect = adapter.Perhaps
	default: // the caller gets the server's own verdict, and nobody runs the first steps again
		o.Final = true
		announce(ctx, statementName, adapter.Perhaps)
	}
	return o
}

// spoilsSession reports whether a statement would do better on another session.
func spoilsSession(f known.Fact) bool { return f.Class == known.Transient || f.Sign == known.Stale }

// disarm returns err such that it does not match driver.ErrBadConn, on which
// database/sql would send the statement again.
func disarm(err error) error {
	if known.Is(err, driver.ErrBadConn) {
		return connectionError(known.Text(err))
	}
	return err
}

type connectionError string

func (e connectionError) Error() string  { return string(e) }
func (connectionError) SQLState() string { return "08006" } // connection failure
