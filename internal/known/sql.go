package known

import (
	"slices"
	"strings"
)

// A Sign is what an error shows about the SQL statement, transaction or session
// in which it arose.
type Sign uint8

// The signs.
const (
	NoSign       Sign = iota
	Disconnected      // the connection to a database is gone
	Broken            // some connection failed, not necessarily a database's
	Ended             // the transaction had been committed or rolled back already

	Rejected    // the database refused the statement, or the COMMIT
	RolledBack  // Rejected, and the server has ended the whole transaction for it
	ReadOnly    // Rejected, by a server, a session or a transaction that takes no writes
	Stale       // Rejected, for what the session had cached
	NoWait      // Rejected, since it asked not to wait for a lock
	LockTimeout // Rejected, after waiting for a lock; MariaDB and SQL Server say so for NOWAIT too
)

// IsRejection reports whether s proves that the database refused. It says nothing
// of the earlier statements of a batch or a procedure, or of a table that cannot
// roll back.
func (s Sign) IsRejection() bool { return s >= Rejected }

var (
	sqlRejected     = Fact{Class: Permanent, Sign: Rejected, NoEffect: true}
	sqlConflict     = Fact{Class: Conflict, Sign: Rejected, NoEffect: true}
	sqlRolledBack   = Fact{Class: Conflict, Sign: RolledBack, NoEffect: true}
	sqlNoWait       = Fact{Class: Conflict, Sign: NoWait, NoEffect: true}
	sqlLockTimeout  = Fact{Class: Conflict, Sign: LockTimeout, NoEffect: true}
	sqlThrottled    = Fact{Class: Throttled, Sign: Rejected, NoEffect: true}
	sqlUnavailable  = Fact{Class: Transient, Sign: Rejected, NoEffect: true} // and the session is of no more use
	sqlDisconnected = Fact{Class: Transient, Sign: Disconnected}
	// Only on another connection can it heal, and only retrysql can get one.
	sqlReadOnly = Fact{Class: Permanent, Sign: ReadOnly, NoEffect: true}
)

// sqlClass reads a SQLSTATE that is not listed by its class, which is its first
// two characters. Most classes find fault with the statement. The rest decide
// nothing: 40 also holds an unknown outcome, HY is a catch-all, and 53, 57, 58 and
// XX are the server's own troubles.
func sqlClass(state string) Fact {
	switch state[:min(2, len(state))] {
	case "08":
		return sqlDisconnected
	case "09", "0A", "0B", "0F", "0K", "0L", "0P", "0Z", "10", "20", "21", "22", "23", "24", "25", "26", "27", "28",
		"2B", "2D", "2F", "34", "35", "38", "39", "3B", "3D", "3F", "42", "44", "45", "54", "55", "72", "F0", "P0":
		return sqlRejected
	}
	return Fact{}
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
