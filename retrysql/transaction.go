package retrysql

import (
	"context"
	"database/sql"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

// A transaction is the one piece of logic behind every form of InTx.
type transaction[T any] struct {
	source   source[T]
	fn       func(context.Context, T) error
	readOnly bool
	single   bool // there is one connection, and no way to get another
}

// A source is where transactions of type T come from.
type source[T any] interface {
	begin(context.Context) (T, error)
	commit(context.Context, T) error
	rollback(context.Context, T) error
	// left reports whether the driver knows that the session of an open T is in no
	// transaction.
	left(T) bool
	// release ends an attempt. It drops what it can of the attempt's connection if
	// the sign is Stale, and of the whole pool if it is ReadOnly.
	release(context.Context, known.Sign)
}

func (t *transaction[T]) run(ctx context.Context, p *retry.Policy) error {
	p = orDefault(p)
	var demotion demotion
	call := adapter.Call{Verb: "COMMIT", Safety: safety(ctx, t.readOnly)}
	return retry.Run(ctx, call, func(attemptCtx context.Context, _ adapter.Attempt) adapter.Outcome {
		drop := known.NoSign
		defer func() { t.source.release(attemptCtx, drop) }()
		w := &witness{Context: attemptCtx}
		f := t.attempt(attemptCtx, w)
		wrote, witnessed := w.sawWrite()
		switch {
		case f.Err == nil:
			// Unwitnessed, any commit passes for proof that the database takes writes.
			// Waiting on a replica does less harm than giving up in a failover.
			if !t.readOnly && (wrote || !witnessed) {
				f.Effect = adapter.Applied
			}
		case t.single:
			// A timeout costs a single connection too. The driver closes it, or
			// database/sql rolls back in the background, which on MySQL would let the
			// next BEGIN commit what this attempt left half done.
			if ctx.Err() == nil && (f.lost() || attemptCtx.Err() != nil) {
				f.Class = retry.ClassPermanent
			}
		case f.sign == known.ReadOnly && !t.readOnly:
			drop = f.sign
			demotion.judge(&f.Outcome, wrote || hasWritten(p))
		case f.sign == known.Stale, f.sign == known.Rejected && spoilsSession(known.RecognizeSQL(f.Err)):
			drop = known.Stale
		}
		return f.Outcome
	}, p)
}

// attempt runs the transaction once. It returns the zero failure on success.
func (t *transaction[T]) attempt(ctx context.Context, w *witness) failure {
	tx, err := t.source.begin(w)
	if err != nil {
		return beginFailed(err)
	}
	if err = t.call(ctx, tx); err == nil {
		err = ctx.Err() // Commit would fail, without saying whether it sent anything
	}
	if err != nil {
		left := t.source.left(tx)
		rollbackErr := t.source.rollback(ctx, tx)
		// Once ctx has ended, database/sql may have been first to roll back.
		overtaken := ctx.Err() != nil && known.Is(rollbackErr, sql.ErrTxDone)
		if left && !overtaken || wasEnded(ctx, rollbackErr) {
			return endedByFn(err)
		}
		return fnFailed(err, rollbackErr)
	}
	switch err = t.source.commit(ctx, tx); {
	case err == nil:
		return failure{}
	case wasEnded(ctx, err):
		return endedByFn(err)
	}
	return commitFailed(err)
}

// call calls fn, and rolls back if it panics or ends its goroutine.
func (t *transaction[T]) call(ctx context.Context, tx T) error {
	returned := false
	defer func() {
		if !returned {
			_ = t.source.rollback(ctx, tx) // the panic says more
		}
	}()
	err := t.fn(ctx, tx)
	returned = true
	return err
}

// wasEnded reports whether err, from Commit or Rollback, shows that fn has ended
// the transaction: through its methods, or, as lib/pq and SQLite notice, with a
// statement. database/sql and SQLite do so themselves once ctx has ended.
func wasEnded(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil {
		return false
	}
	text := known.Text(err)
	return known.RecognizeSQL(err).Sign == known.Ended ||
		strings.HasSuffix(text, "unexpected transaction status idle") || strings.Contains(text, "no transaction is active")
}
