package retryhttp

import (
	"context"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// Idempotent returns a context whose requests are safe to repeat, whatever
// their method. It speaks for every request made under that context, so derive it
// for the one call.
func Idempotent(ctx context.Context) context.Context {
	o := overridesOf(ctx)
	o.declared = adapter.Idempotent
	return o.attach(ctx)
}

// ReadOnly is [Idempotent] for requests that change nothing, such as a search or a
// GraphQL query that is sent as a POST. Their failures never match
// [retry.ErrOutcomeUnknown].
func ReadOnly(ctx context.Context) context.Context {
	o := overridesOf(ctx)
	o.declared = adapter.ReadOnly
	return o.attach(ctx)
}

// NoRetries returns a context whose requests get one attempt, and whose
// downloads are not resumed.
func NoRetries(ctx context.Context) context.Context {
	o := overridesOf(ctx)
	o.noRetries = true
	return o.attach(ctx)
}

// UsePolicy returns a context whose requests are retried under p, or under the
// transport's own policy if p is nil. They draw on the budget of p whatever
// their host, so make p once and share it.
func UsePolicy(ctx context.Context, p *retry.Policy) context.Context {
	o := overridesOf(ctx)
	o.policy = p
	return o.attach(ctx)
}

// overrides are the settings that a context holds for its requests.
type overrides struct {
	policy     *retry.Policy
	declared   adapter.Safety // Unsafe if nothing is
	noRetries  bool
	refreshing bool // the request comes from a refresh, and must not start another
}

type overridesKey struct{}

func overridesOf(ctx context.Context) overrides {
	o, _ := ctx.Value(overridesKey{}).(overrides)
	return o
}

func (o overrides) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, overridesKey{}, o)
}
