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
	attempts   = figure{"attempts", func(r result) string { return fmt.Sprint(r.Attempts) }}
	elapsed    = figure{"last one done", func(r result) string { return seconds(r.Elapsed) }}
	unused     = figure{"quota unused", func(r result) string { return percent(r.QuotaUnused) }}
	peak       = figure{"busiest 100 ms", func(r result) string { return fmt.Sprintf("%.1f×", r.Peak) }}
	p999       = figure{"p99.9", func(r result) string { return r.P999.Round(time.Millisecond).String() }}
	rejections = figure{"rejections per 100 served", func(r result) string {
		return fmt.Sprintf("%.2f", 100*float64(r.Rejected)/float64(r.Attempts-r.Rejected))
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

var tables = []table{
	{"Outcomes", peers, []row{
		play("Flaky", "flaky", nil, failed),
		play("Blip", "blip", nil, failed, load),
		play("Outage", "outage", nil, load, timeToFail),
		play("Fleet", "fleet", nil, load),
		play("Overload, seen as timeouts", "overload", nil, recovery),
		play("Overload, seen as 503s", "overload", as503, recovery),
		play("Drained", "drained", nil, failed),
		play("Layers", "layers", nil, attempts),
		play("Quota", "quota", nil, failed, unused),
		play("Hot row", "hot-row", nil, failed, attempts, elapsed).with(uncapped),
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
		play("5,000 calls at once, 30% of attempts fail", "flaky", func(s *scenario) { s.Rate, s.Workers, s.Duration = 0, 5000, 0 }, failed),
		play("5,000 calls at once into a 1 s blip, 200 ms an attempt", "blip", func(s *scenario) {
			s.Rate, s.Workers, s.Duration, s.Latency = 0, 5000, 0, 200*time.Millisecond
			s.Faults = []retrysim.Window{{For: time.Second}}
		}, failed, elapsed),
	}},
	{"A tenth and ten times", []peer{ours, noRetry, peers[2], awsStandard}, []row{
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
		play("Fleet of 1,000", "fleet", func(s *scenario) { s.Clients = 1000 }, load),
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
		play("Hot row, 10 writers", "hot-row", func(s *scenario) { s.Workers = 10 }, failed, attempts, elapsed).with(uncapped),
		play("Hot row, 1,000 writers", "hot-row", func(s *scenario) { s.Workers = 1000 }, failed, attempts, elapsed).with(uncapped),
	}},
	{"Adaptive rate", []peer{oursAdaptive, awsAdaptive, noRetry}, []row{
		play("Quota", "quota", nil, rejections, unused),
		play("Quota that halves", "quota", func(s *scenario) { s.LaterQuota = 50 }, rejections, unused),
		play("Quota that doubles", "quota", func(s *scenario) { s.LaterQuota = 200 }, rejections, unused),
		play("Quota of 10/s", "quota", func(s *scenario) { s.Quota, s.Burst = 10, 2 }, rejections, unused),
		play("Quota of 1,000/s", "quota", func(s *scenario) { s.Quota, s.Burst = 1000, 200 }, rejections, unused),
		play("Overload, seen as timeouts", "overload", nil, recovery),
		play("Overload, seen as 503s", "overload", as503, recovery),
	}},
	{"Hedging", []peer{oursHedged, failsafeHedged, noRetry}, []row{
		play("Tail", "tail", nil, p999, load),
		play("Everything slow", "tail", func(s *scenario) { s.Slow = 1 }, load),
	}},
}
