package retrysim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	ms, second = time.Millisecond, time.Second
	health     = 5 * second // before a fault
)

// Random returns the incident that a seed stands for. A policy can be fitted to
// a list of scenarios, but hardly to some hundreds of these. Each range is
// log-uniform:
//
//   - Half are a stream of 1 to 500 calls a second over 1, 1, 10 or 100 clients,
//     a quarter a pool of 1 to 128 looping workers, and a quarter a batch of 1 to
//     2,000 calls at once.
//   - An answer takes 2 ms to 2 s, but a healthy pool makes 1,000 calls a second
//     at most. A failure takes 2 ms, as long as an answer, or at least 1 s.
//   - Everything fails for 0.2 to 40 s. A quarter of the faults under 5 s come
//     five times, 1 to 10 s apart. At all times 0, 0, 2% or 20% of attempts fail.
//   - There are 5 s of health before the fault, except for a batch and a quarter
//     of the rest. Calls go on for 5 s after it.
//   - A third have a MaxElapsed of 30 s.
func Random(seed uint64) Scenario {
	d := dice{rand.New(rand.NewPCG(seed, 3))}
	s := Scenario{Name: fmt.Sprint("random ", seed), Seed: seed, Latency: d.duration(2*ms, 2*second)}

	kind := pick(d, "stream", "stream", "pool", "batch")
	switch kind {
	case "stream":
		s.Rate, s.Clients = math.Round(10*d.number(1, 500))/10, pick(d, 1, 1, 10, 100)
	case "pool":
		s.Workers = int(math.Round(d.number(1, 128)))
		s.Latency = max(s.Latency, time.Duration(s.Workers)*ms)
	case "batch":
		s.Workers = int(math.Round(d.number(1, 2000)))
	}
	s.FailLatency = pick(d, 2*ms, 0, max(s.Latency, second))
	s.Flaky = pick(d, 0, 0, 0.02, 0.2)
	s.MaxElapsed = pick(d, 0, 0, 30*second)

	fault := Window{For: d.duration(200*ms, 40*second)}
	if kind != "batch" {
		fault.From = pick(d, 0, health, health, health)
	}
	s.Faults = []Window{fault}
	if fault.For < 5*second && d.IntN(4) == 0 {
		for gap := d.duration(second, 10*second); len(s.Faults) < 5; {
			fault.From = fault.end() + gap
			s.Faults = append(s.Faults, fault)
		}
	}
	if kind != "batch" {
		s.Duration = fault.end() + health
	}
	s.About = describe(s)
	return s
}

// Strain returns the incident on a server of limited capacity that a seed stands
// for. Ranges are log-uniform unless they say otherwise:
//
//   - The server gives 10 to 400 answers a second, each in 5 ms to 1 s.
//   - What is too much gets a quick 503, past a burst of 100 ms or one answer's
//     time; a quick 429, past a burst of 1 s; or a place in an endless queue, which
//     its caller leaves after 1 s or four answers' time.
//   - A quarter are a pool that could use 1.2 to 10 times the capacity, with 20 s
//     worth of jobs, and a quarter a batch of 0.5 to 20 s worth of calls at once.
//   - Half are a stream at 30 to 90% of the capacity (uniform), over 1, 1, 10 or
//     100 clients, with 5 s of health, a fault of 1 to 30 s, and 15 s more.
//   - In that fault everything fails; or capacity falls to 20 to 90% of the demand
//     (uniform); or demand rises to 1.1 to 4 times the capacity; or 5 to 60% of the
//     calls always fail; or 5 to 60% of the attempts do.
//   - Half have a MaxElapsed of 30 s.
func Strain(seed uint64) Scenario {
	d := dice{rand.New(rand.NewPCG(seed, 5))}
	s := Scenario{Name: fmt.Sprint("strain ", seed), Seed: seed, Latency: d.duration(5*ms, second), FailLatency: 2 * ms}
	capacity := math.Round(d.number(10, 400))
	worth := func(d time.Duration) int { return int(math.Ceil(capacity * d.Seconds())) }

	switch pick(d, "503", "429", "queue") {
	case "503":
		s.Quota, s.Burst, s.As503 = capacity, worth(max(100*ms, s.Latency)), true
	case "429":
		s.Quota, s.Burst = capacity, worth(second)
	case "queue":
		s.Capacity, s.Timeout = capacity, max(second, 4*s.Latency)
	}
	switch pick(d, "stream", "stream", "pool", "batch") {
	case "stream":
		s.Rate, s.Clients = rounded(capacity*d.uniform(0.3, 0.9)), pick(d, 1, 1, 10, 100)
		s.Faults = []Window{{health, d.duration(second, 30*second)}}
		s.Duration = s.Faults[0].end() + 15*second
		switch pick(d, "outage", "capacity", "demand", "calls", "attempts") {
		case "outage":
			s.Severity = 1
		case "capacity":
			s.FaultCapacity = rounded(s.Rate * d.uniform(0.2, 0.9))
		case "demand":
			s.FaultRate = rounded(capacity * d.number(1.1, 4))
		case "calls":
			s.FaultDoomed = rounded(d.number(0.05, 0.6))
		case "attempts":
			s.Severity = rounded(d.number(0.05, 0.6))
		}
	case "pool":
		s.Workers = worth(seconds(d.number(1.2, 10) * s.Latency.Seconds()))
		s.Items = (worth(20*second) + s.Workers/2) / s.Workers
	case "batch":
		s.Workers = worth(d.duration(500*ms, 20*second))
	}
	s.MaxElapsed = pick(d, 0, 30*second)
	s.About = describe(s)
	return s
}

func rounded(x float64) float64 { return math.Round(100*x) / 100 }

type dice struct{ *rand.Rand }

func (d dice) number(lo, hi float64) float64 { return lo * math.Pow(hi/lo, d.Float64()) }

func (d dice) uniform(lo, hi float64) float64 { return lo + (hi-lo)*d.Float64() }

func (d dice) duration(lo, hi time.Duration) time.Duration {
	return time.Duration(d.number(float64(lo), float64(hi))).Round(time.Millisecond)
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// describe puts a random incident into words.
func describe(s Scenario) string {
	var parts []string
	note := func(holds bool, format string, args ...any) {
		if holds {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	note(s.Rate > 0, "%v calls/s", s.Rate)
	note(s.Clients > 1, "%d clients", s.Clients)
	note(s.Workers > 0 && s.Duration > 0, "a pool of %d", s.Workers)
	note(s.Items > 0, "a pool of %d with %d jobs each", s.Workers, s.Items)
	note(s.Duration == 0 && s.Items == 0, "a batch of %d", s.Workers)
	note(true, "answers in %v, fails in %v", s.Latency, cmp.Or(s.FailLatency, s.Latency))
	note(s.Quota > 0 && s.As503, "503 past %v/s", s.Quota)
	note(s.Quota > 0 && !s.As503, "429 past %v/s", s.Quota)
	note(s.Capacity > 0, "queues past %v/s", s.Capacity)
	if len(s.Faults) > 0 {
		length := s.Faults[0].For
		note(!s.partial() || s.Severity == 1, "down for %v", length)
		note(0 < s.Severity && s.Severity < 1, "%.0f%% of attempts fail for %v", 100*s.Severity, length)
		note(s.FaultDoomed > 0, "%.0f%% of calls always fail for %v", 100*s.FaultDoomed, length)
		note(s.FaultCapacity > 0, "serves %v/s for %v", s.FaultCapacity, length)
		note(s.FaultRate > 0, "%v calls/s for %v", s.FaultRate, length)
	}
	if len(s.Faults) > 1 {
		note(true, "%d times %v apart", len(s.Faults), s.Faults[1].From-s.Faults[0].end())
	}
	note(s.Flaky > 0, "%v%% flaky", 100*s.Flaky)
	note(s.MaxElapsed > 0, "within %v", s.MaxElapsed)
	return strings.Join(parts, ", ")
}
