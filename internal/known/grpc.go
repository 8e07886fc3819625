package known

import (
	"math"
	"reflect"
	"strings"
	"time"
)

// An rpcFailure is a status of gRPC or Connect, which share their codes.
type rpcFailure struct {
	code    int64
	message string
	wait    time.Duration
	hinted  bool // it has a RetryInfo or a Retry-After, even one that asks for no wait
}

func (s rpcFailure) fact() Fact {
	f := s.classify()
	f.notes |= rpcStatus
	return f
}

func (s rpcFailure) classify() Fact {
	const ok, canceled, unknown, deadlineExceeded, permissionDenied, resourceExhausted = 0, 1, 2, 4, 7, 8
	const aborted, internal, unavailable, dataLoss = 10, 13, 14, 15
	switch code := s.code; {
	case code == ok:
		return Fact{}
	case code == aborted && s.message == "Transaction was aborted due to a concurrent modification": // go-sql-spanner
		return sqlConflict
	case code == aborted:
		return Fact{Class: Conflict, Wait: s.wait}
	case s.hinted && (code == resourceExhausted || code == unavailable):
		// Without a hint, ResourceExhausted may mean that a message is too large.
		return Fact{Class: Throttled, Wait: s.wait}
	case code == unavailable, code == deadlineExceeded:
		return Fact{Class: Transient, Wait: s.wait, Doubtful: true}
	case code != permissionDenied && strings.HasPrefix(s.message, "stream terminated by RST_STREAM"),
		code == internal && (s.message == "unexpected EOF" || s.message == "server closed the stream without sending trailers"):
		return transient // grpc-go's words for a stream that broke
	case code == canceled:
		return interrupted
	case code == unknown, code == resourceExhausted, code == internal, code == dataLoss:
		return doubtful
	}
	return permanent
}

// hint takes the wait from detail, if that is the first RetryInfo.
func (s *rpcFailure) hint(detail any) {
	if detail == nil || s.hinted {
		return
	}
	delay := method(reflect.TypeOf(detail).MethodByName("GetRetryDelay"))
	if d := as[interface{ AsDuration() time.Duration }](delay, detail); d != nil {
		s.wait, s.hinted = d.AsDuration(), true
	}
}

// grpcStatus prepares to read a type that has the method GRPCStatus, or returns nil.
func grpcStatus(t reflect.Type) reader {
	type status interface {
		Message() string
		Details() []any
	}
	get := method(t.MethodByName("GRPCStatus"))
	if !get.exists() || !get.typ.Implements(reflect.TypeFor[status]()) {
		return nil
	}
	code := field(get.typ, "s", "Code").or(method(get.typ.MethodByName("Code")))
	return func(err error) Fact {
		st := as[status](get, err)
		s := rpcFailure{code: code.int(st), message: st.Message()}
		for _, detail := range st.Details() {
			s.hint(detail)
		}
		return s.fact()
	}
}

// grpcError reads grpc-go's own error from its fields, unless it has details to decode.
func grpcError(t reflect.Type) reader {
	byMethod := grpcStatus(t)
	code, message, details := field(t, "s", "s", "Code"), field(t, "s", "s", "Message"), field(t, "s", "s", "Details")
	if byMethod == nil || !code.exists() || !message.exists() || !details.exists() {
		return byMethod
	}
	return func(err error) Fact {
		if details.len(err) > 0 {
			return byMethod(err)
		}
		return rpcFailure{code: code.int(err), message: message.string(err)}.fact()
	}
}

// gaxError reads the error of Google's Cloud clients. Over REST its gRPC code is
// made up, and the googleapi.Error within or around it knows better.
func gaxError(t reflect.Type) reader {
	byMethod := grpcStatus(t)
	seconds := field(t, "details", "RetryInfo", "RetryDelay", "Seconds")
	nanos := field(t, "details", "RetryInfo", "RetryDelay", "Nanos")
	return func(err error) Fact {
		if e, ok := err.(interface{ HTTPCode() int }); ok && e.HTTPCode() > 0 {
			f := responseFact(err, e.HTTPCode(), nil)
			const most = math.MaxInt64/int64(time.Second) - 3 // leaves room for any nanos
			f.Wait = time.Duration(min(max(seconds.int(err), 0), most))*time.Second + time.Duration(nanos.int(err))
			return f
		}
		if byMethod == nil {
			return Fact{}
		}
		return byMethod(err).atBest(byStatus)
	}
}

func connectError(t reflect.Type) reader {
	code, fromServer := field(t, "code").or(method(t.MethodByName("Code"))), field(t, "wireErr")
	details := method(t.MethodByName("Details"))
	stored, meta := field(t, "details").or(details), headerField(t, "meta")
	return func(err error) Fact {
		s := rpcFailure{code: code.int(err)}
		for i := range stored.len(err) {
			if decode := details.value(err).Index(i).MethodByName("Value"); decode.IsValid() {
				s.hint(decode.Call(nil)[0].Interface())
			}
		}
		if r := (response{header: meta.header(err)}); !s.hinted && len(r.header) > 0 {
			s.wait, s.hinted = r.retryAfter()
		}
		if fromServer.exists() && !fromServer.bool(err) {
			// The client chose the code, for a cause such as a reset stream.
			return s.fact().atBest(incidental)
		}
		return s.fact()
	}
}

// spannerError reads a status of Spanner, which has rolled back what it calls aborted.
func spannerError(t reflect.Type) reader {
	byMethod := grpcStatus(t)
	if byMethod == nil {
		return nil
	}
	return func(err error) Fact {
		f := byMethod(err)
		if f.Class == Conflict {
			f.Sign = Rejected
		}
		return f
	}
}
