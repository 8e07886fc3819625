package retry

import (
	"cmp"
	"context"
	"time"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/hedge"
	"github.com/retry/retry/internal/record"
	"github.com/retry/retry/internal/writes"
)

// DoHedged is [DoValue] for reads whose slowest calls matter. If an attempt is
// slow it starts a second beside it, and the first success wins.
//
// A hedge counts as an attempt and is paid from the budget, so hedging dies down
// when everything is slow. There is none under [WithAtMostOnce], or while
// [WithAdaptiveRate] is holding calls back. If one of the two attempts begins a
// write that is unsafe to repeat, the other is refused its writes and cannot win.
//
// op runs on other goroutines and must be safe for concurrent use. Its context
// is cancelled when DoHedged returns, the winner's too, and DoHedged does not
// wait for the loser. A panic in op is raised again in the caller; one that
// comes after the call has returned is logged to [log/slog.Default].
func DoHedged[T any](ctx context.Context, op func(context.Context) (T, error), p *Policy) (T, error) {
	return DoHedgedRelease(ctx, op, nil, p)
}

// DoHedgedRelease is [DoHedged] for values that hold a resource. If a loser
// succeeds too, release gets its value, perhaps after the call has returned.
func DoHedgedRelease[T any](ctx context.Context, op func(context.Context) (T, error), release func(T), p *Policy) (T, error) {
	var zero T
	if op == nil {
		return zero, errNilOp
	}
	h := hedged[T]{
		op: func(ctx context.Context, _ adapter.Attempt) (v T, o adapter.Outcome) {
			v, o.Err = op(ctx)
			return v, o
		},
		release: func(r *run[T]) {
			if r.outcome.Err == nil && release != nil {
				release(r.value)
			}
		},
	}
	v, err := h.do(&call{ctx: ctx, p: p.orDefault(), plain: true})
	if err != nil {
		return zero, err
	}
	return v, nil
}

// RunHedged is [Run] with the hedging of [DoHedged], which it applies only to a
// call that is safe to repeat. It returns the value of the attempt that decided
// the call, even with an error. release gets that of every other attempt.
func RunHedged[T any](ctx context.Context, spec adapter.Call, op func(context.Context, adapter.Attempt) (T, adapter.Outcome), release func(T), p *Policy) (T, error) {
	if op == nil || release == nil {
		var zero T
		return zero, errNilOp
	}
	h := hedged[T]{op, func(r *run[T]) { release(r.value) }}
	return h.do(&call{ctx: ctx, p: p.orDefault(), spec: spec})
}

// A run is one run of a hedged operation.
type run[T any] struct {
	value   T
	outcome adapter.Outcome
	record  *record.Record // nil if it never began
	hedge   bool
}

// A hedged is a call whose attempts are races. To the loop, each is one attempt.
type hedged[T any] struct {
	op      func(context.Context, adapter.Attempt) (T, adapter.Outcome)
	release func(*run[T])
}

// discard releases a run that is not the call's result. r may be nil.
func (h *hedged[T]) discard(r *run[T]) {
	if r != nil && r.record != nil {
		h.release(r)
	}
}

func (h *hedged[T]) do(c *call) (value T, err error) {
	var kept *run[T]
	err = c.run(func(ctx context.Context, a adapter.Attempt) adapter.Outcome {
		h.discard(kept) // only now is it certain not to be the last
		kept = h.race(ctx, c, a)
		return kept.outcome
	})
	if kept != nil {
		value = kept.value
	}
	return value, err
}

// race runs an attempt and its hedge. It returns the first success, or the
// failure that the loop should judge.
func (h *hedged[T]) race(ctx context.Context, c *call, a adapter.Attempt) (failure *run[T]) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	runs, records, limiter := hedge.NewRace(h.discard), record.NewRace(ctx, c.p.override == writes.AllIdempotent), c.p.limiter
	defer runs.Close()
	start := func(a adapter.Attempt, r *run[T]) {
		runs.Go(func() *run[T] {
			if r.hedge && limiter != nil {
				r.outcome.Err = limiter.Wait(ctx)
			}
			if r.outcome.Err = cmp.Or(r.outcome.Err, ctx.Err()); r.outcome.Err == nil {
				r.record = records.Enter(a.Number)
				r.value, r.outcome = h.op(r.record, a)
			}
			return r
		})
	}

	began, delay := c.waiter.now(), c.hedgeDelay()
	start(a, new(run[T]))
	var due <-chan time.Time
	if delay > 0 {
		due = time.After(delay)
	}
	var hedgedAt clock.Time
	var longestWait time.Duration
	for running := 1; running > 0; {
		r, finished := runs.Next(due)
		if !finished {
			if ctx.Err() == nil && records.Writer() == nil && c.payForHedge() {
				running, hedgedAt, a.Number = running+1, c.waiter.now(), c.runs
				start(a, &run[T]{hedge: true})
			}
			continue
		}
		running--
		switch writer := records.Writer(); {
		case r.hedge && r.record == nil:
			c.attempts--
			continue
		case writer != nil && writer != r.record:
			h.discard(r)
			continue
		case r.outcome.Err == nil:
			if c.p.hedgeAfter == 0 {
				c.p.latency.Add(c.waiter.now().Sub(began)) // if the hedge won, the first attempt took at least this long
			}
			if r.hedge && c.waiter.now().Sub(hedgedAt) <= delay {
				c.gate.hedgeHelped() // a quick answer, so not everything is slow
			}
		case hedgedAt != 0 && writer == nil:
			var v verdict
			if c.p.judge(&v, &r.outcome, ctx.Err() != nil); v.class != ClassPermanent && !v.Halted {
				if v.wait >= longestWait {
					failure, r, longestWait = r, failure, v.wait
				}
				h.discard(r)
				continue
			}
		}
		h.discard(failure)
		return r
	}
	return failure
}

// hedgeDelay returns how long an attempt runs alone, or 0 for no hedge.
func (c *call) hedgeDelay() time.Duration {
	if c.p.override == writes.AtMostOnce || c.spec.Safety < adapter.Idempotent || c.attemptsLeft() < 2 {
		return 0
	}
	return cmp.Or(c.p.hedgeAfter, c.p.latency.Slow())
}

func (c *call) payForHedge() bool {
	if left, _ := c.waiter.timeLeft(); left <= 0 || drainOf(c.ctx).begun() || !c.gate.hedge(&c.waiter) {
		return false
	}
	c.runs++
	c.attempts++
	if !c.plain {
		c.account.overlap()
	}
	return true
}
