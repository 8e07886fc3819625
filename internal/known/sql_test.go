package known_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/known/testdata/spanner"
)

// These have the names, fields and methods of the drivers' types. The modules
// clients and integration have the real ones.
type (
	pgError    struct{ Code, Message, Routine string }
	mssqlError struct {
		cause
		Number int32
		Class  uint8
		All    []mssqlError
	}
	OraErr struct {
		cause
		code int
	}
	SnowflakeError struct {
		cause
		Number   int
		SQLState string
	}
)

func (e *pgError) Error() string           { return e.Message }
func (e *pgError) SQLState() string        { return e.Code }
func (e mssqlError) SQLErrorNumber() int32 { return e.Number }
func (e mssqlError) SQLErrorClass() uint8  { return e.Class }
func (e *OraErr) Code() int                { return e.code }
func (e *OraErr) SQLState() string         { return "HY000" }

// mssqlReply takes the number and the severity of each message.
func mssqlReply(messages ...[2]int32) error {
	var e mssqlError
	for _, m := range messages {
		e.Number, e.Class = m[0], uint8(m[1])
		e.All = append(e.All, mssqlError{Number: e.Number, Class: e.Class})
	}
	return e
}

func TestSQLErrors(t *testing.T) {
	type meaning struct {
		class known.Class
		sign  known.Sign
	}
	const failover = "target: shop.0.primary: primary is not serving, there may be a reparent operation in progress"
	for want, errs := range map[meaning][]error{
		{known.Permanent, known.Rejected}: {
			&pgError{"42P01", "relation does not exist", ""},
			&pgError{"0A000", "cross-database references are not implemented", ""},
			&pgError{"55006", "cannot ALTER TABLE because it has pending trigger events", ""},
			&pgError{"U0001", "over the limit", "exec_stmt_raise"},
			&pgError{"08P01", "server login has been failing, cached error: password authentication failed", ""},
			MySQLError{Number: 1062},
			mysqlError(1406, "22001", "Data too long"),
			mysqlError(1364, "HY000", "Field 'a' doesn't have a default value"),
			mysqlError(1290, "HY000", "running with the --secure-file-priv option"),
			mssqlReply([2]int32{102, 15}), mssqlReply([2]int32{547, 16}),
			&OraErr{code: 1}, &OraErr{code: 942}, &OraErr{code: 20001},
			&SnowflakeError{Number: 1003, SQLState: "42000"}, &SnowflakeError{Number: 390100, SQLState: "08004"},
		},
		{known.Permanent, known.ReadOnly}: {
			&pgError{"25006", "cannot execute INSERT in a read-only transaction", ""},
			&pgError{"0A000", "cannot set transaction read-write mode during recovery", ""},
			mysqlError(1290, "HY000", "running with the --super-read-only option"), mysqlError(1792, "25006", ""),
			mssqlReply([2]int32{3906, 16}), &OraErr{code: 16000},
		},
		{known.Permanent, known.NoSign}: {
			&pgError{"53400", "temporary file size exceeds temp_file_limit", ""},
			&pgError{"08P01", "invalid message format", ""},
			&pgError{"25P04", "terminating connection due to transaction timeout", ""},
			mysqlError(1153, "42000", "grpc: received message larger than max"), mysqlError(1317, "70100", ""),
			mssqlReply([2]int32{50000, 15}), mssqlReply([2]int32{7399, 16}), mssqlReply([2]int32{547, 16}, [2]int32{50000, 16}),
		},
		{known.Conflict, known.Rejected}: {
			&pgError{"40001", "", ""}, mysqlError(1412, "HY000", ""), mssqlReply([2]int32{601, 12}), &OraErr{code: 8177}, &spanner.Error{Code: 10},
		},
		{known.Conflict, known.RolledBack}: {
			mysqlError(3101, "40000", ""), mysqlError(9007, "HY000", "Write conflict"),
			mssqlReply([2]int32{41301, 17}), mssqlReply([2]int32{1205, 13}, [2]int32{3903, 16}),
		},
		{known.Conflict, known.Stale}: {&pgError{"0A000", "der gecachte Plan darf den Ergebnistyp nicht ändern", "RevalidateCachedQuery"}},
		{known.Conflict, known.NoWait}: {
			&pgError{"55P03", "could not obtain lock on row", "heap_lock_tuple"}, mysqlError(3572, "HY000", ""), &OraErr{code: 54},
		},
		{known.Conflict, known.LockTimeout}: {
			&pgError{"55P03", "canceling statement due to lock timeout", ""}, &pgError{"55P03", "storniere Anfrage", "ProcessInterrupts"},
			mysqlError(1205, "HY000", ""), mssqlReply([2]int32{1222, 16}), &OraErr{code: 30006},
		},
		{known.Throttled, known.Rejected}: {
			&pgError{"53400", "Unable to accept connection, rate exceeded.", ""}, &pgError{"08P01", "query_wait_timeout", ""},
			mysqlError(1203, "42000", ""), mysqlError(9501, "HY000", "Timed-out waiting to acquire database connection"),
		},
		{known.Throttled, known.NoSign}: {&pgError{"53200", "out of memory", ""}, mysqlError(9003, "HY000", "TiKV server is busy")},
		{known.Transient, known.Rejected}: {
			&pgError{"08P01", "server login has been failing, cached error: connect failed (server_login_retry)", ""},
			mysqlError(1047, "08S01", "WSREP has not yet prepared node for application use"),
			mysqlError(4031, "HY000", "The client was disconnected by the server because of inactivity."),
			mysqlError(1105, "HY000", failover), mysqlError(2003, "HY000", ""),
			mysqlError(9001, "HY000", "Max connect timeout reached while reaching hostgroup 10 after 10000ms"),
			mssqlReply([2]int32{983, 14}), &OraErr{code: 12514},
		},
		{known.Transient, known.Disconnected}: {
			&pgError{"08P01", "server conn crashed?", ""}, &pgError{"08006", "", ""},
			mysqlError(2013, "HY000", ""), mysqlError(3169, "HY000", ""), mysqlError(1158, "08S01", ""),
			mssqlReply([2]int32{547, 16}, [2]int32{596, 21}), &OraErr{code: 3113}, &OraErr{code: 25408},
			&SnowflakeError{Number: 261000, SQLState: "08006"},
		},
		{known.Transient, known.NoSign}: {
			&pgError{"40003", "result is ambiguous", ""}, mysqlError(1180, "HY000", ""), mysqlError(9001, "HY000", "PD server timeout"),
		},
		{known.Unknown, known.NoSign}: {
			&pgError{"XX000", "", ""}, &pgError{"58030", "", ""}, &pgError{"U0001", "", ""}, &pgError{"HY000", "", ""}, &pgError{"", "", ""},
			mysqlError(1105, "HY000", "vttablet: rpc error: code = Unavailable"), mysqlError(1815, "HY000", ""), mysqlError(60000, "HY000", ""),
			mysqlError(1105, "HY000", `code = Unavailable: Sql: "insert into log values ('`+failover+`')"`),
			mysqlError(4031, "HY000", "Referenced trigger 'a' for the given action time and event type does not exist"),
			mssqlReply([2]int32{9002, 17}), &OraErr{code: 600}, &SnowflakeError{Number: 268000, SQLState: "22007"},
		},
	} {
		for _, err := range errs {
			fact := known.Recognize(fmt.Errorf("save: %w", err))
			assert.Equal(t, want, meaning{fact.Class, fact.Sign}, "%#v", err)
			assert.Equal(t, want.sign.IsRejection(), fact.NoEffect, "%#v", err)
		}
	}
}

func TestSpannerLosesACommit(t *testing.T) {
	_, marks := known.Read(new(spanner.TransactionOutcomeUnknownError), nil)
	assert.True(t, marks.Halted)
}
