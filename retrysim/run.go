// Package retrysim shows what a retry policy does in a failure, before the
// failure. It runs the real retrier, this library's or any other, against a
// simulated server in the virtual time of testing/synctest, so minutes of
// traffic take a fraction of a second.
//
//	result := retrysim.Run(t, retrysim.Named("overload"), retrysim.Policy(policy))
//	if !result.Recovered {
//		t.Error("this policy keeps an overloaded server down")
//	}
package retrysim

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// grace is how long calls may go on after the last has started. They are then
// cancelled, and count as failed.
const grace = 30 * time.Minute

// Run plays a scenario against a client and returns what happened. It fails t if
// the scenario is invalid, or if the run passes 50 million attempts or half a
// million calls at once. It must not be called inside a synctest bubble.
func Run(t *testing.T, s Scenario, client Client) Result {
	t.Helper()
	if err := s.Validate(); err != nil {
		t.Fatal(err)
	}
	if client == nil {
		t.Fatal("retrysim: client is nil")
	}
	var result Result
	var err error
	synctest.Test(t, func(t *testing.T) { result, err = play(t.Context(), &s, client) })
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// Main lets a command call [Run]: it calls f with a *testing.T and exits, with
// status 1 if f fails or returns an error. It leaves the command line alone.
func Main(f func(t *testing.T) error) {
	testing.Init()
	_ = flag.CommandLine.Parse(nil) // keeps package testing from reading the arguments
	testing.Main(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{{
		Name: "retrysim",
		F: func(t *testing.T) {
			if err := f(t); err != nil {
				fmt.Fprintln(os.Stderr, err)
				os.Exit(1)
			}
			if !t.Failed() {
				os.Exit(0) // before package testing prints its verdict
			}
		},
	}}, nil, nil)
}

// A run is one scenario being played.
type run struct {
	*Scenario
	server   *server
	log      *log
	clients  []Retrier
	abort    context.CancelCauseFunc
	attempts atomic.Int64
	atOnce   atomic.Int64
}

func play(ctx context.Context, s *Scenario, client Client) (Result, error) {
	ctx, abort := context.WithCancelCause(context.WithValue(ctx, maxElapsedKey{}, s.MaxElapsed))
	defer abort(nil)
	// A timer and not a deadline, which would change what a retrier does.
	defer time.AfterFunc(s.Duration+time.Duration(s.Stragglers)*time.Minute+grace, func() { abort(nil) }).Stop()

	r := &run{Scenario: s, server: newServer(s), log: newLog(s), abort: abort}
	for range max(s.Clients, 1) {
		r.clients = append(r.clients, stack(client, max(s.Layers, 1)))
	}
	var calls sync.WaitGroup
	if s.Rate > 0 {
		r.open(ctx, &calls)
	} else {
		r.closed(ctx, &calls)
	}
	for i := range s.Stragglers {
		time.Sleep(s.Duration + time.Duration(i+1)*time.Minute - r.now())
		calls.Go(func() { r.call(ctx, r.clients[i%len(r.clients)], true) })
	}
	calls.Wait()
	if err := context.Cause(ctx); err != nil && err != context.Canceled {
		return Result{}, err
	}
	abort(nil)
	synctest.Wait() // for attempts that their calls left behind
	return r.log.result(), nil
}

// stack nests so many retriers.
func stack(client Client, layers int) Retrier {
	outer := client()
	if layers == 1 {
		return outer
	}
	inner := stack(client, layers-1)
	return func(ctx context.Context, op func(context.Context) error) error {
		return outer(ctx, func(ctx context.Context) error { return inner(ctx, op) })
	}
}

func (r *run) now() time.Duration { return time.Since(r.server.start) }

func (r *run) open(ctx context.Context, calls *sync.WaitGroup) {
	rng := rand.New(rand.NewPCG(r.Seed, 2))
	// Calls are drawn at the higher of the two rates, and thinned to the one in force.
	most := max(r.Rate, r.FaultRate)
	for ctx.Err() == nil {
		gap := rng.ExpFloat64() / most
		if gap >= (r.Duration - r.now()).Seconds() {
			return
		}
		time.Sleep(seconds(gap))
		if rate := r.valueAt(r.now(), r.Rate, r.FaultRate); rate < most && rng.Float64() >= rate/most {
			continue
		}
		client := r.clients[rng.IntN(len(r.clients))]
		calls.Go(func() { r.call(ctx, client, false) })
	}
}

func (r *run) closed(ctx context.Context, calls *sync.WaitGroup) {
	for i := range r.Workers {
		calls.Go(func() {
			for n := 0; ctx.Err() == nil && (n < max(r.Items, 1) || r.now() < r.Duration); n++ {
				began := r.now()
				if r.call(ctx, r.clients[i%len(r.clients)], false); r.now() == began {
					time.Sleep(r.Latency) // or calls that are refused at once would stop the clock
				}
			}
		})
	}
}

func (r *run) call(ctx context.Context, retrier Retrier, straggler bool) {
	if r.atOnce.Add(1) > maxAtOnce {
		r.abort(fmt.Errorf("retrysim: more than %d calls at once; lower Rate or Duration", maxAtOnce))
	}
	defer r.atOnce.Add(-1)
	if r.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.Deadline)
		defer cancel()
	}

	c := &call{began: r.now(), doomed: r.server.dooms()}
	if r.Progress != nil && c.began < r.Duration {
		r.Progress(float64(c.began) / float64(r.Duration))
	}
	var tried atomic.Bool
	err := retrier(ctx, func(ctx context.Context) (err error) {
		if r.attempts.Add(1) > maxAttempts {
			r.abort(fmt.Errorf("retrysim: more than %d attempts; the policy retries too much for a run this size", maxAttempts))
		}
		at := r.now()
		if straggler && !tried.Swap(true) {
			time.Sleep(r.Latency)
			err = ErrUnavailable
		} else {
			err = r.server.serve(ctx, c.doomed)
		}
		r.log.attempt(c, at, r.now(), err)
		return err
	})
	r.log.call(c, r.now(), err == nil)
}
