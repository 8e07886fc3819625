package retry

import (
	"context"
	"time"
)

// Drainable returns a context, and a function that ends retrying under it. Calls
// that are waiting then end at once in [ErrDraining], and so does any that fails
// afterwards. Attempts in flight finish, and new calls still make their first.
//
// It is for a server's shutdown, where cancelling would leave healthy writes with an
// unknown outcome. With an http.Server, return the context from BaseContext and give
// the function to RegisterOnShutdown. The function may be called more than once.
func Drainable(ctx context.Context) (context.Context, func()) {
	d := &drain{outer: drainOf(ctx)}
	var cancel context.CancelFunc
	d.signal, cancel = context.WithCancel(context.Background())
	return context.WithValue(ctx, drainKey{}, d), cancel
}

// Spacing calls that are healthy takes no longer than this, so the request that
// makes them is not lost to a drain.
const drainGrace = 100 * time.Millisecond

// A drain is one call of Drainable. A nil drain never begins.
type drain struct {
	signal context.Context
	outer  *drain
}

type drainKey struct{}

func drainOf(ctx context.Context) *drain {
	d, _ := ctx.Value(drainKey{}).(*drain)
	return d
}

func (d *drain) begun() bool { return d != nil && (d.signal.Err() != nil || d.outer.begun()) }

// bound returns the context for a wait under ctx, and a function to call when that is
// over. A drain ends it with the cause ErrDraining.
func (d *drain) bound(ctx context.Context, by Hold) (context.Context, func()) {
	switch {
	case d == nil:
		return ctx, func() {}
	case by == HeldByPacer && d.begun():
		return context.WithTimeoutCause(ctx, drainGrace, ErrDraining)
	}
	ctx, release := d.outer.bound(ctx, by)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(d.signal, func() { cancel(ErrDraining) })
	return ctx, func() {
		stop()
		cancel(nil)
		release()
	}
}
