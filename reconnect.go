package retry

import (
	"context"
	"sync"
	"time"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/clock"
)

const briefConnection = time.Second

// Reconnect is [Do] for a long-lived connection. op connects, calls connected,
// and serves the connection until it breaks. Reconnect returns nil when op does.
//
// connected restarts the count of attempts and the elapsed cap, so the next failure
// is treated as the first of a new call. The schedule restarts too if the connection
// then lasts for a second: one that ends at once gets waits that grow. It counts as an
// answer, is observed as a success, and stops the attempt timeout. It may be
// called from any goroutine, and more than once. A connection that is lost after
// it is made again whatever was written meanwhile.
//
// Call it when the server has shown that it works, as by completing a
// handshake. To keep trying through any outage, give p [WithUnlimitedAttempts].
func Reconnect(ctx context.Context, op func(ctx context.Context, connected func()) error, p *Policy) error {
	if op == nil {
		return errNilOp
	}
	c := &call{ctx: ctx, p: p.orDefault(), plain: true, spec: adapter.Call{Outlives: true}}
	return c.run(func(ctx context.Context, a adapter.Attempt) (o adapter.Outcome) {
		ctx, timer := a.Start(ctx)
		defer timer.Cancel(nil)

		// The loop is inside op for as long as once is unused, so connected has c
		// to itself.
		var once sync.Once
		var connectedAt clock.Time
		defer func() {
			once.Do(func() {
				if err := timer.Stop(o.Err); o.Err != nil {
					o.Err = err
				}
			})
			if c.connected {
				schedule, brief := c.waiter.schedule, c.waiter.now().Sub(connectedAt) < briefConnection
				*c = call{ctx: c.ctx, p: c.p, plain: true, spec: c.spec, connected: true, outcome: o, runs: 1}
				if c.setUp(); brief {
					c.waiter.schedule = schedule
				}
			}
		}()
		o.Err = op(ctx, func() {
			once.Do(func() {
				if timer.Stop(nil) == nil {
					c.succeed()
					c.end()
					c.connected, connectedAt = true, c.waiter.now()
				}
			})
		})
		return o
	})
}
