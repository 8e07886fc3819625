package known

// sqlState classifies the SQLSTATE of PostgreSQL, CockroachDB or Aurora DSQL.
// It matches whole codes, since class 40 also holds a broken constraint.
func sqlState(code string) Fact {
	switch code {
	case "":
		return Fact{}
	case "40001", "40P01", "55P03", "55006": // serialization, deadlock, lock not available, object in use
		return conflict
	case "53300", "53200": // too many connections, out of memory
		return throttled
	case "08000", "08001", "08003", "08004", "08006", // the connection failed
		"57P01", "57P02", "57P03", // the server is stopping or starting
		"57P05", "25P03", // the session was idle too long
		"40003", "08007": // the outcome is unknown
		return transient
	case "57014": // cancelled
		return interrupted
	}
	return permanent
}

// mysqlNumber classifies an error of MySQL or MariaDB. Their SQLSTATE misleads:
// a lock timeout is the catch-all HY000, and 08S01 covers a packet too large.
func mysqlNumber(number uint64) Fact {
	switch number {
	case 1213, 1205, 1020, 3572, 3101, 1412, 1614, 1615: // deadlocks, lock timeouts, changed rows and tables
		return conflict
	case 1040, 1203, 1226, 1637: // too many connections or transactions
		return throttled
	case 1053, 1158, 1159, 1160, 1161, 1180, 1927, 3169: // shutdown, network, a failed COMMIT, killed
		return transient
	case 1317: // interrupted
		return interrupted
	}
	return permanent
}

// sqliteCode classifies an extended result code of SQLite.
func sqliteCode(code int64) Fact {
	const busy, interrupt, lockedSharedCache = 5, 9, 262
	switch {
	case code&0xff == busy, code == lockedSharedCache:
		return conflict
	case code == interrupt:
		return interrupted
	}
	return permanent
}
