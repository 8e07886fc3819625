package retryotel_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retryotel"
)

func TestCallsAttemptsAndWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		db := r.policy("db", retry.WithoutBudget())
		require.NoError(t, retry.Do(t.Context(), succeed, db))
		require.NoError(t, retry.Do(t.Context(), script(retry.Throttled(errDown, time.Second)), db))
		require.Error(t, retry.Do(t.Context(), failWith(retry.Permanent(errDown)), db))
		require.Error(t, retry.Do(t.Context(), failWith(errDown), db))
		require.NoError(t, retry.Do(t.Context(), succeed, r.policy("", retry.WithoutBudget())))

		assert.Equal(t, map[string]series{
			"retry.calls": {
				"retry.outcome=success,retry.policy.name=db":      2,
				"retry.outcome=permanent,retry.policy.name=db":    1,
				"retry.outcome=gave_up,retry.policy.name=db":      1,
				"retry.outcome=success,retry.policy.name=unnamed": 1,
			},
			"retry.attempts": {"retry.policy.name=db": 1 + 2 + 1 + 3, "retry.policy.name=unnamed": 1},
			"retry.give_ups": {"error.type=max_attempts,retry.policy.name=db": 1},
			"retry.wait.duration count": {
				"retry.class=throttled,retry.policy.name=db": 1,
				"retry.class=transient,retry.policy.name=db": 2,
			},
			"retry.wait.duration sum": {
				"retry.class=throttled,retry.policy.name=db": 1,
				"retry.class=transient,retry.policy.name=db": 0.2,
			},
			"retry.call.duration count": {"retry.policy.name=db": 4, "retry.policy.name=unnamed": 1},
			"retry.call.duration sum":   {"retry.policy.name=db": 1.2, "retry.policy.name=unnamed": 0},
			"retry.call.wait.duration count": {
				"retry.held_by=server,retry.policy.name=db":  1,
				"retry.held_by=backoff,retry.policy.name=db": 1,
			},
			"retry.call.wait.duration sum": {
				"retry.held_by=server,retry.policy.name=db":  1,
				"retry.held_by=backoff,retry.policy.name=db": 0.2,
			},
		}, r.collect())
	})
}

// closedGate is a breaker and a limiter that let nothing through.
type closedGate struct{}

func (closedGate) Allow() (func(error), error) { return nil, errDown }
func (closedGate) Wait(context.Context) error  { return errDown }

func TestGiveUpsByReason(t *testing.T) {
	tiny, err := retry.NewBudget(retry.BudgetSize(1), retry.BudgetMaxWait(0))
	require.NoError(t, err)
	for reason, tt := range map[string]struct {
		opt      retry.Option
		timeout  time.Duration
		cancel   bool
		attempts float64
	}{
		"max_attempts":              {opt: retry.WithMaxAttempts(4), attempts: 4},
		"max_elapsed":               {opt: retry.WithMaxElapsed(150 * time.Millisecond), attempts: 2},
		"deadline":                  {timeout: 150 * time.Millisecond, attempts: 2},
		"budget_exhausted":          {opt: retry.WithBudget(tiny), attempts: 2},
		"wait_too_long":             {opt: retry.WithMaxServerWait(time.Microsecond), attempts: 1},
		"outcome_unknown":           {opt: retry.WithAtMostOnce(), attempts: 1},
		"breaker_open":              {opt: retry.WithBreaker(closedGate{})},
		"shed":                      {opt: retry.WithLimiter(closedGate{})},
		"context_canceled":          {cancel: true},
		"context_deadline_exceeded": {timeout: -1},
	} {
		t.Run(reason, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(tt.timeout, time.Hour))
				defer cancel()
				if tt.cancel {
					cancel()
				}
				r := newRig(t)
				p := r.policy("db")
				if tt.opt != nil {
					p = r.policy("db", tt.opt)
				}
				require.Error(t, retry.Do(ctx, failWith(&retry.Error{Err: errDown, Wait: time.Millisecond}), p))

				got := r.collect()
				assert.Equal(t, series{"error.type=" + reason + ",retry.policy.name=db": 1}, got["retry.give_ups"])
				assert.Equal(t, series{"retry.policy.name=db": tt.attempts}, got["retry.attempts"])
			})
		})
	}
}

func TestSeriesAreBounded(t *testing.T) {
	r := newRig(t)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 250 {
				name, reason := fmt.Sprint("user-", worker, "-", i), fmt.Errorf("reason %d", i)
				r.observer(t.Context(), retry.Event{Kind: retry.EventRetry, Policy: name, Class: retry.Class(i)})
				r.observer(t.Context(), retry.Event{Kind: retry.EventGiveUp, Policy: name, Attempt: 1, Reason: reason})
			}
		})
	}
	wg.Go(func() { r.collect() })
	wg.Wait()

	got := r.collect()
	assert.Len(t, got["retry.give_ups"], 128+1)
	assert.Equal(t, 1000.0-128, got["retry.give_ups"]["error.type=_OTHER,retry.policy.name=_OTHER"])
	assert.LessOrEqual(t, len(got["retry.wait.duration count"]), 128+6)
}

func TestReconnectCountsEachConnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, serve := newRig(t), script(errDown, errDown)
		require.NoError(t, retry.Reconnect(t.Context(), func(ctx context.Context, connected func()) error {
			connected()
			return serve(ctx)
		}, r.policy("feed")))
		assert.Equal(t, series{"retry.outcome=success,retry.policy.name=feed": 3}, r.collect()["retry.calls"])
	})
}

func TestInvalidOptions(t *testing.T) {
	_, err := retryotel.NewObserver(nil, retryotel.WithMeterProvider(nil))
	assert.EqualError(t, err, "retryotel: option 1 is nil\nretryotel: WithMeterProvider(nil): must not be nil")
}

// A fussyProvider refuses histograms.
type fussyProvider struct{ noop.MeterProvider }

func (fussyProvider) Meter(string, ...metric.MeterOption) metric.Meter { return fussyMeter{} }

type fussyMeter struct{ noop.Meter }

func (fussyMeter) Float64Histogram(name string, _ ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	return nil, errors.New("no room for " + name)
}

func TestRefusedInstrument(t *testing.T) {
	_, err := retryotel.NewObserver(retryotel.WithMeterProvider(fussyProvider{}))
	assert.ErrorContains(t, err, "retryotel: creating instruments: no room for retry.wait.duration")
}

func TestOutageIsCountedOnceWithNoSeriesForItsHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		p := r.policy("shop", retry.WithMaxAttempts(1))
		for _, host := range []string{"a.test", "b.test"} {
			p := p.ForHost(host)
			for i := range 101 {
				_ = retry.Run(t.Context(), adapter.Call{Host: host, Safety: adapter.ReadOnly}, func(context.Context, adapter.Attempt) (o adapter.Outcome) {
					if i < 100 {
						o.Err = errDown
					}
					return o
				}, p)
				time.Sleep(100 * time.Millisecond)
			}
		}
		metrics := r.collect()
		assert.Equal(t, series{"retry.policy.name=shop": 2}, metrics["retry.outages"])
		assert.Equal(t, series{"retry.policy.name=shop": 20}, metrics["retry.outage.duration sum"])
		assert.Equal(t, series{"retry.policy.name=shop": 202}, metrics["retry.attempts"])
	})
}
