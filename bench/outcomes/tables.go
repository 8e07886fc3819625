package main

import (
	"fmt"
	"time"

	"github.com/retry/retry/retrysim"
)

type (
	scenario = retrysim.Scenario
	result   = retrysim.Result
)

func percent(share float64) string   { return fmt.Sprintf("%.1f%%", 100*share) }
func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

var (
	failed     = figure{"failed", func(r result) string { return percent(r.FailedShare()) }}
	load       = figure{"load", func(r result) string { return fmt.Sprintf("%.3f", r.Load()) }}
	timeToFail = figure{"mean time to fail", func(r result) string { return seconds(r.TimeToFail) }}
	lost       = figure{"calls lost", func(r result) string { return fmt.Sprint(r.Lost) }}
	meanTime   = figure{"mean time", func(r result) string { return seconds(r.Mean) }}
	attempts   = figure{"attempts", func(r result) string { return fmt.Sprint(r.Attempts) }}
	elapsed    = figure{"last one done", func(r result) string { return seconds(r.Elapsed) }}
	unused     = figure{"quota unused", func(r result) string { return percent(r.QuotaUnused) }}
	peak       = figure{"busiest 100 ms", func(r result) string { return fmt.Sprintf("%.1f×", r.Peak) }}
	p999       = figure{"p99.9", func(r result) string { return r.P999.Round(time.Millisecond).String() }}
	rejections = figure{"rejections per 100 served", func(r result) string {
		return fmt.Sprintf("%.2f", 100*float64(r.Rejected)/float64(r.Attempts-r.Rejected))
	}}
	// Those of a dead tenant are left out, and nearly all the others fail once at most.
	lostOfFailed = figure{"lost, of those that failed", func(r result) string {
		return percent(float64(r.Failed) / float64(r.Attempts-r.Calls+r.Failed))
	}}
	recovery = figure{"time to recover", func(r result) string {
		if !r.Recovered {
			return "never"
		}
		return fmt.Sprintf("%.0f s", r.Recovery.Seconds())
	}}
)

// play makes a row of three attempts from a standard scenario and changes to it.
func play(title, name string, change func(*scenario), figures ...figure) row {
	s := retrysim.Named(name)
	if change != nil {
		change(&s)
	}
	return row{title, s, 3, figures}
}

func (r row) with(attempts int) row {
	r.attempts = attempts
	return r
}

// blips repeats a fault every minute, so that a low rate gives enough calls.
func blips(rate float64, length time.Duration) func(*scenario) {
	return func(s *scenario) {
		s.Rate, s.Faults, s.Duration = rate, nil, 0
		for range 100 {
			s.Faults = append(s.Faults, retrysim.Window{From: s.Duration + 50*time.Second, For: length})
			s.Duration += time.Minute
		}
	}
}

func lasting(length time.Duration) func(*scenario) {
	return func(s *scenario) {
		s.Duration += length - s.Faults[0].For
		s.Faults[0].For = length
	}
}

func at(rate float64) func(*scenario) {
	return func(s *scenario) { s.Rate, s.Capacity = rate, s.Capacity*rate/s.Rate }
}

func as503(s *scenario) { s.As503 = true }

func patient(s *scenario) { s.MaxElapsed = 30 * time.Second }

func writers(n int) func(*scenario) {
	return func(s *scenario) { s.Workers, s.MaxElapsed = n, 5*time.Minute }
}

// tenants has two share a policy. One is dead, and the other flaky.
func tenants(s *scenario) {
	s.Rate, s.Duration, s.Doomed, s.Flaky, s.MaxElapsed = 5, 30*time.Minute, 0.5, 0.05, time.Minute
}

// jobs gives 64 workers 32,000 jobs of 100 ms, each of which is allowed ten minutes.
func jobs(limit func(*scenario)) func(*scenario) {
	return func(s *scenario) {
		s.Workers, s.Items, s.Duration, s.MaxElapsed = 64, 500, 0, 10*time.Minute
		s.Latency, s.FailLatency, s.Quota, s.Burst = 100*time.Millisecond, 2*time.Millisecond, 0, 0
		limit(s)
	}
}

// roomy is a server with no limit, whose answers take from least to most.
func roomy(flaky float64, least, most time.Duration) func(*scenario) {
	return func(s *scenario) { s.Flaky, s.Latency, s.MaxLatency, s.Duration = flaky, least, most, time.Minute }
}

var tables = []table{
	{"Outcomes", peers, []row{
		play("Flaky", "flaky", nil, failed),
		play("Blip", "blip", nil, failed, load),
		play("Outage", "outage", nil, load, timeToFail),
		play("Fleet", "fleet", nil, load),
		play("Fleet of 1,000", "fleet", func(s *scenario) { s.Clients = 1000 }, load),
		play("Overload, seen as timeouts", "overload", nil, recovery),
		play("Overload, seen as 503s", "overload", as503, recovery),
		play("Drained", "drained", nil, failed),
		play("Layers", "layers", nil, attempts),
		play("Quota", "quota", nil, failed, unused),
		play("Hot row", "hot-row", writers(100), failed, attempts, elapsed),
	}},
	{"Failovers", []peer{ours, noRetry, cenkalti, awsStandard}, []row{
		play("Down for 25 s, 30 s allowed", "outage", func(s *scenario) { patient(s); lasting(25 * time.Second)(s) }, failed, load),
		play("Overload, 30 s allowed", "overload", patient, recovery, lost),
		play("One call from a new process, down for 0.5 s", "blip", func(s *scenario) {
			s.Rate, s.Workers, s.Clients, s.Duration = 0, 1000, 1000, 0
			s.Faults = []retrysim.Window{{For: 500 * time.Millisecond}}
		}, failed),
		play("A 2 s blip while 12% of calls always fail", "blip", func(s *scenario) { s.Doomed = 0.12 }, failed),
		play("Two tenants, one dead, a minute allowed", "flaky", tenants, lostOfFailed),
		play("32 looping workers, down for 10 s", "blip", func(s *scenario) { s.Rate, s.Workers = 0, 32; lasting(10 * time.Second)(s) }, lost),
		play("One broken connection fails 1,000 calls of 5 s", "blip", func(s *scenario) {
			s.Rate, s.Workers, s.Duration, s.Latency, s.FailLatency = 0, 1000, 0, 5*time.Second, 2500*time.Millisecond
			s.Faults = []retrysim.Window{{For: time.Millisecond}}
		}, failed, meanTime),
		play("One worker, 1,000 items, 20% always fail", "flaky", func(s *scenario) {
			s.Rate, s.Workers, s.Items, s.Duration, s.Flaky, s.Doomed = 0, 1, 1000, 0, 0, 0.2
		}, elapsed),
		play("A 2 s blip of a server with a quarter to spare", "overload", func(s *scenario) {
			s.Severity, s.Faults[0].For = 1, 2*time.Second
		}, recovery, failed, lost),
		play("That server is down for 20 s, 30 s allowed", "overload", func(s *scenario) {
			s.Severity, s.Faults[0].For = 1, 20*time.Second
			patient(s)
		}, recovery, failed, lost),
		play("The same, but it sheds load", "overload", func(s *scenario) {
			s.Severity, s.Faults[0].For, s.Queue = 1, 20*time.Second, 50
			patient(s)
		}, recovery, failed, lost),
		play("2,000 calls of 0.5 s, down for 10 s and then 20% flaky, 30 s allowed", "blip", func(s *scenario) {
			s.Rate, s.Workers, s.Duration, s.Latency, s.Flaky = 0, 2000, 0, 500*time.Millisecond, 0.2
			s.Faults = []retrysim.Window{{For: 10 * time.Second}}
			patient(s)
		}, failed, load, elapsed),
		play("Half of all attempts fail for 20 s", "blip", func(s *scenario) { s.Severity = 0.5; lasting(20 * time.Second)(s) }, failed, load),
		play("Nine in ten fail for 20 s", "blip", func(s *scenario) { s.Severity = 0.9; lasting(20 * time.Second)(s) }, failed, load),
	}},
	{"Hard cases", peers, []row{
		play("1 s blips at 5 calls/s", "blip", blips(5, time.Second), failed, load),
		play("50 callers with 50 attempts wait out 60 s", "outage", func(s *scenario) {
			s.Rate, s.Workers, s.Duration, s.Faults[0].From = 0, 50, 0, 0
		}, failed, attempts).with(50),
		play("After a 2.5 s blip", "blip", lasting(2500*time.Millisecond), peak, failed),
		play("Quick 503s at 120% of capacity", "flaky", func(s *scenario) {
			s.Flaky, s.Rate, s.Quota, s.Burst, s.As503 = 0, 300, 250, 20, true
		}, load, failed),
		play("Overload, 10 attempts", "overload", nil, recovery).with(10),
		play("5,000 calls at once, 30% of attempts fail", "flaky", func(s *scenario) { s.Rate, s.Workers, s.Duration = 0, 5000, 0 }, failed, elapsed),
		play("5,000 calls at once into a 1 s blip, 200 ms an attempt", "blip", func(s *scenario) {
			s.Rate, s.Workers, s.Duration, s.Latency = 0, 5000, 0, 200*time.Millisecond
			s.Faults = []retrysim.Window{{For: time.Second}}
		}, failed, elapsed),
	}},
	{"A tenth and ten times", []peer{ours, noRetry, cenkalti, awsStandard}, []row{
		play("Flaky, 20 calls/s", "flaky", func(s *scenario) { s.Rate, s.Duration = 20, 20*time.Minute }, failed),
		play("Flaky, 2,000 calls/s", "flaky", func(s *scenario) { s.Rate, s.Duration = 2000, 12*time.Second }, failed),
		play("Flaky, 100 ms an attempt", "flaky", func(s *scenario) { s.Latency *= 10 }, failed),
		play("Blip, 20 calls/s", "blip", blips(20, 2*time.Second), failed, load),
		play("Blip, 2,000 calls/s", "blip", at(2000), failed, load),
		play("Blip, 100 ms an attempt", "blip", func(s *scenario) { s.Latency *= 10 }, failed, load),
		play("Blip of 0.2 s", "blip", lasting(200*time.Millisecond), failed, load),
		play("Blip of 20 s", "blip", lasting(20*time.Second), failed, load),
		play("Outage, 20 calls/s", "outage", at(20), load, timeToFail),
		play("Outage, 2,000 calls/s", "outage", at(2000), load, timeToFail),
		play("Outage of 6 s", "outage", lasting(6*time.Second), load, timeToFail),
		play("Outage of 600 s", "outage", lasting(600*time.Second), load, timeToFail),
		play("Fleet of 10", "fleet", func(s *scenario) { s.Clients = 10 }, load),
		play("Fleet, 600 s", "fleet", lasting(600*time.Second), load),
		play("Overload, 20 calls/s", "overload", at(20), recovery),
		play("Overload, 2,000 calls/s", "overload", at(2000), recovery),
		play("Overload, stall of 1 s", "overload", lasting(time.Second), recovery),
		play("Overload, stall of 100 s", "overload", func(s *scenario) { s.Faults[0].For, s.Duration = 100*time.Second, 700*time.Second }, recovery),
		play("Drained by 300 s", "drained", lasting(300*time.Second), failed),
		play("Quota, 5 workers", "quota", func(s *scenario) { s.Workers = 5 }, failed, unused),
		play("Quota, 500 workers", "quota", func(s *scenario) { s.Workers, s.Duration = 500, time.Minute }, failed, unused),
		play("Quota of 10/s", "quota", func(s *scenario) { s.Quota, s.Burst = 10, 2 }, failed, unused),
		play("Quota of 1,000/s", "quota", func(s *scenario) { s.Quota, s.Burst, s.Duration = 1000, 200, 30*time.Second }, failed, unused),
		play("Hot row, 10 writers", "hot-row", writers(10), failed, attempts, elapsed),
		play("Hot row, 100 processes", "hot-row", func(s *scenario) { writers(100)(s); s.Clients = 100 }, failed, attempts, elapsed),
		play("Hot row, 1,000 writers", "hot-row", writers(1000), failed, attempts, elapsed),
	}},
	{"Adaptive rate", []peer{oursAdaptive, ours, awsAdaptive, failsafeAdaptive, noRetry}, []row{
		play("Quota", "quota", nil, rejections, unused),
		play("Quota that halves", "quota", func(s *scenario) { s.LaterQuota = 50 }, rejections, unused),
		play("Quota that doubles", "quota", func(s *scenario) { s.LaterQuota = 200 }, rejections, unused),
		play("Quota of 10/s", "quota", func(s *scenario) { s.Quota, s.Burst = 10, 2 }, rejections, unused),
		play("Quota of 1,000/s", "quota", func(s *scenario) { s.Quota, s.Burst = 1000, 200 }, rejections, unused),
		play("Overload, seen as timeouts", "overload", nil, recovery),
		play("Overload, seen as 503s", "overload", as503, recovery),
		play("32,000 jobs against 20 at once, ideally 160 s", "quota", jobs(func(s *scenario) { s.Concurrency = 20 }), lost, load, elapsed),
		play("32,000 jobs against 6,000 in each minute, ideally 303 s", "quota", jobs(func(s *scenario) { s.Quota, s.QuotaWindow = 100, time.Minute }), lost, load, elapsed),
		play("Room to spare, 5% flaky", "flaky", roomy(0.05, 10*time.Millisecond, 0), failed),
		play("Room to spare, 30% flaky", "flaky", roomy(0.3, 10*time.Millisecond, 0), failed),
		play("Room to spare, answers take 1 to 5 s", "flaky", roomy(0, time.Second, 5*time.Second), failed),
		play("The same, 30% flaky", "flaky", roomy(0.3, time.Second, 5*time.Second), failed),
	}},
	{"Hedging", []peer{oursHedged, failsafeHedged, noRetry}, []row{
		play("Tail", "tail", nil, p999, load),
		play("Everything slow", "tail", func(s *scenario) { s.Slow = 1 }, load),
	}},
}
