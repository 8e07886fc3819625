package retry_test

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

func TestRedeliver(t *testing.T) {
	const s = time.Second
	doubling := func(opts ...retry.Option) *retry.Policy {
		return retry.MustNew(append(opts, retry.WithJitter(retry.NoJitter), retry.WithBackoff(retry.Exponential(s, 2, 8*s)))...)
	}
	p, strict, timed := doubling(), doubling(retry.WithUnknownErrorsPermanent()), doubling(retry.WithMaxElapsed(30*s))
	external := retry.MustNew(retry.WithBackoff(retry.FromBackOff(func() backoff.BackOff {
		return backoff.WithMaxRetries(backoff.NewConstantBackOff(s), 4)
	})))
	inner := func(reason error) error { return &retry.Error{Reason: reason, Attempts: 3, Err: errFlaky} }

	for name, tc := range map[string]struct {
		p       *retry.Policy
		attempt int
		err     error
		after   time.Duration
		dead    error
	}{
		"success":                               {p, 1, nil, 0, nil},
		"first failure":                         {p, 1, errFlaky, s, nil},
		"counted from zero":                     {p, 0, errFlaky, s, nil},
		"second failure":                        {p, 2, errFlaky, 2 * s, nil},
		"last attempt":                          {p, 3, errFlaky, 0, retry.ErrMaxAttempts},
		"permanent":                             {p, 1, sql.ErrNoRows, 0, sql.ErrNoRows},
		"permanent by option":                   {strict, 1, errFlaky, 0, errFlaky},
		"outcome unknown":                       {doubling(retry.WithAtMostOnce()), 1, errFlaky, 0, retry.ErrOutcomeUnknown},
		"a delivery counts once":                {p, 1, inner(retry.ErrMaxAttempts), s, nil},
		"shutdown":                              {strict, 9, context.Canceled, 8 * s, nil},
		"shutdown, marked":                      {p, 9, retry.Permanent(keepChain(context.Canceled)), 8 * s, nil},
		"marked too often":                      {p, 101, retry.Permanent(context.Canceled), 0, context.Canceled},
		"permanent, and its siblings cancelled": {p, 1, errors.Join(retry.Permanent(errFlaky), context.Canceled), 0, errFlaky},
		"a write that is safe to repeat":        {p, 1, retry.Conclude(t.Context(), adapter.Call{Safety: adapter.Idempotent}, lost), s, nil},
		"one that is not":                       {p, 1, retry.Conclude(t.Context(), adapter.Call{}, lost), 0, retry.ErrOutcomeUnknown},
		"budget":                                {p, 102, inner(retry.ErrBudgetExhausted), 8 * s, nil},
		"budget, too often":                     {p, 103, inner(retry.ErrBudgetExhausted), 0, retry.ErrMaxAttempts},
		"budget, but permanent":                 {strict, 1, inner(retry.ErrBudgetExhausted), 0, errFlaky},
		"budget and a cap":                      {timed, 105, inner(retry.ErrBudgetExhausted), 8 * s, nil},
		"budget beyond the cap":                 {timed, 106, inner(retry.ErrBudgetExhausted), 0, retry.ErrMaxElapsed},
		"budget and another's end":              {external, 100, inner(retry.ErrBudgetExhausted), s, nil},
		"breaker":                               {p, 9, inner(retry.ErrBreakerOpen), 8 * s, nil},
		"breaker, too often":                    {p, 103, inner(retry.ErrBreakerOpen), 0, retry.ErrMaxAttempts},
		"breaker, never tried":                  {strict, 999, &retry.Error{Reason: retry.ErrBreakerOpen}, 8 * s, nil},
		"long server wait":                      {p, 9, retry.Throttled(errFlaky, time.Hour), time.Hour, nil},
		"within the elapsed cap":                {timed, 5, errFlaky, 8 * s, nil},
		"beyond the elapsed cap":                {timed, 6, errFlaky, 0, retry.ErrMaxElapsed},
		"an absurd count":                       {timed, math.MaxInt - 1, errFlaky, 0, retry.ErrMaxElapsed},
		"another library's waits":               {external, 4, errFlaky, s, nil},
		"another library's end":                 {external, 5, errFlaky, 0, retry.ErrMaxAttempts},
	} {
		after, dead := tc.p.Redeliver(tc.attempt, tc.err)
		require.ErrorIs(t, dead, tc.dead, name)
		assert.Equal(t, tc.after, after, name)
	}
}

func TestBadMessagesDoNotKeepEachOtherAlive(t *testing.T) {
	virtual(t, "on a quiet queue", func(t *testing.T) {
		const messages = 100
		handler, queue, start := retry.MustNew(), retry.MustNew(), time.Now()
		var deliveries atomic.Int64
		var wg sync.WaitGroup
		for range messages {
			wg.Go(func() {
				for n := 1; time.Since(start) < time.Hour; n++ {
					deliveries.Add(1)
					after, dead := queue.Redeliver(n, retry.Do(t.Context(), failing(errFlaky).op, handler))
					if dead != nil {
						return
					}
					time.Sleep(after)
				}
			})
		}
		wg.Wait()
		t.Logf("%d deliveries in %v", deliveries.Load(), time.Since(start))
		assert.Less(t, time.Since(start), 20*time.Minute)
		assert.LessOrEqual(t, deliveries.Load(), int64(103*messages))
	})
}
