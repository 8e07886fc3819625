package known

import "strings"

// mysqlError classifies an error of MySQL, MariaDB or what speaks their protocol.
// The number comes first, since the SQLSTATE misleads: a lock timeout has the
// catch-all HY000, and a limit on connections has the class of bad syntax. Where
// two servers use one number, the message tells them apart.
func mysqlError(err error) Fact {
	// Vitess goes on to quote the statement and its arguments, which may say anything.
	message, _, _ := strings.Cut(get(err, "Message").string(), "Sql: ")
	ifSays := func(f Fact, phrases ...string) Fact {
		if containsAny(message, phrases...) {
			return f
		}
		return Fact{}
	}
	switch get(err, "Number").int() {
	case 1213, 1614, 1020, 3101, // deadlocks, a changed row, a failed certification
		8002, 8005, 8022, 8028, 9007: // TiDB: write conflicts, a commit that was rolled back, a changed schema
		return sqlRolledBack
	case 1412, 1615, 3058: // a changed table, a deadlock over named locks
		return sqlConflict
	case 1205:
		return sqlLockTimeout
	case 3572:
		return sqlNoWait
	case 1040, 1135, 1203, 1226, 1637, // too many connections, threads or transactions
		9501: // RDS Proxy had no connection in time
		return sqlThrottled
	case 1041, // out of resources, or Vitess's throttler
		9003, 9008: // TiDB: a store is busy
		return overloaded
	case 1047, 3032, 6400, 3781, // a Galera node out of its cluster, offline mode, a new primary that is catching up
		2002, 2003: // a proxy could not reach the server
		return sqlUnavailable
	case 4031:
		return ifSays(sqlUnavailable, "disconnected by the server") // while it was idle
	case 4094:
		return ifSays(sqlUnavailable, "group_replication_set_as_primary")
	case 1105: // the catch-all of Vitess and TiDB
		return ifSays(sqlUnavailable, "primary is not serving", "keyspace is being resharded", "no healthy tablet available",
			"not allowed in state NOT_SERVING", "not allowed in state SHUTTING_DOWN")
	case 9001:
		if strings.HasPrefix(message, "Max connect timeout reached") { // ProxySQL could reach no server
			return sqlUnavailable
		}
		return transient // TiDB's placement driver timed out
	case 1180, // the storage engine failed during COMMIT
		9002, 9004, 9005: // TiDB: a store or a lock timed out, a region is unavailable
		return transient
	case 1053, 1927, 3169, // shutdown, killed
		2006, 2013: // a proxy lost the server
		return sqlDisconnected
	case 1317:
		return interrupted
	case 1153, 3024: // too large, too slow: Vitess says so of a statement that has run, too
		return permanent
	case 1792, 1836, 1874:
		return sqlReadOnly
	case 1290: // some option of the server forbids the statement, and the message names it
		if containsAny(message, "read-only", "read_only") {
			return sqlReadOnly
		}
		return sqlRejected

	// These refusals have a SQLSTATE that does not say so, or come without one.
	case 1044, 1045, 1049, 1130, 1251, 1524, 1820, 1862, 3118, 3159, // logins
		1048, 1062, 1364, 1423, 1451, 1452, 1526, 3105, 3819, 1643, 1644, // constraints, SIGNAL
		1261, 1262, 1265, 1267, 1298, 1300, 1366, 1525, 3854, 3988, // values
		1054, 1064, 1093, 1096, 1111, 1146, 1191, 1210, 1221, 1288, 1295, 1329, 1347, 1390, 1442, 1471, 3065, // statements
		1005, 1215, 1396, 1553, 1819, 1824, 3730, 3780, // definitions
		1036, 3989, 1193, 1228, 1229, 1238, 1969: // a read-only table or schema, variables, MariaDB's time limit
		return sqlRejected
	}
	state := to[[5]byte](get(err, "SQLState"))
	return sqlClass(string(state[:]))
}
