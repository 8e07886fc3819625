package retry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/writes"
)

// The reasons for which a call gives up. Test for them with [errors.Is].
var (
	// ErrMaxAttempts means that the call used all its attempts.
	ErrMaxAttempts = errors.New("attempt limit reached")
	// ErrMaxElapsed means that the next attempt would have begun after the cap
	// of [WithMaxElapsed].
	ErrMaxElapsed = errors.New("time limit leaves no room for another attempt")
	// ErrDeadline means that the next attempt would have begun after the
	// context's deadline, so the call did not wait for it.
	ErrDeadline = errors.New("deadline leaves no room for another attempt")
	// ErrBudgetExhausted means that this client's [Budget] held the retry back,
	// because too many recent retries failed.
	ErrBudgetExhausted = errors.New("this client's own retry budget is exhausted")
	// ErrWaitTooLong means that the server asked for a wait beyond
	// [WithMaxServerWait]. [Error.Wait] holds it.
	ErrWaitTooLong = errors.New("server asked for too long a wait")
	// ErrBreakerOpen means that the breaker of [WithBreaker] refused an attempt.
	ErrBreakerOpen = errors.New("circuit breaker refused the attempt")
	// ErrShed means that [WithAdaptiveRate] or [WithLimiter] had no turn for an
	// attempt in time, so it was not sent.
	ErrShed = errors.New("shed by this client's own rate limit")
	// ErrDraining means that the function from [Drainable] has been called.
	ErrDraining = errors.New("retries have been ended for a shutdown")
	// ErrOutcomeUnknown means that the call made a write, or may have, before it
	// failed. It matches alongside any other reason, and never for a read. Unless
	// the write is safe to repeat, it stops every enclosing call. An operation may
	// wrap it to that effect.
	ErrOutcomeUnknown = known.ErrOutcomeUnknown
	// ErrPartlyDone matches beside ErrOutcomeUnknown when the fate of every write
	// is known, and some were made.
	ErrPartlyDone = known.ErrPartlyDone
)

// HadNoEffect reports whether there is proof that none of the failed call's writes
// took effect. It is false for what it cannot tell, such as a bare context error
// from Scan or http.Client's own timeout, and for nil.
//
// It says nothing of an earlier call, even one with the same idempotency key.
// It speaks of the writes that went through adapters. If there were none, it goes
// by the errors of all attempts: each must be a server's refusal, such as a 4xx or
// a broken constraint, or be marked [NoEffect].
func HadNoEffect(err error) bool {
	_, marks := known.Read(err, lowerLayer)
	return marks.Proven
}

// An Error says why a call gave up. [errors.Is] and [errors.As] find the reason,
// the last error, and the cause of a context that ended.
type Error struct {
	// Reason is one of this package's sentinels, the context's error, or an
	// adapter's own reason why there can be no further attempt.
	Reason error
	// Attempts counts the attempts made, those of lower layers included.
	Attempts int
	// Err is the last attempt's error, or nil if no attempt was made.
	Err error
	// Wait is how long the server last asked to be left alone, or 0.
	Wait time.Duration
	// Elapsed is how long the call took.
	Elapsed time.Duration
	// Waited is how long the call waited between attempts, and HeldBy what it
	// waited for longest.
	Waited time.Duration
	HeldBy Hold

	policy   string
	cause    error
	class    Class         // of Err, where a layer above could not tell it
	written  known.Written // zero unless a write was made, or may have been
	write    string        // what was not safe to repeat
	noEffect bool
}

const notRepeated = " is not safe to repeat unless it is declared idempotent or the policy has WithIdempotent"

var oneLine = strings.NewReplacer(":\n\t", ": ", "\n\t", "; ", "\r\n", "; ", "\n", "; ", "\r", "; ")

// Error returns one line with the policy's name, the reason and the last error.
func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString(strings.TrimSpace("retry " + e.policy))
	switch e.Attempts {
	case 0:
		b.WriteString(": no attempt made")
	case 1:
		b.WriteString(": gave up after 1 attempt")
	default:
		fmt.Fprintf(&b, ": gave up after %d attempts", e.Attempts)
	}
	// A lower layer's text is kept whole, so say only what it does not.
	var last string
	if e.Err != nil {
		last = ": " + known.Text(e.Err)
	}
	var why []string
	for _, err := range e.reasons() {
		if text := known.Text(err); !strings.Contains(last, text) {
			why = append(why, text)
		}
	}
	if e.write != "" && !strings.Contains(last, notRepeated) {
		why = append(why, strings.TrimSpace(e.write)+notRepeated)
	}
	if wait := fmt.Sprintf("retry after %v", e.Wait); e.Wait > 0 && !strings.Contains(last, wait) {
		why = append(why, wait)
	}
	if len(why) > 0 {
		fmt.Fprintf(&b, " (%s)", strings.Join(why, "; "))
	} else if strings.HasPrefix(last, ": "+b.String()+" (") {
		return oneLine.Replace(last[len(": "):])
	}
	return oneLine.Replace(b.String() + last)
}

// Unwrap returns the last error and the reasons for giving up.
func (e *Error) Unwrap() []error {
	switch {
	case e.Err == nil:
		return e.reasons()
	case e.written.Effect == writes.Unknown && known.Is(e.Err, ErrPartlyDone):
		return slices.Insert(e.reasons(), 0, notPartlyDone(e.Err))
	}
	return slices.Insert(e.reasons(), 0, e.Err)
}

// Timeout reports whether the call or its last attempt ran out of time. It keeps
// [os.IsTimeout] and [net.Error] working, which do not look into wrapped errors.
func (e *Error) Timeout() bool {
	switch e.Reason {
	case ErrDeadline, context.DeadlineExceeded:
		return true
	case context.Canceled:
		return false
	}
	return e.cause == ErrDeadline || known.IsTimeout(e.Err)
}

func (e *Error) reasons() []error {
	reasons := make([]error, 0, 4)
	written := e.written != known.Written{}
	if e.Reason != nil && (e.Reason != ErrOutcomeUnknown || !written) {
		reasons = append(reasons, e.Reason)
	}
	if e.cause != nil && e.cause != e.Reason {
		reasons = append(reasons, e.cause)
	}
	if written {
		reasons = append(reasons, e.written)
	}
	return reasons
}

// notPartlyDone hides that an inner call knew the fate of its writes, for a call
// that does not know that of all.
func notPartlyDone(err error) error {
	class, wait := Classify(err)
	return mark(known.Hide(err, ErrPartlyDone), known.Marker{Relayed: true, Class: class, Wait: wait})
}
