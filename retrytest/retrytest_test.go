package retrytest_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

var errDown = errors.New("down")

// A test of your own code looks like this.
func TestRefreshSurvivesTwoFailures(t *testing.T) {
	production := retry.MustNew(retry.WithBackoff(retry.Constant(time.Hour)))
	dependency := retrytest.Fail(errDown, errDown)

	err := retry.Do(retrytest.Context(t), dependency.Op, production) // returns at once
	require.NoError(t, err)
	assert.Equal(t, 3, dependency.Calls())
}

func TestSkippedWaitsCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r retrytest.Recorder
		p := retry.MustNew(retry.WithBackoff(retry.Constant(time.Hour)), retry.WithJitter(retry.NoJitter),
			retry.WithMaxElapsed(1000*time.Hour), retry.WithObserver(r.Observe), retry.WithAdaptiveRate())
		start, op := time.Now(), retrytest.FailAlways(retry.Throttled(errDown, 0))
		require.ErrorIs(t, retry.Do(retrytest.Context(t), op.Op, p), retry.ErrMaxElapsed)
		assert.Equal(t, 1000, op.Calls())
		assert.Len(t, r.Events(retry.EventRetry, retry.EventGiveUp), 1000)
		assert.Len(t, r.Events(retry.EventGiveUp), 1)
		assert.Equal(t, time.Hour, r.Events(retry.EventRetry)[0].Wait)

		ctx, cancel := context.WithTimeout(retrytest.Context(t), 90*time.Minute)
		defer cancel()
		op = retrytest.FailAlways(errDown)
		require.ErrorIs(t, retry.Do(ctx, op.Op, p), retry.ErrDeadline)
		assert.Equal(t, 2, op.Calls())
		assert.Zero(t, time.Since(start))
	})
}

func TestEachContextHasItsOwnBudget(t *testing.T) {
	p := retry.MustNew(retry.WithMaxAttempts(2), retry.WithOwnBudget(retry.BudgetSize(1), retry.BudgetMaxWait(0)))
	for range 2 {
		ctx := retrytest.Context(t)
		require.ErrorIs(t, retry.Do(ctx, retrytest.FailAlways(errDown).Op, p), retry.ErrMaxAttempts)
		require.ErrorIs(t, retry.Do(ctx, retrytest.FailAlways(errDown).Op, p), retry.ErrBudgetExhausted)
	}
	assert.InDelta(t, 1, p.Budget().State().Tokens, 0)
}

func TestContextWorksOverSockets(t *testing.T) {
	script := retrytest.Fail(errDown, errDown)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if script.Op(r.Context()) != nil {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()

	req, err := http.NewRequestWithContext(retrytest.Context(t), http.MethodGet, server.URL, nil)
	require.NoError(t, err)
	resp, err := retryhttp.NewClient(retry.MustNew(retry.WithMaxServerWait(time.Hour))).Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, http.StatusOK, resp.StatusCode)
}
