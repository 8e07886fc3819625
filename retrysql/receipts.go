package retrysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/receipt"
	"github.com/retry/retry/internal/sql/statement"
	"github.com/retry/retry/internal/sql/transaction"
	"github.com/retry/retry/internal/sql/wrapper"
)

// WithReceipts makes each transaction that writes insert a row into table, by which a
// COMMIT that gets no answer is settled. Commit then returns nil, or an error for
// which [retry.HadNoEffect] holds, on which [InTx] runs the transaction again. If the
// database cannot be asked within the policy's limits, the error is an
// [*UnsettledError]. It also allows [Once].
//
// table is a name such as "receipts" or "app.receipts", in PostgreSQL, MySQL or SQLite.
// Make it with [CreateReceipts] or [ReceiptsDDL]. Old rows are deleted after some commits.
func WithReceipts(table string) Option {
	return func(s *statement.Settings) error {
		s.Receipts = table
		_, err := receiptTables("WithReceipts", table)
		return err
	}
}

// WithReceiptRetention sets how long receipts and keys are kept at least. The default
// is 24 hours. After that a key may be taken for a new one, and a receipt may no longer
// be settled.
func WithReceiptRetention(d time.Duration) Option {
	return func(s *statement.Settings) error {
		if s.Retention = d; d < time.Second {
			return fmt.Errorf("retrysql: WithReceiptRetention(%v): must be at least 1s", d)
		}
		return nil
	}
}

// A Key is a caller's name for one piece of work.
type Key struct {
	// Scope keeps the keys of one user or queue apart from another's. ID must not be
	// empty, and neither may have over 255 bytes.
	Scope, ID string
	// Fingerprint is what a repeat must have too, such as the request's body. It may
	// have any size, or none. Only digests of the three are stored.
	Fingerprint []byte
}

// Once returns a context whose transaction is committed once for key, across calls and
// processes, on a database with [WithReceipts]. Calls with one key take turns.
//
// For a repeat, [InTx] and its kin do not run their function and return nil, and
// [InTxValue] the first result, which may have up to 1 MiB. BeginTx returns
// [ErrAlreadyDone]. A transaction that fails leaves the key unused. The key does not
// pass to the context of InTx's function, and a write outside a transaction is refused.
func Once(ctx context.Context, key Key) context.Context {
	return receipt.WithKey(ctx, key.Scope, key.ID, key.Fingerprint)
}

var (
	// ErrAlreadyDone means that a transaction with the same [Key] has been committed.
	ErrAlreadyDone = receipt.ErrAlreadyDone
	// ErrKeyReused means that one has, but with another fingerprint.
	ErrKeyReused = receipt.ErrKeyReused
	// ErrReceiptExpired means that a receipt may have been swept, so that there is no
	// telling what became of its transaction.
	ErrReceiptExpired = receipt.ErrExpired
)

// An UnsettledError says that a COMMIT got no answer, and that the database could not be
// asked about it in time. It comes within an error that matches [retry.ErrOutcomeUnknown].
// Keep its field Receipt for [SettleReceipt]. Err is how the COMMIT failed, and Cause
// why the asking did.
type UnsettledError = receipt.UnsettledError

// SettleReceipt reports whether the transaction of an [UnsettledError] was committed.
// If it was not, it never will be. db is any pool for the primary that has table.
func SettleReceipt(ctx context.Context, db *sql.DB, table, receiptID string) (committed bool, err error) {
	id, err := receipt.ParseID(receiptID)
	if err != nil {
		return false, retry.Permanent(fmt.Errorf("retrysql: SettleReceipt: %w", err))
	}
	err = onReceipts(ctx, "SettleReceipt", db, table, func(ctx context.Context, t *receipt.Table, s receipt.Session) (err error) {
		committed, err = transaction.Settle(ctx, t, s, id)
		return err
	})
	return committed, err
}

// CreateReceipts creates the table for [WithReceipts] if it is missing, and checks that
// receipts can be written to it. Many processes may call it at once.
func CreateReceipts(ctx context.Context, db *sql.DB, table string) error {
	return onReceipts(ctx, "CreateReceipts", db, table, func(ctx context.Context, t *receipt.Table, s receipt.Session) error {
		return t.Create(ctx, s)
	})
}

// ReceiptsDDL returns the statement that [CreateReceipts] runs, for a migration.
// database is "postgres", "mysql" or "sqlite".
func ReceiptsDDL(database, table string) (string, error) {
	tables, err := receiptTables("ReceiptsDDL", table)
	if err != nil {
		return "", err
	}
	d, ok := map[string]dialect.Dialect{"postgres": dialect.PostgreSQL, "mysql": dialect.MySQL, "sqlite": dialect.SQLite}[database]
	if !ok {
		return "", fmt.Errorf(`retrysql: ReceiptsDDL: the database is %q, and must be "postgres", "mysql" or "sqlite"`, database)
	}
	return tables[d].DDL(), nil
}

func receiptTables(caller, table string) (receipt.Tables, error) {
	tables, err := statement.NewReceipts(table, 0)
	if err != nil {
		return nil, retry.Permanent(fmt.Errorf("retrysql: %s: %w", caller, err))
	}
	return tables, nil
}

// onReceipts makes attempts at fn, which is safe to repeat, under the policy of db.
func onReceipts(ctx context.Context, caller string, db *sql.DB, table string, fn func(context.Context, *receipt.Table, receipt.Session) error) error {
	tables, err := receiptTables(caller, table)
	switch {
	case err != nil:
		return err
	case db == nil:
		return errNilDB
	}
	attempt := func(ctx context.Context) error {
		conn, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		return Raw(ctx, conn, func(driverConn any) error {
			s := wrapper.On(driverConn.(driver.Conn))
			d, err := serverOf(db).Identify(ctx, statement.Questions(s))
			if err != nil {
				return err
			}
			t, err := tables.In(d)
			if err != nil {
				return err
			}
			return fn(ctx, t, s)
		})
	}
	return retry.Run(ctx, adapter.Call{Safety: adapter.ReadOnly, Leaf: true}, func(ctx context.Context, a adapter.Attempt) adapter.Outcome {
		err := attempt(a.Hook(ctx))
		return adapter.Outcome{Err: statement.Disarm(adapter.HookError(err)), Default: known.RecognizeSQL(err).Class}
	}, statement.OrDefault(PolicyOf(db)))
}

// A result holds the value of the latest attempt until its fate is known.
type result[V any] struct{ value V }

// Encode refuses a value that a repeat could not be given.
func (r *result[V]) Encode() ([]byte, error) {
	stored, err := json.Marshal(r.value)
	switch {
	case err != nil:
	case len(stored) > receipt.MaxResult:
		err = fmt.Errorf("it has %d bytes as JSON, and the limit is %d", len(stored), receipt.MaxResult)
	default:
		err = json.Unmarshal(stored, new(V))
	}
	if err != nil {
		return nil, statement.Refusal(fmt.Errorf("retrysql: the result cannot be stored under its key: %w", err))
	}
	return stored, nil
}

func (r *result[V]) Decode(stored []byte) error {
	if len(stored) == 0 {
		return errors.New("it stored no result")
	}
	*r = result[V]{}
	if err := json.Unmarshal(stored, &r.value); err != nil {
		return fmt.Errorf("its result cannot be read: %w", err)
	}
	return nil
}
