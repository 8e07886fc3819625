package retry

import (
	"context"
	"time"

	"github.com/retry/retry/internal/scope"
)

// A call is the state of one run of the loop. It lives on the caller's stack.
// Methods that can end it return the reason, or nil to go on.
type call struct {
	ctx context.Context // the caller's
	p   *Policy

	attempts int     // made so far, here and in the layers below
	skipped  int     // used up in waiting for the budget
	last     verdict // on the latest failure
	cause    error   // what lies behind the reason for giving up

	clock    callClock
	schedule schedule
	account  account
	rival    rival
	layer    layer

	breakerDone func(error) // for the running attempt
	connected   bool        // under Reconnect, the attempt has been counted as a success
}

func (c *call) begin() {
	c.account.budget = c.p.budget
	if scope.Open.Load() != 0 {
		c.layer.nested = nested(c.ctx)
		if s := scope.SandboxOf(c.ctx); s != nil {
			c.clock.instant = true
			c.account.budget = scope.Twin(s, c.p.budget, (*Budget).fresh)
		}
	}
	if c.p.maxElapsed > 0 {
		c.clock.start = c.clock.now()
	}
}

// end returns all that the call holds, however it ended.
func (c *call) end() {
	c.tellBreaker(errPanicked)
	c.account.close()
	c.rival.leave(c.p.contention)
	c.layer.close()
}

// admit waits until an attempt may start. The breaker comes last, so that its
// one trial is not held by a call that is still waiting.
func (c *call) admit() error {
	if reason := c.ctx.Err(); reason != nil || !c.p.gated() {
		return reason
	}
	if reason := c.awaitTurn(); reason != nil {
		return reason
	}
	if reason := c.awaitLimiter(); reason != nil {
		return reason
	}
	return c.askBreaker()
}

// attempt runs op once.
func (c *call) attempt(op func(context.Context) error) error {
	ctx := c.ctx
	if c.attempts > 0 || c.layer.nested {
		ctx = c.layer.open(ctx)
	}
	if c.p.attemptTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.p.attemptTimeout)
		defer cancel()
	}
	if c.p.maxElapsed > 0 || c.rival.conflicts > 0 {
		c.rival.startAttempt(c.p.contention)
	}
	if c.p.pacer != nil {
		c.clock.began = time.Now()
	}
	c.account.sent, c.clock.timedOut, c.connected = true, false, false
	err := op(ctx)
	if err != nil && c.p.attemptTimeout > 0 {
		c.clock.timedOut = ctx.Err() != nil
	}
	return err
}

func (c *call) succeed() {
	if c.connected {
		return
	}
	c.attempts++
	c.answered()
	c.rival.win(c.p.contention)
	c.observe(Event{Kind: EventSuccess})
}

// answered records an attempt that showed the dependency to be working.
func (c *call) answered() {
	c.account.answered()
	c.tellBreaker(nil)
	if k := c.pacer(); k != nil && !c.connected {
		k.answered(c.clock.began)
	}
}

// failed records an attempt that did not.
func (c *call) failed() {
	c.account.failed()
	c.tellBreaker(c.last.err)
	if k := c.pacer(); k != nil && !c.connected && c.ctx.Err() != context.Canceled {
		k.failed(c.clock.began, c.last.class == ClassThrottled, c.clock.timedOut || isTimeout(c.last.err))
	}
}

// classify judges the error of the latest attempt, and enters it in the books.
func (c *call) classify(err error) Class {
	v := &c.last
	cancelled := c.ctx.Err() != nil
	*v = c.p.judge(err, cancelled || c.clock.timedOut)
	if cancelled && v.unmarked {
		v.class = ClassTransient // an answer to "retry?" does not hide that the caller gave up
	}

	below, unknown := c.layer.drain()
	v.unknown = v.unknown || unknown
	if c.p.ownAttemptsOnly {
		c.attempts++
	} else {
		c.attempts += max(1, v.attempts, below)
	}

	if v.class.answers() {
		c.answered()
	} else {
		c.failed()
	}
	return v.class
}

// decide applies the rules that end a call whatever the clock says.
func (c *call) decide() error {
	switch err := c.ctx.Err(); {
	case err != nil:
		return err
	case c.last.unknown:
		return ErrOutcomeUnknown
	case c.attemptsLeft() <= 0:
		return ErrMaxAttempts
	case c.last.wait > c.p.maxServerWait:
		return ErrWaitTooLong
	case c.last.refused && c.p.maxAttempts != unlimited:
		return ErrBudgetExhausted
	}
	return nil
}

func (c *call) attemptsLeft() int {
	return c.p.attemptLimit() - c.attempts - c.skipped
}

// wait backs off and then pays for the retry. A wait for the budget that is in
// vain uses up the attempt, and the call goes on with its schedule.
func (c *call) wait() error {
	for floor := c.last.wait; ; floor = 0 {
		if reason := c.backOff(floor); reason != nil {
			return reason
		}
		if paid, reason := c.pay(); paid || reason != nil {
			return reason
		}
		if c.skipped++; c.attemptsLeft() <= 0 {
			return ErrBudgetExhausted
		}
	}
}

// backOff sleeps for the schedule's next wait, and for floor at least.
func (c *call) backOff(floor time.Duration) error {
	var slept, d time.Duration
	if took := c.conflictTime(); took > 0 {
		// Let the other losers of this round be counted before drawing.
		slept = min(took, maxConflictWindow) / 2
		if reason := c.overrun(slept); reason != nil {
			return reason
		}
		if reason := c.sleep(slept); reason != nil {
			return reason
		}
		d = slept + FullJitter.spread(c.rival.window(c.p.contention, took))
	} else {
		var ok bool
		if d, ok = c.schedule.next(c.p, c.last.blindlyThrottled()); !ok {
			return ErrMaxAttempts
		}
	}
	d = max(d, c.p.jitter.above(floor))
	if reason := c.overrun(d - slept); reason != nil {
		return reason
	}
	c.observe(Event{Kind: EventRetry, Err: c.last.err, Class: c.last.class, Wait: d})
	return c.sleep(d - slept)
}

// reject ends the call on a permanent error.
func (c *call) reject() error {
	err := c.last.err
	if c.last.unmarked {
		err = Permanent(err) // so that the layers above agree
	}
	if c.last.unknown {
		report(c.ctx, 0, true)
	}
	c.observe(Event{Kind: EventGiveUp, Err: c.last.err, Class: ClassPermanent})
	return err
}

// giveUp ends the call for any other reason.
func (c *call) giveUp(reason error) error {
	e := &Error{
		Reason: reason, Attempts: c.attempts, Err: c.last.err, Wait: c.last.wait,
		policy: c.p.name, cause: c.cause, unknown: c.last.unknown,
	}
	if reason == c.ctx.Err() {
		e.cause = context.Cause(c.ctx)
	}
	report(c.ctx, e.Attempts, e.unknown)
	if e.unknown {
		reason = ErrOutcomeUnknown // to an observer it matters more than a cancellation
	}
	c.observe(Event{Kind: EventGiveUp, Err: e.Err, Class: c.last.class, Wait: e.Wait, Reason: reason})
	return e
}
