package retry_test

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

// A leg is how one run of a hedged operation goes.
type leg struct {
	takes    time.Duration
	err      error
	stubborn bool // it ignores its context
	then     func()
}

// legs returns an operation whose nth run goes as the nth leg and returns n.
func legs(all ...leg) (op func(context.Context) (int, error), runs *atomic.Int64) {
	runs = new(atomic.Int64)
	return func(ctx context.Context) (int, error) {
		n := int(runs.Add(1))
		l := all[min(n, len(all))-1]
		if l.stubborn {
			ctx = context.WithoutCancel(ctx)
		}
		select {
		case <-time.After(l.takes):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		if l.then != nil {
			l.then()
		}
		return n, l.err
	}, runs
}

func hedging(opts ...retry.Option) *retry.Policy {
	return exactly(0, append(opts, retry.WithHedgeAfter(time.Second))...)
}

// Each bubble fails its test if a goroutine stays behind.
func TestDoHedged(t *testing.T) {
	const s, ms = time.Second, time.Millisecond
	slow, quick := leg{takes: time.Minute}, leg{takes: ms}

	for name, tc := range map[string]struct {
		p            *retry.Policy
		legs         []leg
		winner, runs int
		took         time.Duration
		err          error
	}{
		"a quick attempt runs alone":        {hedging(), []leg{quick}, 1, 1, ms, nil},
		"the hedge wins":                    {hedging(), []leg{slow, quick}, 2, 2, s + ms, nil},
		"the first still wins":              {hedging(), []leg{{takes: 2 * s}, slow}, 1, 2, 2 * s, nil},
		"a failed hedge spares the first":   {hedging(), []leg{slow, {err: errFlaky}}, 1, 2, time.Minute, nil},
		"a quick failure is retried":        {hedging(), []leg{{err: errFlaky}, quick}, 2, 2, ms, nil},
		"a permanent error ends both":       {hedging(), []leg{slow, {err: retry.Permanent(errFlaky)}}, 0, 2, s, errFlaky},
		"hedges count as attempts":          {hedging(), []leg{{takes: 2 * s, err: errFlaky}}, 0, 3, 5 * s, retry.ErrMaxAttempts},
		"no hedge with one attempt":         {hedging(retry.WithMaxAttempts(1)), []leg{slow}, 1, 1, time.Minute, nil},
		"no hedge at most once":             {hedging(retry.WithAtMostOnce()), []leg{slow}, 1, 1, time.Minute, nil},
		"no hedge past the elapsed cap":     {hedging(retry.WithMaxElapsed(ms)), []leg{slow}, 1, 1, time.Minute, nil},
		"no hedge without tokens":           {hedging(retry.WithOwnBudget(retry.BudgetSize(1))), []leg{slow}, 1, 1, time.Minute, nil},
		"no hedge before latency is known":  {retry.MustNew(), []leg{slow}, 1, 1, time.Minute, nil},
		"the attempt timeout ends the pair": {hedging(retry.WithAttemptTimeout(2 * s)), []leg{slow, slow, quick}, 3, 3, 2*s + ms, nil},
	} {
		virtual(t, name, func(t *testing.T) {
			op, runs := legs(tc.legs...)
			start := time.Now()
			winner, err := retry.DoHedged(t.Context(), op, tc.p)
			require.ErrorIs(t, err, tc.err)
			assert.Equal(t, tc.winner, winner)
			assert.EqualValues(t, tc.runs, runs.Load())
			assert.Equal(t, tc.took, time.Since(start))
		})
	}

	virtual(t, "learns the delay", func(t *testing.T) {
		p := retry.MustNew()
		op, runs := legs(leg{takes: 10 * ms})
		for range 100 {
			_, _ = retry.DoHedged(t.Context(), op, p)
		}
		assert.EqualValues(t, 100, runs.Load())
		op, _ = legs(slow, quick)
		start := time.Now()
		_, _ = retry.DoHedged(t.Context(), op, p)
		assert.Equal(t, 12*ms, time.Since(start))
	})
	virtual(t, "releases a loser's value", func(t *testing.T) {
		op, _ := legs(leg{takes: time.Minute, stubborn: true}, quick)
		released, start := make(chan int, 2), time.Now()
		winner, err := retry.DoHedgedRelease(t.Context(), op, func(n int) { released <- n }, hedging())
		require.NoError(t, err)
		assert.Equal(t, 2, winner)
		assert.Equal(t, s+ms, time.Since(start))
		assert.Equal(t, 1, <-released)
		assert.Empty(t, released)
	})
	virtual(t, "raises a panic in the caller", func(t *testing.T) {
		op, _ := legs(slow, leg{then: func() { panic("boom") }})
		assert.PanicsWithValue(t, "boom", func() { _, _ = retry.DoHedged(t.Context(), op, hedging()) })
	})
	virtual(t, "passes Goexit on", func(t *testing.T) {
		op, _ := legs(leg{then: runtime.Goexit})
		returned := false
		go func() { _, _ = retry.DoHedged(t.Context(), op, nil); returned = true }()
		synctest.Wait()
		assert.False(t, returned)
	})
	virtual(t, "logs a panic that comes too late", func(t *testing.T) {
		var log strings.Builder
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		op, _ := legs(leg{takes: time.Minute, stubborn: true, then: func() { panic("boom") }}, quick)
		_, err := retry.DoHedged(t.Context(), op, hedging())
		require.NoError(t, err)
		time.Sleep(time.Hour)
		synctest.Wait()
		assert.Contains(t, log.String(), "panic=boom")
	})
	virtual(t, "ends on cancellation at any moment", func(t *testing.T) {
		p := hedging(retry.WithoutBudget())
		var wg sync.WaitGroup
		for i := range 40 {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*100*ms)
				defer cancel()
				op, _ := legs(slow)
				_, err := retry.DoHedged(ctx, op, p)
				assert.ErrorIs(t, err, context.DeadlineExceeded)
			})
		}
		wg.Wait()
	})
}
