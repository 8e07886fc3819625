package limit

import (
	"math"
	"time"

	"github.com/retry/retry/internal/clock"
)

const (
	// An answer is taken to need this long until there has been one.
	assumed = 100 * time.Millisecond
	// One is prompt if it takes twice the base and this much, which covers scheduling.
	promptMargin = 5 * time.Millisecond
	// So many answers make a mean, or a run.
	enough = 8
	// Callers are taken to allow at least so many times an answer's time.
	timeoutMargin = 4

	// Each failure adds one to a score, and each attempt and each answer takes off
	// tolerance. So the score climbs once about 15% fail, and is a sign at significant.
	tolerance, significant = 0.08, 5
	// One that is tolerated adds only this, so it climbs once 70% fail.
	toleratedWeight = 0.15
)

// latency knows how long an answer takes when the server has no queue.
type latency struct {
	base    time.Duration // the lowest that the mean has been
	mean    time.Duration
	samples int

	answeredAt clock.Time
	lastPrompt uint64 // the latest attempt to be answered promptly
	slow       bool   // the latest answer was late
	run        int    // late answers in a row, to attempts after runAfter
	runAfter   uint64
}

func (l *latency) prompt() time.Duration { return 2*l.base + promptMargin }

// late reports whether an attempt was held up by a queue. It was not if a later one
// got through promptly, so a wide spread of times does not pass for one.
func (l *latency) late(a attempt) bool { return a.took > l.prompt() && a.number > l.lastPrompt }

// observe takes in an answer. sent is the latest attempt.
func (l *latency) observe(now clock.Time, a attempt, sent uint64) {
	l.answeredAt = now
	late := l.samples > 0 && l.late(a)
	if l.samples == 0 || a.took <= l.prompt() {
		l.lastPrompt = max(l.lastPrompt, a.number)
	}
	switch {
	case l.samples == enough:
		l.mean += (min(a.took, 2*l.prompt()) - l.mean) / (2 * enough)
		l.base = min(l.base, l.mean)
	case !late:
		l.samples++
		l.mean += (a.took - l.mean) / time.Duration(l.samples)
		l.base = l.mean
	}
	l.base = max(l.base, time.Microsecond)
	switch {
	case !late:
		l.run = 0
	case !l.slow: // a pause, as for garbage collection, makes all that are in flight late
		l.restart(sent)
	case a.number > l.runAfter:
		l.run++
	}
	l.slow = late
}

func (l *latency) restart(sent uint64) { l.run, l.runAfter = 0, sent }

// queueing reports whether answers have been late for more than a round.
func (l *latency) queueing() bool { return l.run >= enough }

// reset takes a base that has been measured afresh.
func (l *latency) reset(base time.Duration) {
	l.base, l.mean, l.samples, l.slow = max(base, time.Microsecond), base, enough, false
}

// timedOut lowers a base that was learned while the server had a queue already.
func (l *latency) timedOut(a attempt) {
	l.base = min(l.base, max(a.took/timeoutMargin, time.Microsecond))
}

// failures are those that have come close together.
type failures struct {
	score  float64
	count  int
	prompt bool // one of them was not late
	since  clock.Time
	after  uint64 // the last attempt before them
}

func (r *failures) restart(now clock.Time, after uint64) { *r = failures{since: now, after: after} }

func (r *failures) add(late, tolerated bool) {
	weight := 1.0
	if tolerated {
		weight = toleratedWeight
	}
	r.score, r.count, r.prompt = r.score+weight, r.count+1, r.prompt || !late
}

func (r *failures) dilute()           { r.score = max(0, r.score-tolerance) }
func (r *failures) over() bool        { return r.score == 0 }
func (r *failures) significant() bool { return r.score >= significant }

// allLate reports whether they are timeouts, even if a gateway called them 503s.
func (r *failures) allLate() bool { return !r.prompt }

// spared returns how many attempts a second have not failed meanwhile.
func (r *failures) spared(now clock.Time, sent uint64) float64 {
	return max(0, float64(sent-r.after)-float64(r.count)) / max(1, now.Sub(r.since)).Seconds()
}

// A meter measures a rate over about a second, or one answer's time if that is longer.
type meter struct {
	perSecond float64
	at        clock.Time
}

func (m *meter) rate(now clock.Time, answer time.Duration) float64 {
	return m.perSecond * math.Exp(-now.Sub(m.at).Seconds()/max(1, answer.Seconds()))
}

func (m *meter) add(now clock.Time, answer time.Duration) {
	m.perSecond, m.at = m.rate(now, answer)+1/max(1, answer.Seconds()), now
}
