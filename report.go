package retry

import (
	"context"
	"time"

	"github.com/retry/retry/internal/budget"
)

// A reporter tells a call's observers what it does.
type reporter struct {
	ctx    context.Context
	p      *Policy
	budget *Budget
	host   string
}

// wait reports that a wait of d after v is about to begin.
func (r *reporter) wait(attempts int, v *verdict, d time.Duration, by Hold, w *waiter) {
	if r.observed() {
		r.tell(Event{Kind: EventWait, Attempt: attempts, Err: v.err, Class: v.class, Wait: d, HeldBy: by}, w)
	}
}

// change reports any news of the dependency that the latest attempt has brought. v is
// the verdict on the latest failure.
func (r *reporter) change(news budget.Change, attempts int, v *verdict, w *waiter) {
	if news.Kind == 0 || !r.observed() {
		return
	}
	e := Event{Kind: EventRecovery, Attempt: attempts, Outage: Outage{news.For, news.Held, news.Lost}}
	if news.Kind == budget.Stopped {
		e.Kind, e.Err, e.Class = EventOutage, v.err, v.class
	}
	r.tell(e, w)
}

// retry reports that the wait after v is over.
func (r *reporter) retry(attempts int, v *verdict, w *waiter) {
	if r.observed() {
		r.tell(Event{Kind: EventRetry, Attempt: attempts, Err: v.err, Class: v.class, Wait: w.latest.total(), HeldBy: w.latest.longest()}, w)
	}
}

func (r *reporter) success(attempts int, w *waiter) {
	if r.observed() {
		r.tell(Event{Kind: EventSuccess, Attempt: attempts, HeldBy: w.all.longest()}, w)
	}
}

// giveUp reports that the call has failed. reason is nil if v is its result.
func (r *reporter) giveUp(attempts int, v *verdict, reason error, w *waiter) {
	if !r.observed() {
		return
	}
	e := Event{Kind: EventGiveUp, Attempt: attempts, Err: v.err, Class: v.class, Reason: reason, HeldBy: w.all.longest()}
	if reason != nil {
		e.Wait = v.wait
	}
	r.tell(e, w)
}

func (r *reporter) observed() bool { return len(r.p.observers) > 0 }

func (r *reporter) tell(e Event, w *waiter) {
	e.Policy, e.Host, e.Budget, e.Elapsed, e.Waited = r.p.name, r.host, r.budget, w.elapsed(), w.all.total()
	for _, o := range r.p.observers {
		o(r.ctx, e)
	}
}
