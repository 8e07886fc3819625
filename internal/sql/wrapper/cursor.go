package wrapper

import (
	"context"
	"database/sql/driver"
	"io"
	"reflect"
	"slices"

	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/statement"
)

// A cursor is a driver's rows, perhaps with the first one read ahead: some drivers do
// not run a query, or hear that it has failed, until then. It has every optional
// method, and answers as database/sql does where the driver lacks one.
type cursor struct {
	driver.Rows
	conn  *conn
	owned driver.Stmt // to be closed with the rows; may be nil
	reply statement.Reply

	ahead    bool // the first row has been read, and not delivered
	first    []driver.Value
	firstErr error
}

func (c *conn) openCursor(rows driver.Rows, owned driver.Stmt) *cursor {
	cur := c.spare
	if c.spare = nil; cur == nil {
		cur = &cursor{conn: c}
	}
	cur.Rows, cur.owned = rows, owned
	c.cursors++
	return cur
}

// recycle keeps a closed cursor for the next query.
func (c *cursor) recycle() {
	c.conn.cursors--
	c.reply.Close()
	clear(c.first)
	c.Rows, c.owned, c.firstErr, c.ahead = nil, nil, nil, false
	c.conn.spare = c
}

// readAhead returns an error if the query has failed in a way that may heal. Any other
// waits its turn, and comes from Next as the driver has it.
func (c *cursor) readAhead(ctx context.Context) error {
	if scanner, ok := columnScanner(c.Rows); ok {
		c.firstErr = scanner.NextRow()
	} else {
		n := len(c.Columns())
		c.first = slices.Grow(c.first[:0], n)[:n]
		c.firstErr = c.Rows.Next(c.first)
	}
	if c.firstErr != nil && c.firstErr != io.EOF {
		fact := known.RecognizeSQL(c.firstErr)
		if fact.Class != known.Unknown && fact.Class != known.Permanent || fact.Sign == known.ReadOnly || ctx.Err() != nil {
			return c.firstErr
		}
	}
	c.ahead = true
	return nil
}

func (c *cursor) Next(dest []driver.Value) error {
	if c.ahead {
		c.ahead = false
		copy(dest, c.first)
		return c.failed(c.firstErr)
	}
	if err := c.Rows.Next(dest); err != nil {
		return c.failed(err)
	}
	return nil
}

func (c *cursor) failed(err error) error {
	if err == io.EOF {
		return err
	}
	return c.reply.Failed(err)
}

// unread drops the first row if it has not been delivered, and returns its error.
func (c *cursor) unread() (err error) {
	if c.ahead && c.firstErr != io.EOF {
		err = c.firstErr
	}
	c.ahead = false
	return err
}

func (c *cursor) Close() error {
	if c.Rows == nil {
		return nil
	}
	defer c.recycle()
	err := c.Rows.Close()
	if c.owned != nil {
		_ = c.owned.Close() // as database/sql does
	}
	_ = c.reply.Failed(c.unread()) // the caller did not ask for that row, but the calls around must hear
	return c.reply.Failed(err)
}

func (c *cursor) HasNextResultSet() bool {
	r, ok := c.Rows.(driver.RowsNextResultSet)
	return ok && r.HasNextResultSet()
}

func (c *cursor) NextResultSet() error {
	if err := c.unread(); err != nil {
		return c.failed(err)
	}
	if r, ok := c.Rows.(driver.RowsNextResultSet); ok {
		return c.failed(r.NextResultSet())
	}
	return io.EOF
}

func (c *cursor) ColumnTypeScanType(i int) reflect.Type {
	if r, ok := c.Rows.(driver.RowsColumnTypeScanType); ok {
		return r.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}

func (c *cursor) ColumnTypeDatabaseTypeName(i int) string {
	if r, ok := c.Rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return r.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

func (c *cursor) ColumnTypeLength(i int) (length int64, ok bool) {
	if r, ok := c.Rows.(driver.RowsColumnTypeLength); ok {
		return r.ColumnTypeLength(i)
	}
	return 0, false
}

func (c *cursor) ColumnTypeNullable(i int) (nullable, ok bool) {
	if r, ok := c.Rows.(driver.RowsColumnTypeNullable); ok {
		return r.ColumnTypeNullable(i)
	}
	return false, false
}

func (c *cursor) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	if r, ok := c.Rows.(driver.RowsColumnTypePrecisionScale); ok {
		return r.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}
