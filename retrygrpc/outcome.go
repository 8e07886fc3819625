package retrygrpc

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// A failure is the error of an attempt, and what else is known about it.
type failure struct {
	err     error
	status  *status.Status // of err
	trailer metadata.MD

	unsent    bool // the request provably never left this process
	heard     bool // trailer and committed are gRPC's own word, so that their absence counts
	committed bool // the headers of the response arrived
	underway  bool // the server may have acted already: on some messages of a stream, or on the whole call
}

// outcome returns what f means to the loop. Where it gives no class, the policy's
// classifiers judge the status.
func (f *failure) outcome(safety adapter.Safety) adapter.Outcome {
	t, code := readTrailer(f.trailer), f.status.Code()
	hinted, relayed := readDetails(f.status)
	busy := code == codes.Unavailable || code == codes.ResourceExhausted

	o := adapter.Outcome{Err: f.err, Wait: t.wait, Below: t.Report, Final: code == codes.Aborted}
	switch {
	// With an unknown outcome, a negative pushback is for clients that cannot read
	// the report. The loop can, and lets a read go on.
	case t.stop && !t.Unknown:
		o.Class = retry.ClassPermanent
	case busy && t.pushback:
		o.Class = retry.ClassThrottled
	}

	switch {
	case f.unsent, f.turnedAway():
		o.Effect = adapter.None
	case t.Report != adapter.Report{}, f.reset(), busy && (f.committed || f.underway || !f.heard):
		// The handler has run, or nobody can say that it has not.
	case busy && (t.pushback || hinted):
		if !t.stop && !relayed {
			o.Effect = adapter.None // a refusal
		}
	case f.rejected():
		// That is too little for a classifier to have a write sent again.
		o.Effect, o.Final = adapter.None, o.Final || safety == adapter.Unsafe
	}

	if hinted && !relayed {
		o.Err = &statusError{f.err, relay(f.status)}
	}
	return o
}

// rejected reports whether the status says that the call changed nothing.
// ResourceExhausted does not: it is also that of a reply which is too large.
func (f *failure) rejected() bool {
	switch f.status.Code() {
	case codes.Unauthenticated, codes.Unimplemented: // these are about the call, not one of its messages
		return !f.underway || !f.committed
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.PermissionDenied,
		codes.FailedPrecondition, codes.Aborted, codes.OutOfRange:
		return !f.underway
	}
	return false
}

// gRPC tells the following apart from a handler's errors by their text alone.
// A handler may pass the same text on, but then it comes in a trailer, or after
// headers. If a text changes, the call ends as one that may have taken effect.

// reset reports whether the stream ended with no status from the server.
func (f *failure) reset() bool {
	return len(f.trailer) == 0 && strings.HasPrefix(f.status.Message(), resetText)
}

const resetText = "stream terminated by RST_STREAM with error code: "

// turnedAway reports whether the server's HTTP/2 layer, by REFUSED_STREAM or
// GOAWAY, has promised that no handler saw the call.
func (f *failure) turnedAway() bool {
	switch f.status.Message() {
	case resetText + "REFUSED_STREAM", "the connection is draining", "the stream is rejected because server is draining the connection":
		return f.heard && len(f.trailer) == 0 && !f.committed && f.status.Code() == codes.Unavailable
	}
	return false
}
