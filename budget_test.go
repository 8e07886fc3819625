package retry_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

// traffic is what became of a stream of calls.
type traffic struct {
	calls, failed, attempts atomic.Int64
	answers, wasted         atomic.Int64 // wasted retries
	timeToFail              atomic.Int64
}

// stream makes calls at an even rate for so long, and waits for them to end.
// Each attempt takes 10 ms, and fails if down says so for the time it began.
func stream(t *testing.T, p *retry.Policy, rate int, length time.Duration, down func(time.Duration) bool) *traffic {
	tr, start := new(traffic), time.Now()
	var wg sync.WaitGroup
	for ; time.Since(start) < length; time.Sleep(time.Second / time.Duration(rate)) {
		wg.Go(func() {
			began, n := time.Now(), 0
			err := retry.Do(t.Context(), func(context.Context) error {
				n++
				fails := down(time.Since(start))
				time.Sleep(10 * time.Millisecond)
				if !fails {
					tr.answers.Add(1)
					return nil
				}
				tr.wasted.Add(int64(min(n-1, 1)))
				return errFlaky
			}, p)
			tr.calls.Add(1)
			tr.attempts.Add(int64(n))
			if err != nil {
				tr.failed.Add(1)
				tr.timeToFail.Add(int64(time.Since(began)))
			}
		})
	}
	wg.Wait()
	return tr
}

func during(from, to time.Duration) func(time.Duration) bool {
	return func(at time.Duration) bool { return from <= at && at < to }
}

func drain(t *testing.T, p *retry.Policy) {
	stream(t, p, 100, 30*time.Second, during(0, time.Hour))
	require.True(t, p.Budget().State().Outage)
}

func TestBudget(t *testing.T) {
	virtual(t, "bridges a blip", func(t *testing.T) {
		tr := stream(t, retry.MustNew(), 200, 8*time.Second, during(time.Second, 3*time.Second))
		assert.LessOrEqual(t, tr.failed.Load(), int64(4))
		assert.LessOrEqual(t, tr.wasted.Load(), int64(14))
	})
	virtual(t, "bridges a blip with little traffic", func(t *testing.T) {
		assert.Zero(t, stream(t, retry.MustNew(), 5, 8*time.Second, during(time.Second, 2*time.Second)).failed.Load())
	})
	virtual(t, "stays out of an outage", func(t *testing.T) {
		tr := stream(t, retry.MustNew(), 200, time.Minute, during(0, time.Hour))
		assert.Less(t, float64(tr.attempts.Load())/float64(tr.calls.Load()), 1.005)
		assert.Less(t, time.Duration(tr.timeToFail.Load()/tr.failed.Load()), 300*time.Millisecond)
	})
	virtual(t, "when empty, runs the first attempt and says what stopped the second", func(t *testing.T) {
		p := retry.MustNew(retry.WithBudget(newBudget(t, retry.BudgetSize(1), retry.BudgetMaxWait(0))))
		_ = retry.Do(t.Context(), failing(errFlaky).op, p)
		err := retry.Do(t.Context(), failing(errFlaky, nil).op, p)
		assert.Equal(t, 1, gaveUp(t, err, retry.ErrBudgetExhausted).Attempts)
		assert.ErrorContains(t, err, "this client's own retry budget")
	})
	for name, before := range map[string]func(*testing.T, *retry.Policy){"new": func(*testing.T, *retry.Policy) {}, "drained": drain} {
		virtual(t, "when "+name+", retries one call a minute", func(t *testing.T) {
			p := retry.MustNew()
			before(t, p)
			for range 30 {
				time.Sleep(time.Minute)
				require.NoError(t, retry.Do(t.Context(), failing(errFlaky, nil).op, p))
			}
		})
	}
	virtual(t, "when drained, recovers even if every first attempt fails", func(t *testing.T) {
		p := retry.MustNew()
		drain(t, p)
		var wg sync.WaitGroup
		for range 7000 {
			wg.Go(func() { _ = retry.Do(t.Context(), failing(errFlaky, nil).op, p) })
			time.Sleep(10 * time.Millisecond)
		}
		wg.Wait()
		assert.False(t, p.Budget().State().Outage)
	})
	virtual(t, "charges only for waste", func(t *testing.T) {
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
	virtual(t, "slows unlimited attempts and never refuses them", func(t *testing.T) {
		for _, wait := range []time.Duration{0, 3 * time.Second} {
			p := exactly(0, retry.WithUnlimitedAttempts(), retry.WithBudget(newBudget(t, retry.BudgetMaxWait(wait))))
			tr := stream(t, p, 10, 10*time.Second, during(0, time.Minute))
			assert.Zero(t, tr.failed.Load())
			assert.Less(t, tr.wasted.Load(), int64(40))
		}
	})
	virtual(t, "waits no longer than the deadline allows", func(t *testing.T) {
		p := exactly(0, retry.WithBudget(newBudget(t, retry.BudgetSize(1))))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		gaveUp(t, retry.Do(ctx, failing(errFlaky).op, p), retry.ErrBudgetExhausted)
		assert.NoError(t, ctx.Err())
	})
	virtual(t, "holds a lone last attempt for a second at most", func(t *testing.T) {
		p, s := retry.MustNew(), failing(errFlaky)
		require.NoError(t, retry.Do(t.Context(), succeeding, p))
		gaveUp(t, retry.Do(t.Context(), s.op, p), retry.ErrMaxAttempts)
		assert.InDelta(t, 1.1, s.waits()[1].Seconds(), 0.1)
	})
	virtual(t, "lets a batch spend what it earns", func(t *testing.T) {
		p := retry.MustNew()
		var wg sync.WaitGroup
		var failed atomic.Int64
		for range 5000 {
			wg.Go(func() {
				if retry.Do(t.Context(), func(context.Context) error {
					time.Sleep(10 * time.Millisecond)
					if rand.Float64() < 0.3 {
						return errFlaky
					}
					return nil
				}, p) != nil {
					failed.Add(1)
				}
			})
		}
		wg.Wait()
		assert.Less(t, failed.Load(), int64(200), "135 are expected to fail three times")
	})
}

func TestBudgetAcrossBubbles(t *testing.T) {
	p := retry.MustNew()
	virtual(t, "drain", func(t *testing.T) { drain(t, p) })
	virtual(t, "the clock has gone back", func(t *testing.T) {
		s := failing(errFlaky, errFlaky, nil)
		require.NoError(t, retry.Do(t.Context(), s.op, p))
		assert.LessOrEqual(t, time.Since(s.calls[0]), 300*time.Millisecond)
	})
}

func TestWasteIsBounded(t *testing.T) {
	virtual(t, "seeded", func(t *testing.T) {
		rng := rand.New(rand.NewPCG(3, 4))
		for range 40 {
			size, ratio := 1+rng.IntN(30), rng.Float64()/2
			p := retry.MustNew(retry.WithMaxAttempts(2+rng.IntN(6)),
				retry.WithBudget(newBudget(t, retry.BudgetSize(size), retry.BudgetRatio(ratio))))
			period, share := time.Duration(1+rng.IntN(8000))*time.Millisecond, 0.5+rng.Float64()/2
			start := time.Now()
			tr := stream(t, p, 1+rng.IntN(60), 10*time.Second, func(at time.Duration) bool {
				return float64(at%period) < share*float64(period)
			})
			bound := float64(size) + ratio*float64(tr.answers.Load()) + (0.4+1.0/60)*time.Since(start).Seconds()
			require.LessOrEqual(t, float64(tr.wasted.Load()), bound)
		}
	})
}
