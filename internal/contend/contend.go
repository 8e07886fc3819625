// Package contend works out how long to wait after a conflict.
//
// A conflict comes from a healthy server, and one of the rivals wins each
// round. The right wait is therefore about one attempt's time for each rival,
// which an exponential schedule finds only by failing over and over.
package contend

import (
	"sync/atomic"
	"time"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/duration"
)

const (
	// MaxWindow is the widest range that a wait is drawn from.
	MaxWindow = 4 * time.Second
	// A lock can be refused in microseconds and held for far longer, and a row
	// is also wanted by first attempts, which are not counted as rivals. On
	// PostgreSQL, 1 ms gave twice the aborts and fewer commits a second.
	minAttempt = 10 * time.Millisecond
)

// A Tracker is what a policy's calls know of each other's conflicts. It is safe
// for concurrent use. Calls that share nothing have a nil one.
//
// Attempts on one row can succeed only one after another. So the number of lanes,
// in which attempts succeed side by side, shows over how many rows the rivals are
// spread, and they are divided among them.
type Tracker struct {
	rivals    atomic.Int64 // calls now in conflict
	useful    atomic.Int64 // the sum of the times of the attempts that succeeded meanwhile
	lastTook  atomic.Int64 // the latest timed attempt that ended in conflict
	lastLanes atomic.Int64 // during that attempt
}

// Contested reports whether any call is in conflict, so that successes matter.
func (k *Tracker) Contested() bool { return k != nil && k.rivals.Load() > 0 }

// A Rival is one call's part in a Tracker. The zero Rival has had no conflict.
type Rival struct {
	conflicts        int
	began            clock.Time // of the latest attempt, if it was timed
	atStart, atDrawn int64      // the tracker's useful time then, and at the latest window
	lanes            int64      // during that attempt
	rounds           float64    // the least window, in attempts
}

// InConflict reports whether the call has had a conflict, so that its attempts
// are worth timing.
func (r *Rival) InConflict() bool { return r.conflicts > 0 }

// Start times an attempt.
func (r *Rival) Start(k *Tracker, now clock.Time) {
	r.began = now
	if k != nil {
		r.atStart = k.useful.Load()
	}
}

// Lose counts a conflict and returns how long an attempt takes, or 0 if none
// has been timed.
func (r *Rival) Lose(k *Tracker, now clock.Time) time.Duration {
	if r.conflicts++; r.conflicts == 1 && k != nil {
		k.rivals.Add(1)
	}
	if r.began == 0 {
		if k == nil {
			return 0
		}
		r.lanes = k.lastLanes.Load()
		return time.Duration(k.lastTook.Load())
	}
	took := max(now.Sub(r.began), minAttempt)
	if k != nil {
		r.lanes = (k.useful.Load() - r.atStart) / int64(max(now.Sub(r.began), 1))
		k.lastTook.Store(int64(took))
		k.lastLanes.Store(r.lanes)
	}
	return took
}

// Window returns the range to draw a wait from, once for each conflict.
//
// Rivals in other processes cannot be counted, so the range also grows with each
// conflict. It grows faster if no call here has won since the last one, since
// the winners must then be elsewhere.
func (r *Rival) Window(k *Tracker, took time.Duration) time.Duration {
	rivals, useful := 1.0, int64(0)
	if k != nil {
		rivals, useful = float64(k.rivals.Load())/float64(max(1, r.lanes)), k.useful.Load()
	}
	switch {
	case r.conflicts == 1:
		r.rounds = 0.5
	case useful != r.atDrawn:
		r.rounds *= 2
	default:
		r.rounds = 4 * max(r.rounds, 2)
	}
	r.atDrawn = useful
	return min(MaxWindow, duration.Of(float64(took)*max(0.75*rivals, r.rounds)))
}

// Win records the call's success. k must be contested.
func (r *Rival) Win(k *Tracker, now clock.Time) {
	if r.began != 0 {
		k.useful.Add(int64(max(now.Sub(r.began), 1)))
	}
}

// Leave takes the call out of the contest, however it ended.
func (r *Rival) Leave(k *Tracker) {
	if r.conflicts > 0 && k != nil {
		k.rivals.Add(-1)
	}
	r.conflicts = 0
}
