package retrysql

import (
	"context"
	"errors"

	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/sql/statement"
)

// An Option is a setting for [NewConnector], [Open] and retrypgx.New.
type Option func(*statement.Settings) error

// WithSafeStatements says which statements are safe to repeat: those whose text
// safe accepts. Like those under [Idempotent], they are sent again after a lost
// reply. Any other then counts as a write, even a plain SELECT. [Selects] is
// ready-made. safe must be safe for concurrent use.
func WithSafeStatements(safe func(query string) bool) Option {
	return func(s *statement.Settings) error {
		if s.Safe = safe; safe == nil {
			return errors.New("retrysql: WithSafeStatements(nil): must not be nil")
		}
		return nil
	}
}

// Selects is the ready-made choice for [WithSafeStatements] of those whose
// SELECTs change nothing, even through the functions that they call.
//
// It accepts one statement that begins with SELECT, WITH, VALUES, TABLE or SHOW,
// and has no INSERT, UPDATE, DELETE, MERGE or INTO in it, in whichever way
// PostgreSQL, MySQL, SQLite or SQL Server would read its quotes and comments.
func Selects(query string) bool {
	for _, d := range [...]dialect.Dialect{dialect.PostgreSQL, dialect.MySQL, dialect.SQLite, dialect.SQLServer} {
		if !d.Read(query).IsQuery(d) {
			return false
		}
	}
	return true
}

// Idempotent returns a context whose statements and transactions are safe to
// repeat. They are sent again after a lost reply, and do not stop an enclosing
// [retry.Do]. A call that fails all the same still matches
// [retry.ErrOutcomeUnknown] if it may have taken effect.
func Idempotent(ctx context.Context) context.Context { return statement.Idempotent(ctx) }
