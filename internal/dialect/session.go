package dialect

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
)

// A Session runs statements that have no arguments on one connection, with no retries.
type Session struct {
	Exec func(ctx context.Context, statement string) error
	// Query returns the rows as text. PostgreSQL is only ever asked for one value.
	Query func(ctx context.Context, query string) ([][]string, error)
}

// value returns the result of a query for one value.
func (s Session) value(ctx context.Context, query string) (string, error) {
	rows, err := s.Query(ctx, query)
	if err != nil || len(rows) == 0 || len(rows[0]) == 0 {
		return "", cmp.Or(err, sql.ErrNoRows)
	}
	return rows[0][0], nil
}

// An Executor is a [*sql.Tx] or a [*sql.Conn].
type Executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// On returns the Session of e.
func On(e Executor) Session {
	return Session{
		Exec: func(ctx context.Context, statement string) error {
			_, err := e.ExecContext(ctx, statement)
			return err
		},
		Query: func(ctx context.Context, query string) ([][]string, error) {
			rows, err := e.QueryContext(ctx, query)
			if err != nil {
				return nil, err
			}
			return scanAll(rows)
		},
	}
}

func scanAll(rows *sql.Rows) (all [][]string, _ error) {
	defer rows.Close()
	for rows.Next() {
		columns, err := rows.Columns()
		if err != nil {
			return nil, err
		}
		row, targets := make([]string, len(columns)), make([]any, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// ReadAll reads a driver's rows as [Session.Query] returns them, and closes them.
func ReadAll(rows driver.Rows) (all [][]string, err error) {
	values := make([]driver.Value, len(rows.Columns()))
	for err = rows.Next(values); err == nil; err = rows.Next(values) {
		row := make([]string, len(values))
		for i, v := range values {
			if b, ok := v.([]byte); ok {
				v = string(b)
			}
			row[i] = fmt.Sprint(v)
		}
		all = append(all, row)
	}
	if err == io.EOF {
		err = nil
	}
	return all, errors.Join(err, rows.Close())
}
