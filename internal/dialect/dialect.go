// Package dialect knows how PostgreSQL, MySQL, SQLite and SQL Server differ: how
// each reads a text, and what each can be asked after a failure. Of any other
// database it gives the cautious answers.
package dialect

import (
	"reflect"
	"strings"

	"github.com/retry/retry/internal/known"
)

// A Dialect is the SQL of one family of servers.
type Dialect uint8

// The dialects.
const (
	Unknown Dialect = iota // another, or one that has not shown itself yet
	PostgreSQL
	MySQL // and MariaDB
	SQLite
	SQLServer

	dialects = iota
)

func (d Dialect) String() string {
	return [dialects]string{"an unknown database", "PostgreSQL", "MySQL", "SQLite", "SQL Server"}[d]
}

// drivers holds the import paths under which drivers declare their types.
var drivers = map[string]Dialect{
	"github.com/jackc/pgx":                   PostgreSQL,
	"github.com/jackc/pgconn":                PostgreSQL,
	"github.com/lib/pq":                      PostgreSQL,
	"github.com/uptrace/bun/driver/pgdriver": PostgreSQL,
	"github.com/go-sql-driver/mysql":         MySQL,
	"github.com/mattn/go-sqlite3":            SQLite,
	"github.com/ncruces/go-sqlite3":          SQLite,
	"github.com/glebarez/go-sqlite":          SQLite,
	"modernc.org/sqlite":                     SQLite,
	"github.com/microsoft/go-mssqldb":        SQLServer,
	"github.com/denisenkom/go-mssqldb":       SQLServer,
}

// OfDriver returns the dialect of the driver that declares the type of v, which may
// be its Driver, a connection or a transaction. A wrapper hides those, but passes on
// the driver's errors: see [OfError].
func OfDriver(v any) Dialect {
	t := reflect.TypeOf(v)
	if t == nil {
		return Unknown
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	for path := t.PkgPath(); path != ""; path = path[:max(0, strings.LastIndexByte(path, '/'))] {
		if d, ok := drivers[path]; ok {
			return d
		}
	}
	return Unknown
}

// OfError returns the dialect of the first driver's error in err's tree.
func OfError(err error) (d Dialect) {
	known.Any(err, func(err error) bool {
		d = OfDriver(err)
		return d != Unknown
	})
	return d
}
