package retry

import (
	"math"
	"sync"
	"time"
)

// WithAdaptiveRate paces all attempts, first ones too, once the server throttles
// or several attempts in a row time out. It finds the rate that the server
// accepts and follows it up and down, to no less than one attempt a second.
//
// A call waits for its turn for up to 10 s. If its turn is further off than
// that, the deadline or the elapsed cap, it ends at once with [ErrShed].
//
// All calls of the policy and its variants share the rate, so they should all be
// under the same quota.
func WithAdaptiveRate() Option {
	return always(func(p *Policy) {
		if p.pacer == nil {
			p.pacer = new(pacer)
		}
	})
}

const (
	maxPacedWait = 10 * time.Second
	pacedLook    = 100 * time.Millisecond // a waiting call notices a new rate within this
	minRate      = 1.0
	timeoutRun   = 3 // a stray timeout says nothing about load

	// Each sign of overload takes a tenth off the rate. It then grows as
	// exp(cubicGrowth·t³): for 4 s it stays near the rate that was too much, and
	// by 8 s it has doubled. A rate far too low doubles twice a second instead.
	rateCut       = 0.9
	cubicGrowth   = 0.0016
	quickGrowth   = 1.4 // attempts a second, for each answer
	typicalMemory = 10 * time.Second
)

// A pacer hands out numbered turns and calls them at the present rate. Turns
// are not times, so a change of rate reaches the calls that already wait.
type pacer struct {
	mu sync.Mutex
	pacerState
}

type pacerState struct {
	updated time.Time
	rate    float64 // attempts a second; 0 until the server first objects
	issued  float64 // the latest turn handed out
	called  float64 // turns up to this one may go
	waiting int

	cutAt    time.Time // attempts begun before this say nothing about the present rate
	cutTo    float64
	grown    float64 // seconds of prompt answers since the cut
	quick    bool    // the rate is taken to be far too low
	timeouts int     // in a row

	recent     float64 // answers a second
	answers    float64
	answeredAt time.Time
	typical    float64 // seconds that an answer takes
}

// lock locks k, brings it up to date, and returns the time.
func (k *pacer) lock() time.Time {
	k.mu.Lock()
	now := time.Now()
	if k.updated.IsZero() || now.Before(k.updated) {
		k.pacerState = pacerState{updated: now, answeredAt: now, waiting: k.waiting}
	}
	passed := now.Sub(k.updated).Seconds()
	k.updated = now
	k.recent *= math.Exp(-passed)
	k.called = min(k.called+passed*k.rate, k.issued+1)
	return now
}

// busy reports whether any call is waiting for its turn.
func (k *pacer) busy() bool {
	if k == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.waiting > 0
}

// join hands out a turn, unless it is further off than limit. A turn that is
// not due at once is given up with leave.
func (k *pacer) join(limit time.Duration) (turn float64, wait time.Duration, ok bool) {
	k.lock()
	defer k.mu.Unlock()
	if k.rate == 0 {
		return 0, 0, true
	}
	if k.waiting == 0 {
		k.issued = min(k.issued, k.called) // drop turns that were abandoned
	}
	if wait = k.until(k.issued + 1); wait > 0 && wait >= limit {
		return 0, 0, false
	}
	if k.issued++; wait > 0 {
		k.waiting++
	}
	return k.issued, wait, true
}

func (k *pacer) leave() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.waiting--
}

// look returns how far off a turn is now.
func (k *pacer) look(turn float64) time.Duration {
	k.lock()
	defer k.mu.Unlock()
	return k.until(turn)
}

func (k *pacer) until(turn float64) time.Duration {
	if k.rate == 0 {
		return 0
	}
	return toDuration(max(0, turn-k.called) / k.rate * float64(time.Second))
}

// answered raises the rate. Growth is counted in prompt answers and not in time,
// so it stops while the rate is unused or a queue is building at the server.
func (k *pacer) answered(began time.Time) {
	now := k.lock()
	defer k.mu.Unlock()
	took := now.Sub(began).Seconds()
	k.recent++
	k.answers++
	k.timeouts = 0
	weight := max(1/k.answers, min(0.1, float64(now.Sub(k.answeredAt))/float64(typicalMemory)))
	k.typical += weight * (took - k.typical)
	k.answeredAt = now

	switch {
	case k.rate == 0, took > 2*k.typical:
	case k.quick:
		k.rate += quickGrowth
	default:
		k.grown += 1 / k.rate
		k.rate = k.cutTo * math.Exp(cubicGrowth*k.grown*k.grown*k.grown)
	}
}

// failed lowers the rate on a sign of overload. A failure that took far
// longer than an answer is a timeout, even if a gateway reported it as a 503.
func (k *pacer) failed(began time.Time, throttled, timedOut bool) {
	now := k.lock()
	defer k.mu.Unlock()
	if !throttled {
		if !timedOut && (k.answers == 0 || now.Sub(began).Seconds() <= 10*k.typical) {
			return
		}
		if k.timeouts++; k.timeouts < timeoutRun {
			return
		}
	}
	if began.Before(k.cutAt) {
		return
	}
	if k.quick = k.rate == 0 || k.rate > 2*k.recent; k.quick {
		k.rate = max(minRate, k.recent)
	} else {
		k.rate = max(minRate, rateCut*k.rate)
	}
	k.cutAt, k.cutTo, k.grown = now, k.rate, 0
}

// awaitTurn waits until the pacer lets an attempt start.
func (c *call) awaitTurn() error {
	k := c.pacer()
	if k == nil {
		return nil
	}
	limit, _ := c.timeLeft()
	limit = min(limit, maxPacedWait)
	turn, wait, ok := k.join(limit)
	if !ok {
		return ErrShed
	}
	if wait > 0 {
		defer k.leave()
	}
	for ; wait > 0; wait = k.look(turn) {
		look := min(wait, pacedLook)
		if limit -= look; limit <= 0 {
			return ErrShed
		}
		if reason := c.sleep(look); reason != nil {
			return reason
		}
	}
	return nil
}

// pacer returns the call's pacer, or nil.
func (c *call) pacer() *pacer {
	if c.clock.instant {
		return nil
	}
	return c.p.pacer
}
