package retry_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestReconnect(t *testing.T) {
	virtual(t, "connected restarts the schedule, the count and the elapsed cap", func(t *testing.T) {
		var r retrytest.Recorder
		p := retry.MustNew(retry.WithJitter(retry.NoJitter), retry.WithMaxAttempts(3), retry.WithMaxElapsed(time.Minute), retry.WithObserver(r.Observe))
		runs := 0
		err := retry.Reconnect(t.Context(), func(_ context.Context, connected func()) error {
			if runs++; runs == 3 {
				connected()
				connected()
				time.Sleep(time.Hour)
			}
			return errFlaky
		}, p)
		assert.Equal(t, 3, gaveUp(t, err, retry.ErrMaxAttempts).Attempts)
		var waits []time.Duration
		events := r.Events(retry.EventRetry, retry.EventSuccess, retry.EventGiveUp)
		for _, e := range events {
			waits = append(waits, e.Wait/time.Millisecond)
		}
		assert.Equal(t, []time.Duration{100, 200, 0, 100, 200, 0}, waits)
		assert.Equal(t, retry.EventSuccess, events[2].Kind)
	})
	virtual(t, "connections that end at once get waits that grow", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		s := failing(errFlaky)
		gaveUp(t, retry.Reconnect(ctx, func(ctx context.Context, connected func()) error {
			connected()
			return s.op(ctx)
		}, retry.MustNew(retry.WithJitter(retry.NoJitter))), retry.ErrDeadline)
		assert.Len(t, s.calls, 12)
		assert.IsNonDecreasing(t, s.waits())
	})
	virtual(t, "connected is an answer at once, from any goroutine", func(t *testing.T) {
		p, runs := retry.MustNew(), 0
		var late func()
		require.NoError(t, retry.Reconnect(t.Context(), func(_ context.Context, connected func()) error {
			if runs++; runs == 1 {
				late = connected
				return errFlaky
			}
			late()
			assert.InDelta(t, 9, p.Budget().State().Tokens, 0.01)
			var wg sync.WaitGroup
			wg.Go(connected)
			wg.Wait()
			assert.InDelta(t, 10, p.Budget().State().Tokens, 0)
			return nil
		}, p))
	})
	virtual(t, "the attempt timeout covers only connecting", func(t *testing.T) {
		runs := 0
		require.NoError(t, retry.Reconnect(t.Context(), func(ctx context.Context, connected func()) error {
			if runs++; runs == 2 {
				connected()
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(time.Hour):
				return nil
			}
		}, exactly(0, retry.WithAttemptTimeout(time.Second), retry.WithUnknownErrorsPermanent())))
		assert.Equal(t, 2, runs)
	})
	virtual(t, "what a session's own calls spent is not held against it", func(t *testing.T) {
		runs := 0
		require.NoError(t, retry.Reconnect(t.Context(), func(ctx context.Context, connected func()) error {
			connected()
			_ = retry.Do(ctx, failing(errFlaky).op, nil)
			if runs++; runs < 5 {
				return errFlaky
			}
			return nil
		}, nil))
	})
	virtual(t, "1,000 connections are back soon after a minute's outage", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		down, up := time.Now().Add(time.Minute), time.Now().Add(2*time.Minute)
		p := retry.MustNew(retry.WithUnlimitedAttempts())
		var mu sync.Mutex
		var dials, back int
		var last time.Time
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() {
				assert.ErrorIs(t, retry.Reconnect(ctx, func(ctx context.Context, connected func()) error {
					time.Sleep(10 * time.Millisecond)
					if time.Now().Before(down) {
						connected()
						time.Sleep(time.Until(down))
						return errors.New("connection lost")
					}
					mu.Lock()
					if time.Now().Before(up) {
						dials++
						mu.Unlock()
						return errors.New("connection refused")
					}
					back, last = back+1, time.Now()
					mu.Unlock()
					connected()
					<-ctx.Done()
					return ctx.Err()
				}, p), context.Canceled)
			})
		}
		time.Sleep(5 * time.Minute)
		cancel()
		wg.Wait()
		t.Logf("%d dials in the outage; the last was back after %v", dials, last.Sub(up))
		assert.Equal(t, 1000, back)
		assert.Less(t, last.Sub(up), 15*time.Second)
		assert.Less(t, dials, 50)
	})
}
