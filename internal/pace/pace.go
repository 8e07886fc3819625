// Package pace finds the rate that a server accepts, and spaces attempts to it.
package pace

import (
	"math"
	"sync"
	"time"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/duration"
)

const (
	// MaxWait is the longest that a call waits for its turn.
	MaxWait        = 10 * time.Second
	overloadedWait = time.Second
	longestSleep   = 100 * time.Millisecond // a waiting call notices a new rate within this
	minRate        = 1.0
	timeoutRun     = 3 // a stray timeout says nothing about load

	// After a cut the rate grows as exp(cubicGrowth·t³): for 4 s it stays near
	// the rate that was too much, and by 9 s it has doubled. A rate that is only
	// a first guess doubles twice a second instead.
	cubicGrowth   = 0.0012
	quickGrowth   = 1.4 // attempts a second, for each answer
	typicalMemory = 10 * time.Second
)

// A Pacer hands out numbered turns and calls them at the present rate. Turns
// are not times, so a change of rate reaches the calls that already wait. It is
// safe for concurrent use, and the zero Pacer sets no limit yet.
type Pacer struct {
	mu sync.Mutex
	state
}

type state struct {
	updated clock.Time
	rate    float64 // attempts a second; 0 until the server first objects
	issued  float64 // the latest turn handed out
	called  float64 // turns up to this one may go
	waiting int

	cutAt      clock.Time // attempts begun before this say nothing about the present rate
	cutTo      float64
	cutAfter   float64 // answers until then
	overloaded bool    // the cut was for timeouts
	grown      float64 // seconds of prompt answers since the cut
	quick      bool    // the rate is taken to be far too low
	timeouts   int     // in a row

	recent     float64 // answers a second
	answers    float64
	answeredAt clock.Time
	typical    float64 // seconds that an answer takes
}

// lock locks k, brings it up to date, and returns the time.
func (k *Pacer) lock(now clock.Time) clock.Time {
	k.mu.Lock()
	if k.updated == 0 || clock.Rewound(k.updated, now) {
		k.state = state{updated: now, answeredAt: now, waiting: k.waiting}
	} else if now < k.updated {
		now = k.updated
	}
	passed := now.Sub(k.updated).Seconds()
	k.updated = now
	k.recent *= math.Exp(-passed)
	k.called = min(k.called+passed*k.rate, k.issued+1)
	return now
}

// Busy reports whether any call is waiting for its turn.
func (k *Pacer) Busy() bool {
	if k == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.waiting > 0
}

// A Ticket is a call's place in the line.
type Ticket struct {
	turn   float64
	wait   time.Duration // until the turn, at the present rate
	limit  time.Duration // on that wait
	queued bool
}

// Join hands out a ticket, which is to be given up with Leave.
func (k *Pacer) Join(now clock.Time, timeLeft time.Duration) (t Ticket) {
	k.lock(now)
	defer k.mu.Unlock()
	if k.rate == 0 {
		return t
	}
	if t.limit = min(timeLeft, MaxWait); k.overloaded {
		t.limit = min(timeLeft, overloadedWait)
	}
	if k.waiting == 0 {
		k.issued = min(k.issued, k.called) // drop turns that were abandoned
	}
	t.turn = k.issued + 1
	if t.wait = k.until(t.turn); t.wait > 0 {
		if t.wait >= t.limit {
			t.limit = 0
			return t
		}
		k.waiting++
		t.queued = true
	}
	k.issued = t.turn
	return t
}

// Next returns how long to sleep before asking again, or 0 if the turn of t has
// come, or false if it is too far off.
func (k *Pacer) Next(t *Ticket, now clock.Time) (sleep time.Duration, ok bool) {
	if t.queued {
		k.lock(now)
		t.wait = k.until(t.turn)
		k.mu.Unlock()
	}
	sleep = min(t.wait, longestSleep)
	t.limit -= sleep
	return sleep, sleep == 0 || t.limit > 0
}

// Leave gives up t.
func (k *Pacer) Leave(t Ticket) {
	if t.queued {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.waiting--
	}
}

func (k *Pacer) until(turn float64) time.Duration {
	if k.rate == 0 {
		return 0
	}
	return duration.Of(max(0, turn-k.called) / k.rate * float64(time.Second))
}

// Answered raises the rate. Growth is counted in prompt answers and not in time,
// so it stops while the rate is unused or a queue is building at the server.
func (k *Pacer) Answered(began, now clock.Time) {
	now = k.lock(now)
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

// Failed lowers the rate on a sign of overload. A failure that took far
// longer than an answer is a timeout, even if a gateway reported it as a 503.
func (k *Pacer) Failed(began, now clock.Time, throttled, timedOut bool) {
	now = k.lock(now)
	defer k.mu.Unlock()
	if !throttled {
		if !timedOut && (k.answers == 0 || now.Sub(began).Seconds() <= 10*k.typical) {
			return
		}
		if k.timeouts++; k.timeouts < timeoutRun {
			return
		}
	}
	if began >= k.cutAt {
		k.cut(now)
		k.overloaded = !throttled
	}
}

// cut lowers the rate by a tenth to a quarter. A quota is used up at both of two
// throttles, so the answers between them show how much it allows.
func (k *Pacer) cut(now clock.Time) {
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
