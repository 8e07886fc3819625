package retry

import (
	"context"
	"time"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

// extraDeliveries outlasts an outage of some minutes under the default schedule.
// With no bound, bad messages would keep each other held back for ever.
const extraDeliveries = 100

// Redeliver decides what a queue consumer does with a message whose handler
// failed with err on its attempt'th delivery, counted from 1. It returns how
// long to delay the next delivery, or why the message should be dead-lettered:
// err if that is permanent, and otherwise an [*Error]. For a nil err it returns
// 0 and nil.
//
// Redeliver keeps no state and tells no observer. Each delivery is one attempt,
// and an elapsed cap is compared with the sum of the scheduled waits.
//
// What is no fault of the message never dead-letters it, however many attempts
// it has had: [context.Canceled] or [ErrDraining], as at shutdown, a server's
// wait that is too long, [Progress], or [ErrBreakerOpen] or [ErrShed] before any
// attempt. A call that failed and was then held back, as by [ErrBudgetExhausted],
// may have met an outage or a bad message, so it gets 100 deliveries beyond p's limits.
//
// [ErrOutcomeUnknown] dead-letters a message at once, even at shutdown, unless the
// write is safe to repeat or p has [WithIdempotent]. Redeliver sees only err, so run
// the handler under [Do], which puts into it what the handler has written.
func (p *Policy) Redeliver(attempt int, err error) (after time.Duration, deadLetter error) {
	if err == nil {
		return 0, nil
	}
	p, attempt = p.orDefault(), max(attempt, 1)
	cancelled := known.Is(err, context.Canceled)
	var v verdict
	p.judge(&v, &adapter.Outcome{Err: err}, cancelled)
	after, more := p.plan.Nth(attempt, v.blindlyThrottled())
	after = max(after, p.plan.Jitter.Above(v.wait))

	a := account{plain: true, safety: p.override.Apply(adapter.Idempotent), override: p.override}
	a.weigh(&v, &adapter.Outcome{})
	gated := known.Is(err, ErrBreakerOpen) || known.Is(err, ErrShed)
	shutDown := cancelled || known.Is(err, ErrDraining)
	putOff := v.wait > p.maxServerWait || known.Is(err, ErrWaitTooLong)
	untried := gated && v.attempts == 0
	counted := attempt
	if gated || v.exhausted || known.Is(err, ErrBudgetExhausted) {
		counted, more = attempt-extraDeliveries, more || attempt <= extraDeliveries
	}

	var reason error
	switch {
	case a.halted:
		reason = ErrOutcomeUnknown
	case v.class == ClassPermanent && !v.advisory && (attempt > extraDeliveries || !marksCancellation(err)):
		return 0, err
	case shutDown, putOff, untried, v.Progress: // no fault of the message
	case v.class == ClassPermanent:
		return 0, Permanent(err)
	case counted >= p.attemptLimit(), !more:
		reason = ErrMaxAttempts
	case p.maxElapsed > 0 && counted > 0 && p.plan.After(v.blindlyThrottled()).Total(counted) >= p.maxElapsed:
		reason = ErrMaxElapsed
	}
	if reason != nil {
		return 0, &Error{Reason: reason, Attempts: attempt, Err: err, Wait: v.wait, policy: p.name}
	}
	return after, nil
}

// marksCancellation reports whether err has a cancellation within [Permanent], as
// when a handler marks whatever one of its steps returns. A cancellation that is
// joined beside it is only that of the other steps.
func marksCancellation(err error) (found bool) {
	known.Walk(err, false, func(err error, marked, _ bool) bool {
		found = found || marked && err == context.Canceled
		m, ok := err.(*known.Marker)
		return marked || ok && m.Class == ClassPermanent
	})
	return found
}
