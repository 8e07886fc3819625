package retry_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

func TestDoValueOr(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	for name, tc := range map[string]struct {
		ctx             context.Context
		opErr, got, err error
		want            string
	}{
		"success":   {t.Context(), nil, nil, nil, "fresh"},
		"gave up":   {t.Context(), errFlaky, retry.ErrMaxAttempts, nil, "cached"},
		"permanent": {t.Context(), retry.Permanent(errFlaky), errFlaky, nil, "cached"},
		"deadline":  {expired, nil, context.DeadlineExceeded, nil, "cached"},
		"cancelled": {cancelled, nil, nil, context.Canceled, ""},
	} {
		var got error
		v, err := retry.DoValueOr(tc.ctx,
			func(context.Context) (string, error) { return "fresh", tc.opErr },
			func(_ context.Context, err error) (string, error) { got = err; return "cached", nil },
			exactly(0))
		require.ErrorIs(t, err, tc.err, name)
		require.ErrorIs(t, got, tc.got, name)
		assert.Equal(t, tc.want, v, name)
	}
	_, err := retry.DoValueOr[int](t.Context(), nil, nil, nil)
	require.EqualError(t, err, "retry: fallback is nil")
}
