//go:build !go1.27

package wrapper

import "database/sql/driver"

// Before Go 1.27, database/sql does not let a driver scan its columns itself.

func columnScanner(driver.Rows) (interface{ NextRow() error }, bool) { return nil, false }

func (c *cursor) rows() driver.Rows { return c }
