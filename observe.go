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

// An Event is one step of a call. Each call has any number of [EventRetry] and
// then one [EventSuccess] or [EventGiveUp].
type Event struct {
	Kind EventKind
	// Policy is the name given with [WithName].
	Policy string
	// Attempt counts the attempts so far, those of lower layers included.
	Attempt int
	// Err and Class are those of the latest attempt, and zero on success.
	Err   error
	Class Class
	// Wait is the backoff before a retry. On giving up, it is the wait that the
	// server asked for, if any.
	Wait time.Duration
	// Reason is the [Error.Reason] for giving up, or nil for a permanent error.
	// It is [ErrOutcomeUnknown] whenever that matches, even after a cancellation.
	Reason error
	// Budget is the budget that the call draws on, or nil.
	Budget *Budget
}

// An EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event.
const (
	EventRetry   EventKind = iota + 1 // an attempt failed and another is scheduled
	EventGiveUp                       // the call failed
	EventSuccess                      // the call succeeded
)

// String returns "retry", "give up" or "success".
func (k EventKind) String() string {
	switch k {
	case EventRetry:
		return "retry"
	case EventGiveUp:
		return "give up"
	case EventSuccess:
		return "success"
	}
	return fmt.Sprintf("EventKind(%d)", uint8(k))
}

func (c *call) observe(e Event) {
	for _, o := range c.p.observers {
		e.Policy, e.Attempt, e.Budget = c.p.name, c.attempts, c.account.budget
		o(c.ctx, e)
	}
}

// SlogObserver logs a retry, and a success that needed one, at Info, and giving
// up at Warn. A permanent error is often an ordinary answer, such as a missing
// row, and is logged at Debug. A success at the first attempt is not logged.
// A nil logger means [slog.Default].
func SlogObserver(logger *slog.Logger) Observer {
	return func(ctx context.Context, e Event) {
		level, msg := slog.LevelInfo, "retry: retrying"
		switch {
		case e.Kind == EventSuccess && e.Attempt <= 1:
			return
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
	attrs := make([]slog.Attr, 0, 6)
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
	if e.Reason != nil {
		attrs = append(attrs, slog.Any("reason", e.Reason))
	}
	return attrs
}
