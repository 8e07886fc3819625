package retry

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/retry/retry/internal/contend"
	"github.com/retry/retry/internal/duration"
	"github.com/retry/retry/internal/limit"
	"github.com/retry/retry/internal/schedule"
	"github.com/retry/retry/internal/writes"
)

// String describes p in one line: its settings, the range of each wait after a
// transient error, and the longest that a call can wait in all. That last figure
// allows for the budget and pacing, but not for the attempts themselves. What
// throttles, conflicts and a server's own waits can add is given apart from it.
func (p *Policy) String() string {
	p = p.orDefault()
	parts := []string{strings.Join(p.settings(), ", ")}
	if retries := p.attemptLimit() - 1; retries > 0 && !p.plan.IsExternal() {
		parts = append(parts, "waits "+p.plan.Describe(retries))
		if total := p.plan.Envelope(false).Total(retries); retries+1 < unlimited && retries > 1 {
			parts[1] += fmt.Sprintf(" (up to %v together)", total)
		}
	}
	parts = append(parts, p.limitsOnWaiting())
	text := strings.Join(parts, "; ")
	if p.name != "" {
		text = p.name + ": " + text
	}
	return oneLine.Replace(text)
}

func (p *Policy) settings() []string {
	var list []string
	note := func(set bool, format string, args ...any) {
		if set {
			list = append(list, fmt.Sprintf(format, args...))
		}
	}
	n, b := p.attemptLimit(), p.plan.Backoff
	note(n == 1, "1 attempt")
	note(n > 1 && n < unlimited, "%d attempts", n)
	note(n == unlimited, "unlimited attempts")
	note(p.maxElapsed > 0, "within %v", p.maxElapsed)
	note(p.attemptTimeout > 0, "attempt timeout %v", p.attemptTimeout)
	note(true, "%v", b)
	note(!p.plan.IsExternal(), "jitter %v", Jitter(p.plan.Jitter))
	note(true, "server waits up to %v", p.maxServerWait)
	if p.budget != nil {
		s := p.budget.state.Settings()
		note(true, "budget of %v earning %v an answer and waiting %v", s.Size, s.Ratio, s.MaxWait)
		note(s.MaxWaiting != defaultBudget.state.Settings().MaxWaiting, "%d calls waiting at most", s.MaxWaiting)
	}
	note(p.budget == nil, "no budget")
	note(len(p.classifiers) > 0 || p.retryIf != nil, "own classifier")
	note(p.unknownPermanent, "unknown errors permanent")
	note(p.override == writes.AtMostOnce, "at most once")
	note(p.override == writes.AllIdempotent, "idempotent")
	note(p.ownAttemptsOnly, "no layer counting")
	note(p.hedgeAfter > 0, "hedge after %v", p.hedgeAfter)
	note(p.limit != nil, "adaptive rate")
	note(p.limiter != nil, "limiter")
	note(p.breaker != nil, "breaker")
	return list
}

// limitsOnWaiting puts the longest waits into words.
func (p *Policy) limitsOnWaiting() string {
	retries := p.attemptLimit() - 1
	most := cmp.Or(p.maxElapsed, duration.Forever)
	usual := min(most, p.longestWait(retries, false))
	if usual == duration.Forever {
		return "only the context limits how long a call waits"
	}
	text := fmt.Sprintf("a call waits at most %v in all", usual)
	if rare := min(most, p.longestWait(retries, true)); rare > usual {
		text += fmt.Sprintf(" (%v after throttles or conflicts)", rare)
	}
	if retries > 0 && usual < most {
		asked := duration.Of(float64(retries) * float64(p.plan.Jitter.MostAbove(p.maxServerWait)))
		text += fmt.Sprintf(", and up to %v more if a server asks", min(asked, most-usual))
	}
	return text
}

// longestWait returns the most that the schedule, the budget and pacing can make
// a call wait. adapted allows for the waits after throttles and conflicts.
func (p *Policy) longestWait(retries int, adapted bool) time.Duration {
	if retries+1 == unlimited || p.limiter != nil || retries > 0 && p.plan.IsExternal() {
		return duration.Forever
	}
	b := p.plan.Envelope(adapted)
	if adapted && p.plan.IsDefault() {
		b = schedule.Every(max(b.Ceiling(retries), min(b.Max, contend.MaxWindow+contend.MaxWindow/2)))
	}
	total := b.Total(retries)
	if p.budget != nil && retries > 0 {
		total = duration.Add(total, max(p.budget.state.Settings().MaxWait, p.budgetTerms(adapted).Patience))
	}
	if p.limit != nil {
		total = duration.Add(total, duration.Of(float64(retries+1)*float64(max(limit.MaxWait, p.limitTerms().Patience))))
	}
	return total
}
