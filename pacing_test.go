package retry_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

// How well the rate is found is tested in the simulator.
func TestAdaptiveRate(t *testing.T) {
	p := retry.MustNew(retry.WithAdaptiveRate(), retry.WithMaxAttempts(1))
	// throttled returns a policy that is paced at one attempt a second.
	throttled := func(t *testing.T) *retry.Policy {
		p := p.Fork()
		_ = retry.Do(t.Context(), failing(retry.Throttled(errFlaky, 0)).op, p)
		return p
	}

	virtual(t, "does nothing until the server objects", func(t *testing.T) {
		p, start := p.Fork(), time.Now()
		for _, err := range []error{nil, errFlaky, errFlaky, errFlaky, context.DeadlineExceeded, nil, nil} {
			_ = retry.Do(t.Context(), failing(err).op, p)
		}
		assert.Zero(t, time.Since(start))
	})
	virtual(t, "paces first attempts after a throttle", func(t *testing.T) {
		p, start := throttled(t), time.Now()
		require.NoError(t, retry.Do(t.Context(), succeeding, p))
		assert.InDelta(t, 1, time.Since(start).Seconds(), 0.001)
	})
	virtual(t, "sheds at once what would miss its deadline", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		start := time.Now()
		assert.Zero(t, gaveUp(t, retry.Do(ctx, succeeding, throttled(t)), retry.ErrShed).Attempts)
		assert.Zero(t, time.Since(start))
	})
	virtual(t, "bounds the wait, and forgets cancelled calls", func(t *testing.T) {
		p := throttled(t)
		ctx, cancel := context.WithCancel(t.Context())
		errs := make(chan error, 100)
		var wg sync.WaitGroup
		for range cap(errs) {
			wg.Go(func() { errs <- retry.Do(ctx, succeeding, p) })
		}
		synctest.Wait()
		require.Len(t, errs, 91, "nine turns come within 10 s")
		for range 91 {
			require.ErrorIs(t, <-errs, retry.ErrShed)
		}
		cancel()
		wg.Wait()
		require.ErrorIs(t, <-errs, context.Canceled)

		start := time.Now()
		require.NoError(t, retry.Do(t.Context(), succeeding, p))
		assert.InDelta(t, 1, time.Since(start).Seconds(), 0.001)
	})
	virtual(t, "throttled late in one bubble", func(t *testing.T) {
		time.Sleep(time.Hour)
		gaveUp(t, retry.Do(t.Context(), failing(retry.Throttled(errFlaky, 0)).op, p), retry.ErrMaxAttempts)
	})
	virtual(t, "is free in the next", func(t *testing.T) {
		start := time.Now()
		require.NoError(t, retry.Do(t.Context(), succeeding, p))
		assert.Zero(t, time.Since(start))
	})
}
