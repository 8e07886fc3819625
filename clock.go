package retry

import (
	"math"
	"time"
)

const forever = time.Duration(math.MaxInt64)

// A callClock keeps the time of one call.
type callClock struct {
	start    time.Time     // set only under an elapsed cap
	began    time.Time     // of the latest attempt; set only for a pacer
	timer    *time.Timer   // made at the first wait
	skipped  time.Duration // waits that were counted and not made
	instant  bool          // the call is under retrytest, which skips waits
	timedOut bool          // the latest attempt's context ended before it returned
}

func (k *callClock) now() time.Time { return time.Now().Add(k.skipped) }

// timeLeft returns the time until the deadline or the elapsed cap, whichever
// comes first, and the reason for giving up there.
func (c *call) timeLeft() (left time.Duration, reason error) {
	left = forever
	if deadline, ok := c.ctx.Deadline(); ok {
		left, reason = deadline.Sub(c.clock.now()), ErrDeadline
	}
	if c.p.maxElapsed > 0 {
		if d := c.p.maxElapsed - max(0, c.clock.now().Sub(c.clock.start)); d < left {
			left, reason = d, ErrMaxElapsed
		}
	}
	return left, reason
}

// overrun returns why a wait of d must not begin, or nil.
func (c *call) overrun(d time.Duration) error {
	if left, reason := c.timeLeft(); d >= left {
		return reason
	}
	return nil
}

// sleep waits for d, or until the caller gives up.
func (c *call) sleep(d time.Duration) error {
	k := &c.clock
	switch {
	case d <= 0:
		return c.ctx.Err()
	case k.instant:
		k.skipped = addDurations(k.skipped, d)
		c.account.budget.skip(d)
		return c.ctx.Err()
	case k.timer == nil:
		k.timer = time.NewTimer(d)
	default:
		k.timer.Reset(d)
	}
	select {
	case <-k.timer.C:
	case <-c.ctx.Done():
		k.timer.Stop()
	}
	return c.ctx.Err()
}

// addDurations adds two durations that are not negative, and saturates.
func addDurations(a, b time.Duration) time.Duration {
	return a + min(b, forever-a)
}

// toDuration converts nanoseconds that are not negative, and saturates.
func toDuration(ns float64) time.Duration {
	if ns >= float64(forever) {
		return forever
	}
	return time.Duration(ns)
}
