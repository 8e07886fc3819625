// Package scope holds what package retry looks for in a context before a
// first attempt.
package scope

import (
	"context"
	"sync"
	"sync/atomic"
)

// Open counts the contexts in this process that change how a first attempt
// runs: those of calls that are retrying, and those of tests. Searching a
// context costs more than the rest of a successful call and grows with the
// context's depth, so nobody searches while Open is zero.
var Open atomic.Int64

// A Sandbox keeps the calls of one test apart from all others.
type Sandbox struct{ twins sync.Map }

type sandboxKey struct{}

// WithSandbox returns a context that carries a new Sandbox until end is called.
func WithSandbox(parent context.Context) (ctx context.Context, end func()) {
	Open.Add(1)
	return context.WithValue(parent, sandboxKey{}, new(Sandbox)), func() { Open.Add(-1) }
}

// SandboxOf returns the Sandbox of ctx, or nil.
func SandboxOf(ctx context.Context) *Sandbox {
	s, _ := ctx.Value(sandboxKey{}).(*Sandbox)
	return s
}

// Twin returns what stands in for original within s. The first call makes it.
func Twin[T any](s *Sandbox, original *T, fresh func(*T) *T) *T {
	twin, ok := s.twins.Load(original)
	if !ok {
		twin, _ = s.twins.LoadOrStore(original, fresh(original))
	}
	return twin.(*T)
}
