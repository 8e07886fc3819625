package retrysql

import "context"

// A result holds the value of the latest attempt until its fate is known.
type result[V any] struct{ value V }

// keep returns fn with its value diverted to r, or nil if fn is nil.
func keep[V, T any](r *result[V], fn func(context.Context, T) (V, error)) func(context.Context, T) error {
	if fn == nil {
		return nil
	}
	return func(ctx context.Context, tx T) (err error) {
		r.value, err = fn(ctx, tx)
		return err
	}
}

func (r *result[V]) ifCommitted(err error) (V, error) {
	if err != nil {
		var zero V
		return zero, err
	}
	return r.value, nil
}
