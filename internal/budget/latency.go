package budget

import (
	"time"

	"github.com/retry/retry/internal/clock"
)

const (
	// An answer is slow if it takes slowFactor times the usual time, and slowMargin more.
	slowFactor = 3
	slowMargin = 50 * time.Millisecond
	// The usual time is a mean over about so many answers. After the first of them,
	// they are sampled so far apart that a queue which is building does not pass for it.
	usualOver, sampleEvery = 16, 4 * time.Second
	// A dependency may come back slower for good. Retries stop while answers are
	// slow, so if over 19 in 20 stay slow for this long, they are not the cause,
	// and the bar is doubled.
	slowForGood = 5 * time.Second
	quickWeight = 19
	// But it stays so many times below the time at which attempts have timed out,
	// or a queue that is draining slowly would pass for the usual.
	timeoutMargin = 4
)

// latency knows how long an answer usually takes.
type latency struct {
	usual     time.Duration
	samples   int
	sampledAt clock.Time

	overtook clock.Time    // when the latest attempt to be answered quickly began
	timeout  time.Duration // the latest slow failure since the crowd gathered
	excess   int           // slow answers, less quickWeight for each quick one
	excessAt clock.Time    // since when that has been positive
}

func (l *latency) bar() time.Duration { return slowFactor*l.usual + slowMargin }

// failed takes in the time of a failure.
func (l *latency) failed(took time.Duration) {
	if took > l.bar() {
		l.timeout = took
	}
}

// observe takes in the time of an answer and reports whether it was slow. It
// judges only while a crowd is waiting, and learns only while none is.
//
// An attempt that a later one has overtaken met no queue. It is just one of those
// that take longer, as a miss does beside a cache's hits.
func (l *latency) observe(now clock.Time, took time.Duration, crowded bool) (slow bool) {
	if !crowded || l.samples == 0 {
		l.learn(now, took)
		return false
	}
	switch began := now.Add(-took); {
	case took <= l.bar():
		l.excess, l.overtook = max(0, l.excess-quickWeight), max(l.overtook, began)
		return false
	case began < l.overtook:
		return false
	}
	if l.excess++; l.excess == 1 {
		l.excessAt = now
	} else if now.Sub(l.excessAt) >= slowForGood && (l.timeout == 0 || 2*l.bar() <= l.timeout/timeoutMargin) {
		l.usual, l.excess = 2*l.usual+slowMargin/slowFactor, 0
	}
	return true
}

func (l *latency) learn(now clock.Time, took time.Duration) {
	l.excess, l.timeout = 0, 0
	switch {
	case l.samples < usualOver:
		l.samples++
	case now.Sub(l.sampledAt).Abs() < sampleEvery:
		return
	default:
		took = min(took, l.bar())
	}
	l.usual += (took - l.usual) / time.Duration(l.samples)
	l.sampledAt = now
}
