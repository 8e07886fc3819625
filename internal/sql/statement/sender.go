// Package statement makes the attempts at one SQL statement, for database/sql and
// for pgx alike.
package statement

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/options"
	"github.com/retry/retry/internal/sql/receipt"
)

const defaultRetention = 24 * time.Hour

var (
	errClosed       = Refusal(errors.New("sql: database is closed"))
	errKeyWithoutTx = Refusal(errors.New("retrysql: a key is for a transaction, and this write is in none"))
)

// Defaults is the policy of a database. Conflicts are routine and each round has only
// one winner, so a transaction needs more attempts than a call does.
var Defaults = retry.MustNew(retry.WithDefaultLimits(20, 30*time.Second))

// OrDefault returns p, or for nil a policy of its own with the defaults.
func OrDefault(p *retry.Policy) *retry.Policy {
	if p == nil {
		return Defaults.Fork()
	}
	return p
}

// Settings are what the options of retrysql set. Each may be zero.
type Settings struct {
	Safe      func(query string) bool
	Receipts  string // the table
	Retention time.Duration
}

// A Sender is what the calls to one database have in common. It is safe for
// concurrent use.
type Sender struct {
	Identity
	Policy   *retry.Policy
	Receipts receipt.Tables // nil without receipts
	Err      error          // from the arguments of NewSender

	safe   func(query string) bool // may be nil
	wrote  atomic.Bool             // the database has accepted a write, which the policy may not have seen
	lostAt atomic.Int64            // when a session was last lost, in Unix nanoseconds

	closed context.Context
	close  context.CancelFunc
}

// NewSender returns a Sender for one database. p may be nil.
func NewSender[O ~func(*Settings) error](p *retry.Policy, opts []O) *Sender {
	var set Settings
	err := options.Apply("retrysql: option", &set, opts)
	s := &Sender{Policy: OrDefault(p), safe: set.Safe}
	switch {
	case err != nil:
	case set.Receipts != "":
		s.Receipts, err = NewReceipts(set.Receipts, set.Retention)
	case set.Retention != 0:
		err = errors.New("retrysql: WithReceiptRetention needs WithReceipts")
	}
	s.Err = Refusal(err)
	s.closed, s.close = context.WithCancel(context.Background())
	s.closed.Done() // made now, so that it belongs to no testing/synctest bubble of a call
	return s
}

// NewReceipts is [receipt.New], where a retention of 0 means the default.
func NewReceipts(table string, retention time.Duration) (receipt.Tables, error) {
	return receipt.New(table, cmp.Or(retention, defaultRetention))
}

// Close ends the calls that wait. Attempts that are under way go on.
func (s *Sender) Close() { s.close() }

// OnClose arranges for cancel to be called once s is closed, unless stop is first.
func (s *Sender) OnClose(cancel context.CancelCauseFunc) (stop func() bool) {
	return context.AfterFunc(s.closed, func() { cancel(errClosed) })
}

// A Statement says how to make one attempt at a statement.
type Statement struct {
	// SQL is its text, and More that of the statements which follow it in a batch.
	SQL  string
	More []string
	// Harmless says that it has no text and cannot take effect, as BEGIN cannot.
	Harmless bool
	// ReadOnlyTx says that it begins one, so that no refusal of it shows a demotion.
	ReadOnlyTx bool

	// Pinned, if not nil, is the only session that will do, and gets one attempt.
	Pinned Session
	// Acquire gets a session otherwise. It must not send the statement.
	Acquire func(context.Context) (Session, error)
	// Send runs the statement on that session. With an error, sent is false only if
	// the server cannot have run it.
	Send func(context.Context) (sent bool, err error)
	// Discard closes the result of a Send that succeeded too late. It is nil for a
	// statement that has none to be read.
	Discard func()
	// Spent, if not nil, reports whether a failed statement cannot be sent again.
	Spent func() bool
}

// IsSpent reports whether st has failed in a way that keeps it from being sent again.
func (st *Statement) IsSpent() bool { return st.Spent != nil && st.Spent() }

// Send makes attempts at st until one succeeds or the rules allow no more. After a
// success, the caller must close the Reply.
func (s *Sender) Send(ctx context.Context, st Statement) (Reply, error) {
	if s.Err != nil {
		return Reply{}, s.Err
	}
	x := exchange{Statement: st, sender: s, ctx: ctx, safety: adapter.ReadOnly, resends: true}
	if !st.Harmless {
		x.text, x.safety, x.resends = s.Read(ctx, &st)
		if x.text.Changes(s.Dialect()) && receipt.KeyOf(ctx) != nil {
			return Reply{}, errKeyWithoutTx
		}
	}
	call := adapter.Call{Verb: statementName, Safety: x.safety, Leaf: true, Outlives: true}
	if st.Pinned != nil { // its one attempt is no business of the budget, the breaker or the timeout
		err := retry.Run(ctx, call, x.attempt, nil)
		return x.reply, x.asTheDriverSaid(err)
	}

	// Only the waits end with s, so the driver gets the caller's own context.
	waits, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var stop func() bool
	err := retry.Run(waits, call, func(ctx context.Context, a adapter.Attempt) adapter.Outcome {
		o := x.attempt(ctx, a)
		if o.Err != nil && stop == nil {
			stop = s.OnClose(cancel)
		}
		return o
	}, s.Policy)
	if stop != nil {
		stop()
	}
	return x.reply, x.asTheDriverSaid(err)
}

// Read returns what the words of st show, and who may repeat it. declared says that
// this is the user's word, without which nothing is sent again after a lost reply.
func (s *Sender) Read(ctx context.Context, st *Statement) (text dialect.Text, safety adapter.Safety, declared bool) {
	d := s.Dialect()
	text = d.Read(st.SQL)
	accepted := s.safe != nil && s.safe(st.SQL)
	for _, sql := range st.More {
		text, accepted = text.And(d.Read(sql)), accepted && s.safe(sql)
	}
	switch {
	case accepted && text.IsQuery(d):
		return text, adapter.ReadOnly, true
	case accepted:
		safety = adapter.Idempotent
	case s.safe == nil && text.IsRead(d):
		return text, adapter.ReadOnly, s.Safety(ctx) != adapter.Unsafe
	default:
		safety = Declared(ctx)
	}
	safety = s.Policy.Terms(safety).Safety
	return text, safety, safety != adapter.Unsafe
}

// Safety says who may repeat a write under ctx, whatever its text.
func (s *Sender) Safety(ctx context.Context) adapter.Safety {
	return s.Policy.Terms(Declared(ctx)).Safety
}

// Accepted takes note of a text that succeeded.
func (s *Sender) Accepted(text dialect.Text) {
	if text.Changes(s.Dialect()) {
		s.Wrote()
	}
}

// Wrote takes note that the database has accepted a write.
func (s *Sender) Wrote() {
	if !s.wrote.Load() {
		s.wrote.Store(true)
	}
}

// HasWritten reports whether the database has been seen to accept a write.
func (s *Sender) HasWritten() bool { return s.wrote.Load() || s.Policy.Terms(adapter.Unsafe).Wrote }

type idempotentKey struct{}

// Idempotent is retrysql.Idempotent.
func Idempotent(ctx context.Context) context.Context {
	return context.WithValue(ctx, idempotentKey{}, true)
}

// Declared returns the safety that ctx gives a write.
func Declared(ctx context.Context) adapter.Safety {
	if ctx.Value(idempotentKey{}) != nil {
		return adapter.Idempotent
	}
	return adapter.Unsafe
}
