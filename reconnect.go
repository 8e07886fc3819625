package retry

import (
	"context"
	"sync"
	"time"
)

// Reconnect is [Do] for a long-lived connection. op connects, calls connected,
// and serves the connection until it breaks. Reconnect returns nil when op does.
//
// connected restarts the schedule, the count of attempts and the elapsed cap, so
// the next failure is treated as the first of a new call. It counts as an
// answer, is observed as a success, and stops the attempt timeout. It may be
// called from any goroutine, and more than once.
//
// Call it when the server has shown that it works, as by completing a
// handshake. To keep trying through any outage, give p [WithUnlimitedAttempts].
func Reconnect(ctx context.Context, op func(ctx context.Context, connected func()) error, p *Policy) error {
	if op == nil {
		return errNilOp
	}
	timeout := p.AttemptTimeout()
	untimed := *p.orDefault()
	untimed.attemptTimeout = 0
	c := &call{ctx: ctx, p: &untimed}

	return c.run(func(ctx context.Context) (err error) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		inTime := func() bool { return true }
		if timeout > 0 {
			inTime = time.AfterFunc(timeout, func() { cancel(context.DeadlineExceeded) }).Stop
		}

		// The loop is inside op for as long as once is unused, so connected has c
		// to itself.
		var once sync.Once
		defer func() {
			once.Do(func() { inTime() })
			if c.connected {
				c.restart()
			}
			if c.clock.timedOut = err != nil && ctx.Err() != nil; c.clock.timedOut && c.ctx.Err() == nil {
				err = timeoutError{err}
			}
		}()
		return op(ctx, func() {
			once.Do(func() {
				if inTime() {
					c.succeed()
					c.end()
					c.connected = true
				}
			})
		})
	}, nil)
}

// restart makes c a new call whose first attempt has just ended.
func (c *call) restart() {
	*c = call{ctx: c.ctx, p: c.p, connected: true}
	c.begin()
}

// A timeoutError is the error of an attempt that did not connect in time, which
// may speak only of cancellation.
type timeoutError struct{ err error }

func (e timeoutError) Error() string {
	return "not connected within the attempt timeout: " + e.err.Error()
}
func (e timeoutError) Unwrap() []error { return []error{e.err, context.DeadlineExceeded} }
