// Package transaction has the rules for SQL transactions. A [Tx] is one whose
// statements are seen, under the connector or retrypgx. [Run] makes the attempts at one
// that is given as a function, whether or not a Tx lies beneath.
package transaction

import (
	"context"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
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

	// What is done in it outlasts a rollback if it is to a table that has no transactions.
	unverified bool            // nobody has ruled that out
	undo       record.Rollback // tells the calls around it so
	afterLoss  bool            // it repeats one of which that was so

	receipts
}

// Begin begins a transaction, with retries.
func Begin(ctx context.Context, sender *statement.Sender, conn Conn, opts Options) (*Tx, error) {
	t := &Tx{Options: opts, sender: sender, conn: conn, ctx: ctx, link: linkOf(ctx), empty: opts.Pinned == nil}
	t.onFailure = t.failed
	t.afterLoss = !t.ReadOnly && record.Of(ctx).RepeatsUnverified(&sender.Identity) && sender.Safety(ctx) == adapter.Unsafe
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
	if t.afterLoss {
		var err error
		if t.refusal, err = afterLoss(ctx, &t.sender.Identity, statement.Questions(t.session)); t.refusal != nil || err != nil {
			t.leaked = t.refusal != nil
			return err
		}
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
	if safety != adapter.ReadOnly && !t.ReadOnly && !t.unverified && t.sender.MayKeepWrites() {
		t.unverified, t.undo = true, record.Of(t.ctx).Unverified(&t.sender.Identity)
	}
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
