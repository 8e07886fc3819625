package stacks

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/pipetest"
)

// An answer is how a server ends a request, in the words of no protocol.
type answer string

const (
	done     answer = "done"
	refused  answer = "refused"  // come back later
	rejected answer = "rejected" // for good
	failed   answer = "failed"
	dropped  answer = "dropped" // no answer
	cut      answer = "cut"     // it begins as a success, and breaks
)

// A fault is what a server does with one request.
type fault struct {
	answer answer
	works  bool // it does the work first
	late   bool // before that, it lets the attempt time out
}

var faults = []fault{
	{answer: refused}, {answer: refused}, {answer: refused}, {answer: rejected},
	{answer: failed}, {answer: failed, works: true},
	{answer: dropped}, {answer: dropped, works: true},
	{answer: cut, works: true}, {answer: done, works: true, late: true},
}

// A write counts how often it has been applied.
type write struct {
	name string
	mu   sync.Mutex
	keys []string
}

// apply applies w, unless it has been under the same key.
func (w *write) apply(key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if key == "" || !slices.Contains(w.keys, key) {
		w.keys = append(w.keys, key)
	}
}

func (w *write) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.keys)
}

// A site is one call in a stack, and the server that is there for it alone.
type site struct {
	b      *builder
	safety adapter.Safety
	write  write

	attempts int
	timeout  time.Duration
	timed    bool // the client applies the timeout

	latency     time.Duration
	unreachable int // so many dials fail
	faults      []fault
	dials, seen atomic.Int64

	child   *node  // what the handler does, or nil if it applies the write
	reports bool   // the handler has the library's middleware
	relays  answer // when child fails
}

var safetyNames = map[adapter.Safety]string{adapter.Unsafe: "unsafe", adapter.Keyed: "keyed", adapter.Idempotent: "idempotent", adapter.ReadOnly: "read"}

// newSite draws a site with one of the given declarations. It is honest: a call
// whose handler makes an unsafe write is not declared safe.
func (b *builder) newSite(in scope, child *node, safeties ...adapter.Safety) *site {
	b.sites++
	s := &site{
		b: b, safety: pick(b, safeties...), write: write{name: fmt.Sprint("#", b.sites)},
		attempts: pick(b, 1, 3, 3), timeout: in.timeout(), timed: b.oneIn(2),
		latency: time.Duration(b.IntN(12_000)) * time.Microsecond, unreachable: pick(b, 0, 0, 0, 0, 0, 0, 1, 4),
		child: child, reports: !b.oneIn(4), relays: failed,
	}
	for range pick(b, 0, 0, 1, 1, 1, 2, 3) {
		s.faults = append(s.faults, pick(b, faults...))
	}
	if child != nil && (child.writes || s.safety == adapter.Keyed) {
		s.safety = adapter.Unsafe
	}
	if s.reports { // without the middleware, these would be lies
		s.relays = pick(b, failed, failed, refused, rejected)
	}
	if s.unsafe() && !in.idempotent {
		b.writes = append(b.writes, &s.write)
	}
	return s
}

func (s *site) unsafe() bool { return s.safety == adapter.Unsafe || s.safety == adapter.Keyed }

func (s *site) policy(opts ...retry.Option) *retry.Policy {
	if s.timed {
		opts = append(opts, retry.WithAttemptTimeout(s.timeout))
	}
	return newPolicy(s.attempts, opts...)
}

// node returns the call as a part of a stack. retried says whether the client has
// a loop of its own.
func (s *site) node(protocol string, retried bool, run func(context.Context) error) *node {
	n := &node{run: run, writes: s.unsafe(), label: fmt.Sprintf("%s %s, %s, %d attempts, timed: %v, failed dials: %d, faults: %+v",
		s.write.name, protocol, safetyNames[s.safety], s.attempts, s.timed, s.unreachable, s.faults)}
	lost := retryable // an attempt that may have taken effect
	if s.unsafe() {
		lost = doubtful
	}
	for i, f := range s.faults {
		switch {
		case f.answer == rejected:
			n.worst = fatal
		case f.answer != refused && s.unsafe(), f.answer == cut:
			n.worst = max(n.worst, lost)
		case !retried, i+1 >= s.attempts, f.works && s.child != nil: // whose attempts count too
			n.worst = max(n.worst, retryable)
		}
	}
	if s.unreachable > 0 {
		n.worst = max(n.worst, retryable)
	}
	if s.child != nil {
		n.children = []*node{s.child}
		n.label += fmt.Sprintf(", middleware: %v, passes a failure on as: %s", s.reports, s.relays)
		if s.child.worst != harmless {
			n.worst = max(n.worst, lost, s.child.worst)
			if s.relays == rejected {
				n.worst = fatal
			}
		}
	}
	return n
}

// serve handles a request. key is its idempotency key, if it has one.
func (s *site) serve(ctx context.Context, key string) answer {
	f := fault{answer: done, works: true}
	if n := int(s.seen.Add(1)); n <= len(s.faults) {
		f = s.faults[n-1]
		s.b.met.Add(1)
	}
	if time.Sleep(s.latency); f.late {
		time.Sleep(2 * s.timeout)
	}
	switch {
	case !f.works:
	case s.child == nil:
		s.write.apply(key)
	case s.child.run(ctx) != nil && f.answer != dropped:
		return s.relays
	}
	return f.answer
}

// reach returns the error of a dial.
func (s *site) reach() error {
	if int(s.dials.Add(1)) > s.unreachable {
		return nil
	}
	s.b.met.Add(1)
	return &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
}

// listen returns a listener in memory, and the way to dial it.
func (s *site) listen() (net.Listener, func(context.Context) (net.Conn, error)) {
	listener := pipetest.Listen()
	return listener, func(ctx context.Context) (net.Conn, error) {
		if err := s.reach(); err != nil {
			return nil, err
		}
		return listener.Dial(ctx)
	}
}

// unseen is a write that goes through no adapter, under WithAtMostOnce.
func (b *builder) unseen(in scope, _ *node) *node {
	s := b.newSite(in, nil, adapter.Unsafe)
	p := s.policy(retry.WithAtMostOnce())
	return s.node("with no adapter, under WithAtMostOnce", true, func(ctx context.Context) error {
		return retry.Do(ctx, func(ctx context.Context) error {
			if err := s.reach(); err != nil {
				return retry.NoEffect(err)
			}
			switch s.serve(ctx, "") {
			case done:
				return nil
			case refused:
				return retry.NoEffect(errOther)
			case rejected:
				return retry.Permanent(retry.NoEffect(errOther))
			}
			return syscall.ECONNRESET
		}, p)
	})
}
