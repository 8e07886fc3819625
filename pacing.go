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
// A call waits for its turn for up to 10 s, or 1 s if the server is timing out,
// since a backlog would only bring it down again. If its turn is further off than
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
	maxPacedWait   = 10 * time.Second
	overloadedWait = time.Second
	pacedLook      = 100 * time.Millisecond // a waiting call notices a new rate within this
	minRate        = 1.0
	timeoutRun     = 3 // a stray timeout says nothing about load

	// After a cut the rate grows as exp(cubicGrowth·t³): for 4 s it stays near
	// the rate that was too much, and by 9 s it has doubled. A rate that is only
	// a first guess doubles twice a second instead.
	cubicGrowth   = 0.0012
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

	cutAt      time.Time // attempts begun before this say nothing about the present rate
	cutTo      float64
	cutAfter   float64 // answers until then
	overloaded bool    // the cut was for timeouts
	grown      float64 // seconds of prompt answers since the cut
	quick      bool    // the rate is taken to be far too low
	timeouts   int     // in a row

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

// A ticket is a call's place in the line.
type ticket struct {
	turn  float64
	wait  time.Duration // until the turn, at the present rate
	limit time.Duration // on that wait
}

// join hands out a ticket, unless its turn is too far off. One that is not due
// at once is given up with leave.
func (k *pacer) join(timeLeft time.Duration) (t ticket, ok bool) {
	k.lock()
	defer k.mu.Unlock()
	if k.rate == 0 {
		return t, true
	}
	if t.limit = min(timeLeft, maxPacedWait); k.overloaded {
		t.limit = min(timeLeft, overloadedWait)
	}
	if k.waiting == 0 {
		k.issued = min(k.issued, k.called) // drop turns that were abandoned
	}
	t.turn = k.issued + 1
	if t.wait = k.until(t.turn); t.wait > 0 {
		if t.wait >= t.limit {
			return t, false
		}
		k.waiting++
	}
	k.issued = t.turn
	return t, true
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
	k.typical += weight * (min(took, 2*k.typical+0.001) - k.typical)
	if k.answers == 1 {
		k.typical = took
	}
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
	if !began.Before(k.cutAt) {
		k.cut(now)
		k.overloaded = !throttled
	}
}

// cut lowers the rate by a tenth to a quarter. A quota is used up at both of two
// throttles, so the answers between them show how much it allows.
func (k *pacer) cut(now time.Time) {
	rate := 0.9 * k.rate
	if answers := k.answers - k.cutAfter; answers >= 10 {
		allowed := answers / now.Sub(k.cutAt).Seconds()
		rate = min(rate, max(0.95*allowed, 0.75*k.rate))
	}
	// A rate that was far from being used says nothing, so start from a guess.
	if k.quick = k.rate == 0 || k.rate > 2*k.recent; k.quick {
		rate = k.recent
	}
	k.rate = max(minRate, rate)
	k.cutAt, k.cutTo, k.cutAfter, k.grown = now, k.rate, k.answers, 0
}

// awaitTurn waits until the pacer lets an attempt start.
func (c *call) awaitTurn() error {
	k := c.pacer()
	if k == nil {
		return nil
	}
	left, _ := c.timeLeft()
	t, ok := k.join(left)
	if !ok {
		return ErrShed
	}
	if t.wait > 0 {
		defer k.leave()
	}
	for ; t.wait > 0; t.wait = k.look(t.turn) {
		look := min(t.wait, pacedLook)
		if t.limit -= look; t.limit <= 0 {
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
