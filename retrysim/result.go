package retrysim

import (
	"slices"
	"sync"
	"time"
)

// A Result is what a run came to. If the scenario has faults, the first group
// of fields covers the calls and attempts begun in them; if it has stragglers,
// those; and otherwise the whole run.
type Result struct {
	Calls, Failed, Attempts int
	// Rejected counts the attempts that the server refused with [ErrThrottled].
	Rejected int
	// TimeToFail is the mean length of the calls that failed.
	TimeToFail time.Duration
	// Mean, P50, P99 and P999 describe the length of the calls that succeeded.
	Mean, P50, P99, P999 time.Duration

	// Total counts the calls of the whole run, Affected those that met a failure,
	// Lost those that failed in the end, and Wasted the attempts that failed.
	Total, Affected, Lost, Wasted int
	// LongestWait is the most time that one call spent outside its attempts.
	LongestWait time.Duration

	// Recovery is the time from the end of the last fault until, in every later
	// second, 95% of the calls begun succeed, and within the server's Timeout if
	// it has one. Recovered is false if the last tenth of the run fails that test.
	Recovery  time.Duration
	Recovered bool
	// Peak is the number of attempts in the busiest 100 ms, as a multiple of an
	// open workload's rate.
	Peak float64
	// QuotaUnused is the share of the server's quota that no attempt used.
	QuotaUnused float64
	// Elapsed is when the last call ended.
	Elapsed time.Duration
	// Timeline has a Sample for each [Step] from the start of the run.
	Timeline []Sample
}

// Step is the length of a [Sample].
const Step = 100 * time.Millisecond

// A Sample counts what began in one [Step] of a run.
type Sample struct {
	Calls     int
	Succeeded int // of those calls, in the end
	Attempts  int
	Served    int // of those attempts
}

// FailedShare returns the share of calls that failed.
func (r Result) FailedShare() float64 { return ratio(r.Failed, r.Calls) }

// LostShare returns the share that was lost of the calls that met a failure.
func (r Result) LostShare() float64 { return ratio(r.Lost, r.Affected) }

// Load returns the attempts that reached the server for each call.
func (r Result) Load() float64 { return ratio(r.Attempts, r.Calls) }

func ratio(a, b int) float64 { return float64(a) / float64(max(b, 1)) }

// A log gathers a Result while a run goes on.
type log struct {
	s *Scenario

	mu        sync.Mutex
	r         Result
	late      map[int]int // calls that succeeded after the server's Timeout, by step
	toFail    float64     // seconds in all
	toSucceed float64
	latencies []time.Duration
}

// A call is what a log keeps of one call in progress.
type call struct {
	began    time.Duration
	doomed   bool
	affected bool
	busy     time.Duration // in attempts
}

func newLog(s *Scenario) *log { return &log{s: s, late: map[int]int{}} }

func (l *log) measured(at time.Duration) bool {
	if l.s.Stragglers > 0 {
		return at >= l.s.Duration+time.Minute
	}
	return len(l.s.Faults) == 0 || l.s.faulty(at)
}

func (l *log) sample(at time.Duration) *Sample {
	for int(at/Step) >= len(l.r.Timeline) {
		l.r.Timeline = append(l.r.Timeline, Sample{})
	}
	return &l.r.Timeline[at/Step]
}

func (l *log) attempt(c *call, at, ended time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sample := l.sample(at)
	sample.Attempts++
	if err == nil {
		sample.Served++
	} else {
		c.affected = true
		l.r.Wasted++
	}
	c.busy += ended - at
	if l.measured(at) && !c.doomed {
		l.r.Attempts++
		if err == ErrThrottled {
			l.r.Rejected++
		}
	}
}

func (l *log) call(c *call, ended time.Duration, succeeded bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.r.Elapsed = max(l.r.Elapsed, ended)
	sample, took := l.sample(c.began), ended-c.began
	l.r.LongestWait = max(l.r.LongestWait, took-c.busy)
	if c.affected || !succeeded {
		l.r.Affected++
	}
	l.r.Total++
	sample.Calls++
	if succeeded {
		sample.Succeeded++
		if l.s.Timeout > 0 && took > l.s.Timeout {
			l.late[int(c.began/Step)]++
		}
	} else {
		l.r.Lost++
	}
	if !l.measured(c.began) || c.doomed {
		return
	}
	l.r.Calls++
	if succeeded {
		l.latencies = append(l.latencies, took)
		l.toSucceed += took.Seconds()
	} else {
		l.r.Failed++
		l.toFail += took.Seconds()
	}
}

func (l *log) result() Result {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, s := l.r, l.s
	r.TimeToFail = seconds(l.toFail / float64(max(r.Failed, 1)))
	if n := len(l.latencies); n > 0 {
		slices.Sort(l.latencies)
		r.Mean = seconds(l.toSucceed / float64(n))
		r.P50, r.P99, r.P999 = l.latencies[n/2], l.latencies[n*99/100], l.latencies[n*999/1000]
	}
	r.Recovery, r.Recovered = l.recovery()

	var offered, served float64
	for at := time.Duration(0); at < s.Duration; at += Step {
		offered += s.quotaAt(at) * min(Step, s.Duration-at).Seconds()
	}
	for i, sample := range r.Timeline {
		if s.Rate > 0 {
			r.Peak = max(r.Peak, float64(sample.Attempts)/(s.Rate*Step.Seconds()))
		}
		if time.Duration(i)*Step < s.Duration {
			served += float64(sample.Served)
		}
	}
	if offered > 0 {
		r.QuotaUnused = max(0, 1-served/(offered+float64(s.Burst)))
	}
	return r
}

func (l *log) recovery() (after time.Duration, recovered bool) {
	if len(l.s.Faults) == 0 {
		return 0, true
	}
	healed := l.s.Faults[len(l.s.Faults)-1].end()
	for at := (healed + Step - 1).Truncate(Step); at < l.s.Duration; at += time.Second {
		var calls, good int
		for i := int(at / Step); i < min(int((at+time.Second)/Step), len(l.r.Timeline)); i++ {
			calls += l.r.Timeline[i].Calls
			good += l.r.Timeline[i].Succeeded - l.late[i]
		}
		if 100*good < 95*calls {
			after = at + time.Second - healed
		}
	}
	return after, healed < l.s.Duration && after <= (l.s.Duration-healed)*9/10
}
