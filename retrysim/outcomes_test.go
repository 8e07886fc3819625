package retrysim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysim"
)

type scenario = retrysim.Scenario

func policy(opts ...retry.Option) retrysim.Client { return retrysim.Policy(retry.MustNew(opts...)) }

var (
	defaults = policy()
	noRetry  = policy(retry.WithMaxAttempts(1))
	adaptive = policy(retry.WithAdaptiveRate())
)

func play(t *testing.T, name string, client retrysim.Client, changes ...func(*scenario)) retrysim.Result {
	t.Helper()
	s := retrysim.Named(name)
	for _, change := range changes {
		change(&s)
	}
	return retrysim.Run(t, s, client)
}

func rate(r float64) func(*scenario) {
	return func(s *scenario) { s.Rate, s.Capacity = r, s.Capacity*r/s.Rate }
}

func lasting(d time.Duration) func(*scenario) {
	return func(s *scenario) { s.Duration, s.Faults[0].For = s.Duration+d-s.Faults[0].For, d }
}

func as503(s *scenario) { s.As503 = true }

// mean averages the attempts and the length of many runs of the hot row.
func mean(t *testing.T, runs int, client retrysim.Client) (attempts, seconds float64) {
	for seed := range runs {
		r := play(t, "hot-row", client, func(s *scenario) { s.Seed = uint64(seed) })
		assert.Zero(t, r.Failed)
		attempts += float64(r.Attempts) / float64(runs)
		seconds += r.Elapsed.Seconds() / float64(runs)
	}
	return attempts, seconds
}

func TestFlaky(t *testing.T) {
	for _, r := range []float64{20, 200, 2000} {
		got := play(t, "flaky", defaults, rate(r), func(s *scenario) { s.Duration = time.Duration(60_000/r) * time.Second })
		assert.LessOrEqual(t, got.FailedShare(), 0.03, "%v calls/s", r)
	}
}

func TestBlip(t *testing.T) {
	for r, load := range map[float64]float64{20: 1.4, 200: 1.05, 2000: 1.05} {
		got := play(t, "blip", defaults, rate(r))
		assert.LessOrEqual(t, got.FailedShare(), 0.01, "%v calls/s", r)
		assert.LessOrEqual(t, got.Load(), load, "%v calls/s", r)
	}
	assert.Zero(t, play(t, "blip", defaults, lasting(200*time.Millisecond)).Failed)
	assert.Less(t, play(t, "blip", defaults, lasting(2500*time.Millisecond), rate(2000)).Peak, 3.2)

	sparse := play(t, "blip", defaults, rate(5), func(s *scenario) {
		s.Faults, s.Duration = nil, 100*time.Minute
		for at := 50 * time.Second; at < s.Duration; at += time.Minute {
			s.Faults = append(s.Faults, retrysim.Window{From: at, For: time.Second})
		}
	})
	assert.LessOrEqual(t, sparse.FailedShare(), 0.01)
}

func TestBatchSitsOutABlip(t *testing.T) {
	got := play(t, "blip", defaults, func(s *scenario) {
		s.Rate, s.Workers, s.Duration, s.Latency = 0, 5000, 0, 200*time.Millisecond
		s.Faults = []retrysim.Window{{For: time.Second}}
	})
	assert.LessOrEqual(t, got.FailedShare(), 0.01)
}

func TestOutage(t *testing.T) {
	got := play(t, "outage", defaults)
	assert.LessOrEqual(t, got.Load(), 1.005)
	assert.LessOrEqual(t, got.TimeToFail, 300*time.Millisecond)

	assert.LessOrEqual(t, play(t, "outage", defaults, rate(20)).Load(), 1.015)
	assert.LessOrEqual(t, play(t, "outage", defaults, lasting(6*time.Second)).Load(), 1.015)
	assert.LessOrEqual(t, play(t, "fleet", defaults).Load(), 1.14, "half of what the AWS SDK adds")
	assert.Zero(t, play(t, "drained", defaults).Failed)
	assert.Equal(t, 3, play(t, "layers", defaults).Attempts)

	patient := play(t, "outage", policy(retry.WithMaxAttempts(50)), func(s *scenario) {
		s.Rate, s.Workers, s.Duration, s.Faults[0].From = 0, 50, 0, 0
	})
	assert.Zero(t, patient.Failed)
}

func TestOverload(t *testing.T) {
	bound := play(t, "overload", noRetry).Recovery
	assert.InDelta(t, 35, bound.Seconds(), 5, "a backlog of 1,750 at 50 a second to spare")
	for name, r := range map[string]retrysim.Result{
		"timeouts":    play(t, "overload", defaults),
		"503s":        play(t, "overload", defaults, as503),
		"10 attempts": play(t, "overload", policy(retry.WithMaxAttempts(10))),
	} {
		assert.True(t, r.Recovered, name)
		assert.LessOrEqual(t, r.Recovery, bound*11/10, name)
	}
	assert.False(t, play(t, "overload", policy(retry.WithoutBudget())).Recovered)

	assert.LessOrEqual(t, play(t, "overload", adaptive).Recovery, bound/2)
	assert.LessOrEqual(t, play(t, "overload", adaptive, as503).Recovery, bound/2)
}

func TestQuota(t *testing.T) {
	got := play(t, "quota", defaults)
	assert.LessOrEqual(t, got.FailedShare(), 0.13)
	assert.Less(t, got.QuotaUnused, 0.02)

	got = play(t, "quota", adaptive)
	assert.Zero(t, got.Failed)
	assert.LessOrEqual(t, 100*float64(got.Rejected)/float64(got.Attempts-got.Rejected), 0.62)
	assert.Less(t, got.QuotaUnused, 0.039/2)

	for _, later := range []float64{50, 200} {
		t.Run(fmt.Sprint("changes to ", later), func(t *testing.T) {
			got := play(t, "quota", adaptive, func(s *scenario) { s.LaterQuota = later })
			var attempts int
			for _, s := range got.Timeline[70*time.Second/retrysim.Step : 75*time.Second/retrysim.Step] {
				attempts += s.Attempts
			}
			assert.InEpsilon(t, later, float64(attempts)/5, 0.15, "the rate 10 s after the change")
		})
	}
}

func TestHotRow(t *testing.T) {
	writes, seconds := mean(t, 20, policy(retry.WithMaxElapsed(time.Minute)))
	assert.LessOrEqual(t, writes, 320.0)
	assert.LessOrEqual(t, seconds, 5.0)
}

func TestTail(t *testing.T) {
	got := play(t, "tail", retrysim.Hedged(nil))
	assert.LessOrEqual(t, got.P999, 50*time.Millisecond)
	assert.LessOrEqual(t, got.Load(), 1.05)

	for _, p := range []*retry.Policy{nil, retry.MustNew(retry.WithHedgeAfter(20 * time.Millisecond))} {
		assert.LessOrEqual(t, play(t, "tail", retrysim.Hedged(p), func(s *scenario) { s.Slow, s.Duration = 1, time.Minute }).Load(), 1.1)
	}
}

// The figures are those of the model behind "Exponential Backoff And Jitter" on
// the AWS Architecture Blog, for 100 clients.
func TestPublishedFigures(t *testing.T) {
	doubling := retry.Exponential(10*time.Millisecond, 2, 2*time.Second)
	for name, tc := range map[string]struct {
		backoff         retry.Backoff
		jitter          retry.Jitter
		runs            int
		writes, seconds float64
	}{
		"no backoff":   {retry.Constant(0), retry.NoJitter, 10, 2424, 2.0},
		"exponential":  {doubling, retry.NoJitter, 20, 1861, 63},
		"equal":        {doubling, retry.EqualJitter, 80, 812, 6.6},
		"full":         {doubling, retry.FullJitter, 80, 797, 4.9},
		"decorrelated": {retry.Exponential(5*time.Millisecond, 2, 2*time.Second), retry.DecorrelatedJitter, 300, 999, 4.5},
	} {
		writes, seconds := mean(t, tc.runs, policy(retry.WithBackoff(tc.backoff), retry.WithJitter(tc.jitter), retry.WithUnlimitedAttempts()))
		t.Logf("%s: %.0f writes in %.1f s", name, writes, seconds)
		assert.InEpsilon(t, tc.writes, writes, 0.1, name)
		assert.InEpsilon(t, tc.seconds, seconds, 0.1, name)
	}
}
