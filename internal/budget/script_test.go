package budget_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/budget"
	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/duration"
	"github.com/retry/retry/internal/line"
)

const ms, second = time.Millisecond, time.Second

// A script is a case: steps that are played in order against a new budget.
type (
	script []step
	step   func(*world)
)

// A world is a budget, its clock and its callers, who are known by name.
type world struct {
	t       *testing.T
	budget  *budget.Budget
	now     clock.Time
	terms   budget.Terms
	tickets map[string]*budget.Ticket
	waits   map[string]line.Wait // the latest of each caller
	changes []budget.Change
	unnamed int
	place   string // of the step being played
}

func play(t *testing.T, scripts map[string]script) {
	for name, steps := range scripts {
		t.Run(name, func(t *testing.T) {
			w := &world{
				t: t, now: clock.Start / 2, tickets: map[string]*budget.Ticket{}, waits: map[string]line.Wait{},
				budget: budget.New(budget.Settings{Size: 10, Ratio: 0.2, MaxWait: 3 * second, MaxWaiting: 1000}),
				terms:  budget.Terms{Unit: budget.Unit, Left: duration.Forever},
			}
			for i, step := range steps {
				w.place = fmt.Sprint("step ", i+1)
				step(w)
			}
		})
	}
}

// ticket returns that of a caller. The name "" is a new caller each time.
func (w *world) ticket(name string) *budget.Ticket {
	if name == "" {
		w.unnamed++
		name = fmt.Sprint(w.unnamed)
	}
	if w.tickets[name] == nil {
		w.tickets[name] = new(budget.Ticket)
	}
	return w.tickets[name]
}

func (w *world) hear(c budget.Change) {
	if c != (budget.Change{}) {
		w.changes = append(w.changes, c)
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

func settings(change func(*budget.Settings)) step {
	return func(w *world) {
		s := w.budget.Settings()
		change(&s)
		w.budget = budget.New(s)
	}
}

func terms(change func(*budget.Terms)) step { return func(w *world) { change(&w.terms) } }

var (
	exact   = terms(func(t *budget.Terms) { t.Exact = true })
	patient = terms(func(t *budget.Terms) { t.Patience = duration.Forever })
	hasty   = terms(func(t *budget.Terms) { t.Patience = 0 })
)

func after(d time.Duration) step { return func(w *world) { w.now = w.now.Add(d) } }

// ends is an attempt that has taken so long, and fails in that way.
func ends(name string, f budget.Failure, took time.Duration) step {
	return func(w *world) {
		t := w.ticket(name)
		t.Start(w.now.Add(-took))
		w.hear(w.budget.Failed(w.now, t, f))
	}
}

func fails(name string) step { return ends(name, budget.Transient, 0) }

// answeredIn is an attempt that has taken so long, and ends its call.
func answeredIn(name string, took time.Duration) step {
	return func(w *world) {
		t := w.ticket(name)
		t.Start(w.now.Add(-took))
		w.hear(w.budget.Answered(w.now, t))
		w.budget.Leave(t)
	}
}

func answered(name string) step { return answeredIn(name, 0) }

func leaves(name string) step { return func(w *world) { w.budget.Leave(w.ticket(name)) } }

func leaveAllBut(name string) step {
	return func(w *world) {
		for other, t := range w.tickets {
			if other != name {
				w.budget.Leave(t)
			}
		}
	}
}

// noise is a call that fails and is not retried.
var noise = all(fails("noise"), leaves("noise"))

// failing lets time pass while first attempts fail.
func failing(d time.Duration) step { return times(int(d/(50*ms)), after(50*ms), noise) }

// silence is an outage in which a retry has just failed.
var silence = all(fails("first"), goes("first"), fails("first"), leaves("first"))

// drained is an empty bucket, and a dependency that has just answered.
var drained = all(
	settings(func(s *budget.Settings) { s.Size = 1 }),
	silence, answered(""),
)

// crowd is so many more patient callers that are being held.
func crowd(n int) step {
	return all(patient, times(n, func(w *world) {
		w.unnamed++
		name := fmt.Sprint(w.unnamed)
		all(fails(name), isHeld(name))(w)
	}), hasty)
}

func (w *world) ask(name string) (verdict string, wait time.Duration) {
	woken(w.waits[name])
	got, ok := w.budget.Ask(w.now, w.ticket(name), w.terms)
	switch w.waits[name], wait = got, got.For; {
	case !ok:
		return "gives up", 0
	case wait > 0:
		return "is held", wait
	}
	return "goes", 0
}

func woken(wait line.Wait) bool {
	select {
	case <-wait.Wake:
		return true
	default:
		return false
	}
}

func isWoken(name string, want bool) step {
	return is(want, func(w *world) bool { return woken(w.waits[name]) })
}

func verdict(name, want string) step {
	return func(w *world) {
		got, _ := w.ask(name)
		require.Equal(w.t, want, got, "%s: %s", w.place, name)
	}
}

func goes(name string) step    { return verdict(name, "goes") }
func isHeld(name string) step  { return verdict(name, "is held") }
func givesUp(name string) step { return verdict(name, "gives up") }

// waits is a caller that is held for d amid failures, and then gives up.
func waits(name string, d time.Duration) step {
	return all(isHeld(name), failing(d-50*ms), isHeld(name), failing(100*ms), givesUp(name))
}

func sleeps(name string, d time.Duration) step {
	return func(w *world) {
		_, wait := w.ask(name)
		require.Equal(w.t, d, wait, "%s: %s", w.place, name)
	}
}

// heard checks the changes since it was last played.
func heard(want ...budget.Change) step {
	return func(w *world) {
		require.Equal(w.t, want, w.changes, w.place)
		w.changes = nil
	}
}

func is[T any](want T, get func(*world) T) step {
	return func(w *world) { require.Equal(w.t, want, get(w), w.place) }
}

func tokens(n float64) step {
	return func(w *world) { require.InDelta(w.t, n, w.budget.State(w.now).Tokens, 1e-9, w.place) }
}

func waiting(n int) step  { return is(n, func(w *world) int { return w.budget.State(w.now).Waiting }) }
func outage(b bool) step  { return is(b, func(w *world) bool { return w.budget.State(w.now).Outage }) }
func hedges(ok bool) step { return is(ok, func(w *world) bool { return w.budget.Hedge(w.now) }) }

// retriedCrowd is so many more callers that are held after a retry of their own.
func retriedCrowd(n int) step {
	return times(n, func(w *world) {
		w.unnamed++
		name, usual := fmt.Sprint(w.unnamed), w.terms
		all(exact, fails(name), goes(name))(w)
		w.terms = usual
		all(fails(name), isHeld(name))(w)
	})
}
