package retryhttp

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/options"
)

var errNilRequest = retry.Permanent(errors.New("retryhttp: request or its URL is nil"))

type transport struct {
	base    http.RoundTripper
	bare    bool // base is net/http's own, whose resends are known
	hosts   *adapter.Hosts[*host]
	invalid error // what is wrong with the options

	prepare       func(*http.Request) error
	refresh       func(*http.Request) error
	classify      func(*http.Response, func() []byte) error
	refreshing    chan struct{}  // held by the one call that is in refresh
	declared      adapter.Safety // of all requests; Unsafe if nothing is
	stallTimeout  time.Duration
	bufferLimit   int64
	responseLimit int64
	generateKeys  bool
	hedging       bool
}

// NewTransport returns a transport that sends requests through base and retries
// them under p. A nil base means [http.DefaultTransport], and a nil p the
// defaults of [retry.New]. If an option is invalid, every request fails with an
// error that names it.
//
// The first host draws on the budget of p. Each further one gets a budget of its
// own, unless p has [retry.WithBudget]. [retry.Budget.Hosts] lists them.
//
// The attempt timeout of p is for an attempt that is stuck. It covers the wait for
// the response's headers, and starts again whenever more of the request's body has
// gone out. It covers the response's body only as far as [WithResponseBuffer] or a
// classifier reads it, but a download that stalls for that long is resumed.
//
// The transport is safe for concurrent use, never changes the caller's request,
// and passes CloseIdleConnections on to base.
func NewTransport(base http.RoundTripper, p *retry.Policy, opts ...Option) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	p, _ = p.With() // gives a nil policy a budget, and cannot fail
	t := &transport{base: base, hosts: adapter.NewHosts(&host{policy: p}), refreshing: make(chan struct{}, 1)}
	_, t.bare = base.(*http.Transport)
	t.invalid = retry.Permanent(options.Apply("retryhttp: option", t, opts))
	return t
}

// NewClient returns a client whose transport is [NewTransport] over
// [http.DefaultTransport]. Make it once and share it, since it holds the budgets.
func NewClient(p *retry.Policy, opts ...Option) *http.Client {
	return &http.Client{Transport: NewTransport(nil, p, opts...)}
}

// RoundTrip implements [http.RoundTripper].
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req == nil {
		return nil, errNilRequest
	}
	var x exchange
	if err := x.draw(t, req); err != nil {
		closeBody(req)
		return nil, err
	}
	if x.hedged {
		return hedge(x.plan)
	}

	var resp *http.Response
	err := retry.Run(req.Context(), x.call, func(ctx context.Context, a adapter.Attempt) (o adapter.Outcome) {
		discard(ctx, resp) // only now is it certain not to be the last
		resp, o = x.attempt(ctx, a)
		return o
	}, x.policy)
	return x.finish(resp, err)
}

// CloseIdleConnections serves [http.Client.CloseIdleConnections].
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}
