package retry

import (
	"context"
	"fmt"
	"time"
)

// An Observer is told what a policy's calls do. It runs on the caller's
// goroutine with the caller's context, so it must be quick and safe for
// concurrent use.
type Observer func(ctx context.Context, e Event)

// An Event is one step of a call. Each call has an [EventWait] and an [EventRetry]
// for each retry that it makes, and then one [EventSuccess] or [EventGiveUp]. The call
// that finds a dependency to have stopped answering, or to be back, has an
// [EventOutage] or an [EventRecovery] too.
//
// There may come to be more kinds, so an observer should pass over any that it does not know.
type Event struct {
	Kind EventKind
	// Policy is the name given with [WithName].
	Policy string
	// Host is that of an HTTP request, or the target of a gRPC connection.
	Host string
	// Attempt counts the attempts so far, those of lower layers included.
	Attempt int
	// Err and Class are those of the latest attempt, and zero on success.
	Err   error
	Class Class
	// Wait is the time that is planned before a wait, which the budget may add to,
	// and the time that it really took before a retry. On giving up, it is the wait
	// that the server asked for, if any.
	Wait time.Duration
	// Elapsed is how long the call has taken so far, and Waited how much of that
	// it has spent waiting.
	Elapsed, Waited time.Duration
	// HeldBy is what the call is about to wait for, or what it has waited for longest:
	// before this retry, or at the call's end in all.
	HeldBy Hold
	// Reason is the [Error.Reason] for giving up, or nil for a permanent error.
	// It is [ErrOutcomeUnknown] whenever the call must not be made again, even
	// after a cancellation.
	Reason error
	// Budget is the budget that the call draws on, or nil.
	Budget *Budget
	// Outage is set in an [EventOutage] and an [EventRecovery].
	Outage Outage
}

// An Outage is a time in which a dependency answers no attempt.
type Outage struct {
	For        time.Duration // since the first failure
	Held, Lost int           // calls that the budget has held, and that have failed, in that time
}

// An EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event.
const (
	EventRetry    EventKind = iota + 1 // an attempt failed, the wait is over, and another begins
	EventGiveUp                        // the call failed
	EventSuccess                       // the call succeeded
	EventWait                          // an attempt failed, and the wait for another begins
	EventOutage                        // the dependency has answered nothing for a second or so
	EventRecovery                      // it has answered since
)

// String returns "retry", "give up", "success", "wait", "outage" or "recovery".
func (k EventKind) String() string {
	return nameOf("EventKind", k, []string{"", "retry", "give up", "success", "wait", "outage", "recovery"})
}

// A Hold is what a call waited for. The zero Hold means that it did not wait.
type Hold uint8

// The things that hold a call.
const (
	HeldByBackoff Hold = iota + 1 // the policy's schedule
	HeldByServer                  // a wait that the server asked for
	HeldByBudget                  // the [Budget]
	HeldByPacer                   // [WithAdaptiveRate] or [WithLimiter]
)

var holdNames = [...]string{"nothing", "backoff", "server", "budget", "pacer"}

// String returns "backoff", "server", "budget", "pacer" or "nothing".
func (h Hold) String() string { return nameOf("Hold", h, holdNames[:]) }

func nameOf[E ~uint8](kind string, e E, names []string) string {
	if int(e) < len(names) && names[e] != "" {
		return names[e]
	}
	return fmt.Sprintf("%s(%d)", kind, uint8(e))
}
