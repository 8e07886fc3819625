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

func patient(s *scenario) { s.MaxElapsed = 30 * time.Second }

// batch is so many calls at once, into a fault.
func batch(calls int, fault time.Duration) func(*scenario) {
	return func(s *scenario) {
		s.Rate, s.Workers, s.Duration, s.Faults = 0, calls, 0, []retrysim.Window{{For: fault}}
	}
}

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
	for r, load := range map[float64]float64{20: 1.1, 200: 1.03, 2000: 1.03} {
		got := play(t, "blip", defaults, rate(r))
		assert.LessOrEqual(t, got.FailedShare(), 0.01, "%v calls/s", r)
		assert.LessOrEqual(t, got.Load(), load, "%v calls/s", r)
	}
	assert.Zero(t, play(t, "blip", defaults, lasting(200*time.Millisecond)).Failed)
	assert.Less(t, play(t, "blip", defaults, lasting(2500*time.Millisecond), rate(2000)).Peak, 6.0)

	sparse := play(t, "blip", defaults, rate(5), func(s *scenario) {
		s.Faults, s.Duration = nil, 100*time.Minute
		for at := 50 * time.Second; at < s.Duration; at += time.Minute {
			s.Faults = append(s.Faults, retrysim.Window{From: at, For: time.Second})
		}
	})
	assert.LessOrEqual(t, sparse.FailedShare(), 0.01)
}

func TestBatches(t *testing.T) {
	got := play(t, "blip", defaults, batch(5000, time.Second), func(s *scenario) { s.Latency = 200 * time.Millisecond })
	assert.LessOrEqual(t, got.FailedShare(), 0.01, "into a blip")

	got = play(t, "flaky", defaults, func(s *scenario) { s.Rate, s.Workers, s.Duration = 0, 5000, 0 })
	assert.LessOrEqual(t, got.FailedShare(), 0.04, "2.7% are expected to fail three times")

	got = play(t, "blip", defaults, batch(1000, time.Millisecond), func(s *scenario) { s.Latency, s.FailLatency = 5*time.Second, 2500*time.Millisecond })
	assert.Zero(t, got.Failed, "one broken connection")
	assert.LessOrEqual(t, got.Mean, 12*time.Second)
}

func TestFailover(t *testing.T) {
	got := play(t, "outage", defaults, patient, lasting(25*time.Second))
	assert.Zero(t, got.Failed)
	assert.LessOrEqual(t, got.Load(), 1.01)

	got = play(t, "blip", defaults, batch(100, 500*time.Millisecond), func(s *scenario) { s.Clients = 100 })
	assert.Zero(t, got.Failed, "the first call of each new process")

	got = play(t, "overload", defaults, patient, lasting(5*time.Second), func(s *scenario) { s.Severity, s.Duration = 1, time.Minute })
	assert.Zero(t, got.Failed, "a server with a quarter to spare works off the backlog")
	assert.Zero(t, got.Recovery, "and new calls do not notice")
}

// Virtual time passes only while nothing runs, so the time of this test is all work.
func TestManyHeldCalls(t *testing.T) {
	got := play(t, "outage", defaults, batch(50_000, 10*time.Minute), func(s *scenario) { s.MaxElapsed = time.Hour })
	assert.Zero(t, got.Failed)
	assert.LessOrEqual(t, got.Load(), 1.01)
}

func TestCallsThatAlwaysFail(t *testing.T) {
	assert.LessOrEqual(t, play(t, "blip", defaults, func(s *scenario) { s.Doomed = 0.12 }).FailedShare(), 0.03)

	got := play(t, "flaky", defaults, func(s *scenario) { s.Rate, s.Workers, s.Items, s.Duration, s.Flaky, s.Doomed = 0, 1, 1000, 0, 0, 0.2 })
	cenkalti := 10*time.Second + time.Duration(got.Lost)*1270*time.Millisecond
	assert.LessOrEqual(t, got.Elapsed, cenkalti*115/100)
}

func TestPoolKeepsItsJobs(t *testing.T) {
	got := play(t, "blip", defaults, lasting(10*time.Second), func(s *scenario) { s.Rate, s.Workers, s.Duration = 0, 32, 16*time.Second })
	assert.LessOrEqual(t, got.Lost, 250)
}

func TestRandomIncidents(t *testing.T) {
	for seed := range uint64(60) {
		s := retrysim.Random(seed)
		got := retrysim.Run(t, s, defaults)
		if s.MaxElapsed == 0 {
			assert.LessOrEqual(t, got.LongestWait, 3300*time.Millisecond, "%s: %s", s.Name, s.About)
		} else if len(s.Faults) == 1 && s.Faults[0].For < 10*time.Second {
			assert.Zero(t, got.Lost, "%s: %s", s.Name, s.About)
		}
	}
}

func TestOutage(t *testing.T) {
	got := play(t, "outage", defaults)
	assert.LessOrEqual(t, got.Load(), 1.002)
	assert.LessOrEqual(t, got.TimeToFail, 635*time.Millisecond, "half of what cenkalti/backoff takes")

	assert.LessOrEqual(t, play(t, "outage", defaults, rate(20)).Load(), 1.015)
	assert.LessOrEqual(t, play(t, "outage", defaults, lasting(6*time.Second)).Load(), 1.015)
	assert.LessOrEqual(t, play(t, "fleet", defaults).Load(), 1.05)
	assert.LessOrEqual(t, play(t, "fleet", defaults, func(s *scenario) { s.Clients = 1000 }).Load(), 1.45)
	assert.Zero(t, play(t, "drained", defaults).Failed)
	assert.Equal(t, 3, play(t, "layers", defaults).Attempts)

	many := play(t, "outage", policy(retry.WithMaxAttempts(50)), func(s *scenario) {
		s.Rate, s.Workers, s.Duration, s.Faults[0].From = 0, 50, 0, 0
	})
	assert.Zero(t, many.Failed)
}

func TestOverload(t *testing.T) {
	bound := play(t, "overload", noRetry).Recovery
	assert.InDelta(t, 35, bound.Seconds(), 5, "a backlog of 1,750 at 50 a second to spare")
	for name, r := range map[string]retrysim.Result{
		"timeouts":    play(t, "overload", defaults),
		"503s":        play(t, "overload", defaults, as503),
		"patient":     play(t, "overload", defaults, patient),
		"10 attempts": play(t, "overload", policy(retry.WithMaxAttempts(10))),
	} {
		assert.True(t, r.Recovered, name)
		assert.LessOrEqual(t, r.Recovery, bound*11/10, name)
	}
	assert.False(t, play(t, "overload", policy(retry.WithoutBudget())).Recovered)

	assert.LessOrEqual(t, play(t, "overload", adaptive).Recovery, 4*time.Second)
	assert.LessOrEqual(t, play(t, "overload", adaptive, as503).Recovery, 4*time.Second)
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

func TestStrains(t *testing.T) {
	const n = 100
	mean := func(client retrysim.Client) (lost, wasted float64) {
		for seed := range uint64(n) {
			r := retrysim.Run(t, retrysim.Strain(seed), client)
			lost, wasted = lost+float64(r.Lost)/float64(r.Total)/n, wasted+float64(r.Wasted)/float64(r.Total)/n
		}
		return lost, wasted
	}
	lost, wasted := mean(defaults)
	lostPaced, wastedPaced := mean(adaptive)
	assert.Less(t, lostPaced, lost/2)
	assert.Less(t, wastedPaced, wasted/2)
}

func TestALongBatchLosesNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		limit func(*scenario)
		ideal time.Duration
	}{
		"20 at once":           {func(s *scenario) { s.Concurrency = 20 }, 96 * time.Second},
		"6,000 in each minute": {func(s *scenario) { s.Quota, s.QuotaWindow = 100, time.Minute }, 182 * time.Second},
	} {
		for _, refusal := range []func(*scenario){func(*scenario) {}, as503} {
			s := scenario{Workers: 64, Items: 300, MaxElapsed: 10 * time.Minute, Latency: 100 * time.Millisecond, FailLatency: 2 * time.Millisecond}
			tc.limit(&s)
			refusal(&s)
			got := retrysim.Run(t, s, adaptive)
			assert.Zero(t, got.Lost, name)
			assert.LessOrEqual(t, got.Elapsed, tc.ideal*5/4, name)
			assert.LessOrEqual(t, got.Load(), 1.1, name)
		}
	}
}

func TestRoomToSpareIsNotLimited(t *testing.T) {
	for _, flaky := range []float64{0, 0.05, 0.3} {
		for _, latency := range [][2]time.Duration{{10 * time.Millisecond, 0}, {time.Second, 5 * time.Second}} {
			roomy := func(s *scenario) {
				s.Flaky, s.Latency, s.MaxLatency, s.Duration = flaky, latency[0], latency[1], time.Minute
			}
			assert.LessOrEqual(t, play(t, "flaky", adaptive, roomy).FailedShare(), play(t, "flaky", defaults, roomy).FailedShare()+0.01, "%v flaky, %v", flaky, latency)
		}
	}
}

func TestHotRow(t *testing.T) {
	writes, seconds := mean(t, 20, policy(retry.WithMaxElapsed(time.Minute)))
	assert.LessOrEqual(t, writes, 320.0)
	assert.LessOrEqual(t, seconds, 5.0)

	apart := play(t, "hot-row", policy(retry.WithMaxElapsed(time.Minute)), func(s *scenario) { s.Clients = 100 })
	assert.Zero(t, apart.Failed)
	assert.LessOrEqual(t, apart.Attempts, 500, "each writer in a process of its own")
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
