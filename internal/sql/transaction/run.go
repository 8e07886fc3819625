package transaction

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/receipt"
	"github.com/retry/retry/internal/sql/statement"
)

// A Source is where transactions of type T come from.
type Source[T any] struct {
	Begin    func(context.Context) (Handle[T], error)
	ReadOnly bool
	// Single says that there is one connection, and no way to get another.
	Single bool
	// Server returns what is remembered of the database, if no Tx is there to know it.
	Server func() *Server
	// Flush drops the pool's idle connections. It may be nil.
	Flush func(context.Context)
}

// A Handle is one transaction.
type Handle[T any] struct {
	Tx               T
	Commit, Rollback func(context.Context) error
	// Ask returns its session, or false if there is no getting at that.
	Ask func() (dialect.Session, bool)
	// Spoil keeps its connection from being used again, as far as that can be done. It
	// is called before or after the end of the transaction, and may be nil.
	Spoil func(ctx context.Context, demoted bool)
	// Release is called last, and may be nil.
	Release func(context.Context)
}

// A Server is what Run remembers of a database whose statements it cannot see.
type Server struct {
	statement.Identity
	unmarked atomic.Bool // it has refused a mark, as a look-alike may
}

// A Result is the value of a transaction, to be stored under its key.
type Result interface {
	Encode() ([]byte, error)
	Decode([]byte) error
}

// A run is the attempts at one transaction.
type run[T any] struct {
	Source[T]
	fn       func(context.Context, T) error
	result   Result // may be nil
	ctx      context.Context
	policy   *retry.Policy
	keyed    bool
	demotion statement.Demotion
}

// Run is every form of retrysql.InTx. result and p may be nil.
func Run[T any](ctx context.Context, source Source[T], fn func(context.Context, T) error, result Result, p *retry.Policy) error {
	r := run[T]{Source: source, fn: fn, result: result, ctx: ctx, policy: statement.OrDefault(p)}
	call := adapter.Call{Verb: "COMMIT", Safety: adapter.ReadOnly}
	switch {
	case ctx == nil:
		return retry.Run(ctx, call, func(context.Context, adapter.Attempt) adapter.Outcome { return adapter.Outcome{} }, nil) // which says so
	case keyOf(ctx, r.ReadOnly) != nil:
		r.keyed, call.Safety = true, adapter.Idempotent
	case !r.ReadOnly:
		call.Safety = statement.Declared(ctx)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := func() bool { return false }
	defer func() { stop() }()
	return retry.Run(ctx, call, func(ctx context.Context, _ adapter.Attempt) adapter.Outcome {
		stop() // closing the database ends a wait, and leaves an attempt alone
		l := &link{call: r.ctx}
		o := r.attempt(ctx, l)
		if sender := l.read().sender; sender != nil && o.Err != nil {
			stop = sender.OnClose(cancel)
		}
		return o
	}, r.policy)
}

// attempt runs the transaction once, and draws the consequences for its pool.
func (r *run[T]) attempt(ctx context.Context, l *link) adapter.Outcome {
	a := attempt[T]{run: r, link: l}
	defer func() {
		if a.handle.Release != nil {
			a.handle.Release(ctx)
		}
		if a.demoted && r.Flush != nil {
			r.Flush(ctx)
		}
	}()
	f, n := a.transact(ctx), l.read()
	seen := n.sender != nil
	switch {
	case n.repeated:
		return r.repeat(n.result)
	case f.Err == nil && (n.proven || !seen && !r.ReadOnly):
		// Unseen, any commit passes for proof that the database takes writes. Waiting
		// on a replica does less harm than giving up in a failover.
		f.Effect = adapter.Applied
	case f.Err == nil:
		f.Effect = adapter.None // a Tx tells the calls around this one itself
	case r.Single:
		// A timeout costs a single connection too. The driver closes it, or it is rolled
		// back in the background, which on MySQL would let the next BEGIN commit what
		// this attempt left half done.
		if r.ctx.Err() == nil && (f.lost() || ctx.Err() != nil) {
			f.Class = retry.ClassPermanent
		}
	case n.demoted, a.demoted:
		r.demotion.Judge(&f.Outcome, seen && n.sender.HasWritten() || r.policy.Terms(adapter.Unsafe).Wrote)
	case !seen && (f.sign == known.Stale || f.sign.IsRejection() && f.Default == retry.ClassTransient):
		a.spoil(ctx, false)
	}
	if f.Default == retry.ClassConflict && (n.noWait || f.sign == known.NoWait) {
		f.Default = retry.ClassPermanent
	}
	return f.Outcome
}

// repeat is the outcome of a call whose key has been used.
func (r *run[T]) repeat(stored []byte) adapter.Outcome {
	if r.result == nil {
		return adapter.Outcome{}
	}
	if err := r.result.Decode(stored); err != nil {
		return adapter.Outcome{Err: errors.Join(receipt.ErrAlreadyDone, err), Effect: adapter.Applied, Class: retry.ClassPermanent}
	}
	return adapter.Outcome{}
}

// An attempt is one transaction of a run.
type attempt[T any] struct {
	*run[T]
	link   *link
	handle Handle[T]

	// These are for a transaction with no Tx beneath it.
	unseen  bool
	dialect dialect.Dialect
	mark    dialect.Mark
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
	if a.ReadOnly || server.unmarked.Load() {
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
		undone = a.dialect.Undo(asking, ask, a.mark, cause)
		if a.isPoolsRefusal(notApplied(cause)) && a.dialect.Demoted(asking, ask) == dialect.Yes {
			a.spoil(asking, true)
		}
	}
	err := a.handle.Rollback(ctx)
	if undone == dialect.No || wasEnded(err) {
		return notUndone(cause)
	}
	return fnFailed(cause, err)
}

// IsReadOnly reports whether opts is a pgx.TxOptions for a read-only transaction.
func IsReadOnly(opts any) bool {
	v := reflect.Indirect(reflect.ValueOf(opts))
	if v.Kind() != reflect.Struct {
		return false
	}
	if custom := v.FieldByName("BeginQuery"); custom.IsValid() && !custom.IsZero() { //nolint:forbidigo // exported; it replaces the other fields
		return strings.Contains(strings.ToLower(custom.String()), "read only")
	}
	return v.FieldByName("AccessMode").String() == "read only" //nolint:forbidigo // exported
}
