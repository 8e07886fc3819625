package retry

import (
	"context"
	"errors"

	"github.com/retry/retry/internal/scope"
)

var (
	errNilOp      = Permanent(errors.New("retry: op is nil"))
	errNilContext = Permanent(errors.New("retry: ctx is nil"))
)

// Do calls op until it succeeds, fails in a way that cannot heal, or p allows
// no further attempt. A nil p means the defaults of [New], with nothing shared
// between calls.
//
// A permanent error comes back as op returned it. Any other failure is an
// [*Error], which holds the reason for giving up and the last error.
//
// op runs on the caller's goroutine, and never under a context that is already
// done. It should use the context that it is given, which carries the attempt
// timeout and tells Do about retries further down. A panic passes through.
//
// Do takes op to be safe to repeat. If it is not, use [WithAtMostOnce].
func Do(ctx context.Context, op func(context.Context) error, p *Policy) error {
	if op == nil {
		return errNilOp
	}
	p = p.orDefault()

	// Most calls succeed at once, so where nothing has to happen before the
	// first attempt, it runs before any state is set up.
	var err error
	if p.direct && scope.Open.Load() == 0 && ctx != nil && ctx.Err() == nil {
		if err = op(ctx); err == nil {
			p.budget.answered(0)
			return nil
		}
	}
	c := call{ctx: ctx, p: p}
	return c.run(op, err)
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

// run is the one retry loop. A non-nil err is the outcome of a first attempt
// that has been made already.
func (c *call) run(op func(context.Context) error, err error) error {
	if c.ctx == nil {
		return errNilContext
	}
	c.begin()
	defer c.end()

	for ; ; err = nil {
		if err == nil {
			if reason := c.admit(); reason != nil {
				return c.giveUp(reason)
			}
			if err = c.attempt(op); err == nil {
				c.succeed()
				return nil
			}
		}
		if c.classify(err) == ClassPermanent {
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
