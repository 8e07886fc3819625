package retrysim

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"
)

// The errors that an attempt returns. They have the methods of the real thing,
// so a classifier treats them as it would in production.
var (
	ErrUnavailable error = statusError(http.StatusServiceUnavailable) // has HTTPStatusCode() 503
	ErrThrottled   error = statusError(http.StatusTooManyRequests)    // has HTTPStatusCode() 429
	ErrTimeout     error = timeoutError{}                             // has Timeout() true
	ErrConflict    error = conflictError{}                            // has SQLState() 40001
)

type (
	statusError   int
	timeoutError  struct{}
	conflictError struct{}
)

func (e statusError) Error() string       { return http.StatusText(int(e)) }
func (e statusError) HTTPStatusCode() int { return int(e) }
func (timeoutError) Error() string        { return "timeout" }
func (timeoutError) Timeout() bool        { return true }
func (conflictError) Error() string       { return "could not serialize access" }
func (conflictError) SQLState() string    { return "40001" }

// A server plays the dependency of a scenario.
type server struct {
	s     *Scenario
	start time.Time

	mu       sync.Mutex
	rng      *rand.Rand
	fate     *rand.Rand      // apart from rng, so that every retrier meets the same doomed calls
	free     time.Duration   // when the queue will be empty
	turns    []time.Duration // of the attempts in a queue that has a limit
	busy     int             // attempts that Concurrency has admitted, and that have not ended
	tokens   float64         // of the quota
	refilled time.Duration
	version  int // of the hot row
}

func newServer(s *Scenario) *server {
	return &server{
		s: s, start: time.Now(), tokens: s.burstAt(0),
		rng: rand.New(rand.NewPCG(s.Seed, 1)), fate: rand.New(rand.NewPCG(s.Seed, 4)),
	}
}

// dooms draws whether every attempt of a new call is to fail.
func (v *server) dooms() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.fate.Float64() < v.s.valueAt(time.Since(v.start), v.s.Doomed, v.s.FaultDoomed)
}

// serve makes one attempt.
func (v *server) serve(ctx context.Context, doomed bool) error {
	took, err := v.admit(time.Since(v.start), doomed)
	if err == nil {
		defer v.leave()
	}
	if err == nil && v.s.HotRow {
		return v.update(ctx)
	}
	if err := sleep(ctx, took); err != nil {
		return err
	}
	if err != nil && v.s.As503 {
		return ErrUnavailable
	}
	return err
}

// admit decides how an attempt that arrives now will end, and when.
func (v *server) admit(now time.Duration, doomed bool) (time.Duration, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.s
	took := v.around(s.Latency)
	if s.MaxLatency > 0 {
		took = s.Latency + time.Duration(v.rng.Int64N(int64(s.MaxLatency-s.Latency)+1))
	}
	if v.rng.Float64() < s.Slow {
		took = v.around(s.SlowLatency)
	}
	switch {
	case v.rng.Float64() < s.Flaky, doomed, v.rng.Float64() < s.failingAt(now), v.sheds(now):
		return cmp.Or(s.FailLatency, took), ErrUnavailable
	case s.Concurrency > 0 && v.busy >= s.Concurrency, s.Quota > 0 && !v.takeQuota(now):
		return cmp.Or(s.FailLatency, took), ErrThrottled
	case s.Capacity > 0:
		if took += v.enqueue(now); took > s.Timeout {
			return s.Timeout, ErrTimeout
		}
	}
	v.busy++
	return took, nil
}

func (v *server) leave() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.busy--
}

// around draws a time near d. With a fixed time, workers would fall into step
// with a quota in a way that no real ones do.
func (v *server) around(d time.Duration) time.Duration {
	return seconds(d.Seconds() * math.Abs(1+v.rng.NormFloat64()/5))
}

func (v *server) takeQuota(now time.Duration) bool {
	upTo := now.Truncate(v.s.QuotaWindow)
	v.tokens = min(v.s.burstAt(now), v.tokens+v.s.quotaAt(now)*(upTo-v.refilled).Seconds())
	v.refilled = upTo
	if v.tokens < 1 {
		return false
	}
	v.tokens--
	return true
}

// sheds reports whether the queue is full.
func (v *server) sheds(now time.Duration) bool {
	if v.s.Queue == 0 {
		return false
	}
	served, _ := slices.BinarySearch(v.turns, now+1)
	v.turns = v.turns[served:]
	return len(v.turns) >= v.s.Queue
}

// enqueue returns how long an attempt that arrives now stands in the queue.
func (v *server) enqueue(now time.Duration) time.Duration {
	turn := max(now, v.free)
	for _, w := range v.s.Faults {
		if v.s.stalls() && w.From <= turn && turn < w.end() {
			turn = w.end()
		}
	}
	if v.s.Queue > 0 {
		v.turns = append(v.turns, turn)
	}
	// A queue a year long times out as surely as a longer one, which would overflow.
	const year = 365 * 24 * time.Hour
	v.free = min(year, turn+seconds(min(1/v.s.valueAt(turn, v.s.Capacity, v.s.FaultCapacity), year.Seconds())))
	return turn - now
}

// update reads the hot row and writes it back.
func (v *server) update(ctx context.Context) error {
	var read int
	var outcome error
	for _, onArrival := range []func(){
		func() { read = v.version },
		func() {},
		func() {
			if v.version != read {
				outcome = ErrConflict
			} else {
				v.version++
			}
		},
		func() {},
	} {
		v.mu.Lock()
		crossing := v.around(v.s.Latency)
		v.mu.Unlock()
		if err := sleep(ctx, crossing); err != nil {
			return err
		}
		v.mu.Lock()
		onArrival()
		v.mu.Unlock()
	}
	return outcome
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
