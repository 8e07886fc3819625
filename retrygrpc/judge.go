package retrygrpc

import (
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/retry/retry"
)

// evidence is what is known about a failed attempt beside its error.
type evidence struct {
	trailer  metadata.MD
	unsent   bool // it provably never left this process
	answered bool // the server had begun its response
}

// A failure is the error of an attempt, marked for the loop. NoEffect speaks for
// this attempt alone, and a call that must not be repeated here may be by a loop
// further out, so those marks must not reach the caller.
type failure struct {
	statusError
	plain error // without them
}

// judge says what an attempt's error means for a retry. Where it adds no class,
// the policy's classifiers decide.
func judge(err error, e evidence, idempotent bool) *failure {
	st, r := statusOf(err), readTrailer(e.trailer)
	code, hinted := st.Code(), hasRetryInfo(st)
	busy := code == codes.Unavailable || code == codes.ResourceExhausted
	throttled := busy && (r.pushback || hinted)
	// A wait that a handler passes on from further down is no refusal: the
	// handler has run.
	refused := throttled && !e.answered && r.attempts == 0 && !r.stop && !isRelayed(st)
	noEffect := e.unsent || refused

	r.unknown = r.unknown || !idempotent && !noEffect && (throttled || inconclusive(code))
	plain := err
	if hinted || r != (report{}) {
		st = relay(st)
		plain = &statusError{r.mark(err, busy), st}
	}

	marked := plain
	switch {
	case r.unknown:
	case noEffect:
		marked = retry.NoEffect(plain)
	case code == codes.Aborted, !idempotent:
		marked = retry.Permanent(plain)
	}
	return &failure{statusError{marked, st}, plain}
}

// inconclusive reports whether a call that ends with code may have taken effect.
// Internal and Unknown stand for a reset stream as well as for a broken handler.
func inconclusive(code codes.Code) bool {
	switch code {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal, codes.Unknown, codes.DataLoss:
		return true
	}
	return false
}

// mark writes r into err, for this loop and those further out. A pushback makes
// a throttle of a busy server's error. To any other it only adds the wait.
func (r report) mark(err error, busy bool) error {
	if r.attempts > 1 || r.pushback && !busy {
		err = &retry.Error{Attempts: max(r.attempts, 1), Wait: r.wait, Err: err}
	}
	switch {
	case r.stop:
		err = retry.Permanent(err)
	case r.pushback && busy:
		err = retry.Throttled(err, r.wait)
	}
	if r.unknown {
		err = fmt.Errorf("%w: %w", retry.ErrOutcomeUnknown, err)
	}
	return err
}
