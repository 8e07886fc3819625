package retry

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"
)

// SlogObserver logs that a dependency has stopped answering at Warn, and that it is
// back at Info. A nil logger means [slog.Default].
//
// Of single calls, it logs giving up at Warn, and at Info a retry, a success that
// needed one, and the start of a wait of a second or more. A permanent error is often
// an ordinary answer, such as a missing row, and is logged at Debug. So is a shorter
// wait, and a success at the first attempt that had to wait for its turn.
//
// So that an outage cannot flood the log, those lines are limited to five at once and
// then one a second, at each level. Unknown outcomes have such a limit to themselves.
// The next line that is written counts the rest, as "suppressed".
func SlogObserver(logger *slog.Logger) Observer {
	limiter := new(lineLimiter)
	return func(ctx context.Context, e Event) {
		level, msg := e.logAs()
		l := cmp.Or(logger, slog.Default())
		if msg == "" || !l.Enabled(ctx, level) {
			return
		}
		if suppressed, ok := limiter.allow(&e, level); ok {
			l.LogAttrs(ctx, level, msg, e.attrs(suppressed)...)
		}
	}
}

// logAs returns the level and the message for e, or no message.
func (e *Event) logAs() (slog.Level, string) {
	switch {
	case e.Kind == EventOutage:
		return slog.LevelWarn, "retry: dependency is not answering"
	case e.Kind == EventRecovery:
		return slog.LevelInfo, "retry: dependency is back"
	case e.Kind == EventWait && e.Wait >= time.Second:
		return slog.LevelInfo, "retry: waiting"
	case e.Kind == EventWait:
		return slog.LevelDebug, "retry: waiting"
	case e.Kind == EventRetry:
		return slog.LevelInfo, "retry: retrying"
	case e.Kind == EventGiveUp && e.Reason != nil:
		return slog.LevelWarn, "retry: gave up"
	case e.Kind == EventGiveUp:
		return slog.LevelDebug, "retry: permanent error"
	case e.Attempt > 1:
		return slog.LevelInfo, "retry: succeeded"
	case e.HeldBy != 0:
		return slog.LevelDebug, "retry: succeeded"
	}
	return 0, ""
}

func (e *Event) ofDependency() bool { return e.Kind == EventOutage || e.Kind == EventRecovery }

// attrs puts all text from outside in values, which a handler escapes.
func (e *Event) attrs(suppressed int) []slog.Attr {
	attrs := make([]slog.Attr, 0, 11)
	add := func(applies bool, more ...slog.Attr) {
		if applies {
			attrs = append(attrs, more...)
		}
	}
	call := !e.ofDependency()
	add(e.Policy != "", slog.String("policy", e.Policy))
	add(e.Host != "", slog.String("host", e.Host))
	add(call, slog.Int("attempt", e.Attempt))
	add(e.Err != nil, slog.String("class", e.Class.String()), slog.Any("error", e.Err))
	add(e.Wait > 0, rounded("wait", e.Wait))
	add(call, rounded("elapsed", e.Elapsed))
	add(e.Waited > 0 && call, rounded("waited", e.Waited))
	add(e.HeldBy != 0, slog.String("held_by", e.HeldBy.String()))
	add(e.Reason != nil, slog.Any("reason", e.Reason))
	add(!call, rounded("for", e.Outage.For), slog.Int("held", e.Outage.Held), slog.Int("lost", e.Outage.Lost))
	add(suppressed > 0, slog.Int("suppressed", suppressed))
	return attrs
}

func rounded(key string, d time.Duration) slog.Attr {
	return slog.Duration(key, cmp.Or(d.Round(time.Millisecond), d.Round(time.Microsecond)))
}

const (
	lineBurst = 5
	lineEvery = time.Second
)

// A lineLimiter is a token bucket for each kind of line, so that a flood of one
// hides no other.
type lineLimiter struct {
	mu         sync.Mutex
	fullAt     map[lineKind]time.Time
	suppressed int
}

type lineKind struct {
	level   slog.Level
	unknown bool
}

// allow reports whether to write the line for e, and how many were not since the last.
func (l *lineLimiter) allow(e *Event, level slog.Level) (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !e.ofDependency() {
		kind, now := lineKind{level, e.Reason == ErrOutcomeUnknown}, time.Now()
		owed := l.fullAt[kind].Sub(now)
		if owed < 0 || owed > lineBurst*lineEvery { // the second if the clock is a new test's
			owed = 0
		}
		if owed > (lineBurst-1)*lineEvery {
			l.suppressed++
			return 0, false
		}
		if l.fullAt == nil {
			l.fullAt = make(map[lineKind]time.Time)
		}
		l.fullAt[kind] = now.Add(owed + lineEvery)
	}
	suppressed, l.suppressed = l.suppressed, 0
	return suppressed, true
}
