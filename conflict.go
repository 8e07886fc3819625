package retry

import (
	"math"
	"sync/atomic"
	"time"
)

// A conflict comes from a healthy server, and one of the rivals wins each
// round. The right wait is therefore about one attempt's time for each rival,
// which an exponential schedule finds only by failing over and over.
const (
	maxConflictWindow = 4 * time.Second
	// A lock can be refused in microseconds and held for far longer, and a row
	// is also wanted by first attempts, which are not counted as rivals. On
	// PostgreSQL, 1 ms gave twice the aborts and fewer commits a second.
	minConflictTime = 10 * time.Millisecond
)

// contention is what a policy's calls know of each other's conflicts.
type contention struct {
	rivals   atomic.Int64 // calls now in conflict
	wins     atomic.Int64 // calls that have succeeded after a conflict
	lastTook atomic.Int64 // the latest timed attempt that ended in conflict
	lastWins atomic.Int64 // wins during that attempt
}

// A rival is one call's part in its policy's contention, which is nil for
// calls that share nothing.
type rival struct {
	conflicts int
	began     time.Time // of the latest attempt, if it was timed
	wins      int64     // the policy's count at that time, then wins during the attempt
}

func (r *rival) startAttempt(k *contention) {
	r.began = time.Now()
	if k != nil {
		r.wins = k.wins.Load()
	}
}

// conflictTime counts a conflict and returns how long an attempt takes. It
// returns 0 if the ordinary schedule applies.
func (c *call) conflictTime() time.Duration {
	if c.last.class != ClassConflict || !c.p.defaultSchedule() {
		return 0
	}
	r, k := &c.rival, c.p.contention
	if r.conflicts++; r.conflicts == 1 && k != nil {
		k.rivals.Add(1)
	}
	if r.began.IsZero() {
		if k == nil {
			return 0
		}
		r.wins = k.lastWins.Load()
		return time.Duration(k.lastTook.Load())
	}
	took := max(time.Since(r.began), minConflictTime)
	if k != nil {
		r.wins = k.wins.Load() - r.wins
		k.lastTook.Store(int64(took))
		k.lastWins.Store(r.wins)
	}
	return took
}

// window returns the range to draw a wait from. If several calls won during
// one attempt, they were not after the same row, and the rivals are divided
// among them. The doubling covers rivals in other processes.
func (r *rival) window(k *contention, took time.Duration) time.Duration {
	rivals := 1.0
	if k != nil {
		rivals = float64(k.rivals.Load()) / float64(max(1, r.wins))
	}
	rounds := max(0.75*rivals, math.Ldexp(0.25, r.conflicts))
	return min(maxConflictWindow, toDuration(float64(took)*rounds))
}

func (r *rival) win(k *contention) {
	if r.conflicts > 0 && k != nil {
		k.wins.Add(1)
	}
}

func (r *rival) leave(k *contention) {
	if r.conflicts > 0 && k != nil {
		k.rivals.Add(-1)
	}
	r.conflicts = 0
}
