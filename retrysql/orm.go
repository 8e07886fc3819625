package retrysql

import (
	"context"
	"database/sql"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/transaction"
)

type sqlxDB[T sqlTx] interface {
	BeginTxx(context.Context, *sql.TxOptions) (T, error)
}

// InSQLXTx is [InTx] for a *sqlx.DB or a *sqlx.Conn. T is inferred to be *sqlx.Tx.
func InSQLXTx[T sqlTx](ctx context.Context, db sqlxDB[T], opts *sql.TxOptions, fn func(context.Context, T) error, p *retry.Policy) error {
	return inTx(ctx, db, sqlSource(db, opts, func(g *transaction.Guard) (transaction.Handle[T], error) {
		tx, err := db.BeginTxx(g, opts)
		return handleOf(tx), err
	}), fn, nil, p)
}

// A gormDB keeps the error of its last step, which AddError(nil) returns.
type gormDB[T any] interface {
	WithContext(context.Context) T
	Begin(...*sql.TxOptions) T
	Commit() T
	Rollback() T
	AddError(error) error
	DB() (*sql.DB, error)
}

// InGORMTx is [InTx] for GORM. T is inferred to be *gorm.DB. db must not be in a
// transaction already.
func InGORMTx[T gormDB[T]](ctx context.Context, db T, opts *sql.TxOptions, fn func(context.Context, T) error, p *retry.Policy) error {
	switch {
	case isNil(db):
		return errNilDB
	case fn == nil:
		return errNilFn
	}
	if err := db.AddError(nil); err != nil {
		return err
	}
	pool, _ := db.DB() // without one, nothing is remembered or flushed
	source := sqlSource(pool, opts, func(g *transaction.Guard) (transaction.Handle[T], error) {
		tx := db.WithContext(g).Begin(opts)
		err := tx.AddError(nil)
		if err != nil && known.Text(err) == "invalid transaction" { // db is one
			err = retry.Permanent(err)
		}
		return transaction.Handle[T]{
			Tx:       tx.WithContext(g), // a copy, since tx may be rolled back on another goroutine
			Commit:   func(context.Context) error { return tx.Commit().AddError(nil) },
			Rollback: func(context.Context) error { return tx.Rollback().AddError(nil) },
			Ask:      func() (dialect.Session, bool) { return gormSession(tx) },
		}, err
	})
	return inTx(ctx, db, source, func(ctx context.Context, tx T) error { return fn(ctx, tx.WithContext(ctx)) }, nil, p)
}

// gormSession returns the session of tx.Statement.ConnPool, from beneath the cache of
// prepared statements if there is one.
func gormSession(tx any) (dialect.Session, bool) {
	statement, _ := embedded[any](tx, "Statement")
	pool, _ := embedded[any](statement, "ConnPool")
	e, ok := embedded[dialect.Executor](pool, "Tx")
	return dialect.On(e), ok
}
