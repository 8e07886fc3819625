package retry

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/retry/retry/internal/options"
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
// Its settings never change. It keeps no goroutine, channel or timer between
// calls, so it needs no closing and works across testing/synctest bubbles.
// A nil or zero Policy means the defaults, with nothing shared between calls.
type Policy struct {
	made   bool // by New or With
	direct bool // nothing has to happen before a first attempt

	name             string
	limits           // in force: those given, or else those by default
	given, byDefault limits
	attemptTimeout   time.Duration
	maxServerWait    time.Duration
	backoff          Backoff // zero if not set
	jitter           Jitter

	classifiers      []Classifier
	retryIf          func(error) bool
	unknownPermanent bool
	atMostOnce       bool
	ownAttemptsOnly  bool
	observers        []Observer

	budget     *Budget // nil if there is none
	ownBudget  bool    // the budget was made here, not handed in
	contention *contention

	hedgeAfter time.Duration
	latency    *latency
	pacer      *pacer
	limiter    Limiter
	breaker    Breaker
}

// limits end a call. Zero means that one is not set.
type limits struct {
	maxAttempts int
	maxElapsed  time.Duration
}

// nilPolicy needs no budget: one call alone cannot empty a full one.
var nilPolicy = &Policy{
	made: true, direct: true, maxServerWait: defaultMaxServerWait,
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
	if err := options.Apply("retry: option", &q, opts); err != nil {
		return nil, err
	}
	q.classifiers = append(q.classifiers, p.classifiers...)
	if q.limits = q.given; q.given == (limits{}) && q.backoff.shape != external {
		q.limits = q.byDefault
	}
	q.direct = q.maxElapsed == 0 && q.attemptTimeout == 0 && len(q.observers) == 0 && !q.gated()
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
	q.contention, q.latency = new(contention), new(latency)
	if p.pacer != nil {
		q.pacer = new(pacer)
	}
	return &q
}

// AttemptTimeout returns the limit set by [WithAttemptTimeout], or 0. An adapter
// whose result outlives the attempt, as a response body does, reads it, runs
// the timer itself, and calls [Do] with a variant made by [WithoutAttemptTimeout].
func (p *Policy) AttemptTimeout() time.Duration { return p.orDefault().attemptTimeout }

// Name returns the name given with [WithName].
func (p *Policy) Name() string { return p.orDefault().name }

// Budget returns the budget that p draws on, or nil if it has none.
func (p *Policy) Budget() *Budget { return p.orDefault().budget }

func (p *Policy) attemptLimit() int { return cmp.Or(p.maxAttempts, unlimited) }

// gated reports whether attempts need leave to start.
func (p *Policy) gated() bool { return p.pacer != nil || p.limiter != nil || p.breaker != nil }

// defaultSchedule reports whether the user has left the waits to the library.
func (p *Policy) defaultSchedule() bool {
	return p.backoff.shape == 0 && p.jitter == FullJitter
}
