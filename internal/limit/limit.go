// Package limit finds how much a server can take, and keeps attempts within that.
//
// A [Limit] is handed the time, like a budget. A caller asks before each attempt,
// first ones too, is told to go or to wait in a line, and reports how the attempt
// ended. The rules by which the limit moves are in finder.go.
package limit

import (
	"math"
	"sync"
	"time"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/duration"
	"github.com/retry/retry/internal/line"
)

const (
	// MaxWait is how long a caller that asked for no patience waits for a turn.
	MaxWait = 10 * time.Second
	// It waits only this long if it finds the server stalled, whose backlog would
	// otherwise keep every later call late.
	stalledWait = time.Second
	// Attempts that fill the limit are written off once none has ended for this much
	// longer than a prompt answer takes. They may be waiting for calls in the line.
	stuckAfter = time.Second
)

// A Limit is a bound on the attempts in flight to one dependency, which follows its
// capacity. It is safe for concurrent use, and the zero Limit is ready for use.
type Limit struct {
	mu      sync.Mutex
	now     clock.Time
	line    line.Line
	numbers uint64 // handed to tickets
	spacer  line.Spacer

	inFlight   int
	writtenOff uint64     // attempts up to this one are not counted in that
	movedAt    clock.Time // when an attempt last began or ended
	finder
}

// A Ticket is one caller's standing with a [Limit], whose lock guards it. It must
// be handed to [Limit.Leave] in the end.
type Ticket struct {
	// Outer is the ticket of the call whose attempt this call is part of, if any.
	Outer *Ticket

	number  uint64       // in the order of callers' arrival
	place   *line.Waiter // nil unless the caller is waiting
	until   clock.Time   // when it gives up
	attempt uint64       // the one in flight, or 0
}

// Terms are what a caller brings to a wait.
type Terms struct {
	// Patience is how long the caller wants to wait, if that is more than [MaxWait].
	Patience time.Duration
	// Left is how long it can wait at most. Deadline says that its attempt would be
	// cut off then too, so that it needs the time for an answer.
	Left     time.Duration
	Deadline bool
	// MaxWaiting is the longest line that it joins.
	MaxWaiting int
}

// Ask returns the zero Wait and true if an attempt may go now, and any other and
// true if the caller is to ask again after it. False means that it has to give up.
func (l *Limit) Ask(now clock.Time, t *Ticket, terms Terms) (wait line.Wait, ok bool) {
	now = l.lock(now)
	defer l.mu.Unlock()
	if t.number == 0 {
		l.enrol(t)
	}
	if t.place == nil {
		if l.line.Len() == 0 && l.untilTurn(now) == 0 {
			l.stalled = false
			return l.grant(now, t)
		}
		if l.line.Len() >= terms.MaxWaiting {
			return line.Wait{}, false
		}
		t.place, t.until = l.line.Join(0, t.number), now.Add(l.longestWait(terms))
		l.joined(now, l.line.Len())
		l.line.Wake()
	}
	turn := duration.Forever
	if t.place.IsHead() {
		if turn = l.untilTurn(now); turn == 0 {
			return l.grant(now, t)
		}
	}
	if now >= t.until {
		if !l.proven() { // a limit that may be needless costs no call
			return l.grant(now, t)
		}
		l.release(t)
		return line.Wait{}, false
	}
	return t.place.Wait(min(turn, t.until.Sub(now))), true
}

// enrol numbers a new caller. One that is nested in another's attempt takes that
// one's place, since the two would otherwise wait for each other, and be counted twice.
func (l *Limit) enrol(t *Ticket) {
	if t.Outer != nil {
		l.land(t.Outer)
		t.number = t.Outer.number
		return
	}
	l.numbers++
	t.number = l.numbers
}

func (l *Limit) longestWait(terms Terms) time.Duration {
	wait := MaxWait
	if l.stalled {
		wait = stalledWait
	}
	if terms.Deadline {
		terms.Left = max(0, terms.Left-l.latency.prompt())
	}
	return min(max(wait, terms.Patience), terms.Left)
}

// untilTurn returns the time until there is room for an attempt, if none ends meanwhile.
func (l *Limit) untilTurn(now clock.Time) time.Duration {
	if l.full() {
		if wait := l.movedAt.Add(stuckAfter + l.latency.prompt()).Sub(now); wait > 0 {
			return wait
		}
		l.inFlight, l.writtenOff = 0, l.sent
	}
	return l.spacer.Until(now, l.gap())
}

func (l *Limit) full() bool { return float64(l.inFlight) >= math.Ceil(l.limit) }

func (l *Limit) grant(now clock.Time, t *Ticket) (line.Wait, bool) {
	l.release(t)
	l.spacer.Take(now, l.gap())
	t.attempt, l.movedAt = l.send(now), now
	l.inFlight++
	return line.Wait{}, true
}

// An Outcome is how an attempt ended.
type Outcome uint8

// The outcomes.
const (
	Answered Outcome = iota
	Failed
	Throttled
)

// End records how the caller's attempt went, unless a nested call has taken its place.
func (l *Limit) End(began, now clock.Time, t *Ticket, o Outcome) {
	now = l.lock(now)
	defer l.mu.Unlock()
	if t.attempt == 0 {
		return
	}
	if a := (attempt{t.attempt, max(0, now.Sub(began)), max(0, l.inFlight-1)}); o == Answered {
		l.answered(now, a, l.line.Len() > 0)
	} else {
		l.failed(now, a, o == Throttled)
	}
	l.land(t)
	l.movedAt = now
}

// Leave returns what a ticket holds.
func (l *Limit) Leave(t *Ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.release(t)
	l.land(t)
}

// land takes the caller's attempt out of flight, if it has one.
func (l *Limit) land(t *Ticket) {
	if t.attempt > l.writtenOff {
		l.inFlight--
	}
	if t.attempt != 0 {
		l.line.Wake()
	}
	t.attempt = 0
}

func (l *Limit) release(t *Ticket) {
	if t.place != nil {
		l.line.Leave(t.place)
		t.place = nil
	}
}

// A State is a reading of a [Limit].
type State struct {
	Limit, Rate float64
	Waiting     int
}

// State returns the state of l.
func (l *Limit) State(now clock.Time) State {
	l.lock(now)
	defer l.mu.Unlock()
	s := State{Limit: l.limit, Waiting: l.line.Len()}
	if l.gap() > 0 {
		s.Rate = l.limit / l.latency.base.Seconds()
	}
	return s
}

// HasRoom reports whether one more attempt would hold up no other.
func (l *Limit) HasRoom(now clock.Time) bool {
	now = l.lock(now)
	defer l.mu.Unlock()
	return l.line.Len() == 0 && !l.full() && l.spacer.Until(now, l.gap()) == 0
}

// lock locks l, and returns the time to go by. Nothing that was learned in one
// test's virtual time holds in another's.
func (l *Limit) lock(now clock.Time) clock.Time {
	l.mu.Lock()
	if l.now == 0 || clock.Rewound(l.now, now) {
		l.now, l.movedAt, l.spacer, l.finder = now, now, line.Spacer{}, newFinder(l.sent)
	}
	l.now = max(l.now, now)
	return l.now
}
