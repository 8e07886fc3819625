//go:build unix && cgo

package integration

import _ "github.com/mattn/go-sqlite3"

func init() {
	sqliteDrivers = append(sqliteDrivers, driver{name: "sqlite3", dsn: "file:%[3]s?_busy_timeout=0&_foreign_keys=1&_sync=0"})
}
