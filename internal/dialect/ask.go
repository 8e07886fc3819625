package dialect

import (
	"context"
	"slices"
	"strings"

	"github.com/retry/retry/internal/known"
)

// An Answer is what a server says to a question.
type Answer uint8

// The answers.
const (
	Unanswered Answer = iota // the session is gone, or the dialect has no such question
	Yes
	No
)

func (a Answer) String() string { return [...]string{"unanswered", "yes", "no"}[a] }

func answerIf(answered, yes bool) Answer {
	switch {
	case !answered:
		return Unanswered
	case yes:
		return Yes
	}
	return No
}

// and returns the answer to both questions.
func (a Answer) and(b Answer) Answer {
	if a == Yes || b == No {
		return b
	}
	return a
}

// Identify asks for a column that does not exist, to see whose error that is. This
// fails a transaction on PostgreSQL, and replaces the warnings of MySQL.
func Identify(ctx context.Context, s Session) Dialect {
	return OfError(s.Exec(ctx, "SELECT retry_asks_which_database_this_is"))
}

// InTx asks whether s is in a transaction, be it a failed one, and leaves it as it
// was. That is the one that was begun if all that was sent in it [Text.KeepsTx].
//
// No does not tell a commit from the rollback with which MySQL and SQL Server end a
// deadlock, and SQLite some errors.
func (d Dialect) InTx(ctx context.Context, s Session) Answer {
	switch d {
	case PostgreSQL, MySQL:
		return inTxBySavepoint(ctx, s)
	case SQLite:
		return inTxByPragma(ctx, s)
	case SQLServer:
		count, err := s.value(ctx, "SELECT @@TRANCOUNT")
		if err != nil && strings.Contains(known.Text(err), "does not have an active transaction") {
			return No // go-mssqldb has been told so, and sends nothing more
		}
		return answerIf(err == nil, count != "0")
	}
	return Unanswered
}

// Outside a transaction, PostgreSQL refuses a savepoint, and MySQL forgets it at once.
func inTxBySavepoint(ctx context.Context, s Session) Answer {
	const failedTx, noTx = "25P02", "25P01"
	err := s.Exec(ctx, "SAVEPOINT retry_asks")
	if err == nil {
		err = s.Exec(ctx, "RELEASE SAVEPOINT retry_asks")
	}
	switch {
	case err == nil, hasState(err, failedTx):
		return Yes
	case hasState(err, noTx), isUnknownSavepoint(err):
		return No
	}
	return Unanswered
}

// SQLite refuses to set this within a transaction, even to what it is. To try BEGIN
// would take in a write whose rows are still open, which the ROLLBACK would then undo.
func inTxByPragma(ctx context.Context, s Session) Answer {
	level, err := s.value(ctx, "PRAGMA synchronous")
	if err != nil {
		return Unanswered
	}
	err = s.Exec(ctx, "PRAGMA synchronous = "+level)
	return answerIf(err == nil || strings.Contains(known.Text(err), "inside a transaction"), err != nil)
}

func hasState(err error, state string) bool {
	return known.Any(err, func(err error) bool {
		e, ok := err.(interface{ SQLState() string })
		return ok && e.SQLState() == state
	})
}

// isUnknownSavepoint knows the replies of MySQL and SQLite.
func isUnknownSavepoint(err error) bool {
	text := known.Text(err)
	return strings.Contains(text, "Error 1305") || strings.Contains(text, "no such savepoint")
}

// Undid asks whether the last statement on s, a ROLLBACK or one that failed, undid
// all that it rolled back. MySQL warns if a table, such as one of MyISAM, could not.
// The others are not asked.
func (d Dialect) Undid(ctx context.Context, s Session) Answer {
	const incompleteRollback = "1196"
	switch d {
	case Unknown:
		return Unanswered
	case MySQL:
		warnings, err := s.Query(ctx, "SHOW WARNINGS")
		return answerIf(err == nil, !slices.ContainsFunc(warnings, func(row []string) bool { return slices.Contains(row, incompleteRollback) }))
	}
	return Yes
}

// Demoted asks, after the refusal of a write as read-only, whether that is the server's
// doing. It is not if the session has made itself read-only, whatever the server is:
// a new session would let through what this one was meant to stop. A transaction
// that has failed on PostgreSQL must be rolled back first.
func (d Dialect) Demoted(ctx context.Context, s Session, refusal error) Answer {
	switch d {
	case PostgreSQL:
		demoted, err := s.value(ctx, postgresDemoted)
		return answerIf(err == nil, demoted == "true")
	case MySQL:
		// This code is for a read-only transaction, and any other says that the server is.
		// Its variable read_only cannot tell: that is still off as the first writes are refused.
		if strings.Contains(known.Text(refusal), "Error 1792") {
			return No
		}
		bySession, err := s.Query(ctx, mysqlReadOnlySession)
		return answerIf(err == nil, len(bySession) == 0)
	case SQLite: // a file has no other server to move to
		return No
	case SQLServer: // only a database can be read-only there
		return Yes
	}
	return Unanswered
}

const (
	postgresDemoted = `SELECT (CASE WHEN setting = 'on' AND source = 'session' THEN false
		ELSE pg_is_in_recovery() OR setting = 'on' AND source IN ('configuration file', 'command line', 'global', 'database') END)::text
		FROM pg_settings WHERE name = 'default_transaction_read_only'`
	// MySQL and MariaDB each lack one of these names, which SHOW does not mind.
	mysqlReadOnlySession = `SHOW SESSION VARIABLES WHERE Value NOT IN ('OFF', '0')
		AND Variable_name IN ('tx_read_only', 'transaction_read_only')`
)
