package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestCounts(t *testing.T) {
	virtual(t, "three attempts make two waits and one give-up", func(t *testing.T) {
		var r retrytest.Recorder
		s := failing(errFlaky)
		err := retry.Do(t.Context(), s.op, retry.MustNew(retry.WithObserver(r.Observe)))

		e := gaveUp(t, err, retry.ErrMaxAttempts)
		assert.Equal(t, 3, e.Attempts)
		assert.Equal(t, errFlaky, e.Err)
		require.Len(t, r.Events(), 5)
		assert.Equal(t, retry.EventGiveUp, r.Events()[4].Kind)
		retries := r.Events(retry.EventRetry)
		assert.Equal(t, []time.Duration{retries[0].Wait, retries[1].Wait}, s.waits())
		assert.Zero(t, time.Since(s.calls[2]), "no wait follows the last attempt")
	})
	for name, p := range map[string]*retry.Policy{"nil": nil, "zero": {}} {
		virtual(t, "a "+name+" policy is the defaults with nothing shared", func(t *testing.T) {
			for range 50 {
				s, start := failing(errFlaky), time.Now()
				gaveUp(t, retry.Do(t.Context(), s.op, p), retry.ErrMaxAttempts)
				assert.Len(t, s.calls, 3)
				assert.LessOrEqual(t, time.Since(start), 300*time.Millisecond)
			}
		})
	}
	virtual(t, "an elapsed cap lifts the default count", func(t *testing.T) {
		s := failing(errFlaky)
		gaveUp(t, retry.Do(t.Context(), s.op, exactly(time.Second, retry.WithMaxElapsed(5500*time.Millisecond))), retry.ErrMaxElapsed)
		assert.Len(t, s.calls, 6)
		assert.Equal(t, 5*time.Second, time.Since(s.calls[0]))
	})
	virtual(t, "a jittered schedule uses all of an elapsed cap", func(t *testing.T) {
		for _, opt := range []retry.Option{retry.WithoutBudget(), retry.WithOwnBudget()} {
			for range 100 {
				s := failing(errFlaky)
				gaveUp(t, retry.Do(t.Context(), s.op, retry.MustNew(opt, retry.WithMaxElapsed(30*time.Second))), retry.ErrMaxElapsed)
				require.InDelta(t, 29.9, s.calls[len(s.calls)-1].Sub(s.calls[0]).Seconds(), 0.1)
			}
		}
	})
	virtual(t, "an elapsed cap counts the first attempt and does not interrupt it", func(t *testing.T) {
		err := retry.Do(t.Context(), func(ctx context.Context) error {
			time.Sleep(2 * time.Second)
			assert.NoError(t, ctx.Err())
			return errFlaky
		}, exactly(0, retry.WithMaxElapsed(time.Second)))
		assert.Equal(t, 1, gaveUp(t, err, retry.ErrMaxElapsed).Attempts)
	})
	virtual(t, "unlimited attempts obey the classifier and the elapsed cap", func(t *testing.T) {
		errFatal := errors.New("fatal")
		p := exactly(time.Second, retry.WithUnlimitedAttempts(), retry.WithMaxElapsed(time.Minute),
			retry.WithRetryIf(func(err error) bool { return err != errFatal }))
		s := failing(errFlaky, errFlaky, errFlaky, errFlaky, errFatal)
		require.ErrorIs(t, retry.Do(t.Context(), s.op, p), errFatal)
		assert.Len(t, s.calls, 5)
		gaveUp(t, retry.Do(t.Context(), failing(errFlaky).op, p), retry.ErrMaxElapsed)
	})
}

func TestDoValue(t *testing.T) {
	calls := 0
	op := func(context.Context) (int, error) {
		if calls++; calls < 3 {
			return -1, errFlaky
		}
		return 42, nil
	}
	v, err := retry.DoValue(t.Context(), op, exactly(0, retry.WithMaxAttempts(1)))
	require.ErrorIs(t, err, errFlaky)
	assert.Zero(t, v)
	v, err = retry.DoValue(t.Context(), op, exactly(0))
	require.NoError(t, err)
	assert.Equal(t, 42, v)
}

func TestNilArguments(t *testing.T) {
	var noContext context.Context
	require.EqualError(t, retry.Do(t.Context(), nil, nil), "retry: op is nil")
	require.EqualError(t, retry.Do(noContext, succeeding, nil), "retry: ctx is nil")
	_, err := retry.DoValue[int](t.Context(), nil, nil)
	require.EqualError(t, err, "retry: op is nil")
}

func TestContext(t *testing.T) {
	errCause := errors.New("shutting down")

	virtual(t, "op never runs under a context that is done", func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(errCause)
		s := failing(nil)
		err := retry.Do(ctx, s.op, nil)
		assert.Zero(t, gaveUp(t, err, context.Canceled).Attempts)
		require.ErrorIs(t, err, errCause)
		assert.Empty(t, s.calls)
	})
	virtual(t, "a wait that would pass the deadline is not begun", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		start := time.Now()
		err := retry.Do(ctx, failing(errFlaky).op, exactly(10*time.Second))
		gaveUp(t, err, retry.ErrDeadline)
		require.ErrorIs(t, err, errFlaky)
		assert.True(t, os.IsTimeout(err))
		assert.Zero(t, time.Since(start))
	})
	virtual(t, "cancelling a wait keeps the error and the cause", func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(errCause) })
		start := time.Now()
		err := retry.Do(ctx, failing(errFlaky).op, exactly(time.Hour))
		gaveUp(t, err, context.Canceled)
		require.ErrorIs(t, err, errFlaky)
		require.ErrorIs(t, err, errCause)
		assert.Equal(t, time.Second, time.Since(start))
	})
	virtual(t, "a context error from op is not the caller giving up", func(t *testing.T) {
		assert.NoError(t, retry.Do(t.Context(), failing(context.Canceled, context.DeadlineExceeded, nil).op, nil))
	})
	virtual(t, "a classifier does not hide that the caller gave up", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		p := retry.MustNew(retry.WithRetryIf(func(error) bool { return false }))
		gaveUp(t, retry.Do(ctx, func(context.Context) error { cancel(); return errFlaky }, p), context.Canceled)
	})
	virtual(t, "each attempt has its own timeout", func(t *testing.T) {
		p := exactly(0, retry.WithAttemptTimeout(time.Second), retry.WithUnknownErrorsPermanent())
		for _, timedOut := range []error{context.DeadlineExceeded, errFlaky, stateError("57014")} {
			start := time.Now()
			err := retry.Do(t.Context(), func(ctx context.Context) error { <-ctx.Done(); return timedOut }, p)
			gaveUp(t, err, retry.ErrMaxAttempts)
			assert.Equal(t, 3*time.Second, time.Since(start))
		}
	})
	virtual(t, "each attempt sees its own caller's values", func(t *testing.T) {
		type key struct{}
		p := retry.MustNew(retry.WithAttemptTimeout(time.Second), retry.WithoutBudget())
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() {
				_ = retry.Do(context.WithValue(t.Context(), key{}, i), func(ctx context.Context) error {
					assert.Equal(t, i, ctx.Value(key{}))
					return errFlaky
				}, p)
			})
		}
		wg.Wait()
	})
}

func TestErrors(t *testing.T) {
	typed := &fs.PathError{Op: "open", Path: "x", Err: errFlaky}

	virtual(t, "a permanent error comes back as it was", func(t *testing.T) {
		wrapped := fmt.Errorf("load: %w", retry.Permanent(typed))
		s := failing(wrapped)
		assert.Same(t, wrapped, retry.Do(t.Context(), s.op, nil))
		assert.Len(t, s.calls, 1)
	})
	for reason, tc := range map[error]struct {
		p   *retry.Policy
		err error
	}{
		retry.ErrMaxAttempts:     {exactly(0), typed},
		retry.ErrMaxElapsed:      {exactly(time.Minute, retry.WithMaxElapsed(time.Second)), typed},
		retry.ErrDeadline:        {exactly(2 * time.Hour), typed},
		retry.ErrWaitTooLong:     {nil, retry.Throttled(typed, 5*time.Minute)},
		retry.ErrOutcomeUnknown:  {exactly(0, retry.WithAtMostOnce()), typed},
		retry.ErrBudgetExhausted: {exactly(0, retry.WithBudget(newBudget(t, retry.BudgetSize(1), retry.BudgetMaxWait(0)))), typed},
	} {
		virtual(t, "As reaches the last error: "+reason.Error(), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			err := retry.Do(ctx, failing(tc.err).op, tc.p)
			gaveUp(t, err, reason)
			var found *fs.PathError
			require.ErrorAs(t, err, &found)
			assert.Same(t, typed, found)
		})
	}
	virtual(t, "Elapsed counts the first attempt", func(t *testing.T) {
		err := retry.Do(t.Context(), func(context.Context) error { time.Sleep(time.Second); return errFlaky }, exactly(0))
		assert.Equal(t, 3*time.Second, gaveUp(t, err, retry.ErrMaxAttempts).Elapsed)
	})
	virtual(t, "a cause that is a nil pointer has a text", func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel((*fs.PathError)(nil))
		require.EqualError(t, retry.Do(ctx, succeeding, nil), "retry: no attempt made (context canceled; *fs.PathError)")
	})
	virtual(t, "the text is one line", func(t *testing.T) {
		err := retry.Do(t.Context(), failing(errors.Join(errFlaky, errFlaky)).op, exactly(0, retry.WithName("db")))
		require.EqualError(t, err, "retry db: gave up after 3 attempts (attempt limit reached): flaky; flaky")
		err = retry.Do(t.Context(), failing(retry.Throttled(errFlaky, time.Hour)).op, nil)
		require.EqualError(t, err, "retry: gave up after 1 attempt (server asked for too long a wait; retry after 1h0m0s): flaky")
		assert.Equal(t, time.Hour, gaveUp(t, err, retry.ErrWaitTooLong).Wait)
	})
}

func TestSharing(t *testing.T) {
	virtual(t, "no call moves another's schedule", func(t *testing.T) {
		p := retry.MustNew(retry.WithMaxAttempts(4), retry.WithJitter(retry.NoJitter),
			retry.WithBudget(newBudget(t, retry.BudgetSize(1000))))
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				s := failing(errFlaky, errFlaky, errFlaky, nil)
				assert.NoError(t, retry.Do(t.Context(), s.op, p))
				assert.Equal(t, []time.Duration{100 * time.Millisecond, 200 * time.Millisecond, 400 * time.Millisecond}, s.waits())
			})
		}
		wg.Wait()
	})
	virtual(t, "a panic passes through and leaves the policy sound", func(t *testing.T) {
		p := retry.MustNew()
		for range 100 {
			s := failing(errFlaky)
			require.PanicsWithValue(t, "boom", func() {
				_ = retry.Do(t.Context(), func(ctx context.Context) error {
					if len(s.calls) == 1 {
						panic("boom")
					}
					return s.op(ctx)
				}, p)
			})
			require.NoError(t, retry.Do(t.Context(), succeeding, p))
		}
		time.Sleep(time.Minute)
		assert.Equal(t, retry.BudgetState{Tokens: 10, Size: 10}, p.Budget().State())
		assert.NoError(t, retry.Do(t.Context(), failing(errFlaky, nil).op, p))
	})
}

func TestSuccessAllocatesOnlyItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for name, p := range map[string]*retry.Policy{
		"nil":      nil,
		"default":  retry.MustNew(),
		"elapsed":  retry.MustNew(retry.WithMaxElapsed(time.Second)),
		"observed": retry.MustNew(retry.WithObserver(func(context.Context, retry.Event) {})),
	} {
		assert.InDelta(t, 2, testing.AllocsPerRun(100, func() {
			n := 0
			_ = retry.Do(ctx, func(context.Context) error { n++; return nil }, p)
			_, _ = retry.DoValue(ctx, func(context.Context) (int, error) { return n, nil }, p)
		}), 0, name)
	}
}

func TestMemory(t *testing.T) {
	virtual(t, "failures without end take constant memory", func(t *testing.T) {
		heap := func() int64 {
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			return int64(m.HeapAlloc)
		}
		var calls int
		var early, late int64
		err := retry.Do(t.Context(), func(context.Context) error {
			switch calls++; calls {
			case 1000:
				early = heap()
			case 100_000:
				late = heap()
				return nil
			}
			return errFlaky
		}, exactly(0, retry.WithUnlimitedAttempts(), retry.WithAttemptTimeout(time.Hour), retry.WithoutBudget()))
		require.NoError(t, err)
		assert.Less(t, late-early, int64(100_000), "a byte for each")
	})
	// The bubble fails the test if a goroutine stays behind.
	virtual(t, "cancelled calls all return", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		p, start := exactly(time.Hour), time.Now()
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() { assert.ErrorIs(t, retry.Do(ctx, failing(errFlaky).op, p), context.Canceled) })
		}
		synctest.Wait()
		cancel()
		wg.Wait()
		assert.Zero(t, time.Since(start))
	})
}

func TestAttempt(t *testing.T) {
	ctx := retrytest.Context(t)
	assert.Zero(t, retry.Attempt(ctx))
	var seen []int
	_ = retry.Do(ctx, func(ctx context.Context) error {
		seen = append(seen, 10*retry.Attempt(ctx))
		return retry.Do(ctx, func(ctx context.Context) error {
			seen = append(seen, retry.Attempt(ctx))
			return errFlaky
		}, nil)
	}, retry.MustNew(retry.WithMaxAttempts(6), retry.WithAttemptTimeout(time.Hour)))
	assert.Equal(t, []int{10, 1, 2, 3, 20, 1, 2, 3}, seen)
}

func TestProgress(t *testing.T) {
	progress := retry.Progress(errFlaky)
	virtual(t, "restarts the count and the schedule, and is free", func(t *testing.T) {
		s := failing(errFlaky, errFlaky, progress, progress, progress, progress, errFlaky)
		p := retry.MustNew(retry.WithJitter(retry.NoJitter))
		assert.Equal(t, 9, gaveUp(t, retry.Do(t.Context(), s.op, p), retry.ErrMaxAttempts).Attempts)
		const u = 100 * time.Millisecond
		assert.Equal(t, []time.Duration{u, 2 * u, u, u, u, u, 2 * u, 4 * u}, s.waits())
	})
	virtual(t, "allows a repeat after a write", func(t *testing.T) {
		w, left := write(applied), 25
		require.NoError(t, retry.Do(t.Context(), func(ctx context.Context) error {
			if left -= 5; w.op(ctx) == nil && left > 0 {
				return progress
			}
			return nil
		}, nil))
		assert.Zero(t, left)
	})
	virtual(t, "ends at the elapsed cap, and is not an outer call's progress", func(t *testing.T) {
		s := failing(progress)
		err := retry.Do(t.Context(), under(exactly(time.Second, retry.WithMaxElapsed(4500*time.Millisecond)), keepChain, s.op), nil)
		require.ErrorIs(t, err, retry.ErrMaxElapsed)
		assert.Len(t, s.calls, 5)
	})
}
