package retry_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

// The rules of the budget are tested in internal/budget, and its outcomes in
// retrysim. Here are its promises, and what the loop tells it.

// traffic is what became of a stream of calls.
type traffic struct{ calls, failed, attempts atomic.Int64 }

func (tr *traffic) load() float64 { return float64(tr.attempts.Load()) / float64(tr.calls.Load()) }

// stream makes calls at an even rate for so long, and waits for them to end.
// Each attempt takes 10 ms. outcome gets the number of the call and of its attempt.
func stream(t *testing.T, p *retry.Policy, rate int, length time.Duration, outcome func(call, attempt int) error) *traffic {
	tr, start := new(traffic), time.Now()
	var wg sync.WaitGroup
	for call := 0; time.Since(start) < length; call++ {
		wg.Go(func() {
			tr.calls.Add(1)
			if retry.Do(t.Context(), func(ctx context.Context) error {
				tr.attempts.Add(1)
				defer time.Sleep(10 * time.Millisecond)
				return outcome(call, retry.Attempt(ctx))
			}, p) != nil {
				tr.failed.Add(1)
			}
		})
		time.Sleep(time.Second / time.Duration(rate))
	}
	wg.Wait()
	return tr
}

// downFor fails with err from now on, for so long.
func downFor(d time.Duration, err error) func(int, int) error {
	up := time.Now().Add(d)
	return func(int, int) error {
		if time.Now().Before(up) {
			return err
		}
		return nil
	}
}

// amidOutage makes a call that always fails, in an outage that is 10 s old.
func amidOutage(ctx context.Context, p *retry.Policy) (time.Duration, error) {
	var others sync.WaitGroup
	defer others.Wait()
	theirs, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	others.Go(func() {
		for ; theirs.Err() == nil; time.Sleep(50 * time.Millisecond) {
			others.Go(func() { _ = retry.Do(theirs, failing(errFlaky).op, p) })
		}
	})
	time.Sleep(10 * time.Second)
	start := time.Now()
	err := retry.Do(ctx, failing(errFlaky).op, p)
	return time.Since(start), err
}

func TestACallWaitsAsLongAsAllowed(t *testing.T) {
	const s = time.Second
	steps := func(b func() backoff.BackOff) retry.Option { return retry.WithBackoff(retry.FromBackOff(b)) }
	five := steps(func() backoff.BackOff { return backoff.WithMaxRetries(backoff.NewConstantBackOff(2*s), 5) })
	endless := steps(func() backoff.BackOff { return new(backoff.ZeroBackOff) })
	type opts = []retry.Option
	for name, tc := range map[string]struct {
		opts        opts
		least, most time.Duration
		reason      error
	}{
		"three attempts":    {nil, s / 2, 3300 * time.Millisecond, retry.ErrBudgetExhausted},
		"an elapsed cap":    {opts{retry.WithMaxElapsed(20 * s)}, 20 * s, 20 * s, retry.ErrMaxElapsed},
		"a cap and a count": {opts{retry.WithMaxElapsed(20 * s), retry.WithMaxAttempts(3)}, 20 * s, 20 * s, retry.ErrBudgetExhausted},
		"a cap, no holding": {opts{retry.WithMaxElapsed(20 * s), retry.WithOwnBudget(retry.BudgetMaxWait(0))}, 20 * s, 20 * s, retry.ErrMaxElapsed},
		"eight attempts":    {opts{retry.WithMaxAttempts(8)}, 12700 * time.Millisecond, 14 * s, retry.ErrBudgetExhausted},
		"another's steps":   {opts{five}, 10 * s, 13 * s, retry.ErrBudgetExhausted},
		"endless steps":     {opts{endless, retry.WithMaxAttempts(5)}, s, 4 * s, retry.ErrBudgetExhausted},
	} {
		virtual(t, name, func(t *testing.T) {
			took, err := amidOutage(t.Context(), retry.MustNew(tc.opts...))
			gaveUp(t, err, tc.reason)
			assert.GreaterOrEqual(t, took, tc.least)
			assert.LessOrEqual(t, took, tc.most)
		})
	}
	for reason, opt := range map[error]retry.Option{retry.ErrBudgetExhausted: retry.WithMaxAttempts(3), retry.ErrDeadline: retry.WithUnlimitedAttempts()} {
		virtual(t, "and ends before its deadline", func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*s+500*time.Millisecond)
			defer cancel()
			took, err := amidOutage(ctx, retry.MustNew(opt))
			gaveUp(t, err, reason)
			require.ErrorIs(t, err, retry.ErrDeadline)
			assert.True(t, os.IsTimeout(err))
			assert.InDelta(t, 0.45, took.Seconds(), 0.02)
		})
	}
	virtual(t, "a lone call makes all its attempts in a short time", func(t *testing.T) {
		p := retry.MustNew(retry.WithMaxElapsed(600*time.Millisecond), retry.WithMaxAttempts(3))
		require.NoError(t, retry.Do(t.Context(), failing(errFlaky, errFlaky, nil).op, p))
	})
}

func TestBudgetHoldsOnlySoManyCalls(t *testing.T) {
	virtual(t, "and refuses the rest at once", func(t *testing.T) {
		p := configured(t, "budget_max_waiting=20 max_attempts=unlimited")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for range 100 {
			go func() { _ = retry.Do(ctx, failing(errFlaky).op, p) }()
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		for p.Budget().State().Waiting < 20 { // one of them has just probed
			time.Sleep(100 * time.Millisecond)
			go func() { _ = retry.Do(ctx, failing(errFlaky).op, p) }()
			synctest.Wait()
		}
		e := gaveUp(t, retry.Do(ctx, failing(errFlaky).op, p), retry.ErrBudgetExhausted)
		assert.Zero(t, e.Elapsed)
		assert.Equal(t, 20, p.Budget().State().Waiting)
	})
	_, err := retry.NewBudget(retry.BudgetMaxWaiting(0))
	assert.ErrorContains(t, err, "BudgetMaxWaiting(0): must be at least 1")
}

func TestBudgetAndClasses(t *testing.T) {
	virtual(t, "only waste costs", func(t *testing.T) {
		for cost, errs := range map[float64][]error{
			0:   {errFlaky, retry.Conflict(errFlaky), retry.Pending(errFlaky), retry.Permanent(errFlaky)},
			0.6: {retry.Throttled(errFlaky, 0)},
			3:   {errFlaky},
		} {
			p := exactly(0, retry.WithMaxAttempts(4))
			_ = retry.Do(t.Context(), failing(errs...).op, p)
			assert.InDelta(t, 10-cost, p.Budget().State().Tokens, 1e-9)
		}
	})
	virtual(t, "an empty budget says what stopped the retry", func(t *testing.T) {
		p := retry.MustNew(retry.WithOwnBudget(retry.BudgetSize(1), retry.BudgetMaxWait(0)))
		_ = retry.Do(t.Context(), failing(errFlaky).op, p)
		err := retry.Do(t.Context(), failing(errFlaky, nil).op, p)
		assert.Equal(t, 1, gaveUp(t, err, retry.ErrBudgetExhausted).Attempts)
		assert.ErrorContains(t, err, "this client's own retry budget")
	})
	virtual(t, "a cancelled attempt is no sign of trouble", func(t *testing.T) {
		p := retry.MustNew()
		for range 10 {
			ctx, cancel := context.WithCancel(t.Context())
			_ = retry.Do(ctx, func(context.Context) error { cancel(); return io.EOF }, p)
		}
		s := failing(io.EOF, nil)
		require.NoError(t, retry.Do(t.Context(), s.op, p))
		assert.LessOrEqual(t, s.waits()[0], 100*time.Millisecond)
	})
	virtual(t, "a lock that nobody gets is an outage", func(t *testing.T) {
		tr := stream(t, retry.MustNew(retry.WithDefaultLimits(20, 30*time.Second)), 200, 30*time.Second, downFor(time.Hour, retry.Conflict(errFlaky)))
		t.Logf("load %.3f", tr.load())
		assert.LessOrEqual(t, tr.load(), 1.1)
	})
	for name, every := range map[string]int{"all": 1, "a tenth": 10} {
		virtual(t, "unrecognised errors starve no other, when "+name+" fail once", func(t *testing.T) {
			notFound := errors.New("not found")
			var met, saved atomic.Int64
			stream(t, retry.MustNew(), 200, 30*time.Second, func(call, attempt int) error {
				switch {
				case call%5 == 4:
					return notFound
				case call%every != 0:
				case attempt == 1:
					met.Add(1)
					return io.ErrUnexpectedEOF
				default:
					saved.Add(1)
				}
				return nil
			})
			t.Logf("saved %d of %d", saved.Load(), met.Load())
			assert.GreaterOrEqual(t, float64(saved.Load()), 0.99*float64(met.Load()))
		})
	}
}

func TestBudgetAndSchedules(t *testing.T) {
	lastWait := func(t *testing.T, p *retry.Policy, err error) time.Duration {
		s := failing(err)
		gaveUp(t, retry.Do(t.Context(), s.op, p), retry.ErrMaxAttempts)
		return s.waits()[1]
	}
	for text, want := range map[string]float64{
		"":                                     1.13,
		"backoff_base=100ms backoff_factor=2":  1.13,
		"backoff_max=1s":                       1.13,
		"backoff_base=10ms":                    0.113,
		"backoff_constant=0s":                  0,
		"backoff_base=10ms jitter=none":        0.02,
		"backoff_base=100ms budget_max_wait=0": 0.1,
	} {
		virtual(t, "a lone call's last attempt: "+text, func(t *testing.T) {
			p, margin := configured(t, text), want/25+0.003
			if want == 0.1 {
				margin = want // the schedule's own jitter
			}
			assert.InDelta(t, want, lastWait(t, p, errFlaky).Seconds(), margin, "new")
			require.NoError(t, retry.Do(t.Context(), succeeding, p))
			assert.InDelta(t, want, lastWait(t, p, errFlaky).Seconds(), margin, "warm")
		})
	}
	for _, text := range []string{"", "backoff_base=100ms backoff_factor=2 jitter=full", "backoff_max=5s"} {
		virtual(t, "the default schedule still adapts: "+text, func(t *testing.T) {
			assert.GreaterOrEqual(t, lastWait(t, configured(t, text), retry.Throttled(errFlaky, 0)), time.Second)
		})
	}
	virtual(t, "within its maximum", func(t *testing.T) {
		for _, err := range []error{retry.Throttled(errFlaky, 0), retry.Conflict(errFlaky)} {
			s := failing(err)
			_ = retry.Do(t.Context(), s.op, configured(t, "backoff_max=150ms max_attempts=30 budget=off"))
			for _, wait := range s.waits() {
				require.LessOrEqual(t, wait, 150*time.Millisecond)
			}
		}
	})
}

func TestBudgetAcrossBubbles(t *testing.T) {
	p := retry.MustNew()
	virtual(t, "an outage", func(t *testing.T) {
		stream(t, p, 100, 10*time.Second, downFor(time.Hour, errFlaky))
		require.True(t, p.Budget().State().Outage)
	})
	virtual(t, "is forgotten when the clock goes back", func(t *testing.T) {
		s := failing(errFlaky, nil)
		require.NoError(t, retry.Do(t.Context(), s.op, p))
		assert.LessOrEqual(t, s.waits()[0], 100*time.Millisecond)
	})
}

func TestAnyOutageIsRiddenOutQuietly(t *testing.T) {
	virtual(t, "seeded", func(t *testing.T) {
		rng := rand.New(rand.NewPCG(3, 4))
		for range 20 {
			size, rate, down := 1+rng.IntN(30), 2+rng.IntN(60), time.Duration(1+rng.IntN(20))*time.Second
			p := retry.MustNew(retry.WithMaxElapsed(down+10*time.Second),
				retry.WithOwnBudget(retry.BudgetSize(size), retry.BudgetRatio(0.1+rng.Float64()/2)))
			outcome := downFor(down, errFlaky)
			var wasted atomic.Int64
			tr := stream(t, p, rate, down, func(call, attempt int) error {
				err := outcome(call, attempt)
				if err != nil && attempt > 1 {
					wasted.Add(1)
				}
				return err
			})
			require.Zero(t, tr.failed.Load(), "%d calls/s, down for %v", rate, down)
			require.LessOrEqual(t, wasted.Load(), int64(5), "%d calls/s, down for %v", rate, down)
		}
	})
}

func TestBudgetFollowsADependencyThatSlowsDown(t *testing.T) {
	virtual(t, "while all is well", func(t *testing.T) {
		p := retry.MustNew()
		for range 100 {
			require.NoError(t, retry.Do(t.Context(), succeeding, p))
		}
		up := time.Now()
		op := func(context.Context) error {
			if time.Now().Before(up) {
				return errFlaky
			}
			time.Sleep(200 * time.Millisecond)
			return nil
		}
		for range 100_000 {
			require.NoError(t, retry.Do(t.Context(), op, p))
		}

		// Were 200 ms taken for a slow answer, these calls would not be let back.
		up = time.Now().Add(500 * time.Millisecond)
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() { assert.NoError(t, retry.Do(t.Context(), op, p)) })
		}
		wg.Wait()
	})
}

func TestHeldCallsEndSoon(t *testing.T) {
	const stop, start, soon = 2 * time.Second, 22 * time.Second, 5 * time.Second
	for _, interval := range []time.Duration{20 * time.Millisecond, 5 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			policy, began := retry.MustNew(retry.WithMaxElapsed(time.Minute)), time.Now()
			serve := func(context.Context) error {
				time.Sleep(5 * time.Millisecond)
				if now := time.Since(began); stop <= now && now < start {
					return retry.Transient(errors.New("down"))
				}
				return nil
			}
			var calls sync.WaitGroup
			for ; time.Since(began) < start+soon; time.Sleep(interval) {
				calls.Go(func() {
					held := time.Since(began) < start
					if assert.NoError(t, retry.Do(t.Context(), serve, policy)) && held {
						assert.Less(t, time.Since(began), start+soon)
					}
				})
			}
			calls.Wait()
		})
	}
}

// A process that starts in an outage does not know how long answers take. If the first
// is quick, the others must not pass for a queue.
func TestAWideSpreadOfAnswersEmptiesTheLine(t *testing.T) {
	const down = 45 * time.Second
	for _, slowOfTen := range []int64{2, 4, 6} {
		synctest.Test(t, func(t *testing.T) {
			policy, began := retry.MustNew(retry.WithMaxElapsed(time.Minute)), time.Now()
			var answers atomic.Int64
			serve := func(context.Context) error {
				if time.Since(began) < down {
					return retry.Transient(errors.New("down"))
				}
				took := 2 * time.Millisecond
				if answers.Add(3)%10 >= 10-slowOfTen {
					took = 200 * time.Millisecond
				}
				time.Sleep(took)
				return nil
			}
			var calls sync.WaitGroup
			var lost atomic.Int64
			for ; time.Since(began) < down; time.Sleep(50 * time.Millisecond) {
				calls.Go(func() {
					if retry.Do(t.Context(), serve, policy) != nil {
						lost.Add(1)
					}
				})
			}
			calls.Wait()
			assert.Zero(t, lost.Load())
			assert.Less(t, time.Since(began), down+7*time.Second)
		})
	}
}

func TestADeadTenantStarvesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rng := rand.New(rand.NewPCG(5, 6))
		p := retry.MustNew(retry.WithMaxElapsed(time.Minute))
		var met, lost, toDead, attemptsToDead atomic.Int64
		var calls sync.WaitGroup
		for range 20_000 {
			time.Sleep(time.Duration(rng.ExpFloat64() * float64(time.Second) / 5))
			dead, unlucky := rng.IntN(2) == 0, rng.IntN(20) == 0
			calls.Go(func() {
				switch {
				case dead:
					s := failing(errFlaky)
					_ = retry.Do(t.Context(), s.op, p)
					toDead.Add(1)
					attemptsToDead.Add(int64(len(s.calls)))
				case unlucky:
					if met.Add(1); retry.Do(t.Context(), failing(errFlaky, nil).op, p) != nil {
						lost.Add(1)
					}
				default:
					assert.NoError(t, retry.Do(t.Context(), succeeding, p))
				}
			})
		}
		calls.Wait()
		t.Logf("lost %d of %d; %d attempts for the dead tenant's %d calls", lost.Load(), met.Load(), attemptsToDead.Load(), toDead.Load())
		assert.LessOrEqual(t, lost.Load(), met.Load()/50)
		assert.LessOrEqual(t, attemptsToDead.Load(), toDead.Load()*21/10)
	})
}

func TestAReturnShortlyBeforeTheCapLosesNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for down := 50 * time.Second; down < 59*time.Second; down += 250 * time.Millisecond {
			// The calls stop at the return, so only a probe can find it.
			tr := stream(t, retry.MustNew(retry.WithMaxElapsed(time.Minute)), 20, down, downFor(down, errFlaky))
			require.Zero(t, tr.failed.Load(), "down for %v", down)
		}
	})
}

func TestALoneCallNoticesTheReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var longest time.Duration
		for down := time.Second; down < 54*time.Second; down += 100 * time.Millisecond {
			outcome, up := downFor(down, errFlaky), time.Now().Add(down)
			require.NoError(t, retry.Do(t.Context(), func(context.Context) error { return outcome(0, 0) }, retry.MustNew(retry.WithMaxElapsed(time.Minute))))
			longest = max(longest, time.Since(up))
		}
		t.Logf("after %v at most", longest)
		assert.LessOrEqual(t, longest, 3*time.Second)
	})
}
