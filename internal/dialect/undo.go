package dialect

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/retry/retry/internal/known"
)

// A Mark is a point in a transaction, from which the server can later say whether
// that has stayed the same one. It is empty where there is none.
type Mark string

// Mark marks the transaction on s. It costs a round trip before any failure, so it
// is for a caller who cannot see that each text [Text.KeepsTx].
func (d Dialect) Mark(ctx context.Context, s Session) (Mark, error) {
	switch d {
	case PostgreSQL:
		// A rollback undoes a SET and a commit keeps it. A savepoint or a SELECT would
		// be in the way of SET TRANSACTION.
		id := rand.Text()
		return Mark(id), s.Exec(ctx, "SET retry.began = '"+id+"'")
	case MySQL:
		// A deadlock takes a savepoint away just as a commit does.
		return mysqlCommands(ctx, s)
	case SQLite:
		return "retry_began", s.Exec(ctx, "SAVEPOINT retry_began")
	}
	return "", nil
}

// mysqlCommands returns how often the session has run each command that may end a
// transaction, within procedures too.
func mysqlCommands(ctx context.Context, s Session) (Mark, error) {
	counters, err := s.Query(ctx, `SHOW SESSION STATUS WHERE Variable_name LIKE 'Com%' AND Value > 0`)
	var counts strings.Builder
	for _, row := range counters {
		if command, ok := strings.CutPrefix(row[0], "Com_"); ok && !keepsTx(command) {
			counts.WriteString(strings.Join(row, "=") + " ")
		}
	}
	return Mark(counts.String()), err
}

func keepsTx(command string) bool {
	switch family, _, _ := strings.Cut(command, "_"); family {
	case "select", "insert", "update", "delete", "replace", "do", "show", "signal", "resignal", "savepoint",
		"stmt", "prepare", "execute", "dealloc", "call", "compound": // what these run is counted too
		return true
	}
	switch command {
	case "set_option", "release_savepoint", "rollback_to_savepoint", "get_diagnostics", "change_db", "admin_commands", "empty_query":
		return true
	}
	return false
}

// Undo rolls back the transaction on s, which failed with cause, and says whether
// all of it is undone. With no mark it takes an open transaction for the one that was
// begun. It must be the first question after the failure. The driver's own rollback
// must follow, and until then s can be asked [Dialect.Demoted].
func (d Dialect) Undo(ctx context.Context, s Session, m Mark, cause error) Answer {
	undone := d.Undid(ctx, s) // a deadlock's own rollback warns on the statement that lost
	if open := d.InTx(ctx, s); open != No || !d.rollsBack(ctx, s, cause) {
		undone = undone.and(open)
	}
	switch d {
	case PostgreSQL:
		// The new transaction holds a pooler to this server, and gives the driver one to end.
		_ = s.Exec(ctx, "ROLLBACK AND CHAIN") // failing that, the driver's rollback undoes as much
		if m != "" {
			began, err := s.value(ctx, "SELECT coalesce(current_setting('retry.began', true), '')")
			undone = undone.and(answerIf(err == nil, Mark(began) != m))
		}
	case MySQL:
		if m != "" {
			now, err := mysqlCommands(ctx, s)
			undone = undone.and(answerIf(err == nil, now == m))
		}
		if s.Exec(ctx, "ROLLBACK") != nil {
			return undone.and(Unanswered)
		}
		undone = undone.and(d.Undid(ctx, s))
	case SQLite:
		if m != "" {
			err := s.Exec(ctx, "ROLLBACK TO retry_began")
			undone = undone.and(answerIf(err == nil || isUnknownSavepoint(err), err == nil))
		}
	}
	return undone
}

// rollsBack reports whether the server ends the whole transaction for cause.
func (d Dialect) rollsBack(ctx context.Context, s Session, cause error) bool {
	fact := known.RecognizeSQL(cause)
	switch {
	case fact.Class != known.Conflict || d != MySQL && d != SQLServer:
		return false
	case fact.Sign == known.RolledBack: // a deadlock, or a snapshot that is out of date
		return true
	case d == MySQL && fact.Sign == known.LockTimeout:
		setting, _ := s.value(ctx, "SELECT @@innodb_rollback_on_timeout")
		return setting == "1"
	}
	return false
}
