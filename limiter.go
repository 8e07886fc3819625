package retry

import "context"

// A Limiter is a fixed rate limit. The Limiter of golang.org/x/time/rate is one.
type Limiter interface {
	// Wait blocks until an attempt may start. It returns an error if that cannot
	// be before ctx ends.
	Wait(ctx context.Context) error
}

// WithLimiter makes every attempt wait for l, first attempts and hedges too.
// If the wait does not fit the deadline or the elapsed cap, the call ends with
// [ErrShed].
func WithLimiter(l Limiter) Option {
	return option("WithLimiter", "nil", l != nil, mustNotBeNil, func(p *Policy) { p.limiter = l })
}

func (c *call) awaitLimiter() error {
	if c.p.limiter == nil || c.clock.instant {
		return nil
	}
	ctx := c.ctx
	if left, reason := c.timeLeft(); reason == ErrMaxElapsed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, left)
		defer cancel()
	}
	err := c.p.limiter.Wait(ctx)
	if reason := c.ctx.Err(); reason != nil || err == nil {
		return reason
	}
	c.cause = err
	return ErrShed
}
