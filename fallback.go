package retry

import (
	"context"
	"errors"
)

var errNilFallback = Permanent(errors.New("retry: fallback is nil"))

// DoValueOr is [DoValue] with a recovery step. If the call fails, fallback gets
// the final error and its result is returned instead.
//
// fallback does not run if the caller cancelled ctx, since nobody wants the
// answer. It does run if the deadline of ctx has passed, which is when a cached
// value is most welcome; it gets ctx as it is.
func DoValueOr[T any](ctx context.Context, op func(context.Context) (T, error), fallback func(context.Context, error) (T, error), p *Policy) (T, error) {
	if fallback == nil {
		var zero T
		return zero, errNilFallback
	}
	v, err := DoValue(ctx, op, p)
	if err == nil || op == nil || ctx == nil || ctx.Err() == context.Canceled {
		return v, err
	}
	return fallback(ctx, err)
}
