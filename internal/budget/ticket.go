package budget

import (
	"time"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/duration"
	"github.com/retry/retry/internal/line"
)

// A Ticket is one caller's standing with a [Budget]. The zero Ticket is that of
// a new caller. One that has failed must be handed to [Budget.Leave] in the end.
type Ticket struct {
	bucket  *bucket // that of its latest failure
	number  uint64  // in the order of callers' first failures
	attempt attempt // the coming or running one
	cost    float64 // of the next retry
	retries int

	took     time.Duration // the latest attempt
	failedAt clock.Time
	silence  bool // that failure was part of one

	place      *line.Waiter // nil unless the caller is being held
	askedAt    clock.Time
	held       time.Duration // in all
	limit      time.Duration // on held, apart from the caller's patience
	early      bool          // it was held before the trouble became an outage
	turnedAway bool
}

type attempt struct {
	began clock.Time // zero if it has not started
	paid  float64
	retry bool // the budget let it go
}

// Start times an attempt.
func (t *Ticket) Start(now clock.Time) { t.attempt.began = now }

// TurnedAway reports whether the caller has met a budget that holds all the
// callers that it may, and so has to give up.
func (t *Ticket) TurnedAway() bool { return t.turnedAway }

// InSilence reports whether nothing was answering when the caller last failed, so
// that the budget will space its retries.
func (t *Ticket) InSilence() bool { return t.silence }

// Extend lets a caller that was told to give up be held for d more.
func (t *Ticket) Extend(d time.Duration) { t.limit = duration.Add(t.held, max(d, Unit)) }

func (t *Ticket) endAttempt(now clock.Time) attempt {
	a := t.attempt
	if t.attempt = (attempt{}); a.began != 0 {
		t.took = max(0, now.Sub(a.began))
	}
	return a
}

// isAlone reports whether the caller has nobody else to find out for it, and has
// not already waited through an outage.
func (t *Ticket) isAlone() bool {
	return t.bucket.failedAt == t.failedAt && (t.early || t.held == 0)
}

// join moves the ticket to a bucket, or out of any.
func (t *Ticket) join(k *bucket) {
	if k == t.bucket {
		return
	}
	if t.release(); t.bucket != nil {
		t.bucket.retrying--
		t.bucket.trim()
	}
	if t.bucket = k; k != nil {
		k.retrying++
	}
}

// hold puts the caller in the line, until release. A first retry goes before a
// fifth, which is less likely to succeed, and then the oldest call goes first.
func (t *Ticket) hold(now clock.Time) {
	k := t.bucket
	if k.line.Len() == 0 {
		k.longest = 0
	}
	t.place, t.askedAt = k.line.Join(t.retries, t.number), now
	k.longest = max(k.longest, k.line.Len())
}

func (t *Ticket) release() {
	if t.place != nil {
		t.bucket.line.Leave(t.place)
		t.place = nil
	}
}

// grant lets a retry go for so many tokens.
func (t *Ticket) grant(now clock.Time, tokens float64) (line.Wait, bool) {
	t.release()
	t.attempt = attempt{paid: tokens, retry: true}
	t.retries++
	t.bucket.spent += tokens
	t.bucket.retriedAt = now
	return line.Wait{}, true
}
