package retry

import (
	"context"
	"sync/atomic"

	"github.com/retry/retry/internal/scope"
)

// A Tally records the calls that gave up under a context. Server middleware
// uses one to tell its client what has been spent further down, so that
// attempts add up across services. It is safe for concurrent use.
//
// A client passes such a report on to [Do] by returning it from the attempt as
// an [*Error] with Attempts set, and with [ErrOutcomeUnknown] as the Reason
// where that applies.
type Tally struct {
	attempts atomic.Int64
	unknown  atomic.Bool
}

// NewTally returns a Tally, and a context whose calls report to it.
func NewTally(parent context.Context) (context.Context, *Tally) {
	ctx := &tallyContext{Context: parent}
	return ctx, &ctx.tally
}

// Attempts returns the most attempts that any one call made before giving up.
// It is not their sum, since a retry from above repeats each call once.
func (t *Tally) Attempts() int { return int(t.attempts.Load()) }

// OutcomeUnknown reports whether any call ended in [ErrOutcomeUnknown].
func (t *Tally) OutcomeUnknown() bool { return t.unknown.Load() }

type tallyKey struct{}

// A tallyContext is a context and its value in one allocation.
type tallyContext struct {
	context.Context
	tally  Tally
	ofCall bool // made by the loop, not by middleware
}

func (c *tallyContext) Value(key any) any {
	if key == (tallyKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// nested reports whether ctx is that of another call's retry.
func nested(ctx context.Context) bool {
	above, ok := ctx.Value(tallyKey{}).(*tallyContext)
	return ok && above.ofCall
}

// Report tells the enclosing call or [Tally] about a failure that came to light
// after [Do] returned, as when a stream breaks. It passes on the attempts in err
// and whether err matches [ErrOutcomeUnknown]. Do reports its own failures.
func Report(ctx context.Context, err error) {
	m := readMarks(err)
	report(ctx, m.attempts, m.unknown)
}

// report tells the layer above that a call gave up.
func report(ctx context.Context, attempts int, unknown bool) {
	above, ok := ctx.Value(tallyKey{}).(*tallyContext)
	if !ok {
		return
	}
	t := &above.tally
	if unknown {
		t.unknown.Store(true)
	}
	for {
		old := t.attempts.Load()
		if old >= int64(attempts) || t.attempts.CompareAndSwap(old, int64(attempts)) {
			return
		}
	}
}

// A layer hears from the calls below one call, even through code that drops the
// error chain. That takes an allocation, which an outermost first attempt is
// spared: it learns about lower layers from their error alone.
type layer struct {
	ctx    *tallyContext
	nested bool
}

func (l *layer) open(parent context.Context) context.Context {
	if l.ctx == nil {
		l.ctx = &tallyContext{Context: parent, ofCall: true}
		scope.Open.Add(1)
	}
	return l.ctx
}

// drain returns what has been reported since it was last called.
func (l *layer) drain() (attempts int, unknown bool) {
	if l.ctx == nil {
		return 0, false
	}
	t := &l.ctx.tally
	if t.attempts.Load() != 0 {
		attempts = int(t.attempts.Swap(0))
	}
	return attempts, t.unknown.Load() && t.unknown.Swap(false)
}

func (l *layer) close() {
	if l.ctx != nil {
		scope.Open.Add(-1)
		l.ctx = nil
	}
}
