package retrysim_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysim"
)

// A test of your own policy looks like this.
func TestPolicyRecoversFromOverload(t *testing.T) {
	policy := retry.MustNew(retry.WithMaxAttempts(5))

	result := retrysim.Run(t, retrysim.Named("overload"), retrysim.Policy(policy))
	if !result.Recovered || result.Recovery > time.Minute {
		t.Errorf("the server is still down %v after the stall", result.Recovery)
	}
}

func TestAnyRetrier(t *testing.T) {
	twice := func() retrysim.Retrier {
		return func(ctx context.Context, op func(context.Context) error) error {
			if op(ctx) == nil {
				return nil
			}
			return op(ctx)
		}
	}
	assert.Equal(t, 8, play(t, "layers", twice).Attempts)
	got := play(t, "flaky", twice)
	assert.InDelta(t, 0.09, got.FailedShare(), 0.01)
	assert.InDelta(t, 1.3, got.Load(), 0.02)
}

func TestCallsThatNeverEndAreCancelled(t *testing.T) {
	assert.Equal(t, 1, play(t, "layers", policy(retry.WithUnlimitedAttempts())).Failed)
}

func TestValidate(t *testing.T) {
	for _, s := range retrysim.Scenarios() {
		require.NoError(t, s.Validate(), s.Name)
	}
	require.ErrorContains(t, retrysim.Named("blimp").Validate(), `"blimp" is empty or unknown`)
	for want, change := range map[string]func(*scenario){
		"Rate is NaN":              func(s *scenario) { s.Rate = math.NaN() },
		"Flaky is 30":              func(s *scenario) { s.Flaky = 30 },
		"Latency is 0s":            func(s *scenario) { s.Latency = 0 },
		"either Rate or Workers":   func(s *scenario) { s.Workers = 1 },
		"Capacity needs a Timeout": func(s *scenario) { s.Capacity = 1 },
		"could make 1.73e+07":      func(s *scenario) { s.Duration = 24 * time.Hour },
		"a fault's start is 5s":    func(s *scenario) { s.Duration = time.Second },
	} {
		s := retrysim.Named("blip")
		change(&s)
		assert.ErrorContains(t, s.Validate(), want)
	}
}
