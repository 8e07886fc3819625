package retry

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/retry/retry/internal/budget"
	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/limit"
	"github.com/retry/retry/internal/options"
	"github.com/retry/retry/internal/weakset"
)

// A Budget lets calls ride out a failure without adding to it. First attempts
// always run. A retry is paid from a bucket of tokens that answers refill, and
// while the dependency is not answering it is held back until it does.
//
//   - A call waits as long as its policy allows, at any traffic. Under
//     [WithMaxElapsed] the budget does not end it before the cap, and with more
//     than three attempts not sooner than its schedule could have run.
//   - Any other call is held for [BudgetMaxWait] at most, in all, and for less
//     once an outage has lasted that long. It then ends in [ErrBudgetExhausted].
//   - While nothing answers, almost nothing extra is sent.
//   - The calls that were held return gradually, and only while answers are quick.
//   - No more than [BudgetMaxWaiting] calls are held at once.
//
// Every policy has a budget of its own by default. Change its settings with
// [WithOwnBudget], or make one to share with [NewBudget]. It is safe for
// concurrent use.
type Budget struct {
	state   *budget.Budget
	hosts   hosts
	limits  weakset.Set[limit.Limit] // of the policies that draw on it, for its state
	skipped atomic.Int64             // in a twin, the waits that its sandbox has skipped
}

var defaultBudget = newBudget(budget.Settings{Size: 10, Ratio: 0.2, MaxWait: 3 * time.Second, MaxWaiting: 50_000})

// A BudgetOption is a setting for [NewBudget].
type BudgetOption func(*budget.Settings) error

// BudgetSize sets how many tokens the bucket holds, and so how many retries can
// be wasted in a row. The default is 10, and the least is 1.
func BudgetSize(tokens int) BudgetOption {
	return option("BudgetSize", tokens, tokens >= 1, "must be at least 1",
		func(s *budget.Settings) { s.Size = tokens })
}

// BudgetRatio sets how many tokens an answer earns, and so the share of wasted
// retries that is kept up. The default is 0.2. With 0, the bucket refills only
// after 20 s with no failure.
func BudgetRatio(tokens float64) BudgetOption {
	return option("BudgetRatio", tokens, tokens >= 0 && !math.IsInf(tokens, 1), "must be a finite number that is not negative",
		func(s *budget.Settings) { s.Ratio = tokens })
}

// BudgetMaxWait sets how long a call is held in all if its policy asks for no
// more, and so the longest failure that such a call bridges. The default is 3 s.
// With 0, it ends at once where it would have been held.
func BudgetMaxWait(d time.Duration) BudgetOption {
	return option("BudgetMaxWait", d, d >= 0, "must not be negative",
		func(s *budget.Settings) { s.MaxWait = d })
}

// BudgetMaxWaiting sets how many calls are held at once, which bounds the memory
// that an outage takes. Further calls that fail end at once in
// [ErrBudgetExhausted], whatever their limits. The default is 50,000, and the
// least is 1. The line of [WithAdaptiveRate] holds as many again.
func BudgetMaxWaiting(calls int) BudgetOption {
	return option("BudgetMaxWaiting", calls, calls >= 1, "must be at least 1; to hold no call use BudgetMaxWait(0)",
		func(s *budget.Settings) { s.MaxWaiting = calls })
}

// NewBudget returns a full budget. The error names each option that is invalid.
func NewBudget(opts ...BudgetOption) (*Budget, error) {
	s := defaultBudget.state.Settings()
	if err := options.Apply("retry: budget option", &s, opts); err != nil {
		return nil, err
	}
	return newBudget(s), nil
}

func newBudget(s budget.Settings) *Budget { return &Budget{state: budget.New(s)} }

// A BudgetState is a reading of a [Budget].
type BudgetState struct {
	Tokens  float64 // in the bucket, from 0 to Size
	Size    float64 // of the bucket
	Waiting int     // calls that are being held, by the budget or by [WithAdaptiveRate]
	Outage  bool    // whether calls have been held for longer than BudgetMaxWait, with no recovery

	// Limit is the attempts in flight that [WithAdaptiveRate] allows, or 0 without it. A
	// fraction leaves a pause between them. Rate is the attempts a second that this comes
	// to, or 0 until the server has shown overload. Policies that share a budget add up.
	Limit, Rate float64
}

// State returns the present state of b, or the zero state if b is nil. Behind a
// transport or an interceptor it covers all [Budget.Hosts]: the emptiest bucket, all
// calls that are held, an outage at any, and the sum of their limits.
func (b *Budget) State() (all BudgetState) {
	for _, s := range b.Hosts() {
		if all.Size == 0 || s.Tokens < all.Tokens {
			all.Tokens, all.Size = s.Tokens, s.Size
		}
		all.Waiting, all.Outage = all.Waiting+s.Waiting, all.Outage || s.Outage
		all.Limit, all.Rate = all.Limit+s.Limit, all.Rate+s.Rate
	}
	return all
}

// read returns the state of b alone.
func (b *Budget) read() BudgetState {
	now := b.now()
	own := b.state.State(now)
	s := BudgetState{Tokens: own.Tokens, Size: own.Size, Waiting: own.Waiting, Outage: own.Outage}
	for l := range b.limits.All {
		ls := l.State(now)
		s.Waiting, s.Limit, s.Rate = s.Waiting+ls.Waiting, s.Limit+ls.Limit, s.Rate+ls.Rate
	}
	return s
}

// show makes l part of the state of b. Either may be nil.
func (b *Budget) show(l *limit.Limit) {
	if b != nil && l != nil {
		b.limits.Add(l)
	}
}

// fresh returns a full budget with the settings of b.
func (b *Budget) fresh() *Budget {
	if b == nil {
		return nil
	}
	return newBudget(b.state.Settings())
}

func (b *Budget) now() clock.Time { return clock.After(time.Duration(b.skipped.Load())) }

// skip lets time pass for b alone. More than an hour would make no difference
// to it, and could overflow.
func (b *Budget) skip(d time.Duration) {
	if b != nil {
		b.skipped.Add(int64(min(d, time.Hour)))
	}
}
