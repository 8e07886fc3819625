package known

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// byReflection recognises errors that have no method whose signature can be
// written without importing their package. Types are matched by name and the
// end of their import path, so that forks and vendored copies count.
func byReflection(err error) Fact {
	v := reflect.Indirect(reflect.ValueOf(err))
	if !v.IsValid() {
		return Fact{}
	}
	name := v.Type().Name()
	from := func(suffix string) bool { return strings.HasSuffix(v.Type().PkgPath(), suffix) }
	switch {
	case name == "MySQLError":
		if number := field(v, "Number"); number.CanUint() {
			return mysqlNumber(number.Uint())
		}
	case name == "Error" && from("/go-sqlite3"):
		if code, extended := field(v, "Code"), field(v, "ExtendedCode"); code.CanInt() && extended.CanInt() {
			return sqliteCode(max(code.Int(), extended.Int()))
		}
	case name == "Error" && (from("/sqlite") || from("/go-sqlite")):
		if e, ok := err.(interface{ Code() int }); ok {
			return sqliteCode(int64(e.Code()))
		}
	case name == "MaxAttemptsError" && from("/aws/retry"):
		if attempts := field(v, "Attempt"); attempts.CanInt() {
			return Fact{Attempts: int(attempts.Int())}
		}
	case name == "QuotaExceededError" && from("/aws/ratelimit"):
		return Fact{Refused: true}
	case (name == "InvalidParamsError" || name == "SerializationError") && from("/smithy-go"),
		name == "ParseConfigError" && from("/pgconn"),
		name == "ScanArgError" && from("/pgx/v5"):
		return permanent
	case name == "connLockError" && from("/pgconn") && err.Error() == "conn busy": // rows were left open
		return sqlRejected
	case strings.HasSuffix(name, "StreamError") && field(v, "StreamID").IsValid(),
		strings.HasSuffix(name, "GoAwayError") && field(v, "LastStreamID").IsValid(): // HTTP/2
		return broken
	}
	return Fact{}
}

// grpcStatus reads err.GRPCStatus(). Method names are constants at each call of
// MethodByName; a variable would make the linker keep every method in the program.
func grpcStatus(err error) Fact {
	status := get(reflect.ValueOf(err).MethodByName("GRPCStatus"))
	if status.Kind() != reflect.Pointer || status.IsNil() {
		return Fact{}
	}
	code := get(status.MethodByName("Code"))
	details, ok := reflect.TypeAssert[interface{ Details() []any }](status)
	if !code.CanUint() || !ok {
		return Fact{}
	}
	wait, hinted := retryInfo(details.Details())
	f := grpcCode(code.Uint(), wait, hinted)
	f.status = true
	return f
}

func retryInfo(details []any) (wait time.Duration, found bool) {
	for _, detail := range details {
		if detail == nil {
			continue
		}
		if delay := get(reflect.ValueOf(detail).MethodByName("GetRetryDelay")); delay.IsValid() {
			if d, ok := reflect.TypeAssert[interface{ AsDuration() time.Duration }](delay); ok {
				return d.AsDuration(), true
			}
		}
	}
	return 0, false
}

// awsRetryAfter reads X-Amz-Retry-After, in milliseconds, from the response in
// an error of the AWS SDK.
func awsRetryAfter(err error) time.Duration {
	header := field(get(reflect.ValueOf(err).MethodByName("HTTPResponse")), "Header")
	if !header.IsValid() {
		return 0
	}
	h, ok := reflect.TypeAssert[interface{ Get(string) string }](header)
	if !ok {
		return 0
	}
	ms, _ := strconv.ParseUint(h.Get("X-Amz-Retry-After"), 10, 64)
	return time.Duration(min(ms, math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
}

// get calls a getter. It returns the zero Value for any other method, or none.
func get(method reflect.Value) reflect.Value {
	if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 {
		return reflect.Value{}
	}
	return method.Call(nil)[0]
}

// field returns a field of a struct or a pointer to one, or the zero Value.
func field(v reflect.Value, name string) reflect.Value {
	if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	f, ok := v.Type().FieldByName(name)
	if !ok {
		return reflect.Value{}
	}
	v, _ = v.FieldByIndexErr(f.Index) // the zero Value behind a nil embedded pointer
	return v
}
