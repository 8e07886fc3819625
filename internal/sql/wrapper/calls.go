package wrapper

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/retry/retry"
)

// These functions call a driver as database/sql would: through the newest
// interface that it has. The older ones are deprecated, and still in use.

var (
	errNoNames     = retry.Permanent(errors.New("sql: driver does not support the use of Named Parameters"))
	errNoIsolation = retry.Permanent(errors.New("sql: driver does not support non-default isolation level"))
	errNoReadOnly  = retry.Permanent(errors.New("sql: driver does not support read-only transactions"))
)

func ping(ctx context.Context, conn driver.Conn) error {
	if c, ok := conn.(driver.Pinger); ok {
		return c.Ping(ctx)
	}
	return nil
}

func prepare(ctx context.Context, conn driver.Conn, text string) (driver.Stmt, error) {
	if c, ok := conn.(driver.ConnPrepareContext); ok {
		return c.PrepareContext(ctx, text)
	}
	return conn.Prepare(text)
}

func begin(ctx context.Context, conn driver.Conn, opts driver.TxOptions) (driver.Tx, error) {
	switch c, ok := conn.(driver.ConnBeginTx); {
	case ok:
		return c.BeginTx(ctx, opts)
	case opts.Isolation != driver.IsolationLevel(sql.LevelDefault):
		return nil, errNoIsolation
	case opts.ReadOnly:
		return nil, errNoReadOnly
	}
	return conn.Begin() //nolint:staticcheck // see above
}

// callDirectly runs r without preparing it, or returns driver.ErrSkip.
func (r *request) callDirectly(ctx context.Context, conn driver.Conn, args []driver.NamedValue) (err error) {
	if r.query {
		switch c := conn.(type) {
		case driver.QueryerContext:
			r.rows, err = c.QueryContext(ctx, r.text, args)
			return err
		case driver.Queryer: //nolint:staticcheck // see above
			r.rows, err = byPosition(args, func(v []driver.Value) (driver.Rows, error) { return c.Query(r.text, v) })
			return err
		}
		return driver.ErrSkip
	}
	switch c := conn.(type) {
	case driver.ExecerContext:
		r.result, err = c.ExecContext(ctx, r.text, args)
		return err
	case driver.Execer: //nolint:staticcheck // see above
		r.result, err = byPosition(args, func(v []driver.Value) (driver.Result, error) { return c.Exec(r.text, v) })
		return err
	}
	return driver.ErrSkip
}

// hasDirectCall reports whether callDirectly could run r.
func (r *request) hasDirectCall(conn driver.Conn) bool {
	if r.query {
		return implements[driver.QueryerContext](conn) || implements[driver.Queryer](conn) //nolint:staticcheck // see above
	}
	return implements[driver.ExecerContext](conn) || implements[driver.Execer](conn) //nolint:staticcheck // see above
}

func implements[I any](v any) bool {
	_, ok := v.(I)
	return ok
}

func (r *request) callPrepared(ctx context.Context, stmt driver.Stmt, args []driver.NamedValue) (err error) {
	if r.query {
		if s, ok := stmt.(driver.StmtQueryContext); ok {
			r.rows, err = s.QueryContext(ctx, args)
		} else {
			r.rows, err = byPosition(args, stmt.Query) //nolint:staticcheck // see above
		}
	} else if s, ok := stmt.(driver.StmtExecContext); ok {
		r.result, err = s.ExecContext(ctx, args)
	} else {
		r.result, err = byPosition(args, stmt.Exec) //nolint:staticcheck // see above
	}
	return err
}

func byPosition[R any](args []driver.NamedValue, call func([]driver.Value) (R, error)) (none R, _ error) {
	values := make([]driver.Value, len(args))
	for i, arg := range args {
		if values[i] = arg.Value; arg.Name != "" {
			return none, errNoNames
		}
	}
	return call(values)
}
