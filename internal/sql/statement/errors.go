package statement

import (
	"context"
	"database/sql/driver"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
)

// Disarm returns err such that it does not match driver.ErrBadConn, on which
// database/sql would send the statement again.
func Disarm(err error) error {
	if known.Is(err, driver.ErrBadConn) {
		return ConnectionError(known.Text(err))
	}
	return err
}

// A ConnectionError says that the connection to a database is gone.
type ConnectionError string

func (e ConnectionError) Error() string { return string(e) }

// SQLState returns the code of a connection failure.
func (ConnectionError) SQLState() string { return "08006" }

// Proven returns err such that retry.HadNoEffect holds of it.
func Proven(err error) error {
	if retry.HadNoEffect(err) {
		return err
	}
	return &known.Marker{Err: err, Proven: true}
}

// Refusal returns err, which may be nil, as the permanent error of a call that did nothing.
func Refusal(err error) error {
	if err == nil {
		return nil
	}
	return &known.Marker{Err: err, Class: known.Permanent, Proven: true}
}

// IsMarked reports whether err has been given a class, which no driver does.
func IsMarked(err error) bool {
	_, marks := known.Read(err, nil)
	return marks.Class != known.Unknown
}

// AsksNotToWait reports whether a conflict is the answer that text asked for. MariaDB
// and SQL Server report it as they do a lock's timeout.
func AsksNotToWait(conflict known.Fact, text dialect.Text, d dialect.Dialect) bool {
	return conflict.Sign == known.NoWait || conflict.Sign == known.LockTimeout && text.NoWait(d)
}

// OutcomeUnknown returns the error for a write that failed with err outside the retry loop,
// and may have taken effect. It tells the calls around ctx.
func OutcomeUnknown(ctx context.Context, call adapter.Call, err error) error {
	fact := known.RecognizeSQL(err)
	unknown := retry.Conclude(ctx, call, adapter.Outcome{Err: Disarm(err), Default: fact.Class})
	if fact.Class == known.Unknown || fact.Class == known.Permanent && !fact.Interrupted {
		return &sameText{known.Text(err), unknown}
	}
	return unknown
}

// A sameText is an error that matches retry.ErrOutcomeUnknown, and reads as the
// driver's own: a script that fails half way does so with or without retries.
type sameText struct {
	text string
	err  error
}

func (e *sameText) Error() string { return e.text }
func (e *sameText) Unwrap() error { return e.err }
