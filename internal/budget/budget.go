// Package budget decides when a retry may be sent to a dependency that is failing.
//
// A [Budget] is a state machine that is handed the time. Each caller holds a
// [Ticket], reports how its attempts ended, and asks before each retry. It is
// told to go, to wait in a line, or to give up. An answer is an attempt that shows
// the dependency to be working; any other attempt is a failure.
//
//   - Waste is paid for. A retry takes a token and gets it back if it is
//     answered, and answers earn more.
//   - While nothing answers, callers back off together. Tokens do not count, and
//     one retry now and then goes as a probe.
//   - A caller that is held waits out its own limit, which lasting trouble
//     shortens unless the caller asked for patience.
//   - Held callers return in order, and spaced out.
//   - A slow answer is no sign of health while many callers are waiting.
package budget

import (
	"sync"
	"time"

	"github.com/retry/retry/internal/clock"
)

const (
	// retryBonus is how much more an answer earns if it was to a retry. It makes
	// the calls that waited return in growing waves.
	retryBonus = 2.5
	// A throttled retry costs little: refusing it was cheap for the server.
	throttledCost = 0.2
	// hedgeCost keeps hedges that do not help to 8% of calls at a ratio of 0.2.
	hedgeCost = 2.5
	// Conflicts that no call has won for this long are failures.
	winWithin = 500 * time.Millisecond
)

// Settings are the fixed part of a [Budget].
type Settings struct {
	Size       int           // tokens in a full bucket
	Ratio      float64       // tokens that an answer earns
	MaxWait    time.Duration // the longest hold for a caller that asked for no patience
	MaxWaiting int           // callers that may be held at once
}

// A Budget is what the callers of one dependency know of its health. It is safe
// for concurrent use.
type Budget struct {
	settings Settings

	mu  sync.Mutex
	now clock.Time
	// An error that nobody recognises may well be an answer, such as "not found".
	// With a bucket of their own, those cannot starve the others.
	recognised, unrecognised bucket
	latency                  latency
	watch                    watch
	numbers                  uint64     // handed to tickets
	disturbedAt              clock.Time // the first failure since both buckets were settled
	contested                clock.Time // the first conflict since a call last won
}

// New returns a full budget.
func New(s Settings) *Budget { return &Budget{settings: s} }

// Settings returns the settings of b.
func (b *Budget) Settings() Settings { return b.settings }

// A State is a reading of a [Budget].
type State struct {
	Tokens, Size float64
	Waiting      int
	Outage       bool // trouble has lasted for longer than MaxWait
}

// State returns the state of b, with the tokens of its emptier bucket.
func (b *Budget) State(now clock.Time) State {
	b.lock(now)
	defer b.mu.Unlock()
	size := float64(b.settings.Size)
	s := State{Tokens: size, Size: size, Waiting: b.waiting()}
	for _, k := range b.buckets() {
		s.Tokens = min(s.Tokens, b.tokens(k))
		s.Outage = s.Outage || k.state >= outage
	}
	return s
}

// Answered records an attempt that succeeded, or got an answer other than a conflict.
func (b *Budget) Answered(now clock.Time, t *Ticket) Change {
	now = b.lock(now)
	defer b.mu.Unlock()
	b.contested = 0
	return b.answered(now, t)
}

func (b *Budget) answered(now clock.Time, t *Ticket) Change {
	a := t.endAttempt(now)
	t.cost, t.silence = 0, false
	change := b.watch.answer(a.began, now)
	if a.began != 0 && b.latency.observe(now, t.took, b.waiting() > crowd) {
		for _, k := range b.buckets() {
			k.fail(now, true)
		}
		b.disturb(now)
		return change
	}
	earned := b.settings.Ratio
	if a.retry {
		earned *= retryBonus
		t.bucket.credit(a.paid)
	}
	// Answers can take longer than failures, and so arrive from before the trouble.
	news := a.began >= b.disturbedAt
	settled := true
	for _, k := range b.buckets() {
		k.answer(earned, news)
		settled = settled && k.settled()
	}
	if settled {
		b.disturbedAt = 0
	}
	return change
}

// A Failure is the way in which an attempt failed.
type Failure uint8

// The kinds of failure.
const (
	Transient    Failure = iota
	Unrecognised         // retried only because nobody knows better
	Throttled            // the server is there, and said to slow down
	Conflict             // an answer, for as long as some call wins
)

// Failed records an attempt that failed.
func (b *Budget) Failed(now clock.Time, t *Ticket, f Failure) Change {
	now = b.lock(now)
	defer b.mu.Unlock()
	if f == Conflict {
		if b.contested == 0 {
			b.contested = now
		}
		if now.Sub(b.contested) <= winWithin {
			return b.answered(now, t)
		}
	}
	k := &b.recognised
	if f == Unrecognised {
		k = &b.unrecognised
	}
	t.endAttempt(now)
	b.latency.failed(t.took)
	if t.bucket == nil {
		b.numbers++
		t.number = b.numbers
	}
	t.join(k)
	t.cost, t.failedAt, t.turnedAway = 1, now, b.waiting() >= b.settings.MaxWaiting
	k.fail(now, f != Throttled)
	b.disturb(now)
	if t.silence = f != Throttled && k.silent(); f == Throttled {
		t.cost = throttledCost
		return Change{}
	}
	return b.watch.fail(now, b.latency.usual, b.waiting())
}

// Leave returns what a ticket holds, and makes it as new. Tokens for a retry
// that never started go back.
func (b *Budget) Leave(t *Ticket) {
	if k := t.bucket; k != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		if t.attempt.retry && t.attempt.began == 0 {
			k.credit(t.attempt.paid)
		}
		if t.cost > 0 {
			b.watch.lost++
		}
		t.join(nil)
		*t = Ticket{}
	}
}

// Hedge takes the tokens for a hedge, if that leaves one for a retry.
func (b *Budget) Hedge(now clock.Time) bool {
	b.lock(now)
	defer b.mu.Unlock()
	k := &b.recognised
	if b.tokens(k) < hedgeCost+1 {
		return false
	}
	k.spent += hedgeCost
	return true
}

// HedgeHelped returns the tokens of a hedge that was answered quickly.
func (b *Budget) HedgeHelped() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recognised.credit(hedgeCost)
}

// lock locks b, brings it up to date, and returns the time to go by. Nothing that
// was learned in one test's virtual time holds in another's.
func (b *Budget) lock(now clock.Time) clock.Time {
	b.mu.Lock()
	if clock.Rewound(b.now, now) {
		b.recognised.history, b.unrecognised.history = history{}, history{}
		b.latency, b.watch, b.disturbedAt, b.contested = latency{}, watch{}, 0, 0
	} else if now < b.now {
		return b.now
	}
	b.now = now
	for _, k := range b.buckets() {
		k.advance(now, b.settings.MaxWait)
	}
	return now
}

func (b *Budget) disturb(now clock.Time) {
	if b.disturbedAt == 0 {
		b.disturbedAt = now
	}
}

func (b *Budget) buckets() [2]*bucket { return [...]*bucket{&b.recognised, &b.unrecognised} }

func (b *Budget) tokens(k *bucket) float64 { return float64(b.settings.Size) - k.spent }

func (b *Budget) waiting() int { return b.recognised.line.Len() + b.unrecognised.line.Len() }
