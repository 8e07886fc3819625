package retrysql

import (
	"context"
	"reflect"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/sql/transaction"
)

// A NativeTx is a transaction of a driver's own API, such as pgx.Tx.
type NativeTx interface {
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}

// A NativeBeginner starts transactions of type T with options of type O, as
// *retrypgx.DB, *pgxpool.Pool, *pgxpool.Conn and *pgx.Conn do. The last two cannot
// reconnect, so on them a lost connection or a timed-out attempt is permanent.
type NativeBeginner[O any, T NativeTx] interface {
	BeginTx(ctx context.Context, opts O) (T, error)
}

// InNativeTx is [InTx] for pgx without database/sql. The types are inferred:
//
//	err := retrysql.InNativeTx(ctx, pool, pgx.TxOptions{IsoLevel: pgx.Serializable},
//		func(ctx context.Context, tx pgx.Tx) error { ... }, policy)
func InNativeTx[O any, T NativeTx](ctx context.Context, db NativeBeginner[O, T], opts O, fn func(context.Context, T) error, p *retry.Policy) error {
	return inTx(ctx, db, nativeSource(db, opts), fn, nil, p)
}

// InNativeTxValue is [InTxValue] for pgx without database/sql.
func InNativeTxValue[V, O any, T NativeTx](ctx context.Context, db NativeBeginner[O, T], opts O, fn func(context.Context, T) (V, error), p *retry.Policy) (V, error) {
	return inTxValue(ctx, db, nativeSource(db, opts), fn, p)
}

func nativeSource[O any, T NativeTx](db NativeBeginner[O, T], opts O) transaction.Source[T] {
	// Nothing can be kept on a pool of pgx, so each call learns of its server anew.
	server := new(transaction.Server)
	server.Learn(dialect.PostgreSQL)
	return transaction.Source[T]{
		ReadOnly: transaction.IsReadOnly(opts),
		Server:   func() *transaction.Server { return server },
		Begin: func(ctx context.Context) (transaction.Handle[T], error) {
			tx, err := db.BeginTx(ctx, opts)
			if err != nil {
				return transaction.Handle[T]{}, err
			}
			ask := func() (dialect.Session, bool) { return pgxSession(tx) }
			return transaction.Handle[T]{Tx: tx, Commit: tx.Commit, Rollback: tx.Rollback, Ask: ask}, nil
		},
		Flush: func(ctx context.Context) {
			pool, ok := db.(interface{ Reset() })
			if !ok {
				return
			}
			// Leave in the middle of a transaction, for the reason that wrapper.Abandon gives.
			var plain O
			if tx, err := db.BeginTx(ctx, plain); err == nil {
				closePgxConn(ctx, tx)
				_ = tx.Rollback(ctx) // it fails, and releases the connection
			}
			pool.Reset()
		},
	}
}

// This module does not import pgx, so it cannot name the results of these methods.

func isPgx(tx any) bool {
	get := reflect.ValueOf(tx).MethodByName("Conn")
	return get.IsValid() && strings.HasSuffix(get.Type().String(), "() *pgx.Conn")
}

func closePgxConn(ctx context.Context, tx any) {
	if isPgx(tx) {
		conn := reflect.ValueOf(tx).MethodByName("Conn").Call(nil)[0]
		if c, ok := reflect.TypeAssert[interface{ Close(context.Context) error }](conn); ok && !conn.IsNil() {
			_ = c.Close(ctx)
		}
	}
}

// pgxSession returns the session of one of pgx's own transactions, and not of a mock.
func pgxSession(tx any) (dialect.Session, bool) {
	if !isPgx(tx) || dialect.OfDriver(tx) != dialect.PostgreSQL {
		return dialect.Session{}, false
	}
	v := reflect.ValueOf(tx)
	return dialect.Session{
		Exec: func(ctx context.Context, text string) error {
			err, _ := reflect.TypeAssert[error](v.MethodByName("Exec").Call([]reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(text)})[1])
			return err
		},
		Query: func(ctx context.Context, text string) ([][]string, error) {
			row := v.MethodByName("QueryRow").Call([]reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(text)})[0]
			var value string
			err := row.Interface().(interface{ Scan(...any) error }).Scan(&value)
			return [][]string{{value}}, err
		},
	}, true
}
