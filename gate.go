package retry

import (
	"context"
	"errors"

	"github.com/retry/retry/internal/breaker"
	"github.com/retry/retry/internal/budget"
	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/contend"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/line"
)

// A gate is a call's standing with all that the calls to one dependency share: the
// budget, the pacer, the limiter, the breaker and the count of rivals. It asks them
// before an attempt, and tells them how that went.
//
// An answer is an attempt that shows the dependency to be working: a success, a
// permanent error, a conflict, "not yet" or progress.
type gate struct {
	p      *Policy
	budget *Budget // the policy's, or its twin in a sandbox
	ticket budget.Ticket
	rival  contend.Rival
	permit breaker.Permit
	began  clock.Time // of the latest attempt; zero once Reconnect has counted it as a success
	cause  error      // what lies behind a refusal
}

var errPanicked = errors.New("retry: the attempt panicked")

// leave returns all that the call holds.
func (g *gate) leave() {
	g.p.breaker.Report(&g.permit, errPanicked)
	if g.budget != nil {
		g.budget.state.Leave(&g.ticket)
	}
	g.rival.Leave(g.p.contention)
}

// awaitTurn waits until the pacer and the limiter let an attempt go.
func (g *gate) awaitTurn(w *waiter) error {
	if w.sandboxed {
		return nil
	}
	if reason := g.awaitPacer(w); reason != nil {
		return reason
	}
	return g.awaitLimiter(w)
}

func (g *gate) awaitPacer(w *waiter) error {
	pacer := g.p.pacer
	if pacer == nil {
		return nil
	}
	now := w.now()
	left, _ := w.timeLeft()
	ticket := pacer.Join(now, left)
	defer pacer.Leave(ticket)
	for ; ; now = w.now() {
		d, ok := pacer.Next(&ticket, now)
		if !ok {
			return ErrShed
		}
		if reason := w.sleep(line.Wait{For: d}, HeldByPacer); reason != nil || d == 0 {
			return reason
		}
	}
}

func (g *gate) awaitLimiter(w *waiter) error {
	if g.p.limiter == nil {
		return nil
	}
	ctx, release := drainOf(w.ctx).bound(w.ctx, HeldByPacer)
	defer release()
	if left, reason := w.timeLeft(); reason == ErrMaxElapsed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, left)
		defer cancel()
	}
	defer w.held(HeldByPacer, w.now())
	err := g.p.limiter.Wait(ctx)
	if reason := w.ctx.Err(); reason != nil || err == nil {
		return reason
	}
	if drainOf(w.ctx).begun() {
		return ErrDraining
	}
	g.cause = err
	return ErrShed
}

func (g *gate) askBreaker() error {
	if g.p.breaker != nil {
		if g.permit, g.cause = g.p.breaker.Allow(); g.cause != nil {
			return ErrBreakerOpen
		}
	}
	return nil
}

// start times the nth attempt.
func (g *gate) start(w *waiter, n int) {
	if g.began = w.start; n > 1 || g.p.gated() {
		g.began = w.now()
	}
	g.rival.Start(g.p.contention, g.began)
	if w.twin != nil {
		g.ticket.Start(w.twin.now())
	} else {
		g.ticket.Start(g.began)
	}
}

func (g *gate) paced(w *waiter) bool { return g.p.pacer != nil && !w.sandboxed && g.began != 0 }

func (g *gate) succeeded(w *waiter) budget.Change {
	if g.p.contention.Contested() {
		g.rival.Win(g.p.contention, w.now())
	}
	return g.answered(w, nil)
}

// answered enters an answer in the books. v is nil for a success.
func (g *gate) answered(w *waiter, v *verdict) (news budget.Change) {
	byResolver := v != nil && v.unresolved
	if ever := g.p.answered; !byResolver && ever != nil && !ever.Load() {
		ever.Store(true)
	}
	switch b := g.budget; {
	case b == nil:
	case v != nil && v.class == ClassConflict:
		news = b.state.Failed(b.now(), &g.ticket, budget.Conflict)
	default:
		news = b.state.Answered(b.now(), &g.ticket)
	}
	g.p.breaker.Report(&g.permit, nil)
	if g.paced(w) {
		g.p.pacer.Answered(g.began, w.now())
	}
	return news
}

// cancelled enters an attempt that its caller gave up on, which says nothing of
// the dependency.
func (g *gate) cancelled() { g.p.breaker.HandOn(&g.permit) }

// failed enters any other attempt in the books.
func (g *gate) failed(w *waiter, v *verdict, timedOut bool) (news budget.Change) {
	if b := g.budget; b != nil {
		news = b.state.Failed(b.now(), &g.ticket, v.failure())
	}
	g.p.breaker.Report(&g.permit, v.err)
	if g.paced(w) {
		g.p.pacer.Failed(g.began, w.now(), v.class == ClassThrottled, timedOut || known.IsTimeout(v.err))
	}
	return news
}

// awaitBudget waits until the budget lets a retry go after v.
func (g *gate) awaitBudget(w *waiter, v *verdict, attemptsLeft int) error {
	if g.budget == nil {
		return nil
	}
	terms := g.p.budgetTerms(v.blindlyThrottled())
	terms.Skips = w.sandboxed
	left, timeUp := w.timeLeft()
	reserve := min(left/10, budget.Unit) // for a last try
	for steps := attemptsLeft; left > 0; left, timeUp = w.timeLeft() {
		terms.Left = left - reserve
		wait, ok := g.budget.state.Ask(g.budget.now(), &g.ticket, terms)
		if ok {
			if reason := w.sleep(wait, HeldByBudget); reason != nil || wait.For == 0 {
				return reason
			}
		} else if terms.Left <= 0 {
			break
		} else if steps--; steps == 0 || !g.extendHold(w) {
			return ErrBudgetExhausted
		}
	}
	if timeUp == ErrMaxElapsed {
		if reason := w.sleep(line.Wait{For: left}, HeldByBudget); reason != nil {
			return reason
		}
	}
	if g.p.attemptLimit() == unlimited {
		return timeUp
	}
	g.cause = timeUp // more time would have helped, and a larger budget might not
	return ErrBudgetExhausted
}

// extendHold spends a step of another library's schedule on being held, since
// only running that schedule shows how much patience it has.
func (g *gate) extendHold(w *waiter) bool {
	if !g.p.plan.IsExternal() || g.p.attemptLimit() <= defaultAttempts || g.ticket.TurnedAway() {
		return false
	}
	d, ok := w.schedule.Next(&g.p.plan, false)
	g.ticket.Extend(d)
	return ok
}

// hedge reports whether a hedge may go, and pays for it.
func (g *gate) hedge() bool {
	return !g.p.pacer.Busy() && (g.budget == nil || g.budget.state.Hedge(g.budget.now()))
}

func (g *gate) hedgeHelped() {
	if g.budget != nil {
		g.budget.state.HedgeHelped()
	}
}
