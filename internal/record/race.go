package record

import (
	"context"
	"sync/atomic"
)

// A Race lets only one of several concurrent runs of an operation make unsafe
// writes: the first to try.
type Race struct {
	context.Context
	idempotent bool // they may all write
	writer     atomic.Pointer[Record]
}

// NewRace returns a race under parent.
func NewRace(parent context.Context, idempotent bool) *Race {
	return &Race{Context: parent, idempotent: idempotent}
}

// Enter returns the record for the nth run of the operation.
func (r *Race) Enter(n int) *Record { return New(r, runner, n) }

// Writer returns the run that has begun a write, or nil.
func (r *Race) Writer() *Record { return r.writer.Load() }

func (r *Race) claim(run *Record) bool {
	return r.idempotent || r.writer.CompareAndSwap(nil, run) || r.Writer() == run
}
