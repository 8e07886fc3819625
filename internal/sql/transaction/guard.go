package transaction

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

// rollbackGrace is how long a rollback has after the end of its context, before the
// driver is told of that end and may close the connection.
const rollbackGrace = 100 * time.Millisecond

// A Guard is the context for a transaction of database/sql, which rolls back by itself
// when its context ends. A later Rollback could then not tell that from a Commit by the
// user's function. So a Guard rolls back first, sees what that returns, and only then ends.
type Guard struct {
	context.Context
	ended context.Context
	end   context.CancelFunc
	stop  func() bool // nil if the context cannot end

	state      atomic.Int32
	rollback   func() error
	rolledBack chan error
}

const (
	beginning = iota
	held      // by the user's function
	ending
)

// NewGuard returns a Guard under ctx. Call Close once the transaction has ended.
func NewGuard(ctx context.Context) *Guard {
	g := &Guard{Context: ctx, ended: context.Background()}
	if ctx.Done() == nil {
		return g
	}
	g.rolledBack = make(chan error, 1)
	g.ended, g.end = context.WithCancel(g.ended)
	g.stop = context.AfterFunc(ctx, func() {
		defer g.end()
		if g.state.Swap(ending) == held {
			defer time.AfterFunc(rollbackGrace, g.end).Stop()
			g.rolledBack <- g.rollback()
		}
	})
	return g
}

// Done implements [context.Context].
func (g *Guard) Done() <-chan struct{} { return g.ended.Done() }

// Err implements [context.Context].
func (g *Guard) Err() error {
	if err := g.ended.Err(); err != nil {
		return cmp.Or(g.Context.Err(), err)
	}
	return nil
}

// AfterFunc spares the contexts that are made from g a goroutine.
func (g *Guard) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(g.ended, f) }

// Hold takes the transaction that was begun under g, unless the context has ended.
func (g *Guard) Hold(rollback func() error) error {
	if g.rollback = rollback; g.state.CompareAndSwap(beginning, held) {
		return nil
	}
	_ = rollback() // database/sql may have been first
	return g.Context.Err()
}

// Commit calls commit, unless the context has ended.
func (g *Guard) Commit(commit func() error) error {
	if g.state.CompareAndSwap(held, ending) {
		return commit()
	}
	return g.Context.Err()
}

// Rollback rolls back, or returns the result of having done so.
func (g *Guard) Rollback(context.Context) error {
	if g.state.CompareAndSwap(held, ending) {
		return g.rollback()
	}
	<-g.ended.Done()
	select {
	case err := <-g.rolledBack:
		return err
	default: // it is still under way, so there was a transaction to roll back
		return g.Context.Err()
	}
}

// Close lets go of the context.
func (g *Guard) Close() {
	if g.stop != nil {
		g.stop()
		g.end()
	}
}
