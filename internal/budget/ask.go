package budget

import (
	"time"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/duration"
	"github.com/retry/retry/internal/line"
)

const (
	// Unit is the longest and the usual [Terms.Unit].
	Unit = 100 * time.Millisecond
	// MaxQuiet is the longest that a silent dependency goes untried while a patient
	// caller waits.
	MaxQuiet = 3 * time.Second

	// A probe needs so many units of quiet: few for a caller's first retry, and
	// more for a later one, which may be its last.
	shortQuiet, longQuiet = 3, 11
	// However many first attempts fail, a retry is tried this often.
	maxUntried = 30 * time.Second

	// More waiting callers than this are a crowd.
	crowd = 8
	// Held callers return releaseGap apart, or closer if the line would take longer
	// than releaseWithin, which is half of the default wait.
	releaseGap, releaseWithin = 5 * time.Millisecond, 1500 * time.Millisecond
)

// Terms are what a caller brings to a wait.
type Terms struct {
	// Unit scales the spacing of probes for a caller whose schedule is quicker than
	// the usual one. It is kept between a millisecond and [Unit].
	Unit time.Duration
	// Exact says that the caller's schedule is to be followed while tokens last.
	Exact bool
	// Patience is how long the caller wants to be held in all, rather than fail.
	Patience time.Duration
	// Left is how much longer it can be held at most.
	Left time.Duration
	// Skips says that the caller only counts its waits, as in a test. It would miss
	// being woken, so it is treated as the head of the line.
	Skips bool
}

// Ask returns the zero Wait and true if a retry may go now, and any other and true
// if the caller is to ask again after it. False means that it has to give up.
func (b *Budget) Ask(now clock.Time, t *Ticket, terms Terms) (wait line.Wait, ok bool) {
	if t.cost == 0 {
		return line.Wait{}, true
	}
	now = b.lock(now)
	defer b.mu.Unlock()
	k, arriving := t.bucket, t.place == nil
	terms.Unit = min(max(terms.Unit, time.Millisecond), Unit)

	funded := b.tokens(k) >= t.cost
	open := funded && (terms.Exact || !k.silent())
	if arriving {
		// The line is spaced out, and need not slow a caller that leaves its head a token.
		if open && (k.line.Len() == 0 || b.tokens(k) >= t.cost+1) {
			return t.grant(now, t.cost)
		}
		t.hold(now)
	}
	t.held, t.askedAt = t.held+now.Sub(t.askedAt), now

	turn := duration.Forever
	switch {
	case !t.place.IsHead() && !terms.Skips:
	case open:
		gap := min(releaseGap, releaseWithin/time.Duration(k.longest))
		if turn = k.spacer.Until(now, gap); turn == 0 {
			k.spacer.Take(now, gap)
			return t.grant(now, t.cost)
		}
	default:
		if turn = k.untilProbe(now, terms, t.retries > 0); turn <= 0 {
			k.probedAt = now
			return t.grant(now, 0)
		}
	}

	b.allot(now, t, arriving)
	left := min(max(t.limit, terms.Patience)-t.held, terms.Left)
	t.turnedAway = b.waiting() > b.settings.MaxWaiting
	switch {
	case left > 0 && !t.turnedAway:
		if arriving && t.held == 0 {
			b.watch.held++
		}
		return t.place.Wait(min(turn, left)), true
	case left <= 0 && funded && t.isAlone():
		return t.grant(now, t.cost)
	case t.held > 0 && !t.turnedAway && b.takeLastTry(now, t, terms.Unit):
		return t.grant(now, 0)
	}
	t.release()
	return line.Wait{}, false
}

// untilProbe returns the time until one retry may go, free of charge.
//
// First attempts are probes for free, so a retry is needed only when they have
// stopped failing: for a quarter of the silence so far, within bounds. But they do
// not prove that a retry would fail too, as with a stale connection or a cold
// cache, so one is tried early in each streak.
func (k *bucket) untilProbe(now clock.Time, terms Terms, retried bool) time.Duration {
	unit, most := terms.Unit, k.maxQuiet
	if terms.Patience == 0 {
		most *= 2 // or with sparse calls, each would wait long enough to be a probe
	}
	quiet := shortQuiet * unit
	if retried && k.line.Len() <= crowd { // a crowd has attempts to spare
		quiet = longQuiet * unit
	}
	quiet = max(quiet, min(k.streakFor(now)/4, most))
	untried := maxUntried - since(k.retriedAt, now)
	if k.retriedAt < k.streakAt {
		untried = longQuiet*unit - k.streakFor(now)
	}
	return min(quiet-min(now.Sub(k.failedAt), now.Sub(k.probedAt)), untried)
}

// allot sets how long a caller that has to wait is held, apart from its patience.
//
// In an outage most calls will fail anyway, and should not pile up first, so a
// crowd shares the whole wait. A pool of workers does not pile up and would only
// burn through its jobs, so it keeps half; it is known by not thinning out as
// waits get shorter. And a caller whose attempts are slow gains little by haste.
func (b *Budget) allot(now clock.Time, t *Ticket, arriving bool) {
	k, whole := t.bucket, b.settings.MaxWait
	if k.state == healthy {
		k.state, k.heldAt = holding, now
	}
	k.peak = max(k.peak, k.retrying)
	if k.state != outage {
		t.early, t.limit = true, max(t.limit, whole)
	} else if arriving {
		share := max(crowd/float64(k.line.Len()), float64(k.retrying)/float64(2*k.peak))
		t.limit = max(t.limit, min(whole, duration.Of(share*float64(whole)+2*float64(t.took))))
	}
}

// takeLastTry reports whether a caller that has waited all it can is to go, even
// with no token. Not all may: those of an outage run out in a steady stream, which
// would double the load.
func (b *Budget) takeLastTry(now clock.Time, t *Ticket, unit time.Duration) bool {
	k := t.bucket
	answering := !k.silent() && t.cost != throttledCost
	answersMayFollow := now.Sub(k.failedAt) >= longQuiet*unit
	switch patient := t.held/2 > t.limit; {
	case !patient:
		return t.early && (answering || answersMayFollow)
	case answersMayFollow && now.Sub(k.lastTryAt) >= longQuiet*unit:
		// One probes for all. It cannot wait for the answer to a probe of the head's.
		k.probedAt, k.lastTryAt = now, now
		return true
	case t.retries > 0:
		// It may have been a probe, which cost it its place at the head.
		return t.cost != throttledCost && b.watch.backSince(t.failedAt)
	}
	// Calls that always fail, as a dead tenant's do, can waste every token. Only a
	// retry tells this one from those.
	return t.cost != throttledCost && b.watch.answeringSince(t.failedAt)
}
