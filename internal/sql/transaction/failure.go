package transaction

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/statement"
)

var errNotUndone = errors.New("the transaction may not have been undone: fn must not commit or roll back, " +
	"with a method or a statement, nor write to a table that has no transactions")

// A failure is how an attempt at a transaction ended. It is zero after a commit.
type failure struct {
	adapter.Outcome
	sign known.Sign // what it shows about the connection
}

func (f failure) lost() bool { return f.sign == known.Disconnected }

// notApplied takes err at its word, unless a call below has judged it already.
func notApplied(err error) failure {
	f := failure{Outcome: adapter.Outcome{Err: err, Effect: adapter.None}}
	if _, marks := known.Read(err, nil); marks.Class != known.Permanent && !gaveUpBelow(err) {
		fact := known.RecognizeSQL(err)
		if f.sign = fact.Sign; !fact.Unresolved { // the policy knows whether the name has ever resolved
			f.Default, f.Wait = fact.Class, fact.Wait
		}
	}
	return f
}

func beginFailed(err error) failure {
	f := notApplied(err)
	if f.sign == known.Broken {
		f.sign = known.Disconnected
	}
	return f
}

// fnFailed judges the error of a transaction that never reached COMMIT. It was
// not applied even if the rollback failed, since the server rolls back for a
// connection that ends.
func fnFailed(err, rollbackErr error) failure {
	f := notApplied(err)
	switch fact := known.RecognizeSQL(err); {
	case gaveUpBelow(err):
		f.Class = retry.ClassPermanent
	case fact.Sign.IsRejection(), fact.Class == known.Permanent, f.lost():
	// An EOF does not say whose it is, but a live connection can roll back.
	case fact.Sign == known.Broken && rollbackErr != nil && !brokeElsewhere(err):
		f.sign = known.Disconnected
	default:
		f.Default = retry.ClassPermanent
	}
	return f
}

// notUndone is the failure of a transaction of which some may stand.
func notUndone(err error) failure {
	return failure{Outcome: adapter.Outcome{Err: fmt.Errorf("%w: %w", errNotUndone, err), Class: retry.ClassPermanent}}
}

// afterLoss returns why a transaction whose rollback was never verified must not be
// run again, if there is a reason. s is a new session.
func afterLoss(ctx context.Context, id *statement.Identity, s dialect.Session) (refusal, err error) {
	table, err := id.TableWithoutTransactions(ctx, s)
	if table != "" {
		refusal = fmt.Errorf("retrysql: the transaction lost its connection, and a write to table %s, which has no transactions, would stand: %w",
			table, retry.ErrOutcomeUnknown)
	}
	return refusal, err
}

// wasEnded reports whether err, from Commit or Rollback, shows that the transaction
// was over: ended by its methods, or, as lib/pq and SQLite notice, by a statement.
func wasEnded(err error) bool {
	if err == nil {
		return false
	}
	text := known.Text(err)
	return known.RecognizeSQL(err).Sign == known.Ended ||
		strings.HasSuffix(text, "unexpected transaction status idle") || strings.Contains(text, "cannot commit - no transaction is active")
}

// brokeElsewhere reports whether a network error is that of an HTTP call, or of
// a deadline that fn set.
func brokeElsewhere(err error) bool {
	return known.Is(err, context.DeadlineExceeded) || known.Any(err, func(err error) bool {
		_, ok := err.(*url.Error)
		return ok
	})
}

// gaveUpBelow reports whether err is that of an inner call, and fn has not marked
// it since. The markers inside it were for that call.
func gaveUpBelow(err error) (found bool) {
	known.Walk(err, false, func(err error, marked, _ bool) bool {
		switch e := err.(type) {
		case *retry.Error:
			found = found || !marked
		case *known.Marker:
			found = found || e.Relayed && !marked
			return marked || e.Class != known.Unknown
		}
		return marked
	})
	return found
}
