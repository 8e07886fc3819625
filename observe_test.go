package retry_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestObservers(t *testing.T) {
	virtual(t, "all get every event", func(t *testing.T) {
		var a, b retrytest.Recorder
		p := exactly(time.Second, retry.WithName("db"), retry.WithObserver(a.Observe), retry.WithObserver(b.Observe))
		require.NoError(t, retry.Do(t.Context(), failing(errFlaky, nil).op, p))
		assert.Equal(t, []retry.Event{
			{Kind: retry.EventWait, Policy: "db", Attempt: 1, Err: errFlaky, Class: retry.ClassTransient, Wait: time.Second, HeldBy: retry.HeldByBackoff, Budget: p.Budget()},
			{Kind: retry.EventRetry, Policy: "db", Attempt: 1, Err: errFlaky, Class: retry.ClassTransient, Wait: time.Second,
				Elapsed: time.Second, Waited: time.Second, HeldBy: retry.HeldByBackoff, Budget: p.Budget()},
			{Kind: retry.EventSuccess, Policy: "db", Attempt: 2, Elapsed: time.Second, Waited: time.Second, HeldBy: retry.HeldByBackoff, Budget: p.Budget()},
		}, a.Events())
		assert.Equal(t, a.Events(), b.Events())
	})
	virtual(t, "hear of a cancelled write as an unknown outcome", func(t *testing.T) {
		var r retrytest.Recorder
		ctx, cancel := context.WithCancel(t.Context())
		_ = retry.Do(ctx, func(context.Context) error { cancel(); return errFlaky }, retry.MustNew(retry.WithAtMostOnce(), retry.WithObserver(r.Observe)))
		assert.Equal(t, retry.ErrOutcomeUnknown, r.Events()[0].Reason)
	})
	virtual(t, "say what held a call, and for how long", func(t *testing.T) {
		const s = time.Second
		var r retrytest.Recorder
		errs := []error{retry.Throttled(errFlaky, 20*s), errFlaky, errFlaky}
		err := retry.Do(t.Context(), func(ctx context.Context) error {
			time.Sleep(5 * s)
			return errs[retry.Attempt(ctx)-1]
		}, exactly(s, retry.WithObserver(r.Observe)))

		type timing struct {
			wait, waited, elapsed time.Duration
			heldBy                retry.Hold
		}
		var got []timing
		for _, e := range r.Events(retry.EventRetry, retry.EventGiveUp) {
			got = append(got, timing{e.Wait, e.Waited, e.Elapsed, e.HeldBy})
		}
		assert.Equal(t, []timing{{20 * s, 20 * s, 25 * s, retry.HeldByServer}, {s, 21 * s, 31 * s, retry.HeldByBackoff}, {0, 21 * s, 36 * s, retry.HeldByServer}}, got)
		e := gaveUp(t, err, retry.ErrMaxAttempts)
		assert.Equal(t, got[2], timing{e.Wait, e.Waited, e.Elapsed, e.HeldBy})
	})
	virtual(t, "hear once of a retry that the budget held", func(t *testing.T) {
		var r retrytest.Recorder
		p := retry.MustNew(retry.WithMaxElapsed(time.Minute))
		observed, err := p.With(retry.WithObserver(r.Observe))
		require.NoError(t, err)
		up := time.Now().Add(2400 * time.Millisecond)
		op := func(context.Context) error {
			if time.Now().Before(up) {
				return errFlaky
			}
			return nil
		}
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() { assert.NoError(t, retry.Do(t.Context(), op, p)) })
		}
		time.Sleep(300 * time.Millisecond)
		var starts []time.Time
		require.NoError(t, retry.Do(t.Context(), func(ctx context.Context) error { starts = append(starts, time.Now()); return op(ctx) }, observed))
		wg.Wait()

		retries := r.Events(retry.EventRetry)
		require.Len(t, retries, len(starts)-1)
		for i, e := range retries {
			assert.Equal(t, starts[i+1].Sub(starts[i]), e.Wait)
		}
		assert.Equal(t, retry.HeldByBudget, r.Events(retry.EventSuccess)[0].HeldBy)
	})
	virtual(t, "hear that the pacer held a first attempt", func(t *testing.T) {
		var r retrytest.Recorder
		p := retry.MustNew(retry.WithAdaptiveRate(), retry.WithMaxAttempts(1), retry.WithObserver(r.Observe))
		_ = retry.Do(t.Context(), failing(retry.Throttled(errFlaky, 0)).op, p)
		require.NoError(t, retry.Do(t.Context(), succeeding, p))
		e := r.Events(retry.EventSuccess)[0]
		assert.Equal(t, retry.HeldByPacer, e.HeldBy)
		assert.InDelta(t, 1, e.Waited.Seconds(), 0.01)
	})
	virtual(t, "hear of a server's wait as it begins, and of none that does not", func(t *testing.T) {
		var r retrytest.Recorder
		p := retry.MustNew(retry.WithObserver(r.Observe), retry.WithMaxElapsed(time.Minute))
		gaveUp(t, retry.Do(t.Context(), failing(retry.Throttled(errFlaky, 5*time.Second), retry.Throttled(errFlaky, time.Minute)).op, p), retry.ErrMaxElapsed)
		waits := r.Events(retry.EventWait)
		require.Len(t, waits, 1)
		assert.Zero(t, waits[0].Elapsed)
		assert.Equal(t, retry.HeldByServer, waits[0].HeldBy)
		assert.Equal(t, r.Events(retry.EventRetry)[0].Wait, waits[0].Wait)
	})
	virtual(t, "hear once of an outage and once of its end", func(t *testing.T) {
		var r retrytest.Recorder
		outage(t, retry.MustNew(retry.WithObserver(r.Observe), retry.WithMaxElapsed(5*time.Second)), 100)
		news := r.Events(retry.EventOutage, retry.EventRecovery)
		require.Len(t, news, 2)
		assert.Equal(t, retry.EventOutage, news[0].Kind)
		assert.Equal(t, errFlaky, news[0].Err)
		assert.InDelta(t, 1, news[0].Outage.For.Seconds(), 0.1)
		assert.InDelta(t, 10, news[1].Outage.For.Seconds(), 0.1)
		assert.InDelta(t, 1000, news[1].Outage.Held, 20)
		assert.InDelta(t, 500, news[1].Outage.Lost, 20)
	})
}

// outage makes so many calls a second for 12 s. The first 10 s are an outage.
func outage(t *testing.T, p *retry.Policy, rate int) {
	up := time.Now().Add(10 * time.Second)
	var wg sync.WaitGroup
	for range 12 * rate {
		wg.Go(func() {
			_ = retry.Do(t.Context(), func(context.Context) error {
				if time.Now().Before(up) {
					return errFlaky
				}
				return nil
			}, p)
		})
		time.Sleep(time.Second / time.Duration(rate))
	}
	wg.Wait()
}
