package known

import (
	"reflect"
	"strings"
	"time"
)

// sqliteError reads the error of mattn's driver, ncruces's or modernc's.
func sqliteError(err error) Fact {
	e := reflect.ValueOf(err)
	// An extended code is above the primary one that it refines.
	return sqliteCode(max(get(err, "Code").int(), get(err, "ExtendedCode").int(),
		call(e.MethodByName("Code")).int(), call(e.MethodByName("ExtendedCode")).int()))
}

func sqliteCode(code int64) Fact {
	if code == 262 || code == 517 { // LOCKED_SHAREDCACHE, BUSY_SNAPSHOT
		return sqlConflict
	}
	switch code & 0xff {
	case 5: // BUSY
		return sqlLockTimeout
	case 9: // INTERRUPT
		return interrupted
	case 1, 3, 6, 8, 14, 23, 26, // ERROR, PERM, LOCKED, READONLY, CANTOPEN, AUTH, NOTADB
		18, 19, 20, 21, 25: // TOOBIG, CONSTRAINT, MISMATCH, MISUSE, RANGE
		return sqlRejected
	case 11, 13: // CORRUPT, FULL
		return permanent
	}
	return Fact{}
}

type sqlServerMessage interface {
	SQLErrorNumber() int32
	SQLErrorClass() uint8
}

// sqlServerError classifies a reply of SQL Server or Azure SQL. The error is its
// last message, but the first is the cause, and any of them may follow an effect.
func sqlServerError(last sqlServerMessage) (f Fact) {
	refusal := true
	for item := range get(last, "All").items() {
		next := sqlServerNumber(to[sqlServerMessage](item))
		refusal = refusal && next.NoEffect
		if f.Class == Unknown || next.Sign == Disconnected {
			f = next
		}
	}
	switch {
	case f.Class == Unknown:
		return sqlServerNumber(last)
	case !refusal:
		return f.unproven()
	}
	return f
}

func sqlServerNumber(m sqlServerMessage) Fact {
	switch m.SQLErrorNumber() {
	case 1205, 3960, 41301, 41302, 41305, 41325, 41839: // a deadlock, failed validation, a commit that depended on others
		return sqlRolledBack
	case 539, 601, 2021, 2816: // the schema or the rows moved under the statement
		return sqlConflict
	case 1222:
		return sqlLockTimeout
	case 1204, 10928, 10929, 49918, 49919, 49920: // out of locks, workers or sessions
		return overloaded
	case 40501: // the service is busy, and its message asks for 10 s
		return overloaded.after(10 * time.Second)
	case 615, 921, 926, 927, 941, 952, 976, 982, 983, 988, 18401, 42108, 42109: // a database or a replica that is not up
		return sqlUnavailable
	case 233, 3947, 3948, 4060, 4221, 40143, 40197, 40540, 40613: // a failover
		return sqlDisconnected
	case 3906:
		return sqlReadOnly
	case 207, 208, 209, 515, 544, 547, 2628, 8114, 8115, 8152, // names, constraints and values
		3902, 3903: // there is no transaction to end
		return sqlRejected
	}
	const firstUserMessage = 50000 // RAISERROR undoes nothing, whatever its severity
	switch severity := m.SQLErrorClass(); {
	case severity >= 20: // the server ends the session
		return sqlDisconnected
	case severity >= 17, severity < 11: // its own trouble, or no error
		return Fact{}
	case (severity == 14 || severity == 15) && m.SQLErrorNumber() < firstUserMessage: // permissions and keys, syntax
		return sqlRejected
	}
	return permanent
}

// oracleCode classifies the number after "ORA-".
func oracleCode(code int64) Fact {
	switch code {
	case 60, 8177: // deadlock, serialization
		return sqlConflict
	case 54:
		return sqlNoWait
	case 30006:
		return sqlLockTimeout
	case 18, 20, 12516: // too many sessions or processes
		return sqlThrottled
	case 12514, 12528, 12541: // the listener has no instance to offer
		return sqlUnavailable
	case 22, 28, 31, 45, 603, 1001, 1012, 1033, 1034, 1089, 1092, 2396, 3113, 3114, 3135, 3136,
		12153, 12170, 12537, 12547, 12570, 12583, 25401, 25402, 25408: // the session has ended, or failed over
		return sqlDisconnected
	case 1013:
		return interrupted
	case 1456, 16000:
		return sqlReadOnly
	case 1, 1400, 1438, 1722, 2091, 2290, 2291, 2292, 12899, 1008, 1017, 1031, 1403, 6550:
		return sqlRejected // constraints, values, bindings, logins, rights, no data, PL/SQL that does not compile
	}
	if 900 <= code && code <= 999 || 20000 <= code && code <= 20999 { // parsing, RAISE_APPLICATION_ERROR
		return sqlRejected
	}
	return Fact{}
}

func godrorError(e interface{ Code() int }) Fact { return oracleCode(int64(e.Code())) }

// clickHouseError reads an exception of either of its clients. ClickHouse keeps the
// blocks of an INSERT that it has written, so only what stops a query from starting
// is a rejection, and then only if it does not come from one shard among several.
func clickHouseError(err error) Fact {
	f := clickHouseCode(get(err, "Code").int())
	if strings.Contains(get(err, "Message").string(), "Received from") {
		return f.unproven()
	}
	return f
}

func clickHouseCode(code int64) Fact {
	switch code {
	case 202: // too many queries
		return sqlThrottled
	case 201, 241, 252, 439, 745: // a quota, memory, too many parts, no thread, overload
		return overloaded
	case 159, 209, 210, 279, 319, // timeouts, the network, an insert of unknown fate
		225, 242, 285, 286, 733, 999: // Keeper is away, so that a table is read-only or has no quorum
		return transient
	case 394:
		return interrupted
	case 16, 42, 46, 47, 57, 60, 62, 81, 82, 115, 164, 192, 193, 194, 497, 516: // names, syntax, settings, logins, rights
		return sqlRejected
	case 6, 27, 36, 38, 41, 43, 53, 70, 72, 117, 349, 469: // values, types and constraints
		return permanent
	}
	return Fact{}
}

func snowflakeError(err error) Fact {
	number, state := get(err, "Number").int(), get(err, "SQLState").string()
	switch ofDriver := 260000 <= number && number < 280000; {
	case state == "08004" && number != 261004: // a login, unless its reply had some unexpected status
		return sqlRejected
	case state == "57014":
		return interrupted
	case ofDriver && !strings.HasPrefix(state, "08"): // it may have failed to read the result
		return Fact{}
	}
	return sqlClass(state)
}
