package transaction

import (
	"cmp"
	"context"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/record"
	"github.com/retry/retry/internal/sql/receipt"
	"github.com/retry/retry/internal/sql/statement"
)

// An attempt is one transaction of a run.
type attempt[T any] struct {
	*run[T]
	link   *link
	handle Handle[T]

	// These are for a transaction with no Tx beneath it.
	unseen  bool
	dialect dialect.Dialect
	mark    dialect.Mark
	undo    record.Rollback
	demoted bool
}

// transact returns the zero failure after a commit.
func (a *attempt[T]) transact(ctx context.Context) failure {
	if err := a.begin(ctx); err != nil {
		f := beginFailed(err)
		a.demoted = a.link.read().sender == nil && a.isPoolsRefusal(f)
		return f
	}
	err := a.call(ctx)
	if err == nil && a.keyed && a.result != nil {
		var stored []byte
		stored, err = a.result.Encode()
		a.link.store(stored)
	}
	if err == nil {
		err = ctx.Err() // Commit would fail, without saying whether it sent anything
	}
	if err != nil {
		return a.rollback(ctx, err)
	}
	switch err = a.handle.Commit(ctx); {
	case err == nil:
		a.undo.Verified()
		return failure{}
	case wasEnded(err):
		return notUndone(err)
	}
	f := notApplied(err)
	if a.unseen && !isRefusal(err) { // otherwise the Tx has told this call
		f.Effect = adapter.Perhaps
	}
	if a.unseen && a.isPoolsRefusal(f) {
		a.spoil(ctx, true)
	}
	return f
}

// isPoolsRefusal reports whether BEGIN or COMMIT has met a demoted primary. A session
// that is read-only by its own choice fails neither.
func (a *attempt[T]) isPoolsRefusal(f failure) bool {
	return f.sign == known.ReadOnly && !a.ReadOnly && !a.Single
}

func (a *attempt[T]) spoil(ctx context.Context, demoted bool) {
	if a.demoted = demoted; a.handle.Spoil != nil {
		a.handle.Spoil(ctx, demoted)
	}
}

// begin begins the transaction. If no Tx is there to see its statements, it is marked,
// for nothing else could show afterwards that one of them had committed it.
func (a *attempt[T]) begin(ctx context.Context) (err error) {
	for {
		if a.handle, err = a.Begin(context.WithValue(ctx, linkKey{}, a.link)); err != nil {
			return err
		}
		if a.unseen = a.link.read().sender == nil; !a.unseen {
			return nil
		}
		var ready bool
		if ready, err = a.setMark(ctx); ready {
			return nil
		}
		_ = a.handle.Rollback(ctx) // there is nothing in it
		a.undo.Verified()
		if err != nil {
			return err
		}
		if a.handle.Release != nil {
			a.handle.Release(ctx)
		}
	}
}

// setMark reports whether the transaction is fit to use. If it is not and there is no
// error, the next will be: each question that can fail it is asked of a Server once.
func (a *attempt[T]) setMark(ctx context.Context) (ready bool, err error) {
	if a.keyed {
		return false, errNoReceipts
	}
	ask, ok := a.handle.Ask()
	if !ok {
		return true, nil
	}
	server := a.Server()
	before := server.Dialect()
	if a.dialect, err = server.Identify(ctx, ask); err != nil || a.dialect == dialect.PostgreSQL && before != a.dialect {
		return false, err
	}
	if a.ReadOnly {
		return true, nil
	}
	if a.unsafe && record.Of(ctx).RepeatsUnverified(&server.Identity) {
		if refusal, err := afterLoss(ctx, &server.Identity, ask); refusal != nil || err != nil {
			return false, cmp.Or(refusal, err)
		}
	}
	if server.MayKeepWrites() {
		a.undo = record.Of(ctx).Unverified(&server.Identity)
	}
	if server.unmarked.Load() {
		return true, nil
	}
	a.mark, err = a.dialect.Mark(ctx, ask)
	if fact := known.RecognizeSQL(err); fact.Sign == known.Rejected && fact.Class == known.Permanent {
		a.mark = ""
		server.unmarked.Store(true)
		return false, nil
	}
	return err == nil, err
}

// call calls fn, and rolls back if it panics or ends its goroutine.
func (a *attempt[T]) call(ctx context.Context) error {
	returned := false
	defer func() {
		if !returned {
			_ = a.handle.Rollback(ctx) // the panic says more
		}
	}()
	err := a.fn(receipt.WithoutKey(ctx), a.handle.Tx)
	returned = true
	return err
}

// rollback ends a transaction that failed with cause before COMMIT.
func (a *attempt[T]) rollback(ctx context.Context, cause error) failure {
	undone := dialect.Unanswered
	if ask, ok := a.handle.Ask(); ok && a.unseen && !a.ReadOnly {
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), statement.AskTimeout)
		defer cancel()
		if undone = a.dialect.Undo(asking, ask, a.mark, cause); undone != dialect.Unanswered {
			a.undo.Verified()
		}
		if a.isPoolsRefusal(notApplied(cause)) && a.dialect.Demoted(asking, ask, cause) == dialect.Yes {
			a.spoil(asking, true)
		}
	}
	err := a.handle.Rollback(ctx)
	if undone == dialect.No || wasEnded(err) {
		return notUndone(cause)
	}
	return fnFailed(cause, err)
}
