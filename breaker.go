package retry

import (
	"context"
	"errors"
)

// A Breaker is a circuit breaker that is asked before an attempt and told how it
// went. The TwoStepCircuitBreaker of github.com/sony/gobreaker/v2 is one.
type Breaker interface {
	// Allow returns an error if the attempt must not be made. Otherwise done is
	// called once, with nil unless the attempt counts against the dependency.
	Allow() (done func(err error), err error)
}

// WithBreaker puts each attempt through b, and ends the call with
// [ErrBreakerOpen] when b refuses one. Transient errors, throttles and panics
// count as failures. Permanent errors, conflicts, [Pending] and a caller who
// cancels do not.
func WithBreaker(b Breaker) Option {
	return option("WithBreaker", "nil", b != nil, mustNotBeNil, func(p *Policy) { p.breaker = b })
}

var errPanicked = errors.New("retry: the attempt panicked")

func (c *call) askBreaker() error {
	if c.p.breaker == nil {
		return nil
	}
	done, err := c.p.breaker.Allow()
	if err != nil {
		c.cause = err
		return ErrBreakerOpen
	}
	c.breakerDone = done
	return nil
}

// tellBreaker reports the running attempt, unless that has been done.
func (c *call) tellBreaker(failure error) {
	done := c.breakerDone
	if done == nil {
		return
	}
	c.breakerDone = nil
	if failure != errPanicked && c.ctx.Err() == context.Canceled {
		failure = nil
	}
	done(failure)
}
