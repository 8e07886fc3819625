package statement

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
)

// An Identity is the dialect of a database, as far as that has shown itself. It is
// safe for concurrent use.
type Identity struct {
	dialect atomic.Uint32
	asked   atomic.Bool
	engines atomic.Pointer[engines] // nil until they have been asked about
}

// Dialect returns what is known.
func (id *Identity) Dialect() dialect.Dialect { return dialect.Dialect(id.dialect.Load()) }

// Learn takes in what a driver's type or error shows, and returns what is known.
func (id *Identity) Learn(d dialect.Dialect) dialect.Dialect {
	if d != dialect.Unknown {
		id.dialect.CompareAndSwap(0, uint32(d))
	}
	return id.Dialect()
}

// Identify is Dialect that asks the server, unless that has been done. This fails a
// transaction on PostgreSQL. The error says that the server was not reached.
func (id *Identity) Identify(ctx context.Context, s dialect.Session) (_ dialect.Dialect, err error) {
	if id.Dialect() != dialect.Unknown || id.asked.Load() {
		return id.Dialect(), nil
	}
	s.Exec = func(ctx context.Context, text string) error {
		_, err = s.Query(ctx, text) // a wrapper may take any Exec for a write
		return err
	}
	d := id.Learn(dialect.Identify(ctx, s))
	if fact := known.RecognizeSQL(err); err != nil && (ctx.Err() != nil || fact.Class == known.Transient || fact.Sign == known.Ended) {
		return d, err
	}
	id.asked.Store(true)
	return d, nil
}

// enginesKeptFor spares a server that has just come back the question from every call.
const enginesKeptFor = 10 * time.Second

type engines struct {
	table string // one that has no transactions, if there is any
	asked time.Time
}

// recentEngines returns the latest answer if it still holds, or nil.
func (id *Identity) recentEngines() *engines {
	if e := id.engines.Load(); e != nil && time.Since(e.asked) < enginesKeptFor {
		return e
	}
	return nil
}

// MayKeepWrites reports whether the database may have a table without transactions, as
// MySQL does with MyISAM.
func (id *Identity) MayKeepWrites() bool {
	if d := id.Dialect(); d != dialect.MySQL {
		return d == dialect.Unknown && !id.asked.Load()
	}
	e := id.recentEngines()
	return e == nil || e.table != ""
}

// TableWithoutTransactions returns the name of one in the current database, or in any if
// there is none, or "". It is for a transaction whose session was lost, and so cannot
// say what its rollback undid. To look through every database would open all the
// tables of a large server, just as it has come back.
func (id *Identity) TableWithoutTransactions(ctx context.Context, s dialect.Session) (string, error) {
	if d, err := id.Identify(ctx, s); d != dialect.MySQL {
		return "", err
	}
	if e := id.recentEngines(); e != nil {
		return e.table, nil
	}
	rows, err := s.Query(ctx, `SELECT table_name FROM information_schema.tables WHERE table_schema = coalesce(database(), table_schema)
		AND table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')
		AND engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'NO') LIMIT 1`)
	if err != nil && !known.RecognizeSQL(err).Sign.IsRejection() { // a look-alike may refuse, and has none
		return "", err
	}
	e := &engines{asked: time.Now()}
	if len(rows) > 0 {
		e.table = rows[0][0]
	}
	id.engines.Store(e)
	return e.table, nil
}
