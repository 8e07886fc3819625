package retrysql

import (
	"context"
	"database/sql/driver"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

// errTxGone is for what follows in a transaction that could not be begun again.
var errTxGone = connectionError("retrysql: the transaction ended with its connection")

// A tx is a transaction on a conn. Its statements go straight to the driver.
type tx struct {
	conn  *conn
	ctx   context.Context // the caller's, for all its length
	opts  driver.TxOptions
	base  driver.Tx // nil once it has ended
	reply Reply     // to BEGIN
	ended error     // why base is nil before Commit or Rollback

	empty   bool // nothing has been done in it or before it, so another would do as well
	watched bool // the driver knew it to be open when last asked
}

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (_ driver.Tx, err error) {
	defer c.use()
	if w, ok := ctx.Value(witnessKey{}).(*witness); ok {
		w.sender.CompareAndSwap(nil, c.connector.sender)
	}
	t := &tx{conn: c, ctx: ctx, opts: opts, ended: errTxGone, empty: !c.pinned()}
	t.reply, err = c.send(ctx, Statement{
		harmless: true, readOnlyTx: opts.ReadOnly,
		Acquire: c.acquire,
		Send:    func(ctx context.Context) (bool, error) { return false, t.begin(ctx) },
		Discard: func() { _ = t.rollback() },
	})
	if err != nil {
		return nil, err
	}
	c.tx, c.session.pinned = t, true
	return t, nil
}

func (t *tx) begin(ctx context.Context) error {
	s := t.conn.session
	base, err := begin(ctx, s.conn, t.opts)
	if err == nil {
		t.base, t.watched = base, s.inTransaction()
	}
	return err
}

// step runs something in t, and draws the consequences for the session.
func (t *tx) step(ctx context.Context, do func(context.Context) error) error {
	if t.base == nil {
		return t.ended
	}
	err := do(ctx)
	if err != nil && ctx.Err() == nil {
		t.blame(err)
	}
	return err
}

// blame retires the session if err shows it to be of no use after t.
func (t *tx) blame(err error) {
	if fact := known.RecognizeSQL(err); t.demoted(fact) || spoilsSession(fact) {
		t.conn.session.Retire(t.demoted(fact))
	}
}

func (t *tx) demoted(f known.Fact) bool { return f.Sign == known.ReadOnly && !t.opts.ReadOnly }

// watch notices when a statement has ended t, as DDL does on MySQL.
func (t *tx) watch() {
	if t.watched && t.conn.session.leftTx() {
		t.committedEarly()
	}
}

// committedEarly keeps InTx, and any call around it, from running t again.
func (t *tx) committedEarly() {
	if t.watched = false; t.safety() == adapter.Unsafe {
		announce(t.ctx, "a COMMIT within the transaction", adapter.Applied)
	}
}

// watchAfter finds out whether a failed statement has ended t, which MySQL tells
// only with its next success. A deadlock rolls back, after which each statement would
// be committed on its own, so t takes no more. DDL commits even if it then fails.
func (t *tx) watchAfter(ctx context.Context, shape shape, err error) {
	s := t.conn.session
	mayCommit, conflict := !shape.dml || shape.stepwise, known.RecognizeSQL(err).Class == known.Conflict
	if !mayCommit && !conflict || ping(ctx, s.conn) != nil || !s.leftTx() {
		return
	}
	if mayCommit {
		t.watch()
	}
	if conflict {
		_ = t.rollback() // for the driver's sake
		t.ended, t.watched = err, false
	}
}

func (t *tx) safety() adapter.Safety {
	return t.conn.connector.sender.policy.Terms(safety(t.ctx, t.opts.ReadOnly)).Safety
}

func (t *tx) run(ctx context.Context, r *request) (reply Reply, err error) {
	shape := shapeOf(r.text)
	err = t.step(ctx, func(ctx context.Context) error {
		_, err := r.send(ctx)
		if shape.commits { // even if it begins another, or the driver cannot tell
			t.committedEarly()
		} else if r.stmt == nil { // lib/pq's prepared COPY goes on in the background
			t.watch()
		}
		if err != nil && t.watched && t.conn.session.mysql {
			t.watchAfter(ctx, shape, err)
		}
		return err
	})
	if err != nil && t.empty && t.demoted(known.RecognizeSQL(err)) && !shape.stepwise {
		reply, err = t.restart(ctx, r, err)
	}
	t.empty = false
	if err == nil {
		t.conn.connector.sender.accepted(shape)
	}
	return reply, err
}

// restart moves t to a writable server after its first statement, r, was refused
// by a read-only one. Most drivers can BEGIN there, so this is the first that is
// heard of it, and GORM makes each write such a transaction.
func (t *tx) restart(ctx context.Context, r *request, refusal error) (Reply, error) {
	st := r.statement
	st.harmless = true
	st.Spent = func() bool { return t.base != nil } // any other failure is the new transaction's
	st.Send = func(ctx context.Context) (_ bool, err error) {
		if err, refusal = refusal, nil; err == nil {
			if err = t.begin(t.ctx); err == nil {
				_, err = r.send(ctx)
			}
		}
		if t.demoted(known.RecognizeSQL(err)) {
			_ = t.rollback() // its session is about to be closed
		}
		t.conn.session.pinned = t.base != nil
		return false, err
	}
	reply, err := t.conn.connector.sender.Send(ctx, st)
	reply.session = nil // it is t's
	return reply, err
}

func (t *tx) Commit() error {
	defer t.end()
	if t.base == nil {
		return t.ended
	}
	call := adapter.Call{Verb: "COMMIT", Safety: t.safety(), Leaf: true}
	return retry.Run(context.WithoutCancel(t.ctx), call, func(context.Context, adapter.Attempt) adapter.Outcome {
		base := t.base
		t.base = nil
		err := base.Commit()
		if err == nil {
			return adapter.Outcome{}
		}
		t.blame(err)
		o := commitFailed(disarm(err)).Outcome
		o.Final = true
		return o
	}, nil)
}

func (t *tx) Rollback() error {
	defer t.end()
	if t.base != nil {
		t.watch()
	}
	return t.rollback()
}

func (t *tx) rollback() error {
	base, s := t.base, t.conn.session
	if t.base = nil; base == nil {
		return nil
	}
	err := base.Rollback()
	// After a cancellation, database/sql would keep only a connection that can vouch for itself.
	vouches := implements[driver.SessionResetter](s.conn) && implements[driver.Validator](s.conn)
	if t.ctx.Err() != nil && !vouches {
		s.retired = true
	} else if err != nil {
		t.blame(err)
	}
	return err
}

func (t *tx) end() {
	_ = t.rollback() // if a hedged attempt beside this one kept it from committing
	t.conn.tx = nil
	t.reply.Close()
}
