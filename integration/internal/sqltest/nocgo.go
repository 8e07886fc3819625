//go:build unix && !cgo

package sqltest

var sqliteDrivers = []string{"sqlite"}
