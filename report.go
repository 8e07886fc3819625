package retry

import "context"

// A reporter tells a call's observers what it does.
type reporter struct {
	ctx    context.Context
	p      *Policy
	budget *Budget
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
	e.Policy, e.Budget, e.Elapsed, e.Waited = r.p.name, r.budget, w.elapsed(), w.all.total()
	for _, o := range r.p.observers {
		o(r.ctx, e)
	}
}
