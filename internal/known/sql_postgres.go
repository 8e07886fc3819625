package known

// A postgresError is an error of PostgreSQL, CockroachDB or Aurora DSQL, or of any
// other driver that gives a SQLSTATE.
type postgresError struct {
	error
	state   string
	routine string // that raised it, which is the same in every language
}

func withSQLState(e interface {
	error
	SQLState() string
}) Fact {
	return postgresError{e, e.SQLState(), get(e, "Routine").string()}.fact()
}

func bunError(e interface {
	error
	Field(byte) string
}) Fact {
	return postgresError{e, e.Field('C'), e.Field('R')}.fact()
}

// mentions reports whether one of the phrases is in the text, or is the routine.
func (e postgresError) mentions(phrases ...string) bool {
	return containsAny(e.Error()+" "+e.routine, phrases...)
}

func (e postgresError) fact() Fact {
	switch e.state {
	case "40001", "40P01": // serialization, deadlock
		return sqlConflict
	case "40002": // a deferred constraint
		return sqlRejected
	case "40003", "08007": // the outcome is unknown
		return transient
	case "55P03":
		if e.mentions("due to lock timeout", "ProcessInterrupts") {
			return sqlLockTimeout
		}
		return sqlNoWait
	case "53300": // too many connections
		return sqlThrottled
	case "53200": // out of memory
		return overloaded
	case "53400": // a configured limit, such as that of Aurora DSQL on new connections
		if e.mentions("rate exceeded") {
			return sqlThrottled
		}
		return permanent
	case "57P01", "57P02": // the server is stopping
		return sqlDisconnected
	case "57P03", "57P05", "25P03": // the server is starting, or ended a session that was idle
		return sqlUnavailable
	case "08P01":
		return e.fromPooler()
	case "25006":
		return sqlReadOnly
	case "0A000":
		return e.unsupportedFeature()
	case "57014": // cancelled
		if e.mentions("COPY from stdin failed", "CopyGetData") { // by the client, before its last row
			return sqlRejected
		}
		// Any other can follow a commit. PostgreSQL holds a late cancellation or timeout
		// back while it commits, and raises it if it then logs the statement's duration.
		return interrupted
	case "25P04", // the transaction's time ran out, perhaps during COMMIT
		"53100", "57P04", // the disk is full, the database was dropped
		"XXA00": // CockroachDB has committed, and a schema change then failed
		return permanent
	}
	if e.routine == "exec_stmt_raise" { // a function or a trigger, with any code that it likes
		return sqlRejected
	}
	return sqlClass(e.state)
}

// fromPooler tells the errors of PgBouncer apart, which all have the code of a
// protocol violation.
func (e postgresError) fromPooler() Fact {
	switch {
	case e.mentions("authentication failed"): // also as the reason why its own login has been failing
		return sqlRejected
	case e.mentions("no more connections allowed", "query_wait_timeout"):
		return sqlThrottled
	case e.mentions("server login has been failing", "cannot connect to server", "client_login_timeout",
		"client_idle_timeout", "idle transaction timeout", "is disabled"):
		return sqlUnavailable
	case e.mentions("server conn crashed", "server connection closed", "shutting down"):
		return sqlDisconnected
	}
	return permanent
}

// unsupportedFeature picks out the two that heal.
func (e postgresError) unsupportedFeature() Fact {
	switch {
	case e.mentions("cached plan must not change result type", "RevalidateCachedQuery"):
		return Fact{Class: Conflict, Sign: Stale, NoEffect: true}
	case e.mentions("read-write mode during recovery", "check_transaction_read_only",
		"serializable mode in a hot standby", "check_XactIsoLevel", "check_transaction_isolation"):
		return sqlReadOnly
	}
	return sqlRejected
}
