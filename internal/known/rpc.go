package known

import (
	"errors"
	"reflect"
	"strings"
	"time"
)

// The codes of gRPC, which Connect shares.
const (
	codeCanceled = iota + 1
	codeUnknown
	codeInvalidArgument
	codeDeadlineExceeded
	codeNotFound
	codeAlreadyExists
	codePermissionDenied
	codeResourceExhausted
	codeFailedPrecondition
	codeAborted
	codeOutOfRange
	codeUnimplemented
	codeInternal
	codeUnavailable
	codeDataLoss
	codeUnauthenticated
)

// An rpcFailure is a status of gRPC or Connect.
type rpcFailure struct {
	code    int64
	message string
	wait    time.Duration
	hinted  bool // it has a RetryInfo or a Retry-After, even one that asks for no wait
}

func (s rpcFailure) fact() Fact {
	f, known := rpcMessages[s.message]
	if !known {
		f = s.byCode()
	}
	f.notes |= rpcStatus
	return f
}

// rpcMessages say more than the codes that they come with.
var rpcMessages = map[string]Fact{
	"etcdserver: too many requests":                            throttled,
	"etcdserver: not leader":                                   unavailable,
	"etcdserver: rpc not supported for learner":                unavailable,
	"Transaction was aborted due to a concurrent modification": sqlConflict, // go-sql-spanner
}

func (s rpcFailure) byCode() Fact {
	if s.brokenStream() {
		return transient
	}
	switch s.code {
	case codeAborted:
		return conflict.after(s.wait)
	case codeResourceExhausted:
		if s.hinted {
			return throttled.after(s.wait)
		}
		return permanent // it may mean that a message is too large, and the reply at that
	case codeUnavailable:
		if s.hinted {
			return overloaded.after(s.wait)
		}
		return transient
	case codeDeadlineExceeded:
		return transient.after(s.wait)
	case codeCanceled:
		return interrupted
	case codeUnknown, codeInternal, codeDataLoss:
		return permanent
	case codeInvalidArgument, codeNotFound, codeAlreadyExists, codePermissionDenied, codeFailedPrecondition,
		codeOutOfRange, codeUnimplemented, codeUnauthenticated:
		return rejected
	}
	return Fact{}
}

// brokenStream reports whether s has grpc-go's words for a stream that broke.
func (s rpcFailure) brokenStream() bool {
	return s.code != codePermissionDenied && strings.HasPrefix(s.message, "stream terminated by RST_STREAM") ||
		s.code == codeInternal && (s.message == "unexpected EOF" || s.message == "server closed the stream without sending trailers")
}

// hint takes the wait from detail, if that is the first RetryInfo.
func (s *rpcFailure) hint(detail any) {
	if detail == nil || s.hinted {
		return
	}
	if d := to[interface{ AsDuration() time.Duration }](call(reflect.ValueOf(detail).MethodByName("GetRetryDelay"))); d != nil {
		s.wait, s.hinted = d.AsDuration(), true
	}
}

type grpcStatus interface {
	Message() string
	Details() []any
}

// grpcError reads an error that has the method GRPCStatus, or Status as Temporal's do.
func grpcError(err error) Fact {
	e := reflect.ValueOf(err)
	for _, method := range [...]reflect.Value{e.MethodByName("GRPCStatus"), e.MethodByName("Status")} {
		if !returns[grpcStatus](method) {
			continue
		}
		status := to[grpcStatus](call(method))
		s := rpcFailure{code: call(reflect.ValueOf(status).MethodByName("Code")).int(), message: status.Message()}
		for _, detail := range status.Details() {
			s.hint(detail)
		}
		return s.fact()
	}
	return Fact{}
}

// gaxError reads the error of Google's Cloud clients. Over REST its gRPC code is
// made up, and the googleapi.Error within or around it knows better.
func gaxError(err error) Fact {
	e, ok := err.(interface{ HTTPCode() int })
	if !ok || e.HTTPCode() <= 0 {
		return grpcError(err).atBest(byStatus)
	}
	var s rpcFailure
	s.hint(to[any](call(reflect.ValueOf(err).MethodByName("Details")).get("RetryInfo")))
	return responseFact(err, e.HTTPCode(), nil).after(s.wait)
}

// spannerError reads a status of Spanner, which has rolled back what it calls aborted.
func spannerError(err error) Fact {
	f := grpcError(err)
	if f.Class == Conflict {
		f.Sign = Rejected
	}
	return f
}

func etcdError(err error) Fact {
	return rpcFailure{code: call(reflect.ValueOf(err).MethodByName("Code")).int(), message: err.Error()}.fact()
}

// temporalLimit classifies the cause that Temporal gives for ResourceExhausted.
func temporalLimit(cause int64) Fact {
	const unspecified, storage, deployments = 0, 7, 10
	if cause == unspecified || cause == storage || cause == deployments {
		return permanent
	}
	return throttled
}

func connectError(err error) Fact {
	e := reflect.ValueOf(err)
	s := rpcFailure{code: call(e.MethodByName("Code")).int()}
	if madeByConnect(errors.Unwrap(err)) {
		return s.fact().atBest(incidental).unproven()
	}
	for detail := range call(e.MethodByName("Details")).items() {
		s.hint(to[any](call(detail.v.MethodByName("Value"))))
	}
	if !s.hinted && (s.code == codeResourceExhausted || s.code == codeUnavailable) {
		s.wait, s.hinted = response{to[header](call(e.MethodByName("Meta"))), time.Now()}.retryAfter()
	}
	return s.fact()
}

// madeByConnect reports whether the client chose the code for cause, such as a reset
// stream or a reply that it cannot decode. A server's error holds only its message.
func madeByConnect(cause error) bool {
	return cause != nil && (reflect.TypeOf(cause) != plainError || containsAny(cause.Error(), "protocol error:", "unary response has"))
}
