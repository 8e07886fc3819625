package retry

import (
	"cmp"
	"context"
	"fmt"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/record"
	"github.com/retry/retry/internal/writes"
)

// An account is what a call knows of its writes, and of those within it. It
// gathers the evidence for [writes.Decide], and tells the calls around it.
type account struct {
	plain    bool // the call is a user's operation, which is a write only under WithAtMostOnce
	safety   writes.Safety
	override writes.Override

	write record.Write   // the call itself, to the calls around it
	run   *record.Record // hears from the calls within the latest run

	own, effect writes.Effect // of the call's own attempts, and of all
	noRetry     bool          // the call must make no further attempt
	halted      bool          // if it ends now, it must not be made again
	unproven    bool          // an operation's error was no proof that it had no effect
	unsafeWrite string        // the write within that halts the call
}

// nextRun makes the record for the nth run, and reports whether that may start.
// A goroutine that the last run left behind may have written since.
func (a *account) nextRun(ctx context.Context, n int) bool {
	last := a.run
	switch {
	case last != nil:
		a.run = last.Next(n)
		a.weighLate(last)
	case a.override == writes.AllIdempotent:
		a.run = record.New(ctx, record.Idempotent, n)
	default:
		a.run = record.New(ctx, record.Operation, n)
	}
	return !a.noRetry
}

// overlap says that an attempt is still under way as the next one starts.
func (a *account) overlap() {
	if a.safety != writes.ReadOnly {
		a.own, a.effect = writes.Unknown, writes.Unknown
	}
}

// weigh takes in a failed attempt, and returns how many attempts a call within it made.
func (a *account) weigh(v *verdict, o *adapter.Outcome) (attemptsBelow int) {
	own, below := a.effectOf(v, o), a.run.Take()
	reported := o.Below.Unknown && a.safety != writes.ReadOnly
	if reported {
		own = writes.Unknown
	}
	a.own, a.unproven = max(a.own, own), a.unproven || a.plain && !v.Proven
	below.Safe, below.Halted = max(below.Safe, v.Effect), below.Halted || v.Halted || reported
	rejected := v.class == ClassPermanent
	a.decide(below, writes.Evidence{Own: own, Rejected: rejected, Marked: v.Own && !rejected})
	return below.Attempts
}

// effectOf returns the effect of a failed attempt itself.
func (a *account) effectOf(v *verdict, o *adapter.Outcome) writes.Effect {
	switch {
	case a.plain && (a.safety != writes.Unsafe || v.refusal && !v.Proven):
		return writes.None
	case o.Effect == adapter.None, v.NoEffect, a.plain && v.refusal:
		return writes.Refused
	case o.Effect == adapter.Applied:
		return writes.Applied
	}
	return writes.Unknown
}

// weighLate takes in what a run has left behind.
func (a *account) weighLate(run *record.Record) {
	if late := run.Take(); late != (record.Facts{}) {
		a.decide(late, writes.Evidence{})
	}
}

func (a *account) decide(below record.Facts, e writes.Evidence) {
	e.Safety, e.Override, e.Earlier = a.safety, a.override, a.effect
	e.Safe, e.Unsafe, e.Halted = below.Safe, below.Unsafe, below.Halted
	r := writes.Decide(e)
	a.effect, a.noRetry, a.halted = r.Effect, a.noRetry || !r.Retry, a.halted || !r.Repeat
	if !r.Retry {
		a.unsafeWrite = cmp.Or(a.unsafeWrite, below.Write)
	}
}

// succeed ends the call's own write.
func (a *account) succeed(e adapter.Effect) {
	if e == adapter.None {
		a.write.End(max(a.own, writes.Refused))
	} else {
		a.write.End(writes.Applied)
	}
}

// fail ends the call's own write, and tells the calls around ctx how it went.
func (a *account) fail(ctx context.Context, attempts int) {
	a.weighLate(a.run)
	above := record.Of(ctx)
	if above.Spent(attempts); a.halted {
		above.Halt(a.effect)
	}
	if a.own == writes.None && !a.unproven { // no attempt was made
		a.own = writes.Refused
	}
	a.write.End(a.own)
}

func (a *account) hadNoEffect() bool {
	byAdapters := a.effect == writes.Refused && a.override != writes.AtMostOnce
	byErrors := a.effect < writes.Applied && !a.unproven
	return (byAdapters || byErrors) && !a.run.MayHaveKeptWrites()
}

// written returns what the call's error has to say of its writes, if anything.
func (a *account) written() known.Written {
	if a.effect < writes.Applied {
		return known.Written{}
	}
	return known.Written{Effect: a.effect, Repeat: !a.halted}
}

// amend returns the error of v, wrapped only if it would pass for less than has happened.
func (a *account) amend(v *verdict) error {
	switch w := a.written(); {
	case w.Effect == writes.Unknown && known.Is(v.err, ErrPartlyDone):
		return fmt.Errorf("%w (%w)", notPartlyDone(v.err), w)
	case w.Effect > v.Effect, w.Effect != writes.None && !w.Repeat:
		return fmt.Errorf("%w (%w)", v.err, w)
	case v.Proven && !a.hadNoEffect():
		return mark(v.err, known.Marker{Unproven: true})
	}
	return v.err
}
