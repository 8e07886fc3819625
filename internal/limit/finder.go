package limit

import (
	"math"
	"time"

	"github.com/retry/retry/internal/clock"
)

const (
	initial = 10
	// The limit never leaves more than this between attempts.
	longestGap = time.Second
	// Until the capacity is found, the limit doubles with each round of answers, but
	// no faster than this.
	doubleIn = 500 * time.Millisecond
	// After that it grows as exp(cubic·t³): for 4 s it stays within a tenth of what
	// was served, and by 9 s it has doubled.
	cubic = 0.0012
	// A cut leaves this much of what was in use at most, and half at least.
	gentleCut = 0.9
	// So the limit is nearly back at that when it has grown by this much.
	regrown = 1.08
	// A test takes so many answers at least. One failure among them is bad luck.
	testAnswers = 20
	// What was learned of a limit that is unused, or of failures that are not from
	// load, holds for this long.
	memory = 30 * time.Second
)

// A phase says what is known of the capacity.
type phase uint8

const (
	open      phase = iota // no sign of overload, so attempts are not spaced out
	suspected              // plain failures, which may or may not be from load
	testing                // half of what was served goes, to see whether they stop
	guessed                // overload, but the limit may have been cut too far
	draining               // slow answers, so little goes until they have been timed afresh
	found                  // overload, and the limit is near what was served
)

// A finder moves the limit. It grows with prompt answers, and is cut by a sign of
// overload in attempts begun since the last cut:
//
//   - A throttle, or a run of timeouts, cuts it to what was being served.
//   - A run of slow answers drains the server's queue. If they are still slow then,
//     it has become slower for good, and the limit is open again.
//   - Plain failures, such as 503s, are a sign only if sending less stops them. If it
//     does not, the limit is open again, and they are tolerated for a while.
type finder struct {
	phase   phase
	limit   float64
	stalled bool // the latest sign was of timeouts, with no answers among them

	sent     uint64 // attempts, which are numbered by it
	meter    meter
	latency  latency
	failures failures

	cutAt    clock.Time
	cutAfter uint64 // the last attempt before that
	cutTo    float64
	grown    float64 // seconds of answers since

	test           test
	toleratedUntil clock.Time
	pressure       pressure
}

// A test is a spell of sending less, to see what that changes.
type test struct {
	before  float64 // the limit
	served  float64 // attempts a second
	answers int
	took    time.Duration // by the failure that began it, or by its answers together
	until   clock.Time
}

// passes counts an answer, and reports whether there have been enough, and then time
// for the failures beside them to come back.
func (t *test) passes(now clock.Time) bool {
	if t.answers++; t.answers == testAnswers {
		t.until = now.Add(t.took + doubleIn)
	}
	return t.answers >= testAnswers && now >= t.until
}

// pressure is the length of the line, and the limit, at a time.
type pressure struct {
	at      clock.Time
	waiting int
	limit   float64
}

// An attempt is one that has ended.
type attempt struct {
	number uint64
	took   time.Duration
	others int // in flight beside it
}

func newFinder(sent uint64) finder {
	return finder{limit: initial, latency: latency{base: assumed}, sent: sent, cutAfter: sent}
}

// proven reports whether the server has shown that it needs the limit.
func (f *finder) proven() bool { return f.phase >= guessed }

// gap returns the time between attempts. With it, one number bounds both the
// attempts in flight and their rate, whichever the server limits.
func (f *finder) gap() time.Duration {
	if f.phase == open {
		return 0
	}
	return time.Duration(float64(f.latency.base) / f.limit)
}

// recent returns the limit that the recent rate of attempts amounts to.
func (f *finder) recent(now clock.Time) float64 {
	return f.meter.rate(now, f.latency.base) * f.latency.base.Seconds()
}

// send numbers an attempt.
func (f *finder) send(now clock.Time) uint64 {
	f.meter.add(now, f.latency.base)
	f.failures.dilute()
	f.sent++
	return f.sent
}

// joined hears that the line has grown. A stream of slow calls cannot wait for round
// after round of answers, so an open limit doubles in each second that leaves the line
// longer. A batch or a pool does not do that, and is not let loose on a slow server.
func (f *finder) joined(now clock.Time, waiting int) {
	was := f.pressure
	passed := now.Sub(was.at)
	if f.phase != open || passed < time.Second {
		return
	}
	if passed < 2*time.Second && waiting > was.waiting && !f.latency.slow {
		f.limit = max(f.limit, 2*was.limit)
	}
	f.pressure = pressure{now, waiting, f.limit}
}

func (f *finder) answered(now clock.Time, a attempt, queued bool) {
	f.failures.dilute()
	base := f.latency.base
	if f.latency.observe(now, a, f.sent); f.phase == testing { // a test must keep its rate
		f.limit *= float64(f.latency.base) / float64(base)
	}
	f.setLimit(f.limit) // whose floor moves with the base
	used := queued || 2*max(float64(a.others), f.recent(now)) >= f.limit
	switch {
	case a.number <= f.cutAfter:
	case f.phase == draining:
		f.drained(now, a)
	case f.latency.queueing():
		f.drain(now, a)
	case f.phase == testing:
		if f.test.passes(now) {
			f.cut(now, f.test.served*f.latency.base.Seconds(), found)
		}
	case !used:
		if now.Sub(f.cutAt) > memory {
			f.phase = open
		}
	case !f.latency.slow:
		f.grow(a.took.Seconds())
	}
}

// grow raises the limit for an answer that took so many seconds. Time is counted in
// answers, so it stands still while the limit is unused or the server is queueing.
func (f *finder) grow(took float64) {
	if f.phase != found {
		f.limit += min(1, took/doubleIn.Seconds())
		return
	}
	f.grown += min(1, took) / f.limit
	f.limit = min(f.limit+1, max(f.limit, f.cutTo*math.Exp(cubic*f.grown*f.grown*f.grown)))
}

// drain lets the server's queue empty, so that answers can be timed without it.
func (f *finder) drain(now clock.Time, a attempt) {
	inUse := min(f.limit, max(f.recent(now), float64(a.others+1)))
	f.test = test{before: f.limit, served: f.meter.rate(now, f.latency.base)}
	f.cut(now, min(inUse/2, initial), draining)
}

// drained takes in an answer that met no queue of ours. Once there are enough, it
// allows what was being served, at the time that they took and half as much again.
func (f *finder) drained(now clock.Time, a attempt) {
	t := &f.test
	if t.answers, t.took = t.answers+1, t.took+a.took; t.answers < enough {
		return
	}
	base := t.took / enough
	slowerForGood := base > f.latency.base/2*3
	if f.latency.reset(base); slowerForGood {
		f.cut(now, t.before, open)
	} else {
		f.cut(now, min(t.before, 1.5*t.served*base.Seconds()), found)
	}
}

func (f *finder) failed(now clock.Time, a attempt, throttled bool) {
	if a.number <= f.cutAfter {
		return
	}
	run := &f.failures
	if run.over() && !throttled && f.phase != testing {
		run.restart(now, f.sent-1)
	}
	run.add(f.latency.late(a), now < f.toleratedUntil)
	switch {
	case !throttled && f.failsTest():
		f.cut(now, max(f.test.before, initial), open)
		f.toleratedUntil = now.Add(memory)
	case throttled || run.significant():
		f.overloaded(now, a, throttled)
	}
}

// failsTest reports whether failures go on amid prompt answers at half the load.
func (f *finder) failsTest() bool {
	answering := f.test.answers > 0 && !f.latency.slow
	return f.phase == testing && answering && f.failures.count >= max(2, f.test.answers/testAnswers)
}

// overloaded cuts the limit for the failures so far, of which a is the last.
func (f *finder) overloaded(now clock.Time, a attempt, throttled bool) {
	timeouts := f.failures.allLate()
	if f.stalled = timeouts && now.Sub(f.latency.answeredAt) >= a.took; timeouts {
		f.latency.timedOut(a)
	}
	// Failures are expected once the limit has grown back to where they were.
	expected := f.phase == found && f.limit > f.cutTo*regrown
	certain, unsure := throttled || timeouts || expected, suspected
	if certain {
		unsure = guessed
	}
	recent := min(f.limit, f.recent(now))
	inUse := min(f.limit, max(recent, float64(a.others)))
	// A quota is used up at each refusal, so what got through between them is what it allows.
	served := min(inUse, f.failures.spared(now, f.sent)*f.latency.base.Seconds())
	// A limit on concurrency refuses in bursts, but allows what is in flight.
	allowed := min(max(served, inUse/2), gentleCut*inUse)
	if !timeouts {
		allowed = max(allowed, gentleCut*min(inUse, float64(a.others)))
	}
	if !throttled {
		f.toleratedUntil = 0
	}
	if f.phase != testing {
		f.test.before = f.limit
	}
	switch {
	case f.phase == open: // attempts came in bursts, which tell little
		f.cut(now, gentleCut*recent, unsure)
	case served == 0 && !expected:
		f.cut(now, inUse/2, unsure)
	case certain:
		f.cut(now, allowed, found)
	default:
		f.cut(now, served/2, testing)
		f.test = test{before: f.test.before, served: allowed / f.latency.base.Seconds(), took: a.took}
	}
}

// cut sets the limit and the phase, and starts afresh on the evidence.
func (f *finder) cut(now clock.Time, to float64, p phase) {
	f.setLimit(to)
	f.phase, f.cutAt, f.cutAfter, f.cutTo, f.grown = p, now, f.sent, f.limit, 0
	f.failures.restart(now, f.sent)
	f.latency.restart(f.sent)
}

func (f *finder) setLimit(to float64) {
	f.limit = max(to, min(1, f.latency.base.Seconds()/longestGap.Seconds()))
}
