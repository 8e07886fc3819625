package retry

import (
	"context"
	"errors"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/record"
)

var (
	errNilOp      = Permanent(errors.New("retry: op is nil"))
	errNilContext = Permanent(errors.New("retry: ctx is nil"))
)

// Do calls op until it succeeds, fails in a way that cannot heal, or p allows
// no further attempt. A nil p means the defaults of [New], with nothing shared
// between calls.
//
// A permanent error comes back as op returned it, unless there is more to say of
// op's writes. Any other failure is an [*Error], which holds the reason for giving
// up and the last error.
//
// op runs on the caller's goroutine, and never under a context that is already
// done. It should use the context that it is given, which carries the attempt
// timeout and tells Do what the calls within op have done. A panic passes through.
//
// Once retryhttp, retrysql or retrygrpc has made, or may have made, a write in
// op, any failure matches [ErrOutcomeUnknown]. If that write is unsafe to repeat,
// op is not run again. To allow a repeat, declare the write idempotent, mark
// op's error (see [Transient]) or use [WithIdempotent]. Do cannot see writes
// that are made in other ways; for those, use [WithAtMostOnce].
func Do(ctx context.Context, op func(context.Context) error, p *Policy) error {
	if op == nil {
		return errNilOp
	}
	c := call{ctx: ctx, p: p.orDefault(), plain: true}
	return c.run(func(ctx context.Context, _ adapter.Attempt) adapter.Outcome {
		return adapter.Outcome{Err: op(ctx)}
	})
}

// DoValue is [Do] for an operation that returns a value. With an error, the
// value is the zero value.
func DoValue[T any](ctx context.Context, op func(context.Context) (T, error), p *Policy) (T, error) {
	var result T
	if op == nil {
		return result, errNilOp
	}
	err := Do(ctx, func(ctx context.Context) error {
		v, err := op(ctx)
		if err == nil {
			result = v
		}
		return err
	}, p)
	return result, err
}

// Attempt returns which run of its operation ctx was made for, from 1, or 0 if
// ctx is not that of an attempt. Of nested calls, the innermost counts.
func Attempt(ctx context.Context) int { return record.Of(ctx).Number() }

// Run is [Do] for those who write adapters: op returns what it knows about its
// attempt beside the error. See package [adapter].
func Run(ctx context.Context, spec adapter.Call, op func(context.Context, adapter.Attempt) adapter.Outcome, p *Policy) error {
	if op == nil {
		return errNilOp
	}
	c := call{ctx: ctx, p: p.orDefault(), spec: spec}
	return c.run(op)
}

// Conclude is for adapters too. It takes an outcome that came to light outside
// [Run], as the end of a stream does, tells the calls around ctx of it, and returns
// the error that Run would have returned for a last attempt. spec should have the
// safety that [Policy.Terms] gives it.
func Conclude(ctx context.Context, spec adapter.Call, o adapter.Outcome) error {
	if ctx == nil {
		return errNilContext
	}
	o.Final = true
	c := call{ctx: ctx, p: nilPolicy, spec: spec, outcome: o, runs: 1}
	c.setUp()
	c.account.write = record.Of(ctx).Sent(spec.Safety, spec.Verb, spec.Target)
	if o.Err == nil {
		c.succeed()
		return nil
	}
	if final := c.classify(); final {
		return c.reject()
	}
	return c.giveUp(c.decide())
}

// run is the one retry loop.
func (c *call) run(op operation) error {
	if c.ctx == nil {
		return errNilContext
	}
	defer c.end()
	if reason := c.begin(); reason != nil {
		return c.giveUp(reason)
	}
	for {
		if reason := c.admit(); reason != nil {
			return c.giveUp(reason)
		}
		if c.attempt(op); c.outcome.Err == nil {
			c.succeed()
			return nil
		}
		if final := c.classify(); final {
			return c.reject()
		}
		if reason := c.decide(); reason != nil {
			return c.giveUp(reason)
		}
		if reason := c.wait(); reason != nil {
			return c.giveUp(reason)
		}
	}
}
