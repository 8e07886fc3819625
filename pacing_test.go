package retry_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// The rules of the limit are tested in internal/limit, and how well it is found in
// retrysim. Here is how it goes with the rest of a policy.

var errThrottled = retry.Throttled(errFlaky, 0)

// paced returns a policy that a throttle has brought down to one attempt a second.
func paced(t *testing.T, opts ...retry.Option) *retry.Policy {
	p := retry.MustNew(append(opts, retry.WithAdaptiveRate())...)
	once, err := p.With(retry.WithMaxAttempts(1))
	require.NoError(t, err)
	gaveUp(t, retry.Do(t.Context(), failing(errThrottled).op, once), retry.ErrMaxAttempts)
	require.InDelta(t, 1, p.Budget().State().Rate, 1e-6)
	return p
}

// together makes n calls at once, and returns how long they took.
func together(n int, call func()) time.Duration {
	start := time.Now()
	var wg sync.WaitGroup
	for range n {
		wg.Go(call)
	}
	wg.Wait()
	return time.Since(start)
}

func taking(d time.Duration) func(context.Context) error {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

func TestAdaptiveRateWaitsAsLongAsAllowed(t *testing.T) {
	const s = time.Second
	for name, tc := range map[string]struct {
		opt      retry.Option
		deadline time.Duration
		want     time.Duration
	}{
		"three attempts":       {retry.WithMaxAttempts(3), time.Hour, 10 * s},
		"eight":                {retry.WithMaxAttempts(8), time.Hour, 12700 * time.Millisecond},
		"a longer budget wait": {retry.WithOwnBudget(retry.BudgetMaxWait(20 * s)), time.Hour, 20 * s},
		"an elapsed cap":       {retry.WithMaxElapsed(10 * time.Minute), time.Hour, 10 * time.Minute},
		"a deadline":           {retry.WithMaxElapsed(time.Minute), 5 * s, 5 * s},
	} {
		virtual(t, name, func(t *testing.T) {
			p := paced(t, tc.opt)
			ahead, err := p.With(retry.WithMaxAttempts(1), retry.WithMaxElapsed(time.Hour))
			require.NoError(t, err)
			for range 1000 {
				go func() { _ = retry.Do(t.Context(), failing(errThrottled).op, ahead) }()
			}
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
			defer cancel()
			e := gaveUp(t, retry.Do(ctx, succeeding, p), retry.ErrShed)
			assert.Zero(t, e.Attempts)
			assert.Equal(t, retry.HeldByPacer, e.HeldBy)
			assert.LessOrEqual(t, e.Elapsed, tc.want)
			assert.Greater(t, e.Elapsed, tc.want-s/2)
		})
	}
}

func TestAdaptiveRate(t *testing.T) {
	virtual(t, "does not hold up a few calls to a healthy server", func(t *testing.T) {
		p := retry.MustNew(retry.WithAdaptiveRate())
		assert.Equal(t, time.Second, together(10, func() { assert.NoError(t, retry.Do(t.Context(), taking(time.Second), p)) }))
	})
	virtual(t, "holds only so many, and forgets those that are cancelled", func(t *testing.T) {
		p := paced(t, retry.WithOwnBudget(retry.BudgetMaxWaiting(9)))
		ctx, cancel := context.WithCancel(t.Context())
		errs := make(chan error, 100)
		for range cap(errs) {
			go func() { errs <- retry.Do(ctx, succeeding, p) }()
		}
		synctest.Wait()
		require.Len(t, errs, 91)
		for range 91 {
			require.ErrorIs(t, <-errs, retry.ErrShed)
		}
		assert.Equal(t, 9, p.Budget().State().Waiting)
		cancel()
		require.ErrorIs(t, <-errs, context.Canceled)
		synctest.Wait()
		assert.InDelta(t, 1, together(1, func() { assert.NoError(t, retry.Do(t.Context(), succeeding, p)) }).Seconds(), 0.01)
	})
	for name, call := range map[string]func(context.Context, *retry.Policy){
		"a call that waits as its server asks": func(ctx context.Context, p *retry.Policy) {
			_ = retry.Run(ctx, adapter.Call{Safety: adapter.ReadOnly}, func(context.Context, adapter.Attempt) adapter.Outcome {
				return adapter.Outcome{Err: retry.Pending(errFlaky), Wait: time.Minute}
			}, p)
		},
		"a connection that is up": func(ctx context.Context, p *retry.Policy) {
			_ = retry.Reconnect(ctx, func(ctx context.Context, connected func()) error { connected(); <-ctx.Done(); return nil }, p)
		},
		"an attempt that has panicked": func(ctx context.Context, p *retry.Policy) {
			defer func() { _ = recover() }()
			_ = retry.Do(ctx, func(context.Context) error { panic("boom") }, p)
		},
	} {
		virtual(t, "keeps no room for "+name, func(t *testing.T) {
			p := retry.MustNew(retry.WithAdaptiveRate())
			for range 100 {
				go call(t.Context(), p)
			}
			synctest.Wait()
			assert.Zero(t, together(1, func() { assert.NoError(t, retry.Do(t.Context(), succeeding, p)) }))
		})
	}
	virtual(t, "keeps to a limiter too", func(t *testing.T) {
		p := paced(t, retry.WithLimiter(slowLimiter(500*time.Millisecond)))
		assert.InDelta(t, 1, together(1, func() { assert.NoError(t, retry.Do(t.Context(), succeeding, p)) }).Seconds(), 0.01,
			"the turn comes 0.5 s after the throttle, and then the limiter")
	})
	virtual(t, "allows a hedge only with room to spare", func(t *testing.T) {
		hedge := retry.WithHedgeAfter(time.Millisecond)
		for p, want := range map[*retry.Policy]int64{retry.MustNew(hedge, retry.WithAdaptiveRate()): 2, paced(t, hedge): 1} {
			var runs atomic.Int64
			_, err := retry.DoHedged(t.Context(), func(ctx context.Context) (int, error) {
				runs.Add(1)
				return 0, taking(100 * time.Millisecond)(ctx)
			}, p)
			require.NoError(t, err)
			assert.Equal(t, want, runs.Load())
		}
		time.Sleep(time.Second) // for the loser
	})
	virtual(t, "is out of the way in a sandbox", func(t *testing.T) {
		p := paced(t)
		assert.Zero(t, together(100, func() { assert.NoError(t, retry.Do(retrytest.Context(t), succeeding, p)) }))
		assert.InDelta(t, 1, p.Budget().State().Rate, 1e-6)
	})
	virtual(t, "shows in a budget that is shared", func(t *testing.T) {
		shared := newBudget(t)
		a, b := retry.MustNew(retry.WithBudget(shared), retry.WithAdaptiveRate()), retry.MustNew(retry.WithAdaptiveRate(), retry.WithBudget(shared))
		assert.InDelta(t, 20, shared.State().Limit, 0)
		runtime.KeepAlive([]*retry.Policy{a, b})
	})

	p := retry.MustNew(retry.WithAdaptiveRate(), retry.WithMaxAttempts(1))
	virtual(t, "throttled late in one bubble", func(t *testing.T) {
		time.Sleep(time.Hour)
		gaveUp(t, retry.Do(t.Context(), failing(errThrottled).op, p), retry.ErrMaxAttempts)
	})
	virtual(t, "is free in the next", func(t *testing.T) {
		assert.Zero(t, together(1, func() { assert.NoError(t, retry.Do(t.Context(), succeeding, p)) }))
	})
}

func TestAdaptiveRateAndNestedCalls(t *testing.T) {
	nest := func(t *testing.T, p *retry.Policy, inner func(context.Context) context.Context) (took time.Duration, most int64) {
		var mu sync.Mutex
		var atOnce int64
		add := func(n int64) {
			mu.Lock()
			defer mu.Unlock()
			atOnce += n
			most = max(most, atOnce)
		}
		took = together(30, func() {
			assert.NoError(t, retry.Do(t.Context(), func(ctx context.Context) error {
				together(10, func() {
					assert.NoError(t, retry.Do(inner(ctx), func(ctx context.Context) error {
						add(1)
						defer add(-1)
						return taking(10 * time.Millisecond)(ctx)
					}, p))
				})
				return nil
			}, p))
		})
		return took, most
	}
	patient := []retry.Option{retry.WithAdaptiveRate(), retry.WithMaxElapsed(time.Hour)}
	virtual(t, "take the turn of the call around them, and are still limited", func(t *testing.T) {
		took, most := nest(t, retry.MustNew(patient...), func(ctx context.Context) context.Context { return ctx })
		assert.Less(t, took, 400*time.Millisecond)
		assert.LessOrEqual(t, most, int64(20))
	})
	virtual(t, "get through even if they drop its context", func(t *testing.T) {
		took, _ := nest(t, retry.MustNew(patient...), func(context.Context) context.Context { return t.Context() })
		assert.Less(t, took, 5*time.Second)
	})
}

func TestAdaptiveRateBehindATransport(t *testing.T) {
	throttling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }))
	defer throttling.Close()
	streaming := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "and so on")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer streaming.Close()

	var recorder retrytest.Recorder
	p := retry.MustNew(retry.WithAdaptiveRate(), retry.WithMaxAttempts(1), retry.WithObserver(recorder.Observe))
	client := retryhttp.NewClient(p)
	resp, err := client.Get(throttling.URL)
	require.NoError(t, err)
	resp.Body.Close()

	// Neither that host's throttle nor the bodies that are left open hold these up.
	for range 30 {
		resp, err := client.Get(streaming.URL)
		require.NoError(t, err)
		defer resp.Body.Close()
	}
	for _, e := range recorder.Events(retry.EventSuccess) {
		assert.Zero(t, e.HeldBy)
	}
	spaced := map[string]bool{}
	for host, s := range p.Budget().Hosts() {
		spaced[host] = s.Rate > 0
	}
	assert.Equal(t, map[string]bool{throttling.Listener.Addr().String(): true, streaming.Listener.Addr().String(): false}, spaced)
	runtime.KeepAlive(client)
}
