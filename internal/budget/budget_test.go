package budget_test

import (
	"testing"
	"time"

	"github.com/retry/retry/internal/budget"
	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/duration"
)

func throttled(name string) step    { return ends(name, budget.Throttled, 0) }
func conflicts(name string) step    { return ends(name, budget.Conflict, 0) }
func unrecognised(name string) step { return ends(name, budget.Unrecognised, 0) }

func TestWasteIsPaidFor(t *testing.T) {
	waste := func(n int) step { return all(exact, fails("w"), times(n, goes("w"), fails("w")), leaves("w")) }
	play(t, map[string]script{
		"a retry takes a token":           {fails("a"), tokens(10), goes("a"), tokens(9), fails("a"), leaves("a"), tokens(9)},
		"after a throttle, a fifth":       {throttled("a"), goes("a"), tokens(9.8)},
		"an answer earns":                 {waste(5), answered(""), tokens(5.2)},
		"one to a retry earns more":       {waste(5), fails("a"), goes("a"), answered("a"), tokens(5.5)},
		"an unsent retry costs nothing":   {fails("a"), goes("a"), leaves("a"), tokens(10)},
		"an empty bucket holds a retry":   {drained, fails("a"), isHeld("a"), times(5, answered("")), goes("a")},
		"a probe is the way out":          {drained, fails("a"), isHeld("a"), after(300 * ms), goes("a"), tokens(0.2)},
		"the bucket does not overflow":    {times(50, answered("")), waste(10), fails("a"), isHeld("a")},
		"but has room for those retrying": {fails("a"), fails("b"), times(50, answered("")), waste(11), goes("a"), isHeld("b")},
		"which goes when they do":         {fails("a"), times(50, answered("")), leaves("a"), waste(10), fails("b"), isHeld("b")},
		"quiet refills it":                {waste(10), after(19 * second), tokens(0), after(second), tokens(10)},
		"a hedge leaves a token":          {times(3, hedges(true)), hedges(false), tokens(2.5)},
		"and is free if it helps":         {hedges(true), func(w *world) { w.budget.HedgeHelped() }, tokens(10)},
	})
}

func TestCallersBackOffTogether(t *testing.T) {
	play(t, map[string]script{
		"two failures are a silence":        {noise, fails("a"), isHeld("a"), tokens(10)},
		"an answer ends it":                 {times(5, noise), fails("a"), isHeld("a"), answered(""), goes("a")},
		"an old answer undoes one failure":  {times(2, noise), fails("a"), answeredIn("", second), isHeld("a"), answeredIn("", second), goes("a")},
		"old since the first failure":       {answered(""), after(time.Minute), times(2, noise), fails("a"), answeredIn("", second), isHeld("a")},
		"throttles are not silence":         {times(5, throttled("")), throttled("a"), goes("a")},
		"an exact schedule ignores silence": {exact, noise, fails("a"), goes("a")},
		"quiet allows one probe": {
			silence, fails("a"), fails("b"), after(299 * ms), isHeld("a"), after(ms), goes("a"), isHeld("b"), tokens(9),
			after(300 * ms), goes("b"),
		},
		"first attempts stand in for probes": {silence, patient, fails("a"), times(29, failing(second), isHeld("a"))},
		"a later retry needs more quiet":     {fails("a"), goes("a"), fails("a"), after(1099 * ms), isHeld("a"), after(ms), goes("a")},
		"so does a long silence":             {silence, failing(6 * second), fails("a"), after(1999 * ms), isHeld("a"), after(ms), goes("a")},
		"up to a limit":                      {silence, failing(24 * second), patient, fails("a"), after(2249 * ms), isHeld("a"), after(751 * ms), goes("a")},
		"which is higher with no patience":   {silence, failing(24 * second), fails("a"), after(4499 * ms), isHeld("a"), after(1501 * ms), goes("a")},
		"but a crowd needs no more":          {fails("a"), goes("a"), fails("a"), isHeld("a"), retriedCrowd(8), after(300 * ms), goes("a")},
		"a quick schedule needs less": {
			terms(func(t *budget.Terms) { t.Unit = 10 * ms }), silence, fails("a"), after(29 * ms), isHeld("a"), after(ms), goes("a"),
		},
		"a slow one no more": {terms(func(t *budget.Terms) { t.Unit = second }), silence, fails("a"), after(300 * ms), goes("a")},
		"one retry is tried amid failures": {
			noise, fails("a"), fails("b"), failing(1050 * ms), isHeld("a"), failing(50 * ms), goes("a"), isHeld("b"),
		},
		"and another much later": {silence, patient, fails("a"), fails("b"), failing(30 * second), goes("a"), isHeld("b")},
	})
}

func TestHeldCallersWaitOutTheirLimit(t *testing.T) {
	impatient := settings(func(s *budget.Settings) { s.MaxWait = 0 })
	sevenSeconds := terms(func(t *budget.Terms) { t.Patience = 7 * second })
	// Answers come, and others waste the tokens that they earn.
	amidAnswers := all(times(4, after(1750*ms), answered(""), noise), noise)
	play(t, map[string]script{
		"the budget's": {silence, fails("a"), waits("a", 3*second), waiting(0)},
		"in all": {
			silence, fails("a"), isHeld("a"), failing(2 * second), answered(""), goes("a"), noise, fails("a"), waits("a", second),
		},
		"or their patience":  {silence, terms(func(t *budget.Terms) { t.Patience = 20 * second }), fails("a"), waits("a", 20*second)},
		"or their time left": {silence, patient, fails("a"), failing(second), terms(func(t *budget.Terms) { t.Left = 0 }), givesUp("a")},
		"or an extension":    {silence, fails("a"), waits("a", 3*second), func(w *world) { w.ticket("a").Extend(second) }, waits("a", second)},

		"and then go if nothing has failed lately": {
			silence, fails("a"), fails("b"), isHeld("b"), failing(1900 * ms), after(1100 * ms), goes("a"), goes("b"),
		},
		"or if others are answered": {drained, fails("a"), isHeld("a"), failing(3 * second), answered(""), goes("a")},
		"but not after a throttle": {
			settings(func(s *budget.Settings) { s.Size, s.Ratio = 1, 0 }), silence, answered(""),
			throttled("a"), isHeld("a"), failing(3 * second), answered(""), givesUp("a"),
		},
		"nor after much patience": {drained, sevenSeconds, fails("a"), isHeld("a"), failing(7 * second), answered(""), givesUp("a")},
		"but one goes as a probe": {
			silence, crowd(1), sevenSeconds, fails("a"), fails("b"), isHeld("a"), isHeld("b"), failing(5900 * ms),
			after(1100 * ms), goes("b"), givesUp("a"),
		},
		"even while the head's is under way": {
			silence, sevenSeconds, fails("a"), fails("b"), isHeld("a"), isHeld("b"), failing(5 * second),
			after(2 * second), goes("a"), goes("b"),
		},
		"as does a probe that has lost its place": {
			silence, sevenSeconds, fails("a"), after(300 * ms), goes("a"), fails("a"), isHeld("a"), crowd(1), sevenSeconds, failing(7 * second), answered(""), goes("a"),
		},
		"even if the answers are slow": {
			answeredIn("", 10*ms), silence, sevenSeconds, fails("a"), after(300 * ms), goes("a"), fails("a"), isHeld("a"), crowd(9), sevenSeconds,
			failing(7 * second), answeredIn("", 200*ms), goes("a"),
		},
		"unless others were answered all along": {drained, sevenSeconds, fails("a"), isHeld("a"), amidAnswers, goes("a")},
		"and it has had no retry":               {drained, sevenSeconds, fails("a"), after(300 * ms), goes("a"), fails("a"), isHeld("a"), amidAnswers, givesUp("a")},
		"nor in lasting trouble": {
			drained, crowd(1), failing(4 * second), fails("a"), isHeld("a"), failing(3 * second), answered(""), givesUp("a"),
		},
		"nor without having waited":     {impatient, drained, fails("a"), givesUp("a")},
		"a lone caller needs no wait":   {impatient, fails("a"), goes("a"), fails("a"), goes("a"), tokens(8)},
		"or a short one":                {fails("a"), goes("a"), fails("a"), isHeld("a"), after(200 * ms), terms(func(t *budget.Terms) { t.Left = 0 }), goes("a")},
		"even in lasting trouble":       {impatient, silence, fails("a"), failing(second), givesUp("a"), failing(second), fails("b"), goes("b")},
		"unless it has waited":          {silence, crowd(1), failing(19 * second), fails("a"), isHeld("a"), after(3 * second), givesUp("a")},
		"and it needs a token":          {impatient, settings(func(s *budget.Settings) { s.Size = 1 }), fails("a"), goes("a"), fails("a"), givesUp("a")},
		"and nobody else to have tried": {impatient, fails("a"), after(ms), noise, givesUp("a")},

		"only so many are held":       {silence, fails("a"), crowd(1000), patient, givesUp("a"), turnedAway("a", true)},
		"which a caller hears early":  {silence, crowd(999), fails("a"), turnedAway("a", false), isHeld("a"), fails("b"), turnedAway("b", true)},
		"one that leaves makes room":  {silence, fails("a"), isHeld("a"), waiting(1), leaves("a"), waiting(0)},
		"one that asks keeps a place": {silence, fails("a"), isHeld("a"), crowd(999), isHeld("a"), waiting(1000)},
	})
}

func turnedAway(name string, want bool) step {
	return is(want, func(w *world) bool { return w.ticket(name).TurnedAway() })
}

func TestLastingTroubleShortensTheWait(t *testing.T) {
	// The callers of a stream have come and gone, and 79 are left.
	thinned := all(silence, crowd(900), leaveAllBut(""), crowd(79), failing(4*second))
	play(t, map[string]script{
		"it is an outage":         {silence, crowd(1), failing(3 * second), outage(false), failing(50 * ms), outage(true)},
		"until a full bucket":     {silence, crowd(1), failing(4 * second), times(4, answered("")), outage(true), times(2, answered("")), outage(false)},
		"a relapse is one still":  {thinned, answered(""), times(8, noise), outage(true)},
		"but not for a few":       {silence, crowd(7), failing(4 * second), fails("a"), waits("a", 3*second)},
		"a crowd shares the wait": {thinned, fails("a"), waits("a", 300*ms)},
		"a pool keeps half of it": {silence, crowd(79), failing(4 * second), fails("a"), waits("a", 1500*ms)},
		"slow attempts add to it": {thinned, ends("a", budget.Transient, second), waits("a", 2300*ms)},
		"once, on arrival":        {thinned, fails("a"), isHeld("a"), leaveAllBut("a"), failing(350 * ms), givesUp("a")},
		"patience is not cut":     {thinned, patient, fails("a"), isHeld("a"), failing(20 * second), isHeld("a")},
		"a new outage gets it all": {
			thinned, answered(""), fails("b"), goes("b"), times(5, noise), fails("a"), isHeld("a"), times(2, noise), waits("a", 3*second),
		},
	})
}

func TestSlowAnswers(t *testing.T) {
	// Answers take 10 ms, and then an outage gathers a crowd.
	crowded := func(n int) step {
		return all(answeredIn("", 10*ms), silence, patient, fails("a"), isHeld("a"), crowd(n), patient, after(250*ms))
	}
	slow := func(d, took time.Duration) step { return times(int(d/(50*ms)), after(50*ms), answeredIn("", took)) }
	play(t, map[string]script{
		"are no sign of health":            {crowded(8), answeredIn("", 81*ms), isHeld("a"), tokens(9), answeredIn("", 80*ms), goes("a")},
		"except with few waiting":          {crowded(7), answeredIn("", 200*ms), goes("a")},
		"return no token":                  {crowded(20), answered(""), goes("a"), after(200 * ms), answeredIn("a", 200*ms), tokens(8.2)},
		"unless a later attempt was quick": {crowded(20), answered(""), goes("a"), after(200 * ms), answered(""), answeredIn("a", 200*ms), tokens(9.9)},
		"put off a probe":                  {crowded(8), slow(2*second, 200*ms), isHeld("a")},
		"are judged by what is usual": {
			times(100, answeredIn("", 10*ms)), slow(2*time.Minute, 60*ms), crowded(8), answeredIn("", 200*ms), goes("a"),
		},
		"which a growing queue is not": {times(100, answeredIn("", 10*ms)), slow(10*second, second), crowded(8), answeredIn("", 200*ms), isHeld("a")},
		"become the usual":             {crowded(8), slow(5*second, 150*ms), isHeld("a"), slow(200*ms, 150*ms), goes("a")},
		"unless some are quick":        {crowded(20), times(20, slow(500*ms, 150*ms), answered("")), slow(200*ms, 150*ms), isHeld("a")},
		"or they are near a time-out":  {crowded(8), ends("", budget.Transient, 500*ms), slow(20*second, 150*ms), isHeld("a")},
		"but not an earlier crowd's":   {ends("x", budget.Transient, 500*ms), leaves("x"), crowded(8), slow(5200*ms, 150*ms), goes("a")},
	})
}

func TestKindsOfFailure(t *testing.T) {
	play(t, map[string]script{
		"conflicts are free":                {times(20, conflicts("a"), goes("a")), tokens(10)},
		"while some call wins":              {conflicts("a"), after(second), answered(""), times(2, conflicts("a")), goes("a"), tokens(10)},
		"and otherwise an outage":           {conflicts("a"), after(501 * ms), times(2, conflicts("a")), isHeld("a")},
		"unrecognised errors are held too":  {times(2, unrecognised("a")), isHeld("a"), answered(""), goes("a"), tokens(9.2)},
		"but hold up no other":              {exact, times(10, unrecognised("a"), goes("a")), unrecognised("a"), isHeld("a"), fails("b"), goes("b")},
		"a caller may meet one, then other": {times(2, unrecognised("a")), isHeld("a"), fails("a"), waiting(0), goes("a")},
	})
}

func TestTheLine(t *testing.T) {
	two := all(silence, patient, fails("a"), fails("b"), isHeld("b"), isHeld("a"))
	play(t, map[string]script{
		"the oldest goes first": {two, answered(""), isHeld("b"), goes("a"), goes("b")},
		"but a first retry before a later one": {
			fails("a"), goes("a"), fails("a"), fails("b"), isHeld("a"), isHeld("b"), answered(""), isHeld("a"), goes("b"), goes("a"),
		},
		"only the head has a timer":       {two, sleeps("a", 300*ms), sleeps("b", duration.Forever)},
		"the others sleep to their limit": {two, hasty, sleeps("b", 3*second)},
		"an answer wakes the head":        {two, noise, isWoken("a", false), answered(""), isWoken("a", true), isWoken("b", false)},
		"which wakes the next":            {two, answered(""), goes("a"), isWoken("b", true)},
		"even if it gives up":             {two, leaves("a"), isWoken("b", true)},
		"tokens that come back wake it":   {fails("x"), goes("x"), answered(""), two, leaves("x"), isWoken("a", true)},
		"they return 5 ms apart":          {two, fails("c"), isHeld("c"), answered(""), goes("a"), goes("b"), sleeps("c", 5*ms), after(5 * ms), goes("c")},
		"or all within 1.5 s": {
			settings(func(s *budget.Settings) { s.Size = 100 }), silence, patient, fails("a"), isHeld("a"), crowd(499), answered(""), goes("a"),
			goes("1"), sleeps("2", ms), after(ms), goes("2"), sleeps("3", 3*ms),
		},
		"a new failure need not queue for that": {two, times(2, answered("")), fails("c"), goes("c")},
		"but does not take the head's token":    {drained, fails("a"), isHeld("a"), times(5, answered("")), fails("b"), isHeld("b")},
		"one that skips its waits is a head":    {two, terms(func(t *budget.Terms) { t.Skips = true }), sleeps("b", 300*ms)},
	})
}

func TestStopsAndReturns(t *testing.T) {
	stopped := func(d time.Duration, held, lost int) budget.Change {
		return budget.Change{Kind: budget.Stopped, For: d, Held: held, Lost: lost}
	}
	slowly := func(n int) step { return times(n, after(second), noise) }
	play(t, map[string]script{
		"each is told once": {
			noise, fails("a"), isHeld("a"), isHeld("a"), failing(950 * ms), heard(), failing(2 * second), heard(stopped(second, 1, 20)),
			after(50 * ms), times(2, answered("")), heard(budget.Change{Kind: budget.Back, For: 3 * second, Held: 1, Lost: 60}),
			failing(1050 * ms), heard(stopped(second, 1, 20)),
		},
		"a few failures are bad luck":      {slowly(5), heard(), slowly(1), heard(stopped(5*second, 0, 5))},
		"and more, for a flaky server":     {times(200, noise, answered("")), slowly(17), heard(), slowly(1), after(second), noise, heard(stopped(18*second, 0, 18))},
		"slow answers are waited for":      {answeredIn("", second), noise, failing(1950 * ms), heard(), failing(50 * ms), heard(stopped(2*second, 0, 40))},
		"a straggler is no return":         {slowly(6), answeredIn("", time.Minute), slowly(6), heard(stopped(5*second, 0, 5))},
		"a server that throttles is there": {times(10, after(second), throttled("")), heard()},
	})
}

func TestClockGoesBack(t *testing.T) {
	realTime := func(w *world) { w.now = clock.After(time.Hour) }
	play(t, map[string]script{
		"between tests":             {silence, after(-ms), tokens(10), fails("a"), goes("a")},
		"far, with a call going":    {silence, fails("a"), after(-time.Hour), goes("a")},
		"in a race for the lock":    {realTime, silence, fails("a"), after(-ms), isHeld("a"), tokens(9)},
		"in one with no call going": {realTime, silence, after(-ms), tokens(9)},
	})
}
