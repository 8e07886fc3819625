package adapter

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/retry/retry/internal/known"
)

// A Timer is an attempt timeout that can be extended and lifted, which a deadline
// cannot. It is safe for concurrent use.
type Timer struct {
	countdown *countdown // nil if there is no timeout
	cancel    context.CancelCauseFunc
}

type countdown struct {
	timeout time.Duration
	mu      sync.Mutex
	timer   *time.Timer
}

// Start returns a context that is cancelled when a.Timeout, if there is one,
// has passed. Call [Timer.Stop] when the attempt has its result, and
// [Timer.Cancel] when that result is no longer in use.
func (a Attempt) Start(ctx context.Context) (context.Context, Timer) {
	ctx, cancel := context.WithCancelCause(ctx)
	t := Timer{cancel: cancel}
	if timeout := a.Timeout; timeout > 0 {
		t.countdown = &countdown{timeout: timeout, timer: time.AfterFunc(timeout, func() { cancel(&timeoutError{timeout: timeout}) })}
	}
	return ctx, t
}

// Extend starts the timeout again, for an attempt that has shown that it is not
// stuck. It does nothing once the timeout has passed or been lifted.
func (t Timer) Extend() { t.countdown.stop(true) }

// Stop lifts the timeout. Call it once, with the attempt's error or nil. If the
// attempt was in time it returns that. Otherwise the result is of no use, and
// Stop returns a timeout that matches [context.DeadlineExceeded] and wraps err.
func (t Timer) Stop(err error) error {
	if t.countdown.stop(false) {
		return err
	}
	if known.Is(err, context.Canceled) || known.Any(err, isTimeoutError) {
		err = nil // it only echoes the timer, and would pass for the caller's giving up
	}
	return &timeoutError{t.countdown.timeout, err}
}

// Cancel ends the context. cause may be nil.
func (t Timer) Cancel(cause error) { t.cancel(cause) }

func (c *countdown) stop(restart bool) (inTime bool) {
	if c == nil {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if inTime = c.timer.Stop(); inTime && restart {
		c.timer.Reset(c.timeout)
	}
	return inTime
}

type timeoutError struct {
	timeout time.Duration
	err     error // may be nil
}

func isTimeoutError(err error) bool {
	_, ok := err.(*timeoutError)
	return ok
}

func (e *timeoutError) Error() string {
	text := fmt.Sprintf("no response within the attempt timeout of %v", e.timeout)
	if e.err != nil {
		text += ": " + known.Text(e.err)
	}
	return text
}

func (e *timeoutError) Unwrap() error      { return e.err }
func (*timeoutError) Timeout() bool        { return true }
func (*timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }
