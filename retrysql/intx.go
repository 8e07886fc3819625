package retrysql

import (
	"context"
	"database/sql"
	"errors"
	"reflect"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/sql/transaction"
)

// A Beginner starts transactions. [*sql.DB] and [*sql.Conn] are Beginners. A Conn
// cannot reconnect, so on one a lost connection or a timed-out attempt is
// permanent.
type Beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

// InTx calls fn in a transaction, which it commits if fn returns nil and rolls
// back if fn fails or panics. It does all that again for as long as p allows, in
// the cases that the package documentation lists. opts may be nil. A nil p means
// the defaults of [NewPolicy], with nothing shared between calls.
//
// fn may run many times, but not after an adapter has made a write in it that is
// unsafe to repeat, such as a POST. What else it does outside tx must be safe to
// repeat. It must return the error of any statement that fails, wrapped with %w if
// at all, and must leave Commit and Rollback to InTx.
//
// After an error, [retry.HadNoEffect] says that the transaction was not applied, and
// [retry.ErrOutcomeUnknown] that it, or such a write, may have been. A permanent error
// keeps its text, and gains a [retry.Permanent] marker unless it is known to be
// permanent anyway, as [sql.ErrNoRows] is. Other failures are a [*retry.Error].
func InTx(ctx context.Context, db Beginner, opts *sql.TxOptions, fn func(context.Context, *sql.Tx) error, p *retry.Policy) error {
	return inTx(ctx, db, stdSource(db, opts), fn, nil, p)
}

// InTxValue is [InTx] for a function that returns a value. The value is that of
// the attempt that was committed, or the zero value with an error. Under [Once] it
// is stored, as encoding/json has it, and a repeat gets it back.
func InTxValue[V any](ctx context.Context, db Beginner, opts *sql.TxOptions, fn func(context.Context, *sql.Tx) (V, error), p *retry.Policy) (V, error) {
	return inTxValue(ctx, db, stdSource(db, opts), fn, p)
}

var (
	errNilDB = retry.Permanent(errors.New("retrysql: db is nil"))
	errNilFn = retry.Permanent(errors.New("retrysql: fn is nil"))
)

// inTx checks the arguments that all forms have. db is what source draws on.
func inTx[T any](ctx context.Context, db any, source transaction.Source[T], fn func(context.Context, T) error, result transaction.Result, p *retry.Policy) error {
	switch {
	case isNil(db):
		return errNilDB
	case fn == nil:
		return errNilFn
	}
	source.Single = isSingle(db)
	return transaction.Run(ctx, source, fn, result, p)
}

func inTxValue[V, T any](ctx context.Context, db any, source transaction.Source[T], fn func(context.Context, T) (V, error), p *retry.Policy) (none V, _ error) {
	if fn == nil {
		return none, errNilFn
	}
	var r result[V]
	keep := func(ctx context.Context, tx T) (err error) {
		r.value, err = fn(ctx, tx)
		return err
	}
	if err := inTx(ctx, db, source, keep, &r, p); err != nil {
		return none, err
	}
	return r.value, nil
}

func isNil(x any) bool {
	v := reflect.ValueOf(x)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// isSingle reports whether db is one connection and not a pool. It goes by
// methods, so that it needs no import and sees through embedding.
func isSingle(db any) bool {
	switch db.(type) {
	case interface{ Raw(func(any) error) error }, // *sql.Conn
		interface{ IsClosed() bool }, // *pgx.Conn
		interface{ Release() }:       // *pgxpool.Conn
		return true
	}
	return false
}
