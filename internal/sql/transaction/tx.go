// Package transaction has the rules for SQL transactions. A [Tx] is one whose
// statements are seen, under the connector or retrypgx. [Run] makes the attempts at one
// that is given as a function, whether or not a Tx lies beneath.
package transaction

import (
	"cmp"
	"context"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/record"
	"github.com/retry/retry/internal/sql/statement"
)

// errGone is for what follows in a transaction that could not be begun again.
var errGone = statement.ConnectionError("retrysql: the transaction ended with its connection")

// A Conn is a driver's side of a transaction.
type Conn interface {
	// Acquire gets a session, on which the other methods then work.
	Acquire(context.Context) (statement.Session, error)
	Begin(context.Context) error
	Commit(context.Context) error
	Rollback(context.Context) error
}

// Options say how a transaction is begun.
type Options struct {
	ReadOnly bool
	// Pinned, if not nil, is the session that its caller has been using.
	Pinned statement.Session
}

// A Tx is a transaction whose statements go straight to the driver, and are watched
// for what a rollback would not undo.
type Tx struct {
	Options
	sender    *statement.Sender
	conn      Conn
	ctx       context.Context // the caller's, for all its length
	link      *link           // nil unless Run began it
	session   statement.Session
	hold      statement.Reply // on its session
	onFailure func(error)     // t.failed

	open    bool  // the driver has it
	refusal error // if not nil, what any further statement gets
	empty   bool  // nothing has been done in it or before it, so another would do as well
	wrote   bool  // it has more than reads
	texts   dialect.Text
	failure error // the latest that says something of the session

	// What is done in it may outlast a rollback.
	exposed bool
	early   adapter.Write // tells the calls around it so
	mark    dialect.Mark  // from just before a text that may end it
	outside bool          // the server has rolled it back, and what follows commits by itself
	leaked  bool          // some of it is known to stand

	receipts
}

// Begin begins a transaction, with retries.
func Begin(ctx context.Context, sender *statement.Sender, conn Conn, opts Options) (*Tx, error) {
	t := &Tx{Options: opts, sender: sender, conn: conn, ctx: ctx, link: linkOf(ctx), empty: opts.Pinned == nil}
	t.onFailure = t.failed
	t.link.attach(sender)
	if err := t.takeKey(); err != nil {
		return nil, err
	}
	var err error
	t.hold, err = sender.Send(ctx, statement.Statement{
		Harmless: true, ReadOnlyTx: opts.ReadOnly, Pinned: opts.Pinned, Acquire: t.acquire,
		Send:    func(ctx context.Context) (bool, error) { return false, t.begin(ctx, ctx) },
		Discard: func() { _ = t.abort(ctx) },
	})
	if err == nil && t.refusal != nil {
		t.hold.Close()
		err = t.refusal
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Tx) acquire(ctx context.Context) (_ statement.Session, err error) {
	t.session, err = t.conn.Acquire(ctx)
	return t.session, err
}

// begin makes one attempt. A driver may keep txCtx for as long as the transaction lasts.
func (t *Tx) begin(ctx, txCtx context.Context) error {
	if t.Pinned != nil {
		t.session = t.Pinned
	}
	if err := t.findTable(ctx); err != nil {
		return err
	}
	if err := t.conn.Begin(txCtx); err != nil {
		return err
	}
	t.open = true
	return t.claim(ctx)
}

// abort has the driver roll back, and asks nothing.
func (t *Tx) abort(ctx context.Context) error {
	if !t.open {
		return nil
	}
	t.open = false
	return t.conn.Rollback(ctx)
}

// Send runs st in t. It uses only the text of st and its Send and Spent.
func (t *Tx) Send(ctx context.Context, st statement.Statement) (statement.Reply, error) {
	text, err := t.expect(ctx, &st)
	if err == nil {
		err = t.step(ctx, &st)
	}
	if t.empty = false; err != nil {
		return statement.Reply{}, err
	}
	t.sender.Accepted(text)
	return statement.Reply{OnFailure: t.onFailure}, nil
}

// Prepare has st.Send prepare a statement in t. A driver may begin to run it then,
// as lib/pq does a COPY.
func (t *Tx) Prepare(ctx context.Context, st statement.Statement) error {
	if _, err := t.expect(ctx, &st); err != nil {
		return err
	}
	return t.step(ctx, &st)
}

// Assume takes it that sql, or its like, is run in t unseen.
func (t *Tx) Assume(ctx context.Context, sql string) {
	_, _ = t.expect(ctx, &statement.Statement{SQL: sql}) // Commit has the same refusal
	t.empty = false
}

// IsEmpty reports whether t would be begun again if its next statement were lost.
func (t *Tx) IsEmpty() bool { return t.empty }

// expect takes in a statement before it is sent.
func (t *Tx) expect(ctx context.Context, st *statement.Statement) (dialect.Text, error) {
	if t.refusal != nil {
		return dialect.Text{}, t.refusal
	}
	text, safety, _ := t.sender.Read(ctx, st)
	d := t.sender.Dialect()
	t.texts, t.wrote = t.texts.And(text), t.wrote || safety != adapter.ReadOnly
	t.session.State().Note(text, d)
	if !t.exposed && (t.outside || !text.KeepsTx(d)) {
		if t.refusal = t.expose(); t.refusal == nil && t.link != nil && !t.outside {
			if mark, err := d.Mark(ctx, statement.Questions(t.session)); err == nil {
				t.mark = mark
			}
		}
	}
	t.leaked = t.leaked || t.outside
	return text, t.refusal
}

// expose keeps Run, and any call around it, from running t again, until the server
// has vouched for it.
func (t *Tx) expose() (err error) {
	if !t.exposed {
		t.exposed = true
		t.early, err = adapter.Call{Verb: "a statement that a rollback may not undo", Safety: t.sender.Safety(t.ctx)}.Begin(t.ctx)
	}
	return err
}

// step sends st, on a new transaction if the first was lost with nothing in it.
func (t *Tx) step(ctx context.Context, st *statement.Statement) error {
	_, err := st.Send(ctx)
	if err == nil {
		return nil
	}
	if lost := t.abandon(ctx, st, err); lost != nil {
		err = t.restart(ctx, st, lost)
	}
	if err != nil && t.open {
		t.failed(err)
		t.askAfter(ctx, err)
	}
	return err
}

// abandon ends t if err shows that it is better begun on another session, and then
// returns err for the retry loop.
func (t *Tx) abandon(ctx context.Context, st *statement.Statement, err error) error {
	d := t.sender.Learn(dialect.OfError(err))
	if !t.empty || !t.texts.KeepsTx(d) || ctx.Err() != nil || statement.IsMarked(err) || st.Spent != nil && st.Spent() {
		return nil
	}
	health := statement.Working
	switch fact := known.RecognizeSQL(err); {
	case fact.Sign == known.ReadOnly && t.retireIfDemoted(ctx):
		health = statement.Demoted
	case fact.Class == known.Transient:
		health = t.sender.Review(ctx, t.session, err)
	}
	if health == statement.Working {
		return nil
	}
	_ = t.abort(ctx) // its session is about to be closed
	return statement.Reviewed{Err: err, Health: health}
}

// restart begins t again and sends st, which was its first statement. Most drivers can
// BEGIN on a read-only server or a dead connection's pooler, so this is the first that
// is heard of either, and GORM makes each write such a transaction.
func (t *Tx) restart(ctx context.Context, st *statement.Statement, lost error) error {
	t.hold.Close()
	var own error // of st in the new transaction
	again := statement.Statement{
		Harmless: true, ReadOnlyTx: t.ReadOnly,
		Acquire: func(ctx context.Context) (statement.Session, error) {
			if first := lost; first != nil {
				lost = nil
				return nil, first
			}
			return t.acquire(ctx)
		},
		Send: func(attemptCtx context.Context) (bool, error) {
			if err := t.begin(attemptCtx, t.ctx); err != nil || t.refusal != nil {
				own = t.refusal
				return false, err
			}
			if _, own = st.Send(ctx); own == nil {
				return false, nil
			}
			return false, t.abandon(ctx, st, own)
		},
	}
	var err error
	if t.hold, err = t.sender.Send(ctx, again); err != nil {
		t.refusal = errGone
		return err
	}
	return own
}

// failed takes note of a statement's error.
func (t *Tx) failed(err error) {
	d, fact := t.sender.Learn(dialect.OfError(err)), known.RecognizeSQL(err)
	if statement.AsksNotToWait(fact, t.texts, d) {
		t.link.refuseToWait()
	}
	// After an error PostgreSQL refuses all that follows, which says nothing new.
	if ordinary := fact.Sign == known.Rejected && fact.Class == known.Permanent; !ordinary && !statement.IsMarked(err) {
		t.failure = err
	}
}

// askAfter finds out whether the server has ended t over err: a deadlock does that,
// except on PostgreSQL, and on SQLite other errors can. Each further statement would
// then commit by itself.
func (t *Tx) askAfter(ctx context.Context, err error) {
	d, conflict := t.sender.Dialect(), known.RecognizeSQL(err).Class == known.Conflict
	if d == dialect.PostgreSQL || !conflict && d != dialect.SQLite {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, statement.AskTimeout)
	defer cancel()
	ask := statement.Questions(t.session)
	if d.Undid(ctx, ask) == dialect.No { // a deadlock warns here, and not at the ROLLBACK
		t.leaked = true
	}
	if d.InTx(ctx, ask) == dialect.No {
		if t.outside = true; conflict {
			t.refusal = err
		}
	}
}

// retireIfDemoted asks whether t's server is to blame for a refusal as read-only. On
// PostgreSQL t has failed, and is left so.
func (t *Tx) retireIfDemoted(ctx context.Context) bool {
	if t.ReadOnly {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, statement.AskTimeout)
	defer cancel()
	if t.sender.Dialect() == dialect.PostgreSQL {
		_, _ = t.session.Exec(ctx, "ROLLBACK AND CHAIN") // which holds a pooler to this server
		defer dialect.Identify(ctx, statement.Questions(t.session))
	}
	demoted := t.sender.IsDemoted(ctx, t.session)
	if demoted {
		t.session.Retire(true)
	}
	return demoted
}

// Rollback rolls t back, and tells the calls around it if that may not undo it all.
func (t *Tx) Rollback(ctx context.Context) error {
	defer t.hold.Close()
	undone, err := t.rollback(ctx)
	t.endEarly(undone)
	return err
}

func (t *Tx) rollback(ctx context.Context) (undone bool, err error) {
	if !t.open {
		return t.isWhole(), nil
	}
	asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), statement.AskTimeout)
	defer cancel()
	ask, d := statement.Questions(t.session), t.sender.Dialect()
	matters := t.wrote && record.Of(t.ctx) != nil // somebody might run it again
	if matters {
		d, _ = t.sender.Identify(asking, ask)
	}
	vouched := t.mark != "" && d.Undo(asking, ask, t.mark, t.failure) == dialect.Yes
	readOnly := known.RecognizeSQL(t.failure).Sign == known.ReadOnly
	if readOnly && t.retireIfDemoted(asking) {
		t.link.demote()
	}
	if err = t.abort(ctx); matters && err == nil && d.Undid(asking, ask) == dialect.No {
		t.leaked = true
	}
	if cause := cmp.Or(err, t.failure); cause != nil && (!readOnly || err != nil) {
		t.sender.Review(ctx, t.session, cause)
	}
	return t.isWhole() || vouched && !t.leaked, err
}

// isWhole reports whether t is sure to take effect whole or not at all.
func (t *Tx) isWhole() bool { return !t.leaked && t.texts.KeepsTx(t.sender.Dialect()) }

// endEarly tells the calls around t, which was not committed, what it has left behind.
func (t *Tx) endEarly(undone bool) {
	if undone {
		t.early.End(adapter.None)
		return
	}
	_ = t.expose() // if it is refused, the run that t belongs to is over
	t.early.End(adapter.Perhaps)
}
