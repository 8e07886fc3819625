package retry

import (
	"context"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/budget"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/line"
	"github.com/retry/retry/internal/record"
	"github.com/retry/retry/internal/sandbox"
	"github.com/retry/retry/internal/writes"
)

// An operation makes one attempt.
type operation = func(context.Context, adapter.Attempt) adapter.Outcome

// A call is the state of one run of the loop, whose steps follow in their order.
// It lives on the caller's stack. A step that can end the call returns the
// reason, or nil to go on.
type call struct {
	ctx   context.Context // the caller's
	p     *Policy
	spec  adapter.Call
	plain bool // the operation is a user's, and knows nothing of its effect

	runs           int             // of the operation
	attempts       int             // made so far, here and in the layers below
	beforeProgress int             // of those, the ones that no longer count
	outcome        adapter.Outcome // of the latest attempt
	last           verdict         // on the latest failure
	timedOut       bool            // the latest attempt's context ended before it returned
	connected      bool            // under Reconnect, the latest attempt has been counted as a success

	waiter   waiter
	gate     gate
	account  account
	reporter reporter
}

// setUp starts the clock, and gives each part of the call what it needs.
func (c *call) setUp() {
	if c.plain {
		c.spec.Safety, c.spec.Verb = adapter.Idempotent, "an operation under WithAtMostOnce"
	}
	c.spec.Safety = c.p.override.Apply(c.spec.Safety)
	c.account.plain, c.account.safety, c.account.override = c.plain, c.spec.Safety, c.p.override

	c.gate.p, c.gate.budget = c.p, c.p.budget
	if s := sandbox.Of(c.ctx); s != nil {
		c.gate.budget = sandbox.Twin(s, c.p.budget, (*Budget).fresh)
		c.waiter.sandboxed, c.waiter.twin = true, c.gate.budget
	}
	c.waiter.begin(c.ctx, c.p)
	c.reporter = reporter{ctx: c.ctx, p: c.p, budget: c.gate.budget, host: c.spec.Host}
	if c.p.ownBudget {
		c.p.budget.hosts.call(c.spec.Host)
	}
}

// begin sets the call up, and announces its write to the calls around it.
func (c *call) begin() (reason error) {
	c.setUp()
	if !c.plain || c.spec.Safety == adapter.Unsafe {
		c.account.write, reason = record.Of(c.ctx).Begin(c.spec.Safety, c.spec.Verb, c.spec.Target)
	}
	return reason
}

// end returns all that the call holds, however it ended.
func (c *call) end() {
	c.gate.leave()
	c.account.run.Release()
}

// admit waits until an attempt may start. The breaker comes last, so that its
// one trial is not held by a call that is still waiting.
func (c *call) admit() error {
	if reason := c.ctx.Err(); reason != nil {
		return reason
	}
	if reason := c.gate.awaitTurn(&c.waiter); reason != nil {
		return reason
	}
	if !c.spec.Leaf && !c.account.nextRun(c.ctx, c.runs+1) {
		return ErrOutcomeUnknown
	}
	if reason := c.gate.askBreaker(); reason != nil || c.runs == 0 {
		return reason
	}
	c.reporter.retry(c.attempts, &c.last, &c.waiter)
	reason := c.ctx.Err() // which an observer may have ended
	if reason != nil {
		c.gate.cancelled()
	}
	return reason
}

// attempt runs op once.
func (c *call) attempt(op operation) {
	c.runs++
	ctx := c.ctx
	if !c.spec.Leaf {
		ctx = c.gate.lend(c.account.run)
	}
	limited := c.p.attemptTimeout > 0 && !c.spec.Outlives
	if limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.p.attemptTimeout)
		defer cancel()
	}
	c.gate.start(&c.waiter, c.runs)
	c.connected, c.waiter.latest = false, waits{}
	c.outcome = op(ctx, adapter.Attempt{Number: c.runs, Safety: c.spec.Safety, Timeout: c.p.attemptTimeout, Last: c.attemptsLeft() <= 1})
	c.timedOut = limited && c.outcome.Err != nil && ctx.Err() != nil
}

func (c *call) succeed() {
	if c.connected {
		return
	}
	c.attempts++
	c.account.succeed(c.outcome.Effect)
	if ever := c.p.wrote; c.outcome.Effect == adapter.Applied && ever != nil && !ever.Load() {
		ever.Store(true)
	}
	c.reporter.change(c.gate.succeeded(&c.waiter), c.attempts, &c.last, &c.waiter)
	c.reporter.success(c.attempts, &c.waiter)
}

// classify judges an attempt that returned an error, and reports whether that
// error is the call's result as it stands.
func (c *call) classify() (final bool) {
	v, ended := &c.last, c.ctx.Err()
	c.p.judge(v, &c.outcome, ended != nil || c.timedOut)
	if ended != nil && v.advisory {
		v.class = ClassTransient // an answer to "retry?" does not hide that the caller gave up
	}
	var below int
	if !c.connected {
		below = c.account.weigh(v, &c.outcome)
	}
	if c.p.ownAttemptsOnly {
		c.attempts++
	} else {
		c.attempts += max(1, v.attempts, below)
	}

	var news budget.Change
	switch {
	case known.IsAnswer(v.class):
		news = c.gate.answered(&c.waiter, v)
	case ended == context.Canceled:
		c.gate.cancelled()
	default:
		news = c.gate.failed(&c.waiter, v)
	}
	c.reporter.change(news, c.attempts, v, &c.waiter)
	if v.Progress {
		c.gate.leave()
		c.beforeProgress, c.waiter.schedule = c.attempts, c.p.plan.Begin()
	}
	return (v.class == ClassPermanent || c.outcome.Final) && !c.account.halted
}

// decide applies the rules that end a call whatever the clock says.
func (c *call) decide() error {
	final := c.last.class == ClassPermanent || c.outcome.Final
	switch err := c.ctx.Err(); {
	case err != nil:
		return err
	case c.account.halted && (final || c.account.noRetry):
		return ErrOutcomeUnknown
	case c.attemptsLeft() <= 0, c.account.noRetry:
		return ErrMaxAttempts
	case c.outcome.Stop != nil:
		return c.outcome.Stop
	case drainOf(c.ctx).begun():
		return ErrDraining
	case c.last.wait > c.p.maxServerWait:
		return ErrWaitTooLong
	case c.last.exhausted && c.p.maxAttempts != unlimited, c.gate.ticket.TurnedAway():
		return ErrBudgetExhausted
	}
	return nil
}

func (c *call) attemptsLeft() int { return c.p.attemptLimit() - (c.attempts - c.beforeProgress) }

// wait backs off, and then waits until the budget lets the retry go.
func (c *call) wait() error {
	w := &c.waiter
	d, by, reason := w.plan(&c.last, &c.gate.rival, c.gate.ticket.InSilence())
	if reason != nil {
		return reason
	}
	c.reporter.wait(c.attempts, &c.last, d, by, w)
	if reason := w.sleep(line.Wait{For: d}, by); reason != nil {
		return reason
	}
	return c.gate.awaitBudget(&c.waiter, &c.last, c.attemptsLeft())
}

// reject ends the call on an error that is its result, with whatever the layers
// above could not tell from the error alone.
func (c *call) reject() error {
	v, o := &c.last, &c.outcome
	c.account.fail(c.ctx, o.Below.Attempts)
	c.reporter.giveUp(c.attempts, v, nil, &c.waiter)

	adapterKnowsMore := o.Class != ClassUnknown || o.Wait > 0 || o.Below.Attempts > 1
	var m known.Marker
	switch {
	case v.unmarked:
		m.Class = ClassPermanent
	case v.class != ClassPermanent && (v.Own || adapterKnowsMore):
		m = known.Marker{Relayed: true, Class: o.Class, Wait: o.Wait, Attempts: o.Below.Attempts}
	}
	err := c.account.amend(v)
	if m == (known.Marker{}) {
		return err
	}
	m.Proven = c.account.effect == writes.Refused && c.account.hadNoEffect()
	return mark(err, m)
}

// giveUp ends the call for any other reason, and tells the calls around it.
func (c *call) giveUp(reason error) error {
	a := &c.account
	a.fail(c.ctx, c.attempts)
	e := &Error{
		Reason: reason, Attempts: c.attempts, Err: c.last.err, Wait: c.last.wait,
		Elapsed: c.waiter.elapsed(), Waited: c.waiter.all.total(), HeldBy: c.waiter.all.longest(),
		policy: c.p.name, cause: c.gate.cause, class: c.classAbove(), written: a.written(), noEffect: a.hadNoEffect(),
	}
	if reason == c.ctx.Err() {
		e.cause = context.Cause(c.ctx)
	}
	if a.halted {
		reason, e.write = ErrOutcomeUnknown, a.unsafeWrite // to an observer it matters more than a cancellation
		if e.write == "" && c.spec.Safety == adapter.Unsafe && c.p.override != writes.AtMostOnce {
			e.write = c.spec.Verb + " " + c.spec.Target
		}
	}
	c.reporter.giveUp(c.attempts, &c.last, reason, &c.waiter)
	return e
}

// classAbove returns the class of the last error if the layers above must be told
// it: the adapter has the last word, or they would take the error for permanent.
func (c *call) classAbove() Class {
	if c.outcome.Class == ClassUnknown && c.last.class != ClassPermanent {
		if theirs, _ := Classify(c.last.err); theirs == ClassPermanent {
			return c.last.class
		}
	}
	return c.outcome.Class
}
