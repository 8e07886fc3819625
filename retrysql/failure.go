package retrysql

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

var errEndedByFn = errors.New("fn must not commit or roll back the transaction, with a method or a statement")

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
		f.sign, f.Default = fact.Sign, fact.Class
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

// commitFailed takes only the database's own refusal as proof. What a driver says
// is none: lib/pq reports a lost reply as driver.ErrBadConn, and some versions
// of pgx as safe to retry.
func commitFailed(err error) failure {
	f := notApplied(err)
	if !known.RecognizeSQL(err).Sign.IsRejection() {
		f.Effect = adapter.Perhaps
	}
	return f
}

// endedByFn is the failure of a transaction whose fate fn took into its own hands.
func endedByFn(err error) failure {
	return failure{Outcome: adapter.Outcome{Err: fmt.Errorf("%w: %w", errEndedByFn, err), Class: retry.ClassPermanent}}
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
