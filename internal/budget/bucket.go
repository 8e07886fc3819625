package budget

import (
	"time"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/line"
	"github.com/retry/retry/internal/schedule"
)

const (
	// So many failures in a row are a silence.
	silentAfter = 2
	// So many are a new failure, even amid lasting trouble.
	relapseAfter = 8
	// After this long with no failure, a bucket is as new.
	forgetAfter = 20 * time.Second
)

// A state says how long a bucket has been in trouble.
type state uint8

const (
	healthy state = iota // no caller has had to wait since answers last filled the bucket
	holding              // one has, and the trouble may yet pass within a whole wait
	outage               // it has lasted longer, so waits are short
	relapse              // amid that, as with calls that always fail, a new failure may pass as soon as any
)

// A bucket holds the tokens for one kind of failure, the callers that wait for
// them, and what is known of it. The zero bucket is full.
type bucket struct {
	retrying int       // callers that have failed and not yet left
	line     line.Line // those of them that are being held
	longest  int       // the most in the line since it was empty
	history
}

type history struct {
	spent  float64 // tokens short of the size; below 0 for a surplus
	spacer line.Spacer

	state  state
	heldAt clock.Time // when it stopped being healthy
	peak   int        // the most callers retrying since it was healthy

	streak    int           // failures in a row, throttles aside
	streakAt  clock.Time    // the first failure since an answer
	maxQuiet  time.Duration // drawn for each streak, so that processes do not probe in step
	failedAt  clock.Time    // the latest failure
	retriedAt clock.Time    // the latest retry
	probedAt  clock.Time    // the latest retry that was a probe
	lastTryAt clock.Time    // the latest probe by a caller at the end of its wait
}

// credit adds tokens, and has the head of the line look again.
func (k *bucket) credit(tokens float64) {
	k.spent -= tokens
	k.trim()
	k.line.Wake()
}

// trim drops the tokens that do not fit. There is room for one more for each
// caller that is retrying, so that a batch keeps what its successes earn until its
// failures have backed off.
func (k *bucket) trim() { k.spent = max(k.spent, -float64(k.retrying)) }

// answer records an answer. One that is news ends a streak, and an old one only
// makes up for one failure.
func (k *bucket) answer(earned float64, news bool) {
	k.credit(earned)
	if k.streak--; news || k.streak <= 0 {
		k.streak, k.streakAt = 0, 0
	}
	if k.spent <= 0 {
		k.state, k.peak = healthy, 0
	}
}

// fail records a failure. Only one in which the server was silent adds to a streak.
func (k *bucket) fail(now clock.Time, silent bool) {
	if k.failedAt = now; k.streakAt == 0 {
		k.streakAt, k.maxQuiet = now, schedule.Between(MaxQuiet/4*3, MaxQuiet)
	}
	if silent {
		k.streak++
	}
}

// advance brings the state up to date.
func (k *bucket) advance(now clock.Time, wholeWait time.Duration) {
	if since(k.failedAt, now) >= forgetAfter {
		k.history = history{}
		k.line.Wake()
	}
	switch {
	case k.state == healthy, now.Sub(k.heldAt) <= wholeWait:
	case k.streak >= relapseAfter && k.streakFor(now) <= wholeWait:
		k.state = relapse
	default:
		k.state = outage
	}
}

func (k *bucket) silent() bool { return k.streak >= silentAfter }

// settled reports whether an answer would leave k as it is.
func (k *bucket) settled() bool { return k.streakAt == 0 && k.spent <= -float64(k.retrying) }

func (k *bucket) streakFor(now clock.Time) time.Duration { return since(k.streakAt, now) }

// since returns the time from start to now, or 0 if there has been no start.
func since(start, now clock.Time) time.Duration {
	if start == 0 {
		return 0
	}
	return now.Sub(start)
}
