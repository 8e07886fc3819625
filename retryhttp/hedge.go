package retryhttp

import (
	"context"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// WithHedging sends a second copy of a slow request beside the first, and the
// caller gets the first good response. The policy decides when, as it does for
// [retry.DoHedged].
//
// It applies to reads, and to requests under [Idempotent]. Other writes are only
// retried, because a copy that loses could land after the caller's next write. A
// protocol upgrade is never hedged.
func WithHedging() Option {
	return func(t *transport) error {
		t.hedging = true
		return nil
	}
}

func (p *plan) hedgeable() bool {
	return !p.overrides.noRetries && p.upload == nil &&
		(p.reads() || p.overrides.declared == adapter.Idempotent) && p.req.Header.Get("Upgrade") == ""
}

// hedge is RoundTrip with attempts that overlap.
func hedge(p plan) (*http.Response, error) {
	ctx := p.caller.Context()
	p.req = withOwnHeader(ctx, p.req) // a loser may still be reading it when the caller has it back
	x := &exchange{plan: p}

	return x.finish(retry.RunHedged(ctx, p.call, func(round context.Context, a adapter.Attempt) (*http.Response, adapter.Outcome) {
		// The end of the round cancels an attempt that is still running, but must
		// spare the body of one that has returned.
		own, cancel := context.WithCancelCause(ctx)
		defer context.AfterFunc(round, func() { cancel(nil) })()

		resp, o := x.attempt(own, a)
		if resp == nil {
			cancel(nil)
		} else {
			afterBody(resp, cancel)
		}
		return resp, o
	}, func(loser *http.Response) {
		if loser != nil {
			loser.Body.Close()
		}
	}, p.policy))
}
