// Package line keeps waiting calls in order, so that none of them has to poll.
//
// Only the head of a [Line] may go, and only it sets a timer for its turn. Whoever
// makes room wakes the head, and a head that leaves wakes the next. The others
// sleep until then, or until their own time is up.
//
// The head is woken to ask again, and is not handed its turn. So a call that is
// cancelled at that moment has nothing to give back.
package line

import (
	"cmp"
	"container/heap"
	"time"

	"github.com/retry/retry/internal/clock"
)

// A Line is a list of waiters: the lowest rank first, and then the lowest number.
// Its owner's lock guards it. The zero Line is empty.
type Line struct{ waiters waiters }

// A Waiter is a place in a [Line].
type Waiter struct {
	rank   int
	number uint64
	index  int
	wake   chan struct{}
}

// A Wait tells a caller to sleep for so long, or until it is woken, and then to
// ask again. The zero Wait means that there is nothing to wait for.
type Wait struct {
	For  time.Duration
	Wake <-chan struct{}
}

// Len returns the number of waiters.
func (l *Line) Len() int { return len(l.waiters) }

// Join adds a waiter, which must [Line.Leave] in the end.
func (l *Line) Join(rank int, number uint64) *Waiter {
	w := &Waiter{rank: rank, number: number, wake: make(chan struct{}, 1)}
	heap.Push(&l.waiters, w)
	return w
}

// Leave removes w. If it was the head, the next is woken.
func (l *Line) Leave(w *Waiter) {
	wasHead := w.IsHead()
	heap.Remove(&l.waiters, w.index)
	if wasHead {
		l.Wake()
	}
}

// Wake has the head ask again, if there is one. It does not block.
func (l *Line) Wake() {
	if len(l.waiters) > 0 {
		select {
		case l.waiters[0].wake <- struct{}{}:
		default:
		}
	}
}

// IsHead reports whether w is the next to go.
func (w *Waiter) IsHead() bool { return w.index == 0 }

// Wait returns a wait of d at most.
func (w *Waiter) Wait(d time.Duration) Wait { return Wait{d, w.wake} }

// waiters is a [heap.Interface].
type waiters []*Waiter

func (h waiters) Len() int { return len(h) }

func (h waiters) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].rank, h[j].rank), cmp.Compare(h[i].number, h[j].number)) < 0
}

func (h waiters) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *waiters) Push(x any) {
	w := x.(*Waiter)
	w.index = len(*h)
	*h = append(*h, w)
}

func (h *waiters) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return w
}

// timerSlack is how late a timer may fire on a busy machine.
const timerSlack = 5 * time.Millisecond

// A Spacer spreads turns evenly over time. The zero Spacer has a turn ready.
type Spacer struct{ last clock.Time }

// Until returns the time until the next turn, if turns are gap apart.
func (s *Spacer) Until(now clock.Time, gap time.Duration) time.Duration {
	return max(0, s.last.Add(gap).Sub(now))
}

// Take uses a turn. One that is taken a little late counts as on time, or turns
// could come no faster than timers do. One taken early is not owed.
func (s *Spacer) Take(now clock.Time, gap time.Duration) {
	s.last = min(max(s.last.Add(gap), now.Add(-timerSlack)), now)
}
