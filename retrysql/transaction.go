package retrysql

import (
	"context"
	"errors"
	"fmt"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
)

var errEndedByFn = errors.New("fn must not commit or roll back the transaction")

// A transaction is the one piece of logic behind every form of InTx.
type transaction[T NativeTx] struct {
	begin  func(context.Context) (T, error)
	fn     func(context.Context, T) error
	single bool // there is one connection, and no way to get another
}

func (t *transaction[T]) run(ctx context.Context, p *retry.Policy) error {
	if p == nil {
		p = defaults.Fork()
	}
	var last failure
	err := retry.Do(ctx, func(attemptCtx context.Context) error {
		last = t.attempt(attemptCtx)
		// A timeout costs a single connection too. The driver closes it, or
		// database/sql rolls back in the background, which on MySQL would let the
		// next BEGIN commit what this attempt left half done.
		if t.single && last.err != nil && ctx.Err() == nil && (last.lost || attemptCtx.Err() != nil) {
			last.verdict = final
		}
		return last.forLoop()
	}, p)
	if err == nil || last.err == nil {
		return err
	}
	return last.forCaller(err)
}

// attempt runs the transaction once. It returns the zero failure on success.
func (t *transaction[T]) attempt(ctx context.Context) failure {
	tx, err := t.begin(ctx)
	if err != nil {
		return beginFailed(err)
	}
	if err = t.call(ctx, tx); err == nil {
		err = ctx.Err() // Commit would fail, without saying whether it sent anything
	}
	if err != nil {
		rollbackErr := tx.Rollback(ctx)
		if endedByFn(ctx, rollbackErr) {
			return outcomeUnknown(fmt.Errorf("%w: %w", errEndedByFn, err))
		}
		return fnFailed(err, rollbackErr)
	}
	switch err = tx.Commit(ctx); {
	case err == nil:
		return failure{}
	case endedByFn(ctx, err):
		return outcomeUnknown(fmt.Errorf("%w: %w", errEndedByFn, err))
	}
	return commitFailed(err)
}

// call calls fn, and rolls back if it panics or ends its goroutine.
func (t *transaction[T]) call(ctx context.Context, tx T) error {
	returned := false
	defer func() {
		if !returned {
			_ = tx.Rollback(ctx) // the panic says more
		}
	}()
	err := t.fn(ctx, tx)
	returned = true
	return err
}

// endedByFn reports whether err, from Commit or Rollback, shows that fn has
// called one of them. database/sql does so itself only once ctx has ended.
func endedByFn(ctx context.Context, err error) bool {
	return known.Recognize(err).Sign == known.Ended && ctx.Err() == nil
}
