// Package record keeps, in a context, what the calls under that context have
// done. It is how a layer hears from those below whatever became of their errors.
//
// Each run of an operation has a record of its own, and records nest as their
// contexts do. A count of attempts goes to the nearest record, whose own call
// passes it on. A write goes to all of them at once, and before it is sent, since
// the goroutine that makes it may outlive any call in between.
package record

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/retry/retry/internal/writes"
)

// A Kind says what runs under a record.
type Kind uint8

// The kinds.
const (
	Operation  Kind = iota // an operation that may be run again
	Idempotent             // one that is safe to run again, which makes its writes safe to the records above
	Hook                   // a function that prepares an attempt, whose writes no record above hears of
	Request                // a server's handler
	runner                 // one of several runs of an operation, side by side
)

// A Record is a context and its value in one allocation. It is safe for
// concurrent use, and a nil Record has heard nothing.
type Record struct {
	context.Context
	log    atomic.Pointer[log]    // made when there is something to hear, which most runs are spared
	first  *Record                // of the call's runs; nil if this is it
	again  atomic.Pointer[Record] // in the first, the run that has replaced the others, until the call returns
	number int32
	kind   Kind
}

// A log is what a record has heard.
type log struct {
	mu sync.Mutex
	Facts
	openSafe, openUnsafe int // writes that are under way

	unverified map[Database]int  // rollbacks, in this run
	inherited  map[Database]bool // those that the earlier runs left so
}

// Facts are what a record has heard.
type Facts struct {
	// Attempts is the most that any one call made before giving up. It is not
	// their sum, since a retry from above repeats each call once.
	Attempts int
	// Safe and Unsafe are the effects of the writes, by whether a new call could
	// repeat them. One that is under way may have been made.
	Safe, Unsafe writes.Effect
	// Halted says that a call has ended which must not be made again.
	Halted bool
	// Write names an unsafe write that was made or may have been, if there is one.
	Write string
}

type key struct{}

// New returns a record for the nth run of something under parent.
func New(parent context.Context, kind Kind, n int) *Record {
	return &Record{Context: parent, kind: kind, number: int32(min(n, math.MaxInt32))}
}

// Of returns the nearest record in ctx, or nil.
func Of(ctx context.Context) *Record {
	r, _ := ctx.Value(key{}).(*Record)
	return r
}

// Value implements [context.Context].
func (r *Record) Value(k any) any {
	if k == (key{}) {
		return r
	}
	return r.Context.Value(k)
}

// Number returns which run of its operation r is recording, or 0 if none.
func (r *Record) Number() int {
	if r == nil {
		return 0
	}
	return int(r.number)
}

// Next returns the record for the nth run, which replaces that of r. Until
// [Record.Release], writes under the earlier runs are refused.
func (r *Record) Next(n int) *Record {
	next := New(r.Context, r.kind, n)
	next.first = r.head()
	if left := r.unverified(); len(left) > 0 {
		next.note(func(l *log) { l.inherited = left })
	}
	next.first.again.Store(next)
	return next
}

// Release says that the call has returned. What its runs have left behind is
// then no business of it.
func (r *Record) Release() {
	if r != nil && r.first != nil {
		r.first.again.Store(nil)
	}
}

func (r *Record) head() *Record {
	if r.first == nil {
		return r
	}
	return r.first
}

func (r *Record) replaced() bool {
	again := r.head().again.Load()
	return again != nil && again != r
}

// note changes r's log.
func (r *Record) note(change func(*log)) {
	if r.log.Load() == nil {
		r.log.CompareAndSwap(nil, new(log))
	}
	l := r.log.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	change(l)
}

// Peek returns what r has heard since the last Take.
func (r *Record) Peek() Facts { return r.read(false) }

// Take is Peek, and forgets all but the writes that are still under way.
func (r *Record) Take() Facts { return r.read(true) }

func (r *Record) read(forget bool) (f Facts) {
	if r == nil || r.log.Load() == nil {
		return f
	}
	r.note(func(l *log) {
		if f = l.Facts; forget {
			l.Facts = Facts{Write: l.Write}
		}
		if l.openSafe > 0 {
			f.Safe = writes.Unknown
		}
		if l.openUnsafe > 0 {
			f.Unsafe = writes.Unknown
		}
	})
	if f.Unsafe < writes.Applied {
		f.Write = ""
	}
	return f
}

// Spent records that a call under r gave up after so many attempts.
func (r *Record) Spent(attempts int) {
	for r != nil && r.kind == runner {
		r = Of(r.Context)
	}
	if r != nil && attempts > 0 {
		r.note(func(l *log) { l.Attempts = max(l.Attempts, attempts) })
	}
}
