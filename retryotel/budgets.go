package retryotel

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"go.opentelemetry.io/otel/metric"

	"github.com/retry/retry"
)

// budgets are those seen under one policy name, which has one for each host
// behind a transport. They are held weakly, and forgotten when collected.
type budgets struct {
	set    sync.Map // of weak.Pointer[retry.Budget]
	latest atomic.Pointer[weak.Pointer[retry.Budget]]
}

// notice remembers the budget of an event. Only a failure or a wait tells of a
// change, so any other success need only see to it that there is one to report.
func (bs *budgets) notice(e retry.Event) {
	if e.Budget == nil {
		return
	}
	if latest := bs.latest.Load(); latest != nil {
		if b := latest.Value(); b == e.Budget || b != nil && e.Kind == retry.EventSuccess && e.HeldBy == 0 {
			return
		}
	}
	ref := weak.Make(e.Budget)
	if _, known := bs.set.LoadOrStore(ref, struct{}{}); !known {
		runtime.AddCleanup(e.Budget, bs.forget, ref)
	}
	bs.latest.Store(&ref)
}

func (bs *budgets) forget(ref weak.Pointer[retry.Budget]) { bs.set.Delete(ref) }

// A reading sums up the budgets of one name.
type reading struct {
	level            float64 // of the emptiest
	limit            float64
	waiting, outages int64
}

func (bs *budgets) read() (r reading, ok bool) {
	r.level = 1
	for ref := range bs.set.Range {
		for _, state := range ref.(weak.Pointer[retry.Budget]).Value().Hosts() {
			ok = true
			r.level = min(r.level, state.Tokens/state.Size)
			r.limit += state.Limit
			r.waiting += int64(state.Waiting)
			if state.Outage {
				r.outages++
			}
			break // the budgets of its other hosts are in the set themselves
		}
	}
	return r, ok
}

// watchBudgets reads the budgets when metrics are collected. To read one takes
// its lock, which is too dear for every event.
func watchBudgets(meter metric.Meter, ps *policies) (metric.Registration, error) {
	level, err1 := meter.Float64ObservableGauge("retry.budget.level", metric.WithUnit("1"),
		metric.WithDescription("How full the emptiest retry budget of a policy is."))
	waiting, err2 := meter.Int64ObservableUpDownCounter("retry.budget.waiting", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that a retry budget is holding."))
	outages, err3 := meter.Int64ObservableUpDownCounter("retry.budget.outages", metric.WithUnit("{budget}"),
		metric.WithDescription("Retry budgets whose dependency is in an outage."))
	limit, err4 := meter.Float64ObservableGauge("retry.adaptive.limit", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts in flight that the adaptive limit allows."))
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, refused(err)
	}
	registration, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, p := range ps.all() {
			if r, ok := p.budgets.read(); ok {
				o.ObserveFloat64(level, r.level, p.name)
				o.ObserveInt64(waiting, r.waiting, p.name)
				o.ObserveInt64(outages, r.outages, p.name)
				if r.limit > 0 {
					o.ObserveFloat64(limit, r.limit, p.name)
				}
			}
		}
		return nil
	}, level, waiting, outages, limit)
	return registration, refused(err)
}
