//go:build unix

package tally

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/server"
)

var (
	seed   = flag.Uint64("seed", 1, "decides the calls and the faults")
	writes = flag.Int("writes", 30_000, "how many writes to make, over all routes")
)

const callers = 16

// A route is one way from the callers to a server that keeps its count in l.
type route struct {
	name string
	open func(t *testing.T, l *ledger) client
}

// A client makes the calls of one route. It is shared by all callers.
type client struct {
	write func(ctx context.Context, id int, r *rand.Rand) (unsafe bool, err error)
	read  func(ctx context.Context)
}

// A fault is what a server does with one request.
type fault int

const (
	none fault = iota
	refuse
	reject
	failAfter   // applies the write, and says that it failed
	resetBefore // ends the stream, or the connection of HTTP/1
	resetAfter
	dropAfter // ends the connection, with all that share it
	cutReply
	dawdle
	goAway
	faults
)

// A ledger is a server's count of each write.
type ledger struct {
	mu      sync.Mutex
	entries []entry
}

type entry struct {
	arrivals uint8
	keys     []string // one for each time that it was applied
}

// arrive returns what to do with a request for a write.
func (l *ledger) arrive(id int) fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[id].arrivals++
	if r := rand.New(rand.NewPCG(*seed, uint64(id)<<8|uint64(l.entries[id].arrivals))); r.IntN(5) == 0 {
		return fault(r.IntN(int(faults)))
	}
	return none
}

// apply applies a write, unless it has been under the same key.
func (l *ledger) apply(id int, key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := &l.entries[id]; key == "" || !slices.Contains(e.keys, key) {
		e.keys = append(e.keys, key)
	}
}

// A result is what a caller was told.
type result struct {
	unsafe bool
	err    error
}

// totals count the writes by what the caller was told.
type totals struct{ writes, succeeded, noEffect, unknown, unknownUnapplied, unknownUnseen int }

func TestTheCountAgreesWithWhatTheCallerWasTold(t *testing.T) {
	routes := append(httpRoutes(), grpcRoutes()...)
	var all totals
	for _, route := range routes {
		l := &ledger{entries: make([]entry, (*writes+len(routes)-1)/len(routes))}
		var results []result
		// The servers have stopped once the subtest has ended, so no write is still on its way.
		t.Run(route.name, func(t *testing.T) { results = drive(t, route.open(t, l), len(l.entries)) })
		if results == nil {
			continue
		}
		var one totals
		l.mu.Lock()
		for id, r := range results {
			check(t, fmt.Sprintf("%s, write %d", route.name, id), r, l.entries[id])
			one.add(r, l.entries[id])
			all.add(r, l.entries[id])
		}
		l.mu.Unlock()
		t.Logf("%-36s %+v", route.name, one)
		assert.Positive(t, min(one.succeeded, one.noEffect, one.unknown), "%s is too easy or too hard", route.name)
	}
	t.Logf("in all: %+v", all)
}

func check(t *testing.T, name string, r result, e entry) {
	applied := len(e.keys)
	switch {
	case r.unsafe && applied > 1:
		t.Errorf("%s was applied %d times, and ended in: %v", name, applied, r.err)
	case applied == 0 && (r.err == nil || errors.Is(r.err, retry.ErrPartlyDone)):
		t.Errorf("%s was not applied, and ended in: %v", name, r.err)
	case applied > 0 && r.err != nil && (retry.HadNoEffect(r.err) || !errors.Is(r.err, retry.ErrOutcomeUnknown)):
		t.Errorf("%s was applied, and is called a failure: %v", name, r.err)
	}
}

func (s *totals) add(r result, e entry) {
	switch s.writes++; {
	case r.err == nil:
		s.succeeded++
	case retry.HadNoEffect(r.err):
		s.noEffect++
	case errors.Is(r.err, retry.ErrOutcomeUnknown):
		if s.unknown++; len(e.keys) == 0 {
			s.unknownUnapplied++
		}
		if e.arrivals == 0 {
			s.unknownUnseen++
		}
	}
}

// newPolicy has no budget, which would only make the test slow.
func newPolicy(opts ...retry.Option) *retry.Policy {
	return retry.MustNew(append(opts, retry.WithoutBudget(), retry.WithBackoff(retry.Constant(time.Millisecond)))...)
}

// drive makes n writes from many callers, among reads that are cancelled.
func drive(t *testing.T, c client, n int) []result {
	results, outer := make([]result, n), newPolicy(retry.WithMaxAttempts(6))
	var next atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for id := int(next.Add(1) - 1); id < n; id = int(next.Add(1) - 1) {
				r, res := rand.New(rand.NewPCG(*seed, uint64(id)<<8)), &results[id]
				if r.IntN(4) == 0 {
					ctx, cancel := soon(t.Context(), r)
					c.read(ctx)
					cancel()
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				if r.IntN(10) == 0 {
					cancel()
					ctx, cancel = soon(t.Context(), r)
				}
				shape := r.Uint64() // the same in each run
				write := func(ctx context.Context) (err error) {
					res.unsafe, err = c.write(ctx, id, rand.New(rand.NewPCG(shape, 0)))
					return err
				}
				if r.IntN(3) == 0 {
					res.err = retry.Do(ctx, hidingErrors(write), outer)
				} else {
					res.err = write(ctx)
				}
				cancel()
			}
		})
	}
	wg.Wait()
	return results
}

func hidingErrors(op func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if op(ctx) != nil {
			return errors.New("the order failed")
		}
		return nil
	}
}

// soon returns a context that times out or is cancelled after 10 µs to 10 ms.
func soon(ctx context.Context, r *rand.Rand) (context.Context, func()) {
	d := time.Duration(1e4 * math.Pow(1e3, r.Float64()))
	if r.IntN(2) == 0 {
		return context.WithTimeout(ctx, d)
	}
	ctx, cancel := context.WithCancel(ctx)
	time.AfterFunc(d, cancel)
	return ctx, cancel
}

// nginx starts a proxy for the server at upstream, and returns its address. Its
// connections take few requests, so that there are many GOAWAYs.
func nginx(t *testing.T, listen, pass, upstream string, files map[string][]byte) string {
	s, err := server.Nginx(fmt.Sprintf(`upstream app { server %s max_fails=0; keepalive 8; }
		server { listen ADDR %s; keepalive_requests 100; keepalive_timeout 20ms; location / { %s; } }`, upstream, listen, pass), files)
	server.Require(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s.Addr
}
