package retrysim

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// A Scenario is a workload and a server with a fault. Start from one of
// [Scenarios], or from [Random] or [Strain], and change what differs in your system.
// Zero turns a feature off.
type Scenario struct {
	Name, About string

	// Rate makes the workload open: so many calls a second arrive at random,
	// whatever became of the earlier ones.
	Rate float64
	// Workers makes the workload closed: so many callers each start a call when
	// their last has ended. With a Duration of 0, each makes Items calls, or one.
	Workers, Items int
	// Duration is how long calls are started.
	Duration time.Duration
	// Stragglers follow Duration a minute apart, and each fails once. If there
	// are any, the result describes them alone.
	Stragglers int
	// Clients is the size of the fleet. Each has a retrier of its own.
	Clients int
	// Layers is how many retriers each call passes through.
	Layers int
	// MaxElapsed is how long callers want to be retried, in place of a count of
	// attempts. [Policy] applies it, and any other retrier reads it with [MaxElapsed].
	MaxElapsed time.Duration
	// Deadline ends the context of each call so long after its start.
	Deadline time.Duration

	// Latency is how long an attempt takes, give or take a fifth. With a
	// MaxLatency, it takes any time from the one to the other.
	Latency, MaxLatency time.Duration
	// FailLatency is exactly how long it takes to fail with [ErrUnavailable] or
	// [ErrThrottled], if that differs from Latency.
	FailLatency time.Duration
	// Flaky is the share of attempts that fail with [ErrUnavailable].
	Flaky float64
	// Doomed is the share of calls whose every attempt fails in that way. The
	// first group of figures in the result leaves them out.
	Doomed float64
	// Slow is the share of attempts that take SlowLatency.
	Slow        float64
	SlowLatency time.Duration
	// Faults are the times, in order, when every attempt fails with
	// [ErrUnavailable], or when a server with a Capacity stalls. If there are
	// any, the result describes the calls begun in them.
	Faults []Window
	// Severity is the share of attempts that a fault fails. In a fault FaultRate
	// takes the place of Rate, FaultCapacity that of Capacity or Quota, and
	// FaultDoomed that of Doomed. If any of the four is set, a fault does only that.
	Severity, FaultRate, FaultCapacity, FaultDoomed float64
	// Capacity makes the server a FIFO queue that serves so many attempts a
	// second. A caller leaves with [ErrTimeout] after Timeout, and the server
	// does the work all the same.
	Capacity float64
	Timeout  time.Duration
	// Queue makes that server shed load: an attempt that finds so many ahead of
	// it fails with [ErrUnavailable].
	Queue int
	// Quota admits so many attempts a second, with a Burst, and refuses the rest
	// with [ErrThrottled]. From half of Duration on it is LaterQuota, if set.
	Quota, LaterQuota float64
	Burst             int
	// QuotaWindow hands out the quota whole, at the start of each period of this
	// length, in place of a Burst.
	QuotaWindow time.Duration
	// Concurrency admits so many attempts at once, and refuses the rest with
	// [ErrThrottled].
	Concurrency int
	// As503 reports timeouts and throttles as [ErrUnavailable], as a gateway does.
	As503 bool
	// HotRow makes each attempt read one row and write it back under optimistic
	// locking, which fails with [ErrConflict] if another wrote first. Each of
	// the four crossings of the network takes Latency.
	HotRow bool

	// Seed fixes the arrivals and the server's luck, but not a retrier's jitter.
	Seed uint64
	// Progress, if set, is told now and then what share of Duration has passed.
	// It is called in virtual time and must not block.
	Progress func(share float64)
}

// A Window is a stretch of a run.
type Window struct{ From, For time.Duration }

func (w Window) end() time.Duration { return w.From + w.For }

// Scenarios returns the standard scenarios.
func Scenarios() []Scenario {
	const s, latency = time.Second, 10 * time.Millisecond
	list := []Scenario{
		{Name: "flaky", About: "30% of attempts fail", Rate: 200, Duration: 120 * s, Flaky: 0.3},
		{Name: "blip", About: "everything fails for 2 s", Rate: 200, Duration: 15 * s, Faults: []Window{{5 * s, 2 * s}}},
		{Name: "outage", About: "everything fails for 60 s", Rate: 200, Duration: 75 * s, Faults: []Window{{5 * s, 60 * s}}},
		{Name: "incident", About: "a 2 s blip, then a 20 s outage", Rate: 200, Duration: 45 * s, Faults: []Window{{5 * s, 2 * s}, {18 * s, 20 * s}}},
		{Name: "fleet", About: "the outage, with 100 separate clients", Rate: 200, Duration: 75 * s, Clients: 100, Faults: []Window{{5 * s, 60 * s}}},
		{
			Name: "overload", About: "a queue served at 250/s stalls for 10 s; callers time out after 1 s",
			Rate: 200, Duration: 120 * s, Capacity: 250, Timeout: s, Faults: []Window{{5 * s, 10 * s}},
		},
		{Name: "drained", About: "a 30 s outage, then a call a minute that fails once", Rate: 200, Duration: 30 * s, Faults: []Window{{0, 30 * s}}, Stragglers: 20},
		{Name: "layers", About: "one call through three retriers to a dead dependency", Workers: 1, Layers: 3, Flaky: 1},
		{Name: "quota", About: "50 workers loop against a quota of 100/s", Workers: 50, Duration: 120 * s, Quota: 100, Burst: 20},
		{Name: "hot-row", About: "100 writers update one row once under optimistic locking", Workers: 100, HotRow: true},
		{Name: "tail", About: "2% of attempts take 1 s", Rate: 200, Duration: 300 * s, Slow: 0.02, SlowLatency: s},
	}
	for i := range list {
		list[i].Latency, list[i].Seed = latency, 1
	}
	return list
}

// Named returns the standard scenario of that name. If there is none, it
// returns one that [Scenario.Validate] and [Run] reject, naming the choices.
func Named(name string) Scenario {
	for _, s := range Scenarios() {
		if s.Name == name {
			return s
		}
	}
	return Scenario{Name: name}
}

// Limits on a run, which keep it within a few minutes and gigabytes.
const (
	maxCalls    = 10_000_000
	maxAttempts = 50_000_000
	maxAtOnce   = 500_000 // calls in progress
	maxDuration = 24 * time.Hour
	maxClients  = 100_000
	maxLayers   = 10
)

// Validate reports what is wrong with s, or too large to run.
func (s Scenario) Validate() error {
	if s.Rate == 0 && s.Workers == 0 && s.Latency == 0 {
		var names []string
		for _, known := range Scenarios() {
			names = append(names, known.Name)
		}
		return fmt.Errorf("retrysim: scenario %q is empty or unknown; the standard ones are %v", s.Name, names)
	}
	calls := (max(s.Rate, s.FaultRate) + float64(s.Workers)/s.Latency.Seconds()) * s.Duration.Seconds()
	calls += float64(s.Workers) * float64(s.Items)
	errs := []error{
		within("Rate", s.Rate, 0, maxAtOnce), within("Workers", s.Workers, 0, maxAtOnce),
		within("Duration", s.Duration, 0, maxDuration), within("Stragglers", s.Stragglers, 0, 1000),
		within("Clients", s.Clients, 0, maxClients), within("Layers", s.Layers, 0, maxLayers),
		within("Latency", s.Latency, time.Microsecond, time.Hour),
		within("Items", s.Items, 0, maxCalls), within("FailLatency", s.FailLatency, 0, time.Hour),
		within("MaxElapsed", s.MaxElapsed, 0, maxDuration), within("Deadline", s.Deadline, 0, maxDuration),
		within("Doomed", s.Doomed, 0, 1), within("Severity", s.Severity, 0, 1), within("Queue", s.Queue, 0, 1e9),
		within("Flaky", s.Flaky, 0, 1), within("Slow", s.Slow, 0, 1), within("SlowLatency", s.SlowLatency, 0, time.Hour),
		within("Capacity", s.Capacity, 0, 1e9), within("Timeout", s.Timeout, 0, time.Hour),
		within("Quota", s.Quota, 0, 1e9), within("LaterQuota", s.LaterQuota, 0, 1e9), within("Burst", s.Burst, 0, 1e9),
		within("MaxLatency", cmp.Or(s.MaxLatency, s.Latency), s.Latency, time.Hour),
		within("FaultRate", s.FaultRate, 0, maxAtOnce), within("FaultCapacity", s.FaultCapacity, 0, 1e9),
		within("FaultDoomed", s.FaultDoomed, 0, 1), within("QuotaWindow", s.QuotaWindow, 0, maxDuration),
		within("Concurrency", s.Concurrency, 0, 1e9),
		rule((s.Rate != 0) != (s.Workers != 0), "set either Rate or Workers"),
		rule(s.Rate == 0 || s.Duration != 0, "Rate needs a Duration"),
		rule(s.Capacity == 0 || s.Timeout > 0, "Capacity needs a Timeout"),
		rule(s.Queue == 0 || s.Capacity > 0, "Queue needs a Capacity"),
		rule(s.Items == 0 || s.Duration == 0, "set either Items or Duration"),
		rule(!s.partial() || len(s.Faults) > 0, "Severity, FaultRate, FaultCapacity and FaultDoomed need a fault"),
		rule(s.FaultRate == 0 || s.Rate > 0, "FaultRate needs a Rate"),
		rule(s.FaultCapacity == 0 || s.Capacity > 0 || s.Quota > 0, "FaultCapacity needs a Capacity or a Quota"),
		rule(s.QuotaWindow == 0 || s.Quota > 0, "QuotaWindow needs a Quota"),
		rule(s.Slow == 0 || s.SlowLatency > 0, "Slow needs a SlowLatency"),
		rule(s.LaterQuota == 0 || s.Quota > 0, "LaterQuota needs a Quota"),
		rule(!s.HotRow || s.Capacity == 0 && s.Slow == 0, "HotRow cannot be combined with Capacity or Slow"),
	}
	if s.Latency > 0 && calls > maxCalls {
		errs = append(errs, fmt.Errorf("retrysim: the run could make %.3g calls, and the limit is %d; lower Rate, Workers or Duration", calls, maxCalls))
	}
	var after time.Duration
	for _, w := range s.Faults {
		errs = append(errs, within("a fault's start", w.From, after, cmp.Or(s.Duration, maxDuration)), within("a fault's length", w.For, 1, maxDuration))
		after = w.end()
	}
	return errors.Join(errs...)
}

func within[T int | float64 | time.Duration](name string, value, lo, hi T) error {
	return rule(lo <= value && value <= hi, fmt.Sprintf("%s is %v, and must be from %v to %v", name, value, lo, hi))
}

func rule(holds bool, text string) error {
	if holds {
		return nil
	}
	return errors.New("retrysim: " + text)
}

// faulty reports whether a time falls in one of the faults.
func (s *Scenario) faulty(at time.Duration) bool {
	for _, w := range s.Faults {
		if w.From <= at && at < w.end() {
			return true
		}
	}
	return false
}

// partial reports whether s says what a fault does, in place of a plain outage or stall.
func (s *Scenario) partial() bool {
	return cmp.Or(s.Severity, s.FaultRate, s.FaultCapacity, s.FaultDoomed) != 0
}

// stalls reports whether a fault halts the server's queue and fails nothing.
func (s *Scenario) stalls() bool { return s.Capacity > 0 && !s.partial() }

// valueAt returns the value in force at a time: inFault, if that is set and there is one.
func (s *Scenario) valueAt(at time.Duration, usual, inFault float64) float64 {
	if inFault > 0 && s.faulty(at) {
		return inFault
	}
	return usual
}

// failingAt returns the share of attempts that a fault fails at a time.
func (s *Scenario) failingAt(at time.Duration) float64 {
	if s.partial() || s.stalls() {
		return s.valueAt(at, 0, s.Severity)
	}
	return s.valueAt(at, 0, 1)
}

// quotaAt returns the quota in force at a time.
func (s *Scenario) quotaAt(at time.Duration) float64 {
	switch {
	case s.Quota == 0:
		return 0
	case s.LaterQuota > 0 && at >= s.Duration/2:
		return s.valueAt(at, s.LaterQuota, s.FaultCapacity)
	}
	return s.valueAt(at, s.Quota, s.FaultCapacity)
}

// burstAt returns how many attempts the quota admits at once.
func (s *Scenario) burstAt(at time.Duration) float64 {
	return max(1, cmp.Or(s.quotaAt(at)*s.QuotaWindow.Seconds(), float64(s.Burst)))
}
