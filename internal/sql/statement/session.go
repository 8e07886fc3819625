package statement

import (
	"context"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/receipt"
)

const (
	// TrustIdleFor is how long a session may be idle before it is checked, as pgx has it.
	TrustIdleFor = time.Second
	// AskTimeout bounds what the library itself sends.
	AskTimeout = 5 * time.Second
)

// A Session is a connection that a [Sender] holds.
type Session interface {
	receipt.Session
	// Ping returns an error if the session is known not to work.
	Ping(ctx context.Context) error
	// State returns what is known of it.
	State() *State
	// Retire keeps it from being used again once it is released. demoted says that it
	// works but its server takes no writes, which holds for its pool's others too.
	Retire(demoted bool)
	// Release ends the hold on it.
	Release()
}

// A State is what is known of a session.
type State struct {
	// Unchecked says that it may have died while idle, and its driver would not know.
	Unchecked bool
	// NoPing says that its driver has no way to show that it works.
	NoPing bool
	// Altered says that it may have been given settings, which a new one would lack.
	Altered bool
	// Unwrapped says that its driver is one that package dialect knows, with nothing
	// around it. Those type the server's errors, and close a connection that fails.
	Unwrapped bool
	// HadValuer says that the latest error may be that of an argument which the driver called.
	HadValuer bool

	sent dialect.Text // outside the driver's transactions, since it was last known to be in none
}

// Note takes in a text that is about to be sent.
func (st *State) Note(text dialect.Text, d dialect.Dialect) {
	st.Altered = st.Altered || !text.IsRead(d) && (!text.IsPlain(d) || !text.Changes(d))
}

// MayBeInTx reports whether a statement may have begun a transaction on the session.
func (st *State) MayBeInTx(d dialect.Dialect) bool { return st.sent.MayBeginTx(d) }

// Questions returns s for package dialect.
func Questions(s receipt.Session) dialect.Session {
	return dialect.Session{
		Exec: func(ctx context.Context, text string) error {
			_, err := s.Exec(ctx, text)
			return err
		},
		Query: func(ctx context.Context, text string) ([][]string, error) { return s.Query(ctx, text) },
	}
}

// A Health is what an error has shown of a session.
type Health uint8

// The states of health.
const (
	Working Health = iota
	Lost           // or its server has said that it is of no use for now
	Demoted
)

// Review finds out how a session that is in no transaction is after err, and retires
// it unless it works.
func (s *Sender) Review(ctx context.Context, session Session, err error) Health {
	s.Learn(dialect.OfError(err))
	ctx, cancel := context.WithTimeout(ctx, AskTimeout)
	defer cancel()
	switch fact := known.RecognizeSQL(err); {
	case fact.Sign == known.ReadOnly:
		if s.IsDemoted(ctx, session, err) || s.refusedByAnother(ctx, session) {
			session.Retire(true)
			return Demoted
		}
		return Working
	case fact.Sign.IsRejection():
		if fact.Class != known.Transient {
			return Working
		}
	case ctx.Err() != nil: // the driver knows best what that did to the session
		session.State().Unchecked = true
		return Working
	case fact.Sign == known.Broken && session.State().NoPing:
	case fact.Sign != known.Disconnected && session.Ping(ctx) == nil:
		return Working
	}
	s.Lose(session)
	return Lost
}

// Lose retires a session that does not work.
func (s *Sender) Lose(session Session) {
	s.lostAt.Store(time.Now().UnixNano())
	session.Retire(false)
}

// IsDemoted asks, after a write was refused as read-only, whether a new session may
// take it. Where the server cannot say, that is so if it would be the same as this one.
func (s *Sender) IsDemoted(ctx context.Context, session Session, refusal error) bool {
	answer := s.Dialect().Demoted(ctx, Questions(session), refusal)
	return answer == dialect.Yes || answer == dialect.Unanswered && !session.State().Altered
}

// refusedByAnother reports whether a session of PostgreSQL takes writes after all. Then
// a pooler has moved it to another server since the refusal, or its own was promoted.
func (s *Sender) refusedByAnother(ctx context.Context, session Session) bool {
	if s.Dialect() != dialect.PostgreSQL || session.State().MayBeInTx(dialect.PostgreSQL) {
		return false
	}
	rows, err := session.Query(ctx, "SHOW default_transaction_read_only")
	return err == nil && len(rows) == 1 && rows[0][0] == "off"
}

// suspects reports whether session may have died unseen. What one session has just
// met, the others that were in use as lately have probably met too.
func (s *Sender) suspects(session Session) bool {
	lostAt := s.lostAt.Load()
	return session.State().Unchecked || lostAt != 0 && time.Since(time.Unix(0, lostAt)) <= TrustIdleFor
}

// A Demotion tells a primary that has been demoted from a replica that was written to
// by mistake, over the attempts of one call. Both say that they are read-only.
type Demotion struct{ seen bool }

// Judge completes the outcome of such an attempt, whose session has been retired. A
// database that has taken writes will again. Any other gets one more try.
func (d *Demotion) Judge(o *adapter.Outcome, hasWritten bool) {
	if d.seen && !hasWritten {
		o.Err = retry.Permanent(o.Err) // so that InTx does not ask all over again
		return
	}
	d.seen, o.Default = true, retry.ClassTransient
}
