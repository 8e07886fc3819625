package retry

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// An Observer is told what a policy's calls do. It runs on the caller's
// goroutine with the caller's context, so it must be quick and safe for
// concurrent use.
type Observer func(ctx context.Context, e Event)

// An Event is one step of a call. Each call has one [EventRetry] for each retry
// that it makes, and then one [EventSuccess] or [EventGiveUp].
type Event struct {
	Kind EventKind
	// Policy is the name given with [WithName].
	Policy string
	// Attempt counts the attempts so far, those of lower layers included.
	Attempt int
	// Err and Class are those of the latest attempt, and zero on success.
	Err   error
	Class Class
	// Wait is how long the call has really waited for this retry. On giving up,
	// it is the wait that the server asked for, if any.
	Wait time.Duration
	// Elapsed is how long the call has taken so far, and Waited how much of that
	// it has spent waiting.
	Elapsed, Waited time.Duration
	// HeldBy is what the call waited for longest: before this retry, or at the
	// call's end in all.
	HeldBy Hold
	// Reason is the [Error.Reason] for giving up, or nil for a permanent error.
	// It is [ErrOutcomeUnknown] whenever the call must not be made again, even
	// after a cancellation.
	Reason error
	// Budget is the budget that the call draws on, or nil.
	Budget *Budget
}

// An EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event.
const (
	EventRetry   EventKind = iota + 1 // an attempt failed, the wait is over, and another begins
	EventGiveUp                       // the call failed
	EventSuccess                      // the call succeeded
)

// String returns "retry", "give up" or "success".
func (k EventKind) String() string {
	return nameOf("EventKind", k, []string{"", "retry", "give up", "success"})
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

// SlogObserver logs a retry, and a success that needed one, at Info, and giving
// up at Warn. A permanent error is often an ordinary answer, such as a missing
// row, and is logged at Debug. So is a success at the first attempt if it had to
// wait for its turn; otherwise that is not logged. A nil logger means [slog.Default].
func SlogObserver(logger *slog.Logger) Observer {
	return func(ctx context.Context, e Event) {
		level, msg := slog.LevelInfo, "retry: retrying"
		switch {
		case e.Kind == EventSuccess && e.Attempt <= 1 && e.HeldBy == 0:
			return
		case e.Kind == EventSuccess && e.Attempt <= 1:
			level, msg = slog.LevelDebug, "retry: succeeded"
		case e.Kind == EventSuccess:
			msg = "retry: succeeded"
		case e.Kind == EventGiveUp && e.Reason == nil:
			level, msg = slog.LevelDebug, "retry: permanent error"
		case e.Kind == EventGiveUp:
			level, msg = slog.LevelWarn, "retry: gave up"
		}
		l := logger
		if l == nil {
			l = slog.Default()
		}
		if l.Enabled(ctx, level) {
			l.LogAttrs(ctx, level, msg, e.attrs()...)
		}
	}
}

func (e Event) attrs() []slog.Attr {
	attrs := make([]slog.Attr, 0, 9)
	if e.Policy != "" {
		attrs = append(attrs, slog.String("policy", e.Policy))
	}
	attrs = append(attrs, slog.Int("attempt", e.Attempt))
	if e.Err != nil {
		attrs = append(attrs, slog.String("class", e.Class.String()), slog.Any("error", e.Err))
	}
	if e.Wait > 0 {
		attrs = append(attrs, slog.Duration("wait", e.Wait))
	}
	attrs = append(attrs, slog.Duration("elapsed", e.Elapsed))
	if e.HeldBy != 0 {
		attrs = append(attrs, slog.Duration("waited", e.Waited), slog.String("held_by", e.HeldBy.String()))
	}
	if e.Reason != nil {
		attrs = append(attrs, slog.Any("reason", e.Reason))
	}
	return attrs
}
