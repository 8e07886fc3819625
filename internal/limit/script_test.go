package limit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/duration"
	"github.com/retry/retry/internal/limit"
)

const ms, second = time.Millisecond, time.Second

// A script is a case: steps that are played in order against a new limit.
type (
	script []step
	step   func(*world)
)

// A world is a limit, its clock, and the attempts in flight, the oldest first.
type world struct {
	t       *testing.T
	limit   limit.Limit
	now     clock.Time
	terms   limit.Terms
	flights []flight
	place   string // of the step being played
}

type flight struct {
	*limit.Ticket
	began clock.Time
}

func play(t *testing.T, scripts map[string]script) {
	for name, steps := range scripts {
		t.Run(name, func(t *testing.T) {
			w := &world{t: t, now: clock.Start, terms: limit.Terms{Left: duration.Forever, MaxWaiting: 1000}}
			for i, step := range steps {
				w.place = fmt.Sprint("step ", i+1)
				step(w)
			}
		})
	}
}

func all(steps ...step) step { return times(1, steps...) }

func times(n int, steps ...step) step {
	return func(w *world) {
		for range n {
			for _, step := range steps {
				step(w)
			}
		}
	}
}

func after(d time.Duration) step { return func(w *world) { w.now = w.now.Add(d) } }

func terms(change func(*limit.Terms)) step { return func(w *world) { change(&w.terms) } }

// await lets time pass until a new caller goes or gives up.
func (w *world) await() (waited time.Duration, goes bool) {
	t, start := new(limit.Ticket), w.now
	for {
		wait, ok := w.limit.Ask(w.now, t, w.terms)
		if wait.For == 0 {
			if ok {
				w.flights = append(w.flights, flight{t, w.now})
			}
			return w.now.Sub(start), ok
		}
		w.now = w.now.Add(wait.For)
	}
}

// sends starts n attempts, each as soon as it may go.
func sends(n int) step {
	return times(n, func(w *world) {
		_, goes := w.await()
		require.True(w.t, goes, w.place)
	})
}

// waits is a new caller that waits for d, give or take the spacer's slack, and then goes or not.
func waits(d time.Duration, thenGoes bool) step {
	return func(w *world) {
		waited, goes := w.await()
		require.InDelta(w.t, d.Seconds(), waited.Seconds(), 0.0051, w.place)
		require.Equal(w.t, thenGoes, goes, w.place)
	}
}

// queues adds n callers to the line, who stay there.
func queues(n int) step {
	return times(n, func(w *world) {
		wait, _ := w.limit.Ask(w.now, new(limit.Ticket), limit.Terms{Patience: time.Hour, Left: time.Hour, MaxWaiting: 1000})
		require.Positive(w.t, wait.For, w.place)
	})
}

func (w *world) end(i int, o limit.Outcome) {
	f := w.flights[i]
	w.flights = append(w.flights[:i], w.flights[i+1:]...)
	w.limit.End(f.began, w.now, f.Ticket, o)
}

// ends ends the n oldest attempts.
func ends(n int, o limit.Outcome) step { return times(n, func(w *world) { w.end(0, o) }) }

// newest ends the latest attempt.
func newest(o limit.Outcome) step { return func(w *world) { w.end(len(w.flights)-1, o) } }

// rounds sends n attempts together and has them answered after d, so many times.
func rounds(count, n int, d time.Duration) step {
	return times(count, sends(n), after(d), ends(n, limit.Answered))
}

// single makes one attempt that ends after d.
func single(d time.Duration, o limit.Outcome) step { return all(sends(1), after(d), newest(o)) }

// serves keeps the limit in use for so long, against a server whose answers take d.
func serves(length, d time.Duration) step {
	return func(w *world) {
		next := new(limit.Ticket)
		for end := w.now.Add(length); w.now < end; {
			wait, _ := w.limit.Ask(w.now, next, limit.Terms{Patience: time.Hour, Left: time.Hour, MaxWaiting: 1000})
			switch {
			case wait.For == 0:
				w.flights, next = append(w.flights, flight{next, w.now}), new(limit.Ticket)
			case len(w.flights) > 0 && w.flights[0].began.Add(d) <= w.now.Add(wait.For):
				w.now = max(w.now, w.flights[0].began.Add(d))
				w.end(0, limit.Answered)
			default:
				w.now = w.now.Add(wait.For)
			}
		}
		w.limit.Leave(next)
	}
}

// abandons takes all attempts out of flight, with no outcome.
func abandons(w *world) {
	for _, f := range w.flights {
		w.limit.Leave(f.Ticket)
	}
	w.flights = nil
}

func limitIn(least, most float64) step {
	return func(w *world) {
		got := w.limit.State(w.now).Limit
		require.True(w.t, least-1e-9 <= got && got <= most+1e-9, "%s: the limit is %v", w.place, got)
	}
}

func limitIs(n float64) step { return limitIn(n, n) }

func rateIn(least, most float64) step {
	return func(w *world) {
		got := w.limit.State(w.now).Rate
		require.True(w.t, least-1e-6 <= got && got <= most+1e-6, "%s: the rate is %v", w.place, got)
	}
}

// isOpen checks that attempts are not spaced out.
var isOpen = rateIn(0, 0)

// changes checks by what factor the steps change the limit.
func changes(least, most float64, steps ...step) step {
	return func(w *world) {
		was := w.limit.State(w.now).Limit
		all(all(steps...), limitIn(least*was, most*was))(w)
	}
}
