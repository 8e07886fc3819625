package retry

import (
	"context"
	"log/slog"
	"runtime"
	"runtime/debug"
	"time"
)

// hedgeCost keeps hedges that do not help to 8% of calls at the default ratio.
const hedgeCost = 2.5

// WithHedgeAfter makes [DoHedged] start its second attempt after d, which must
// be positive. By default it waits a little longer than 96% of the policy's
// recent hedged calls took, and does not hedge until it has seen 25.
func WithHedgeAfter(d time.Duration) Option {
	return option("WithHedgeAfter", d, d > 0, mustBePositive, func(p *Policy) { p.hedgeAfter = d })
}

// DoHedged is [DoValue] for reads whose slowest calls matter. If an attempt is
// slow it starts a second beside it, and the first success wins.
//
// A hedge counts as an attempt and is paid from the budget, so hedging dies down
// when everything is slow. There is none under [WithAtMostOnce], or while
// [WithAdaptiveRate] is holding calls back.
//
// op runs on other goroutines and must be safe for concurrent use. Its context
// is cancelled when DoHedged returns, the winner's too, and DoHedged does not
// wait for the loser. A panic in op is raised again in the caller; one that
// comes after the call has returned is logged to [slog.Default].
func DoHedged[T any](ctx context.Context, op func(context.Context) (T, error), p *Policy) (T, error) {
	return DoHedgedRelease(ctx, op, nil, p)
}

// DoHedgedRelease is [DoHedged] for values that hold a resource. If a loser
// succeeds too, release gets its value, perhaps after the call has returned.
func DoHedgedRelease[T any](ctx context.Context, op func(context.Context) (T, error), release func(T), p *Policy) (T, error) {
	var result T
	if op == nil {
		return result, errNilOp
	}
	c := call{ctx: ctx, p: p.orDefault()}
	err := c.run(func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		r := &race[T]{op: op, release: release, finished: make(chan runner[T]), over: make(chan struct{})}
		defer close(r.over)

		winner := r.run(ctx, &c)
		if winner.err == nil {
			result = winner.value
		}
		return winner.err
	}, nil)
	return result, err
}

// A race is one attempt and its hedge. To the loop it is a single operation.
type race[T any] struct {
	op       func(context.Context) (T, error)
	release  func(T)
	finished chan runner[T]
	over     chan struct{}
}

// A runner is how one run of op ended.
type runner[T any] struct {
	value    T
	err      error
	hedge    bool
	returned bool // false after a panic or runtime.Goexit
	panicked any
}

// run returns the first success, or the failure that the loop should judge.
func (r *race[T]) run(ctx context.Context, c *call) runner[T] {
	began := time.Now()
	go r.start(ctx, nil, false)

	var due <-chan time.Time
	delay := c.hedgeDelay()
	if delay > 0 {
		due = time.After(delay)
	}
	var hedged time.Time
	var failure runner[T]
	var longestWait time.Duration
	for running := 1; running > 0; {
		select {
		case <-due:
			if ctx.Err() == nil && c.payForHedge() {
				hedged = time.Now()
				running++
				go r.start(ctx, c.p.limiter, true)
			}
		case end := <-r.finished:
			running--
			end.raise()
			if end.err == nil {
				// If the hedge won, the first attempt took at least this long.
				c.p.latency.add(time.Since(began))
				if end.hedge && time.Since(hedged) <= delay {
					c.account.paid += hedgeCost // a quick answer, so not everything is slow
				}
				return end
			}
			if end.err == errNotHedged {
				c.attempts--
				continue
			}
			if hedged.IsZero() {
				return end
			}
			switch v := c.p.judge(end.err, ctx.Err() != nil); {
			case v.class == ClassPermanent, v.unknown:
				return end
			case v.wait >= longestWait:
				failure, longestWait = end, v.wait
			}
		}
	}
	return failure
}

// start runs op and hands in the outcome, or disposes of it if the race is over.
func (r *race[T]) start(ctx context.Context, limiter Limiter, hedge bool) {
	end := runner[T]{hedge: hedge}
	defer func() {
		end.panicked = recover()
		select {
		case r.finished <- end:
		case <-r.over:
			if end.panicked != nil {
				slog.Error("retry: a hedged attempt panicked after its call returned", "panic", end.panicked, "stack", string(debug.Stack()))
			} else if end.returned && end.err == nil && r.release != nil {
				r.release(end.value)
			}
		}
	}()
	if hedge && (limiter != nil && limiter.Wait(ctx) != nil || ctx.Err() != nil) {
		end.err = errNotHedged
	} else if end.err = ctx.Err(); end.err == nil {
		end.value, end.err = r.op(ctx)
	}
	end.returned = true
}

// errNotHedged stands for a hedge that never ran. It does not leave the race.
var errNotHedged = Permanent(ErrShed)

// raise ends this goroutine in the way that op ended its own.
func (e runner[T]) raise() {
	if e.panicked != nil {
		panic(e.panicked)
	}
	if !e.returned {
		runtime.Goexit()
	}
}

// hedgeDelay returns how long an attempt runs alone, or 0 for no hedge.
func (c *call) hedgeDelay() time.Duration {
	switch {
	case c.p.atMostOnce, c.attemptsLeft() < 2:
		return 0
	case c.p.hedgeAfter > 0:
		return c.p.hedgeAfter
	}
	return c.p.latency.slow()
}

func (c *call) payForHedge() bool {
	if left, _ := c.timeLeft(); left <= 0 || c.p.pacer.busy() || !c.account.budget.spare(hedgeCost) {
		return false
	}
	c.attempts++
	return true
}
