package retrysim_test

import (
	"context"
	"math"
	"strings"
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

func TestServersAndLimits(t *testing.T) {
	got := play(t, "blip", noRetry, lasting(20*time.Second), func(s *scenario) { s.Severity = 0.25 })
	assert.InDelta(t, 0.25, got.FailedShare(), 0.03, "a partial fault")

	got = play(t, "flaky", noRetry, func(s *scenario) { s.Flaky, s.Capacity, s.Timeout, s.Queue = 0, 100, time.Second, 10 })
	assert.InDelta(t, 0.5, got.FailedShare(), 0.02, "half is shed")
	assert.Less(t, got.P999, 150*time.Millisecond, "and the rest stand behind 10 at most")

	got = play(t, "layers", defaults, func(s *scenario) { s.Layers, s.Items, s.Flaky, s.Doomed, s.FailLatency = 1, 4, 0, 1, time.Minute })
	assert.Equal(t, []int{0, 4, 4, 12}, []int{got.Calls, got.Affected, got.Lost, got.Wasted})
	assert.InDelta(t, 12*60+4*1.2, got.Elapsed.Seconds(), 20)
	assert.Less(t, got.LongestWait, 3301*time.Millisecond)

	got = play(t, "layers", defaults, func(s *scenario) { s.Layers, s.MaxElapsed = 1, time.Minute })
	assert.InDelta(t, 55, got.TimeToFail.Seconds(), 5.1)

	got = play(t, "layers", noRetry, func(s *scenario) { s.Layers, s.Latency, s.Deadline = 1, time.Minute, time.Second })
	assert.Equal(t, time.Second, got.TimeToFail)
}

func TestRandom(t *testing.T) {
	assert.Equal(t, retrysim.Random(7), retrysim.Random(7))
	const n = 4000
	var streams, batches, patient, short float64
	count := func(sum *float64, holds bool) {
		if holds {
			*sum += 1.0 / n
		}
	}
	for seed := range uint64(n) {
		s := retrysim.Random(seed)
		require.NoError(t, s.Validate(), s.About)
		count(&streams, s.Rate > 0)
		count(&batches, s.Duration == 0)
		count(&patient, s.MaxElapsed > 0)
		count(&short, s.Faults[0].For.Seconds() < math.Sqrt(0.2*40))
	}
	assert.InDeltaSlice(t, []float64{0.5, 0.25, 1.0 / 3, 0.5}, []float64{streams, batches, patient, short}, 0.03)
}

func TestStrain(t *testing.T) {
	assert.Equal(t, retrysim.Strain(7), retrysim.Strain(7))
	const n = 4000
	shares := map[string]float64{}
	for seed := range uint64(n) {
		s := retrysim.Strain(seed)
		require.NoError(t, s.Validate(), s.About)
		for _, words := range []string{"503 past", "429 past", "queues past", "a pool", "a batch", "down for", "serves", "calls/s for", "always fail", "attempts fail", "within"} {
			if strings.Contains(s.About, words) {
				shares[words] += 1.0 / n
			}
		}
	}
	assert.InDeltaMapValues(t, map[string]float64{
		"503 past": 0.33, "429 past": 0.33, "queues past": 0.33, "a pool": 0.25, "a batch": 0.25, "within": 0.5,
		"down for": 0.1, "serves": 0.1, "calls/s for": 0.1, "always fail": 0.1, "attempts fail": 0.1,
	}, shares, 0.03)
}

func TestLimitedServers(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*scenario)
		failed float64
	}{
		"a quota that falls":          {func(s *scenario) { s.Quota, s.Burst, s.FaultCapacity = 400, 20, 50 }, 0.75},
		"a queue that slows":          {func(s *scenario) { s.Capacity, s.Timeout, s.Queue, s.FaultCapacity = 400, time.Second, 20, 50 }, 0.75},
		"demand that rises":           {func(s *scenario) { s.Quota, s.Burst, s.FaultRate = 400, 20, 800 }, 0.5},
		"a limit on attempts at once": {func(s *scenario) { s.Concurrency, s.FaultRate = 1, 100 }, 0.5}, // by Erlang's formula
	} {
		got := play(t, "blip", noRetry, lasting(20*time.Second), tc.change)
		assert.InDelta(t, tc.failed, got.FailedShare(), 0.03, name)
	}

	got := play(t, "blip", noRetry, func(s *scenario) { s.FaultDoomed = 0.5 })
	assert.InDelta(t, 200, got.Lost, 40, "half of the calls of 2 s")
	assert.InDelta(t, 3000, got.Total, 150)

	got = play(t, "flaky", noRetry, func(s *scenario) { s.Flaky, s.Quota, s.QuotaWindow = 0, 50, time.Minute })
	assert.Equal(t, 2*3000, got.Total-got.Lost)
	assert.Zero(t, got.Timeline[30*time.Second/retrysim.Step].Served, "the minute's quota is used up")

	got = play(t, "flaky", noRetry, func(s *scenario) { s.Latency, s.MaxLatency = time.Second, 5*time.Second })
	assert.InDeltaSlice(t, []float64{3, 5}, []float64{got.P50.Seconds(), got.P999.Seconds()}, 0.1)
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
		"Queue needs a Capacity":   func(s *scenario) { s.Queue = 1 },
		"either Items or Duration": func(s *scenario) { s.Items = 1 },
		"FaultCapacity needs a":    func(s *scenario) { s.FaultCapacity = 1 },
		"MaxLatency is 1ms":        func(s *scenario) { s.MaxLatency = time.Millisecond },
		"Severity is 2":            func(s *scenario) { s.Severity = 2 },
		"MaxElapsed is -1s":        func(s *scenario) { s.MaxElapsed = -time.Second },
		"could make 1.73e+07":      func(s *scenario) { s.Duration = 24 * time.Hour },
		"a fault's start is 5s":    func(s *scenario) { s.Duration = time.Second },
	} {
		s := retrysim.Named("blip")
		change(&s)
		assert.ErrorContains(t, s.Validate(), want)
	}
}
