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
	unsafe   bool // by the word of the context and the policy, whatever its key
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

	r.unsafe = !r.ReadOnly && r.policy.Terms(statement.Declared(ctx)).Safety == adapter.Unsafe

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := func() bool { return false }
	defer func() { stop() }()
	return retry.Run(ctx, call, func(ctx context.Context, a adapter.Attempt) adapter.Outcome {
		stop()                                     // closing the database ends a wait, and leaves an attempt alone
		if r.ctx.Done() == nil && a.Timeout == 0 { // drivers would watch it for nothing
			ctx = context.WithoutCancel(ctx)
		}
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
