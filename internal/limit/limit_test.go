package limit_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/limit"
)

const answered, failed, throttled = limit.Answered, limit.Failed, limit.Throttled

var (
	throttle = single(0, throttled)
	refusal  = single(0, failed)
	// steady is 3 s of 50 calls a second that take 100 ms, which leaves the limit open.
	steady = rounds(30, 5, 100*ms)
	// guessed is a first cut, to 45 a second.
	guessed = all(steady, throttle)
	// found is a second, after the limit has been in use.
	found = all(guessed, serves(500*ms, 100*ms), after(100*ms), abandons, throttle)
	// refusals is a sign of plain failures, with answers among them.
	refusals = all(times(2, refusal, refusal, single(100*ms, answered)), refusal, refusal)
	// tested is a second such sign.
	tested = all(steady, times(6, refusal), refusals)
)

func TestGrowth(t *testing.T) {
	play(t, map[string]script{
		"it starts at ten":             {limitIs(10), isOpen, times(10, waits(0, true)), queues(1)},
		"doubles with each round":      {sends(10), queues(1), after(second), ends(10, answered), limitIs(20)},
		"or twice a second":            {serves(2*second, 10*ms), limitIn(10*16, 10*64)},
		"but not while it is unused":   {rounds(100, 2, 100*ms), limitIs(10)},
		"which quick calls may not be": {throttle, changes(3, 100, times(50, single(10*ms, answered)))},
		"nor for late answers":         {steady, changes(1, 1, sends(10), queues(1), after(206*ms), ends(10, answered))},
		"unless a later one was prompt": {
			steady, sends(9), after(second), sends(1), queues(1), after(100 * ms), newest(answered), changes(1.5, 2, ends(9, answered)),
		},
		"or they are late by a hair":   {rounds(30, 5, ms), changes(1.01, 2, sends(10), queues(1), after(6*ms), ends(10, answered))},
		"nor for those before a cut":   {steady, sends(9), throttle, changes(1, 1, queues(1), after(100*ms), ends(9, answered))},
		"a line that grows doubles it": {sends(10), queues(1), after(second), queues(1), limitIs(20), after(second), queues(1), limitIs(40)},
		"but not after a pause":        {sends(10), queues(1), after(2 * second), queues(1), limitIs(10)},
		"nor once it has been cut":     {throttle, queues(1), after(second), changes(1, 1, queues(1))},
		"a guess is soon left behind":  {guessed, changes(3, 8, serves(second, 100*ms))},
		"what was found is not":        {found, changes(1, 1.1, serves(4*second, 100*ms)), changes(1.8, 2.5, serves(5*second, 100*ms))},
		"an unused limit opens again":  {found, after(31 * second), single(100*ms, answered), isOpen},
		"but not soon":                 {found, after(29 * second), single(100*ms, answered), rateIn(1, 100)},
	})
}

func TestThrottles(t *testing.T) {
	play(t, map[string]script{
		"cut it to below what was sent": {guessed, rateIn(40, 46)},
		"which is then spaced out":      {throttle, rateIn(1, 1), waits(second, true)},
		"once for those in flight":      {steady, sends(5), ends(1, throttled), changes(1, 1, ends(4, throttled))},
		"a run of them halves it":       {guessed, changes(0.5, 0.5, throttle), changes(0.5, 0.5, throttle)},
		"down to one a second":          {guessed, times(20, throttle), rateIn(1, 1)},
		"or one slow attempt at a time": {terms(func(t *limit.Terms) { t.Patience = time.Hour }), rounds(2, 5, 30*second), times(20, throttle), limitIs(1)},
		"a quota shows between two":     {found, changes(0.55, 0.7, times(2, single(0, answered)), throttle)},
		"a limit at once, by those in flight": {
			found, serves(9*second, 100*ms), changes(0.7, 0.9, newest(throttled)),
		},
	})
}

func TestPlainFailures(t *testing.T) {
	stopped := rounds(40, 1, 100*ms)
	ignored := all(tested, single(100*ms, answered), times(2, refusal))
	play(t, map[string]script{
		"a few are no sign":                {steady, times(5, refusal), isOpen},
		"nor one in seven":                 {steady, times(500, refusal, rounds(1, 6, 100*ms)), isOpen},
		"but one in four are":              {steady, times(12, refusal, rounds(1, 3, 100*ms)), rateIn(10, 100)},
		"a second sign sends half as much": {steady, times(6, refusal), changes(0.05, 0.3, refusals)},
		"if they stop, it is found":        {tested, changes(1, 1, rounds(20, 1, 100*ms)), changes(2, 8, stopped), changes(1, 1.1, serves(second, 100*ms))},
		"or one in twenty": {
			rounds(3000, 5, ms), times(6, refusal), times(2, refusal, refusal, single(ms, answered)), times(2, refusal),
			changes(1, 1, times(60, single(ms, answered)), times(2, refusal)), refusal, isOpen,
		},
		"one may be bad luck":                      {tested, single(100*ms, answered), refusal, stopped, rateIn(10, 100)},
		"if they go on, it is open":                {ignored, isOpen, limitIn(10, 20)},
		"and they are ignored":                     {ignored, after(29 * second), times(20, refusal), isOpen},
		"unless nearly all fail":                   {ignored, times(80, refusal), rateIn(1, 1000)},
		"a test keeps its rate as answers quicken": {tested, rateIn(3, 4), rounds(19, 1, ms), rateIn(3, 4)},
		"for a while":                              {ignored, after(30 * second), times(20, refusal), rateIn(1, 2)},
		"but throttles are not":                    {ignored, throttle, rateIn(1, 100)},
		"with no answers, it is an outage":         {tested, times(50, refusal), rateIn(1, 1)},
		"where they were before, no test is needed": {
			tested, stopped, serves(6*second, 100*ms), changes(0.4, 0.9, abandons, refusals), changes(1, 1.05, single(100*ms, answered), times(2, refusal)),
		},
		"the test waits for slow ones": {
			steady, times(6, refusal), times(6, single(100*ms, answered), sends(1), after(100*ms), single(100*ms, answered), after(second), ends(1, failed)),
			changes(1, 1, rounds(20, 1, 100*ms)),
		},
	})
}

func TestQueues(t *testing.T) {
	// busy has 20 in flight, which take 100 ms.
	busy := all(serves(2*second, 100*ms), abandons, rounds(20, 20, 100*ms))
	play(t, map[string]script{
		"one late round is a pause":         {busy, rounds(1, 20, second), isOpen},
		"more drain the queue":              {busy, rounds(1, 20, 300*ms), rounds(1, 8, 300*ms), limitIn(1, 10)},
		"and then allow what was served":    {busy, rounds(1, 20, 300*ms), rounds(1, 8, 300*ms), rounds(8, 1, 100*ms), rateIn(150, 300)},
		"at the time that answers now take": {busy, rounds(1, 20, 300*ms), rounds(1, 8, 300*ms), rounds(8, 1, 10*ms), limitIn(1.5, 3)},
		"unless they are still slow": {
			busy, changes(1, 1, rounds(1, 20, 300*ms), rounds(1, 8, 300*ms), rounds(8, 1, 300*ms)), isOpen, rounds(5, 20, 300*ms), isOpen,
		},
		"what is in flight when they time out is too much": {found, serves(9*second, 100*ms), changes(0.1, 0.3, after(second), ends(5, failed))},
		"timeouts show that the base had a queue": {
			rounds(2, 5, 400*ms), sends(10), after(second), ends(10, failed), limitIn(0.1, 2), func(w *world) {
				s := w.limit.State(w.now)
				require.InDelta(w.t, 0.25, s.Limit/s.Rate, 1e-6)
			},
		},
		"the base follows answers down": {rounds(2, 5, second), rounds(100, 5, 10*ms), rounds(2, 8, 100*ms), limitIn(0, 10), rateIn(1, 1e4)},
	})
}

func TestTheLine(t *testing.T) {
	stalling := all(steady, sends(10), after(second))
	play(t, map[string]script{
		"a caller waits for 10 s":      {throttle, queues(1), waits(10*second, false)},
		"or its patience":              {throttle, queues(1), terms(func(t *limit.Terms) { t.Patience = time.Minute }), waits(time.Minute, false)},
		"or the time that it has left": {throttle, queues(1), terms(func(t *limit.Terms) { t.Left = second }), waits(second, false)},
		"less an answer's, before a deadline": {
			throttle, queues(1), terms(func(t *limit.Terms) { t.Left, t.Deadline = second, true }), waits(795*ms, false),
		},
		"or 1 s while attempts time out":                        {stalling, queues(1), ends(10, failed), waits(second, false)},
		"until the line has cleared":                            {stalling, ends(10, failed), after(10 * second), sends(1), queues(1), waits(10*second, false)},
		"it then goes, if nothing shows the limit to be needed": {sends(10), queues(1), waits(10*second, true)},
		"as plain failures do not":                              {times(20, refusal), queues(1), waits(10*second, true)},
		"a full line turns it away": {
			throttle, queues(3), terms(func(t *limit.Terms) { t.MaxWaiting = 3 }), waits(0, false),
		},
		"attempts that are stuck are written off": {sends(10), waits(1205*ms, true), times(9, waits(0, true)), ends(10, failed), queues(1)},
		"a nested call takes the outer one's turn": {sends(10), queues(1), func(w *world) {
			wait, ok := w.limit.Ask(w.now, &limit.Ticket{Outer: w.flights[0].Ticket}, w.terms)
			require.True(w.t, ok)
			require.Zero(w.t, wait.For)
		}, ends(1, throttled), isOpen},
	})
}
