package retry

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/retry/retry/internal/breaker"
	"github.com/retry/retry/internal/limit"
	"github.com/retry/retry/internal/schedule"
	"github.com/retry/retry/internal/writes"
)

// An Option is a setting for [New] and [Policy.With]. Of two options for the
// same setting, the later wins; classifiers and observers add up.
type Option func(*draft) error

// A draft is a policy that is not in use yet, and so can be changed.
type draft Policy

// option returns an Option or a BudgetOption that calls set if valid, and
// otherwise fails with the call that made it and the rule that it broke.
func option[S, T any](name string, value T, valid bool, rule string, set func(*S)) func(*S) error {
	if !valid {
		return func(*S) error { return invalid(name, value, rule) }
	}
	return always(set)
}

func always[S any](set func(*S)) func(*S) error {
	return func(s *S) error {
		set(s)
		return nil
	}
}

func invalid[T any](name string, value T, rule string) error {
	return fmt.Errorf("retry: %s(%v): %s", name, value, rule)
}

const (
	mustBePositive = "must be positive"
	mustNotBeNil   = "must not be nil"
)

// WithName names the policy in errors, events, logs and metrics.
func WithName(name string) Option {
	return always(func(p *draft) { p.name = name })
}

// WithMaxAttempts allows n attempts, the first included. n must be at least 1,
// which means no retries.
func WithMaxAttempts(n int) Option {
	return option("WithMaxAttempts", n, n >= 1, "must be at least 1; for no limit use WithUnlimitedAttempts",
		func(p *draft) { p.given.maxAttempts = n })
}

// WithUnlimitedAttempts retries until success, a permanent error, or the end of
// the context or the elapsed cap. The budget slows such a call, and ends it only
// if it is holding [BudgetMaxWaiting] others.
func WithUnlimitedAttempts() Option { return WithMaxAttempts(unlimited) }

// WithMaxElapsed starts no attempt later than d after the call began. It does
// not interrupt a running attempt. Unless [WithMaxAttempts] is given too, time
// is the only cap. The [Budget] holds a call for as long as d allows, so this is
// the option that bridges a failover. d must be positive.
func WithMaxElapsed(d time.Duration) Option {
	return option("WithMaxElapsed", d, d > 0, mustBePositive, func(p *draft) { p.given.maxElapsed = d })
}

// WithDefaultLimits is for libraries that make a policy from their users'
// options. It replaces the default of three attempts with a count and an elapsed
// cap, both of which lapse if the policy or a variant is given any limit of its
// own: [WithMaxAttempts], [WithMaxElapsed] or a schedule from [FromBackOff].
func WithDefaultLimits(attempts int, elapsed time.Duration) Option {
	return option("WithDefaultLimits", fmt.Sprint(attempts, ", ", elapsed), attempts > 0 && elapsed > 0, mustBePositive,
		func(p *draft) { p.byDefault = limits{attempts, elapsed} })
}

// WithAttemptTimeout ends each attempt's context after d, and when the attempt
// returns. An attempt that times out is a transient failure. d must be positive.
func WithAttemptTimeout(d time.Duration) Option {
	return option("WithAttemptTimeout", d, d > 0, mustBePositive, func(p *draft) { p.attemptTimeout = d })
}

// WithMaxServerWait sets the longest wait that a server may ask for. A longer
// one ends the call with [ErrWaitTooLong]. The default is a minute, and d must
// be positive.
func WithMaxServerWait(d time.Duration) Option {
	return option("WithMaxServerWait", d, d > 0, mustBePositive, func(p *draft) { p.maxServerWait = d })
}

// WithBackoff sets the schedule of waits, which is then followed for every
// class of error. The default schedule adapts, whatever its maximum: it starts
// ten times as high after a throttle that names no wait, and fits the number of
// rivals after a conflict.
//
// The [Budget] holds retries back while the dependency is silent, unless the
// schedule is exact: [Constant], [FromBackOff] or any with [NoJitter]. Those are
// followed for as long as there are tokens.
func WithBackoff(b Backoff) Option {
	err := b.b.Validate()
	return option("WithBackoff", b, err == nil, fmt.Sprint(err), func(p *draft) { p.plan.Backoff = b.b })
}

// WithJitter sets how waits are randomised. The default is [FullJitter].
func WithJitter(j Jitter) Option {
	return option("WithJitter", j, j <= NoJitter, "no such jitter", func(p *draft) { p.plan.Jitter = schedule.Jitter(j) })
}

// WithClassifier adds a classifier for errors that have no marker. Classifiers
// are asked in the order given, and before [Classify].
func WithClassifier(c Classifier) Option {
	return option("WithClassifier", "nil", c != nil, mustNotBeNil,
		func(p *draft) { p.classifiers = append(p.classifiers, c) })
}

// WithRetryIf lets retryable decide on every error that no marker or
// [WithClassifier] has decided. False is permanent. True retries, as a throttle
// or a conflict if [Classify] knows the error as one.
func WithRetryIf(retryable func(error) bool) Option {
	return option("WithRetryIf", "nil", retryable != nil, mustNotBeNil, func(p *draft) { p.retryIf = retryable })
}

// WithUnknownErrorsPermanent fails at once on an error that nothing recognises.
// By default it is retried, since the caller chose to wrap the call.
func WithUnknownErrorsPermanent() Option {
	return always(func(p *draft) { p.unknownPermanent = true })
}

// WithAtMostOnce is for operations that must not take effect twice. It retries
// only errors marked with [NoEffect]. Any other failure but a refusal that
// [Classify] knows, such as a 404, ends the call in [ErrOutcomeUnknown], and an
// enclosing [Do] takes the operation for a write. It undoes [WithIdempotent].
func WithAtMostOnce() Option {
	return always(func(p *draft) { p.override = writes.AtMostOnce })
}

// WithIdempotent declares the whole operation safe to repeat, whatever it
// writes: it is run again even after a write or an [ErrOutcomeUnknown] within
// it. Given to an adapter, the policy says so of every call that the adapter
// makes. It undoes [WithAtMostOnce].
func WithIdempotent() Option {
	return always(func(p *draft) { p.override = writes.AllIdempotent })
}

// WithBudget draws on b, which other policies may share, in place of a budget
// of the policy's own.
func WithBudget(b *Budget) Option {
	return option("WithBudget", "nil or zero", b != nil && b.state != nil, "must come from NewBudget; for none use WithoutBudget",
		func(p *draft) { p.budget, p.ownBudget = b, false })
}

// WithOwnBudget gives the policy a budget of its own, as by default, but with
// other settings. Each [Policy.Fork] gets another like it.
func WithOwnBudget(opts ...BudgetOption) Option {
	return func(p *draft) (err error) {
		p.budget, err = NewBudget(opts...)
		p.ownBudget = true
		return err
	}
}

// WithoutBudget sends every retry that the other settings allow, so an outage
// multiplies the load by the number of attempts.
func WithoutBudget() Option {
	return always(func(p *draft) { p.budget, p.ownBudget = nil, false })
}

// WithoutLayerCounting counts each attempt as one, however many a lower layer
// made within it, so the two multiply. [ErrOutcomeUnknown] still ends the call.
func WithoutLayerCounting() Option {
	return always(func(p *draft) { p.ownAttemptsOnly = true })
}

// WithObserver adds an observer. A policy has none by default and logs nothing.
func WithObserver(o Observer) Option {
	return option("WithObserver", "nil", o != nil, mustNotBeNil,
		func(p *draft) { p.observers = append(p.observers, o) })
}

// WithHedgeAfter makes [DoHedged] start its second attempt after d, which must
// be positive. By default it waits a little longer than 96% of the policy's
// recent hedged calls took, and does not hedge until it has seen 25.
func WithHedgeAfter(d time.Duration) Option {
	return option("WithHedgeAfter", d, d > 0, mustBePositive, func(p *draft) { p.hedgeAfter = d })
}

// WithAdaptiveRate finds how much the server can take, and keeps all attempts within
// that, first ones too. It follows a limit on rate or on concurrency, be it shown by
// throttles, by 503s that stop when less is sent, or by a queue that grows. It starts
// at 10 attempts in flight, and allows one a second at least. [BudgetState] has its value.
//
// Calls wait in a line, the oldest first, for as long as their policy allows: until the
// elapsed cap, or with none 10 s for each attempt, or 1 s while the server is timing
// out. They then end in [ErrShed], as do calls beyond [BudgetMaxWaiting].
//
// All calls of the policy and its variants share the limit, so they should all be
// under the same quota. Each [Policy.Fork] has its own.
func WithAdaptiveRate() Option {
	return always(func(p *draft) { p.limit = cmp.Or(p.limit, new(limit.Limit)) })
}

// A Limiter is a fixed rate limit. The Limiter of golang.org/x/time/rate is one.
type Limiter interface {
	// Wait blocks until an attempt may start. It returns an error if that cannot
	// be before ctx ends.
	Wait(ctx context.Context) error
}

// WithLimiter makes every attempt wait for l, first attempts and hedges too.
// If the wait does not fit the deadline or the elapsed cap, the call ends with
// [ErrShed].
func WithLimiter(l Limiter) Option {
	return option("WithLimiter", "nil", l != nil, mustNotBeNil, func(p *draft) { p.limiter = l })
}

// A Breaker is a circuit breaker that is asked before an attempt and told how it
// went. The TwoStepCircuitBreaker of github.com/sony/gobreaker/v2 is one.
type Breaker interface {
	// Allow returns an error if the attempt must not be made. Otherwise done is
	// called once, with nil unless the attempt counts against the dependency.
	Allow() (done func(err error), err error)
}

// WithBreaker puts each attempt through b, and ends the call with
// [ErrBreakerOpen] when b refuses one. Transient errors, throttles and panics
// count as failures, and answers as successes. An attempt that its caller
// cancels counts as neither: the next attempt, if it comes within 10 s, takes
// its place with b.
func WithBreaker(b Breaker) Option {
	return option("WithBreaker", "nil", b != nil, mustNotBeNil, func(p *draft) { p.breaker = breaker.New(b.Allow) })
}
