package retry

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/breaker"
	"github.com/retry/retry/internal/budget"
	"github.com/retry/retry/internal/contend"
	"github.com/retry/retry/internal/duration"
	"github.com/retry/retry/internal/hedge"
	"github.com/retry/retry/internal/limit"
	"github.com/retry/retry/internal/options"
	"github.com/retry/retry/internal/schedule"
	"github.com/retry/retry/internal/writes"
)

const (
	defaultAttempts      = 3
	defaultMaxServerWait = time.Minute
	unlimited            = math.MaxInt
)

// A Policy says how calls to one dependency are retried, and remembers how that
// dependency has fared. Make one for each dependency and share it: it is safe
// for concurrent use, and its [Budget] works only if calls have it in common.
//
// Its settings never change. It keeps no goroutine, so it needs no closing and
// works in one testing/synctest bubble after another. Its calls wake each other, which
// bubbles forbid, so tests that run side by side each need a [Policy.Fork].
// A nil or zero Policy means the defaults, with nothing shared between calls.
type Policy struct {
	made bool // by New or With

	name             string
	limits           // in force: those given, or else those by default
	given, byDefault limits
	attemptTimeout   time.Duration
	maxServerWait    time.Duration
	plan             schedule.Plan

	classifiers      []Classifier
	retryIf          func(error) bool
	unknownPermanent bool
	override         writes.Override
	ownAttemptsOnly  bool
	observers        []Observer

	hedgeAfter time.Duration
	limiter    Limiter
	breaker    *breaker.Gate

	// What the calls to one dependency have in common. Each may be nil.
	budget     *Budget
	ownBudget  bool         // the budget was made here, not handed in
	answered   *atomic.Bool // the dependency has ever answered
	wrote      *atomic.Bool // and has applied a write
	contention *contend.Tracker
	latency    *hedge.Latency
	limit      *limit.Limit
}

// limits end a call. Zero means that one is not set.
type limits struct {
	maxAttempts int
	maxElapsed  time.Duration
}

// nilPolicy needs no budget: one call alone cannot empty a full one.
var nilPolicy = &Policy{
	made: true, maxServerWait: defaultMaxServerWait, plan: schedule.Plan{Backoff: schedule.Default},
	limits: limits{maxAttempts: defaultAttempts}, byDefault: limits{maxAttempts: defaultAttempts},
}

func (p *Policy) orDefault() *Policy {
	if p == nil || !p.made {
		return nilPolicy
	}
	return p
}

// New returns a policy with the given options, which may come in any order. The
// error names each option that is invalid, with its value.
//
// The defaults are 3 attempts, Exponential(100ms, 2, 10s), [FullJitter], the
// classifier [Classify], and a [Budget] of the policy's own.
func New(opts ...Option) (*Policy, error) {
	return nilPolicy.With(opts...)
}

// MustNew is like [New] but panics on an invalid option. It suits package-level
// variables.
func MustNew(opts ...Option) *Policy {
	p, err := New(opts...)
	if err != nil {
		panic(err)
	}
	return p
}

// With returns a variant of p for other calls to the same dependency. It shares
// p's budget, unless an option replaces it. Its classifiers are asked before
// those of p, and its observers are told after those of p.
func (p *Policy) With(opts ...Option) (*Policy, error) {
	p = p.orDefault()
	if p == nilPolicy {
		p = p.Fork()
	}
	q := *p
	q.classifiers, q.observers = nil, slices.Clip(p.observers)
	if err := options.Apply("retry: option", (*draft)(&q), opts); err != nil {
		return nil, err
	}
	q.classifiers = append(q.classifiers, p.classifiers...)
	if q.limits = q.given; q.given == (limits{}) && !q.plan.IsExternal() {
		q.limits = q.byDefault
	}
	if q.limit != p.limit || q.budget != p.budget {
		q.budget.show(q.limit)
	}
	return &q, nil
}

// Fork returns a policy with the settings of p for another dependency, as a
// transport needs for each host. It starts with a full budget and nothing
// learned. What the user handed in, such as a breaker or a budget through
// [WithBudget], stays shared.
func (p *Policy) Fork() *Policy {
	p = p.orDefault()
	q := *p
	if p == nilPolicy {
		q.budget, q.ownBudget = defaultBudget, true
	}
	if q.ownBudget {
		q.budget = q.budget.fresh()
	}
	q.answered, q.contention, q.latency = new(atomic.Bool), new(contend.Tracker), new(hedge.Latency)
	q.wrote = new(atomic.Bool)
	if p.limit != nil {
		q.limit = new(limit.Limit)
		q.budget.show(q.limit)
	}
	return &q
}

// Name returns the name given with [WithName].
func (p *Policy) Name() string { return p.orDefault().name }

// Budget returns the budget that p draws on, or nil if it has none.
func (p *Policy) Budget() *Budget { return p.orDefault().budget }

// Terms is for adapters. It says how [Run] treats a call of the given safety under p.
func (p *Policy) Terms(declared adapter.Safety) adapter.Terms {
	p = p.orDefault()
	return adapter.Terms{Safety: p.override.Apply(declared), Timeout: p.attemptTimeout, Wrote: p.wrote != nil && p.wrote.Load()}
}

func (p *Policy) attemptLimit() int { return cmp.Or(p.maxAttempts, unlimited) }

func (p *Policy) hasBeenAnswered() bool { return p.answered != nil && p.answered.Load() }

// gated reports whether attempts need leave to start.
func (p *Policy) gated() bool { return p.limit != nil || p.limiter != nil || p.breaker != nil }

// budgetTerms returns what p's limits and schedule ask of a budget.
func (p *Policy) budgetTerms(throttled bool) budget.Terms {
	t := budget.Terms{Unit: budget.Unit, Exact: p.plan.IsExact()}
	if !t.Exact {
		t.Unit = p.plan.Backoff.Base
	}
	switch {
	case p.maxElapsed > 0, p.maxAttempts == unlimited:
		t.Patience = duration.Forever
	case p.maxAttempts > defaultAttempts:
		t.Patience = p.plan.Envelope(throttled).Total(p.maxAttempts - 1)
	}
	return t
}

// limitTerms returns what they ask of an adaptive limit. A call waits in its line
// for as long as it would in the budget's, and only so many do.
func (p *Policy) limitTerms() limit.Terms {
	s := cmp.Or(p.budget, defaultBudget).state.Settings()
	t := limit.Terms{Patience: p.budgetTerms(false).Patience, MaxWaiting: s.MaxWaiting}
	if s.MaxWait > limit.MaxWait {
		t.Patience = max(t.Patience, s.MaxWait)
	}
	return t
}
