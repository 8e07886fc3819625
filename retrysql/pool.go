package retrysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/transaction"
	"github.com/retry/retry/internal/sql/wrapper"
)

// A memo is what is remembered of a *sql.DB or a *sql.Conn, which have no room for it.
type memo struct {
	policy atomic.Pointer[retry.Policy]
	server transaction.Server
}

var memos sync.Map // from a weak pointer

// memoOf returns the memo of db, which lasts as long as db does.
func memoOf[T sql.DB | sql.Conn](db *T) *memo {
	key := weak.Make(db)
	m, found := memos.Load(key)
	if !found {
		if m, found = memos.LoadOrStore(key, new(memo)); !found {
			runtime.AddCleanup(db, func(key weak.Pointer[T]) { memos.Delete(key) }, key)
		}
	}
	return m.(*memo)
}

// embedded returns x, or its exported field of that name, as sqlx and GORM have them.
func embedded[T any](x any, name string) (T, bool) {
	if v := reflect.Indirect(reflect.ValueOf(x)); v.Kind() == reflect.Struct {
		if f, ok := v.Type().FieldByName(name); ok && len(f.Index) == 1 { //nolint:forbidigo // exported
			x = v.Field(f.Index[0]).Interface() //nolint:forbidigo // exported
		}
	}
	t, ok := x.(T)
	return t, ok && !isNil(t)
}

// serverOf returns what is remembered of the database behind db.
func serverOf(db any) *transaction.Server {
	if pool, ok := embedded[*sql.DB](db, "DB"); ok {
		server := &memoOf(pool).server
		if server.Dialect() == dialect.Unknown {
			server.Learn(dialect.OfDriver(pool.Driver()))
		}
		return server
	}
	if conn, ok := embedded[*sql.Conn](db, "Conn"); ok {
		server := &memoOf(conn).server
		_ = conn.Raw(func(driverConn any) error {
			server.Learn(dialect.OfDriver(driverConn))
			return nil
		})
		return server
	}
	return new(transaction.Server)
}

// sqlSource returns a source of transactions that are built on those of database/sql.
// begin returns one that is under g, and commit and rollback are not.
func sqlSource[T any](db any, opts *sql.TxOptions, begin func(g *transaction.Guard) (transaction.Handle[T], error)) transaction.Source[T] {
	return transaction.Source[T]{
		ReadOnly: opts != nil && opts.ReadOnly,
		Server:   func() *transaction.Server { return serverOf(db) },
		Flush:    func(ctx context.Context) { flush(ctx, db) },
		Begin: func(ctx context.Context) (transaction.Handle[T], error) {
			g := transaction.NewGuard(ctx)
			h, err := begin(g)
			commit, rollback, release := h.Commit, h.Rollback, h.Release
			if err == nil {
				err = g.Hold(func() error { return rollback(ctx) })
			}
			h.Commit = func(ctx context.Context) error { return g.Commit(func() error { return commit(ctx) }) }
			h.Rollback = g.Rollback
			h.Release = func(ctx context.Context) {
				if g.Close(); release != nil {
					release(ctx)
				}
			}
			return h, err
		},
	}
}

// A sqlTx is a *sql.Tx, or a type that embeds one.
type sqlTx interface {
	Commit() error
	Rollback() error
}

func handleOf[T sqlTx](tx T) transaction.Handle[T] {
	return transaction.Handle[T]{
		Tx:       tx,
		Commit:   func(context.Context) error { return tx.Commit() },
		Rollback: func(context.Context) error { return tx.Rollback() },
		Ask: func() (dialect.Session, bool) {
			e, ok := any(tx).(dialect.Executor)
			return dialect.On(e), ok
		},
	}
}

// stdSource takes a connection first, so as to be able to drop it. It cannot for a
// type that embeds a DB, whose BeginTx may do more.
func stdSource(db Beginner, opts *sql.TxOptions) transaction.Source[*sql.Tx] {
	return sqlSource(db, opts, func(g *transaction.Guard) (transaction.Handle[*sql.Tx], error) {
		pool, ok := db.(*sql.DB)
		if !ok {
			tx, err := db.BeginTx(g, opts)
			return handleOf(tx), err
		}
		conn, tx, err := beginOnConn(g, pool, opts)
		h := handleOf(tx)
		if conn == nil {
			return h, err
		}
		var spoiled, demoted bool
		h.Spoil = func(_ context.Context, byDemotion bool) { spoiled, demoted = true, byDemotion }
		h.Release = func(ctx context.Context) {
			switch {
			case ctx.Err() != nil: // the rollback may be under way, and Close waits for that
				go conn.Close()
			case spoiled:
				drop(pool, conn, demoted)
			default:
				_ = conn.Close()
			}
		}
		return h, err
	})
}

// beginOnConn passes over connections that died while idle, as [sql.DB.BeginTx] does.
func beginOnConn(ctx context.Context, db *sql.DB, opts *sql.TxOptions) (conn *sql.Conn, tx *sql.Tx, err error) {
	for spare := -1; ; spare-- {
		if conn, err = db.Conn(ctx); err != nil {
			return nil, nil, err
		}
		if tx, err = conn.BeginTx(ctx, opts); spare == 0 || !known.Is(err, driver.ErrBadConn) {
			return conn, tx, err
		}
		if spare < 0 {
			spare = db.Stats().Idle + 1
		}
	}
}

// flush drops the idle connections of a pool whose server has been demoted. One
// at a time, a large pool would use up a call's attempts.
func flush(ctx context.Context, db any) {
	pool, ok := embedded[*sql.DB](db, "DB")
	if !ok {
		return
	}
	for n := pool.Stats().Idle; n > 0 && pool.Stats().Idle > 0; n-- {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return
		}
		drop(pool, conn, true)
	}
}

// drop closes conn, and keeps it from going back to its pool.
func drop(pool *sql.DB, conn *sql.Conn, demoted bool) {
	_ = conn.Raw(func(driverConn any) error {
		if c, ok := driverConn.(driver.Conn); ok && demoted {
			wrapper.Abandon(c, serverOf(pool).Dialect())
		}
		return driver.ErrBadConn
	})
}
