package retry

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/retry/retry/internal/budget"
	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/contend"
	"github.com/retry/retry/internal/duration"
	"github.com/retry/retry/internal/line"
	"github.com/retry/retry/internal/schedule"
)

// A waiter keeps a call's time. Nothing else sleeps.
type waiter struct {
	ctx      context.Context
	p        *Policy
	start    clock.Time
	schedule schedule.Cursor

	latest, all waits // since the latest attempt, and since the start

	sandboxed bool          // under retrytest, which counts waits and does not make them
	ahead     time.Duration // those waits
	twin      *Budget       // for which they pass too
}

// waits holds the time spent on each Hold.
type waits [len(holdNames)]time.Duration

func (w *waits) longest() Hold { return Hold(slices.Index(w[:], slices.Max(w[:]))) }

func (w *waits) total() (sum time.Duration) {
	for _, d := range w {
		sum = duration.Add(sum, d)
	}
	return sum
}

func (w *waiter) begin(ctx context.Context, p *Policy) {
	w.ctx, w.p, w.start, w.schedule = ctx, p, w.now(), p.plan.Begin()
}

func (w *waiter) now() clock.Time { return clock.After(w.ahead) }

func (w *waiter) elapsed() time.Duration { return max(0, w.now().Sub(w.start)) }

// timeLeft returns the time until the deadline or the elapsed cap, whichever
// comes first, and the reason for giving up there.
func (w *waiter) timeLeft() (left time.Duration, reason error) {
	left = duration.Forever
	if deadline, ok := w.ctx.Deadline(); ok {
		left, reason = deadline.Sub(time.Now().Add(w.ahead)), ErrDeadline
	}
	if w.p.maxElapsed > 0 {
		if d := w.p.maxElapsed - w.elapsed(); d < left {
			left, reason = d, ErrMaxElapsed
		}
	}
	return left, reason
}

// plan returns the schedule's next wait after v, or the server's if that is
// longer. spaced says that the budget will space the retry in any case.
func (w *waiter) plan(v *verdict, rival *contend.Rival, spaced bool) (d time.Duration, by Hold, reason error) {
	plan := &w.p.plan
	var took, slept time.Duration
	if v.class == ClassConflict && plan.IsDefault() {
		took = rival.Lose(w.p.contention, w.now())
	}
	if took > 0 {
		// Let the other losers of this round be counted before drawing.
		slept = min(took, contend.MaxWindow, plan.Backoff.Max) / 2
		if reason = w.leavesTime(slept); reason == nil {
			reason = w.sleep(line.Wait{For: slept}, HeldByBackoff)
		}
		if reason != nil {
			return 0, 0, reason
		}
		d = slept + schedule.Between(0, min(rival.Window(w.p.contention, took), plan.Backoff.Max-slept))
	} else {
		var ok bool
		if d, ok = w.schedule.Next(plan, v.blindlyThrottled()); !ok {
			return 0, 0, cmp.Or(w.schedule.Context().Err(), ErrMaxAttempts)
		}
	}
	// A call with attempts to spare need not sleep through the dependency's return.
	untouched := plan.IsDefault() && plan.Backoff.Max == schedule.Default.Max
	if spaced && d > budget.MaxQuiet && untouched && w.p.attemptLimit() == unlimited {
		d = schedule.Between(budget.MaxQuiet/2, budget.MaxQuiet)
	}
	d, by = w.fit(d-slept), HeldByBackoff
	if asked := plan.Jitter.Above(v.wait) - slept; asked > d {
		d, by = asked, HeldByServer
	}
	return d, by, w.leavesTime(d)
}

// fit shortens a jittered wait that would pass the elapsed cap, so that a call
// has all the time that it was given and not just as much as its luck allows.
func (w *waiter) fit(d time.Duration) time.Duration {
	if w.p.maxElapsed == 0 || w.p.plan.IsExact() {
		return d
	}
	if left, reason := w.timeLeft(); d >= left && reason == ErrMaxElapsed && left > w.p.plan.Backoff.Base {
		return schedule.Between(left/10*8, left/10*9)
	}
	return d
}

// leavesTime returns why a wait of d would leave no time for an attempt, or nil.
func (w *waiter) leavesTime(d time.Duration) error {
	if left, reason := w.timeLeft(); d >= left {
		return reason
	}
	return nil
}

// sleep waits until the time has passed, a line wakes the call, or the caller gives
// up or drains.
func (w *waiter) sleep(wait line.Wait, by Hold) error {
	d := wait.For
	if d <= 0 {
		return nil
	}
	if w.sandboxed {
		w.ahead = duration.Add(w.ahead, d)
		w.twin.skip(d)
		w.waited(by, d)
		return w.ctx.Err()
	}
	defer w.held(by, w.now())
	// A new timer, since resetting one that was stopped makes the runtime sort all others again.
	timer := time.NewTimer(d)
	defer timer.Stop()
	ctx, release := drainOf(w.ctx).bound(w.ctx, by)
	defer release()
	bound := w.schedule.Context()
	select {
	case <-timer.C:
		return w.ctx.Err()
	case <-wait.Wake:
	case <-ctx.Done():
		return cmp.Or(w.ctx.Err(), ErrDraining)
	case <-bound.Done():
	}
	return cmp.Or(w.ctx.Err(), bound.Err())
}

// held counts the time since a wait began.
func (w *waiter) held(by Hold, since clock.Time) { w.waited(by, max(0, w.now().Sub(since))) }

func (w *waiter) waited(by Hold, d time.Duration) {
	w.latest[by], w.all[by] = duration.Add(w.latest[by], d), duration.Add(w.all[by], d)
}
