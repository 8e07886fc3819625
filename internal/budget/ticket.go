package budget

import (
	"time"

	"github.com/retry/retry/internal/duration"
)

// A Ticket is one caller's standing with a [Budget]. The zero Ticket is that of
// a new caller. One that has failed must be handed to [Budget.Leave] in the end.
type Ticket struct {
	bucket  *bucket // that of its latest failure
	attempt attempt // the coming or running one
	cost    float64 // of the next retry
	retried bool

	took     time.Duration // the latest attempt that was timed
	failedAt time.Time

	askedAt    time.Time     // zero unless the caller is being held
	held       time.Duration // in all
	limit      time.Duration // on held, apart from the caller's patience
	early      bool          // it was held in the early days of the trouble
	turnedAway bool
}

type attempt struct {
	began time.Time // zero if it has not started, or was not timed
	paid  float64
	retry bool // the budget let it go
}

// Start times an attempt.
func (t *Ticket) Start(now time.Time) { t.attempt.began = now }

// TurnedAway reports whether the caller has met a budget that holds all the
// callers that it may, and so has to give up.
func (t *Ticket) TurnedAway() bool { return t.turnedAway }

// Extend lets a caller that was told to give up be held for d more.
func (t *Ticket) Extend(d time.Duration) { t.limit = duration.Add(t.held, max(d, Unit)) }

func (t *Ticket) endAttempt(now time.Time) attempt {
	a := t.attempt
	if t.attempt = (attempt{}); !a.began.IsZero() {
		t.took = max(0, now.Sub(a.began))
	}
	return a
}

// join moves the ticket to a bucket, or out of any.
func (t *Ticket) join(k *bucket) {
	if k == t.bucket {
		return
	}
	if t.wake(); t.bucket != nil {
		t.bucket.retrying--
		t.bucket.credit(0)
	}
	if t.bucket = k; k != nil {
		k.retrying++
	}
}

// hold counts the caller among the waiting, until wake.
func (t *Ticket) hold(now time.Time) {
	t.askedAt = now
	t.bucket.waiting++
}

func (t *Ticket) wake() {
	if !t.askedAt.IsZero() {
		t.askedAt = time.Time{}
		t.bucket.waiting--
	}
}
