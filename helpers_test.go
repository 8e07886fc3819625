package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

var errFlaky = errors.New("flaky")

// virtual runs a subtest in virtual time.
func virtual(t *testing.T, name string, f func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// A script is an operation that returns its errors in turn and then the last
// one for ever, and notes when it was called.
type script struct {
	errs  []error
	calls []time.Time
}

func failing(errs ...error) *script { return &script{errs: errs} }

func (s *script) op(context.Context) error {
	s.calls = append(s.calls, time.Now())
	return s.errs[min(len(s.calls), len(s.errs))-1]
}

func (s *script) waits() []time.Duration {
	var waits []time.Duration
	for i := 1; i < len(s.calls); i++ {
		waits = append(waits, s.calls[i].Sub(s.calls[i-1]))
	}
	return waits
}

func succeeding(context.Context) error { return nil }

// exactly waits d between attempts.
func exactly(d time.Duration, opts ...retry.Option) *retry.Policy {
	return retry.MustNew(append(opts, retry.WithBackoff(retry.Constant(d)), retry.WithJitter(retry.NoJitter))...)
}

// gaveUp checks that err is an *Error with the given reason, and returns its fields.
func gaveUp(t *testing.T, err, reason error) retry.Error {
	t.Helper()
	var e *retry.Error
	require.ErrorAs(t, err, &e)
	require.Equal(t, reason, e.Reason)
	require.ErrorIs(t, err, reason)
	return *e
}

func newBudget(t *testing.T, opts ...retry.BudgetOption) *retry.Budget {
	t.Helper()
	b, err := retry.NewBudget(opts...)
	require.NoError(t, err)
	return b
}
