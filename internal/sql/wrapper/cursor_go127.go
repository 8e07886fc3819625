//go:build go1.27

package wrapper

import "database/sql/driver"

func columnScanner(rows driver.Rows) (driver.RowsColumnScanner, bool) {
	scanner, ok := rows.(driver.RowsColumnScanner)
	return scanner, ok
}

// rows returns c as database/sql is to see it.
func (c *cursor) rows() driver.Rows {
	if scanner, ok := columnScanner(c.Rows); ok {
		return &scanningCursor{c, scanner}
	}
	return c
}

// A scanningCursor serves a driver that scans its columns itself.
type scanningCursor struct {
	*cursor
	scanner driver.RowsColumnScanner
}

func (c *scanningCursor) NextRow() error {
	if c.ahead {
		return c.Next(nil)
	}
	if err := c.scanner.NextRow(); err != nil {
		return c.failed(err)
	}
	return nil
}

func (c *scanningCursor) ScanColumn(ctx driver.ScanContext, i int, dest any) error {
	return c.scanner.ScanColumn(ctx, i, dest)
}
