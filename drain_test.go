package retry_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// A slowLimiter has each turn so far off.
type slowLimiter time.Duration

func (d slowLimiter) Wait(ctx context.Context) error {
	select {
	case <-time.After(time.Duration(d)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestDrainable(t *testing.T) {
	const at = 20 * time.Second
	patient := retry.WithMaxElapsed(time.Hour)
	throttled := adapter.Outcome{Err: retry.Throttled(errFlaky, 0), Effect: adapter.None}
	for name, tc := range map[string]struct {
		p       *retry.Policy
		outcome adapter.Outcome
	}{
		"backoff":          {exactly(time.Minute), unsent},
		"a server's wait":  {retry.MustNew(), adapter.Outcome{Err: errFlaky, Effect: adapter.None, Wait: time.Minute}},
		"the budget":       {retry.MustNew(patient), unsent},
		"conflicts":        {retry.MustNew(patient), adapter.Outcome{Err: retry.Conflict(errFlaky), Effect: adapter.None}},
		"a limiter":        {retry.MustNew(retry.WithLimiter(slowLimiter(time.Minute))), applied},
		"an adaptive rate": {retry.MustNew(patient, retry.WithAdaptiveRate()), throttled},
	} {
		virtual(t, "ends a wait for "+name+", through every layer", func(t *testing.T) {
			outer, drain := retry.Drainable(t.Context())
			ctx, _ := retry.Drainable(context.WithoutCancel(outer))
			start := time.Now()
			time.AfterFunc(at, drain)
			var wg sync.WaitGroup
			for range 200 {
				wg.Go(func() {
					err := retry.Do(ctx, under(retry.MustNew(patient), keepChain, func(ctx context.Context) error {
						return write(tc.outcome).under(ctx, tc.p)
					}), retry.MustNew(patient))
					assert.ErrorIs(t, err, retry.ErrDraining)
					assert.Equal(t, notMade, fateOf(err))
					assert.Equal(t, at, time.Since(start))
					_, deadLetter := retry.MustNew().Redeliver(1000, err)
					assert.NoError(t, deadLetter, "the message goes back")
				})
			}
			wg.Wait()
			assert.Zero(t, tc.p.Budget().State().Waiting)
		})
	}
	virtual(t, "lets an attempt finish, and a new call make its first", func(t *testing.T) {
		ctx, drain := retry.Drainable(t.Context())
		time.AfterFunc(time.Second, drain)
		require.NoError(t, retry.Do(ctx, func(ctx context.Context) error {
			time.Sleep(time.Minute)
			return ctx.Err()
		}, nil))
		drain()
		require.NoError(t, retry.Do(ctx, succeeding, retry.MustNew(retry.WithLimiter(slowLimiter(10*time.Millisecond)))))
		assert.Equal(t, 1, gaveUp(t, retry.Do(ctx, failing(errFlaky).op, exactly(0)), retry.ErrDraining).Attempts)
		assert.Equal(t, perhapsMade, fateOf(write(lost).op(ctx)))
	})
	virtual(t, "ends hedging and Reconnect", func(t *testing.T) {
		ctx, drain := retry.Drainable(t.Context())
		drain()
		n, err := retry.DoHedged(ctx, func(ctx context.Context) (int, error) {
			time.Sleep(time.Minute / time.Duration(retry.Attempt(ctx)))
			return retry.Attempt(ctx), nil
		}, hedging())
		require.NoError(t, err)
		assert.Equal(t, 1, n)
		gaveUp(t, retry.Reconnect(ctx, func(_ context.Context, connected func()) error { connected(); return errFlaky }, nil), retry.ErrDraining)
	})
	virtual(t, "leaves the calls around it alone", func(t *testing.T) {
		outer, _ := retry.Drainable(t.Context())
		_, drain := retry.Drainable(outer)
		drain()
		assert.NoError(t, retry.Do(outer, failing(errFlaky, nil).op, nil))
	})
}
