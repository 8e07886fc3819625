package retryotel_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

func TestBudgetGaugesFollowTheWorstFork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const api = "retry.policy.name=api"
		r := newRig(t)
		healthy := r.policy("api")
		sick := healthy.Fork()
		require.NoError(t, retry.Do(t.Context(), succeed, healthy))
		assert.Equal(t, series{api: 1}, r.collect()["retry.budget.level"])

		require.Error(t, retry.Do(t.Context(), failWith(errDown), sick))
		require.NoError(t, retry.Do(t.Context(), succeed, healthy))
		assert.InDelta(t, 0.8, r.collect()["retry.budget.level"][api], 0.01)

		ctx, cancel := context.WithCancel(t.Context())
		for range 100 {
			go func() { assert.Error(t, retry.Do(ctx, failWith(errDown), sick)) }()
			time.Sleep(50 * time.Millisecond)
		}
		synctest.Wait()
		got, state := r.collect(), sick.Budget().State()
		assert.Less(t, got["retry.budget.level"][api], 0.1)
		assert.Positive(t, state.Waiting)
		assert.Equal(t, series{api: float64(state.Waiting)}, got["retry.budget.waiting"])
		assert.Equal(t, series{api: 1}, got["retry.budget.outages"])

		cancel()
		time.Sleep(time.Minute) // with no event since, the gauges still move
		got = r.collect()
		assert.Equal(t, series{api: 1}, got["retry.budget.level"])
		assert.Equal(t, series{api: 0}, got["retry.budget.outages"])
		runtime.KeepAlive(healthy)
		runtime.KeepAlive(sick)
	})
}

func TestAdaptiveLimitIsReported(t *testing.T) {
	r := newRig(t)
	fixed := r.policy("fixed")
	adaptive, err := r.policy("api").With(retry.WithAdaptiveRate(), retry.WithMaxAttempts(1))
	require.NoError(t, err)
	require.NoError(t, retry.Do(t.Context(), succeed, fixed))
	require.Error(t, retry.Do(t.Context(), failWith(retry.Throttled(errDown, 0)), adaptive))

	limit := adaptive.Budget().State().Limit
	assert.Less(t, limit, 1.0)
	assert.Equal(t, series{"retry.policy.name=api": limit}, r.collect()["retry.adaptive.limit"])
	runtime.KeepAlive(fixed)
	runtime.KeepAlive(adaptive)
}

// awaitNoBudgets collects garbage until no budget is reported.
func awaitNoBudgets(t *testing.T, r *rig) {
	require.Eventually(t, func() bool {
		runtime.GC()
		return len(r.collect()["retry.budget.level"]) == 0
	}, time.Minute, time.Millisecond)
}

func TestBudgetsAreNotKeptAlive(t *testing.T) {
	r := newRig(t)
	base := r.policy("api", retry.WithMaxAttempts(1))
	forks := make([]*retry.Policy, 100)
	for i := range forks {
		forks[i] = base.Fork()
		require.Error(t, retry.Do(t.Context(), failWith(errDown), forks[i]))
	}
	require.Len(t, r.collect()["retry.budget.level"], 1)
	clear(forks)
	awaitNoBudgets(t, r)

	require.NoError(t, retry.Do(t.Context(), succeed, base))
	assert.Equal(t, series{"retry.policy.name=api": 1}, r.collect()["retry.budget.level"])
	runtime.KeepAlive(base)
}

func TestDroppedObserverLeavesTheProvider(t *testing.T) {
	r := newRig(t)
	budget, err := retry.NewBudget()
	require.NoError(t, err)
	require.NoError(t, retry.Do(t.Context(), succeed, r.policy("api", retry.WithBudget(budget))))
	require.Len(t, r.collect()["retry.budget.level"], 1)

	r.observer = nil
	awaitNoBudgets(t, r)
	runtime.KeepAlive(budget)
}
