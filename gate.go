package retry

import (
	"context"
	"errors"
	"time"

	"github.com/retry/retry/internal/breaker"
	"github.com/retry/retry/internal/budget"
	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/contend"
	"github.com/retry/retry/internal/limit"
	"github.com/retry/retry/internal/line"
)

// A gate is a call's standing with all that the calls to one dependency share: the
// budget, the adaptive limit, the limiter, the breaker and the count of rivals. It
// asks them before an attempt, and tells them how that went.
//
// An answer is an attempt that shows the dependency to be working: a success, a
// permanent error, a conflict, "not yet" or progress.
type gate struct {
	p      *Policy
	budget *Budget // the policy's, or its twin in a sandbox
	ticket budget.Ticket
	turn   *limit.Ticket // nil with no adaptive limit, and in a sandbox
	rival  contend.Rival
	permit breaker.Permit
	began  clock.Time // of the latest attempt
	cause  error      // what lies behind a refusal
}

var errPanicked = errors.New("retry: the attempt panicked")

// leave returns all that the call holds.
func (g *gate) leave() {
	g.p.breaker.Report(&g.permit, errPanicked)
	if g.budget != nil {
		g.budget.state.Leave(&g.ticket)
	}
	if g.turn != nil {
		g.p.limit.Leave(g.turn)
	}
	g.rival.Leave(g.p.contention)
}

// awaitTurn waits until the adaptive limit and the limiter let an attempt go. The
// limiter comes second, or the attempts that it had spaced out could bunch up again.
func (g *gate) awaitTurn(w *waiter) error {
	if w.sandboxed {
		return nil
	}
	if reason := g.awaitLimit(w); reason != nil {
		return reason
	}
	return g.awaitLimiter(w)
}

func (g *gate) awaitLimit(w *waiter) error {
	l := g.p.limit
	if l == nil {
		return nil
	}
	if g.turn == nil {
		outer, _ := w.ctx.Value(turnKey{l}).(*limit.Ticket)
		g.turn = &limit.Ticket{Outer: outer}
	}
	terms, drain := g.p.limitTerms(), drainOf(w.ctx)
	left, timeUp := w.timeLeft()
	terms.Left, terms.Deadline = max(0, left-reserve(left)), timeUp == ErrDeadline
	shed, graced := ErrShed, drain.begun()
	if graced { // once, however often the call is woken
		shed, terms.Left = ErrDraining, min(terms.Left, drainGrace)
	}
	for graced || !drain.begun() {
		wait, ok := l.Ask(w.now(), g.turn, terms)
		if !ok {
			return shed
		}
		if reason := w.sleep(wait, HeldByPacer); reason != nil || wait.For == 0 {
			return reason
		}
	}
	return ErrDraining
}

// turnKey is the context key for the turn of the call whose attempt is running.
type turnKey struct{ *limit.Limit }

// lend returns a context under which a call to the same dependency takes over this
// one's turn, and does not wait for it to end.
func (g *gate) lend(ctx context.Context) context.Context {
	if g.turn == nil {
		return ctx
	}
	return context.WithValue(ctx, turnKey{g.p.limit}, g.turn)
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

func (g *gate) endTurn(w *waiter, o limit.Outcome) {
	if g.turn != nil {
		g.p.limit.End(g.began, w.now(), g.turn, o)
	}
}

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
	g.endTurn(w, limit.Answered)
	return news
}

// cancelled enters an attempt that its caller gave up on, which says nothing of
// the dependency.
func (g *gate) cancelled() { g.p.breaker.HandOn(&g.permit) }

// failed enters any other attempt in the books.
func (g *gate) failed(w *waiter, v *verdict) (news budget.Change) {
	if b := g.budget; b != nil {
		news = b.state.Failed(b.now(), &g.ticket, v.failure())
	}
	g.p.breaker.Report(&g.permit, v.err)
	if v.class == ClassThrottled {
		g.endTurn(w, limit.Throttled)
	} else {
		g.endTurn(w, limit.Failed)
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
	reserve := reserve(left)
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

// reserve returns how much of a call's time is kept from a line, for a last try.
func reserve(left time.Duration) time.Duration { return min(left/10, budget.Unit) }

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
func (g *gate) hedge(w *waiter) bool {
	if g.turn != nil && !g.p.limit.HasRoom(w.now()) {
		return false
	}
	return g.budget == nil || g.budget.state.Hedge(g.budget.now())
}

func (g *gate) hedgeHelped() {
	if g.budget != nil {
		g.budget.state.HedgeHelped()
	}
}
