package budget

import (
	"math"
	"time"

	"github.com/retry/retry/internal/clock"
)

const (
	// A run of failures is no bad luck if its chance is below this, given the share
	// of the last shareOver attempts that failed, or leastShare. That is 6 for a healthy
	// dependency, 11 if it fails 30% of the time, and 19 for 50%.
	byChance   = 2e-6
	shareOver  = 64
	leastShare = 0.1
	// If it lasts this much longer than an answer takes, the dependency has stopped.
	stoppedAfter = time.Second
)

// A Change is news of the dependency. Each is returned to exactly one caller,
// and Stopped and Back take turns. The zero Change is no news.
type Change struct {
	Kind ChangeKind
	// For is the time since the first failure of the run. Held counts the calls that
	// have been held in that time, and Lost those that have failed.
	For        time.Duration
	Held, Lost int
}

// A ChangeKind says what a [Change] reports.
type ChangeKind uint8

// The kinds of change.
const (
	Stopped ChangeKind = iota + 1 // the dependency has stopped answering
	Back                          // it has answered since
)

// A watch tells a dependency that has stopped answering from one that is flaky.
type watch struct {
	share   float64 // of attempts that fail, leaving out the present run and any stop
	stopped bool

	run        int // failures in a row
	runAt      clock.Time
	held, lost int // calls, since then

	answeredAt, backAt clock.Time
}

// fail adds to the run. usual is how long an answer takes.
func (w *watch) fail(now clock.Time, usual time.Duration, waiting int) Change {
	if w.run++; w.run == 1 {
		w.runAt, w.held, w.lost = now, waiting, 0
	}
	if w.stopped || now.Sub(w.runAt) < stoppedAfter+usual || w.run <= w.longestByChance() {
		return Change{}
	}
	w.stopped = true
	return w.change(Stopped, now)
}

func (w *watch) longestByChance() int {
	return int(math.Log(byChance) / math.Log(max(w.share, leastShare)))
}

// answer ends the run, unless it is a straggler from before a stop.
func (w *watch) answer(began, now clock.Time) (c Change) {
	const kept = 1 - 1.0/shareOver
	switch {
	case w.stopped && began < w.runAt:
		return c
	case w.stopped:
		c, w.stopped, w.backAt = w.change(Back, now), false, now
	case w.run > 0:
		w.share = 1 - (1-w.share)*math.Pow(kept, float64(min(w.run, w.longestByChance())))
	}
	if w.share > leastShare { // below that it makes no difference, and would dwindle to a subnormal
		w.share *= kept
	}
	w.run, w.answeredAt = 0, now
	return c
}

// backSince reports whether a stop has ended since then, and no other has begun.
func (w *watch) backSince(then clock.Time) bool { return w.backAt > then && !w.stopped }

// answeringSince reports whether there have been answers since then, and no stop.
func (w *watch) answeringSince(then clock.Time) bool {
	return w.answeredAt > then && !w.stopped && w.backAt < then
}

func (w *watch) change(kind ChangeKind, now clock.Time) Change {
	return Change{kind, now.Sub(w.runAt), w.held, w.lost}
}
