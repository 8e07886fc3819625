package retryhttp

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/retry/retry"
)

// WithHedging sends a second copy of a slow request beside the first, and the
// caller gets the first good response. The policy decides when, as it does for
// [retry.DoHedged].
//
// It applies to GET, HEAD, OPTIONS, TRACE and QUERY, and to requests under
// [Idempotent]. Other writes are only retried, because a copy that loses could
// land after the caller's next write. A protocol upgrade is never hedged.
func WithHedging() Option {
	return func(t *transport) error {
		t.hedging = true
		return nil
	}
}

func (p *plan) hedgeable() bool {
	return !p.once && (p.safety == readOnly || p.overrides.idempotent) && p.req.Header.Get("Upgrade") == ""
}

// hedge is RoundTrip with attempts that overlap.
func hedge(p plan) (*http.Response, error) {
	ctx := p.caller.Context()
	p.req = withOwnHeader(ctx, p.req) // a loser may still be reading it when the caller has it back
	x, failed := &exchange{plan: p}, new(failures)
	defer failed.close()

	resp, err := retry.DoHedgedRelease(ctx, func(round context.Context) (*http.Response, error) {
		failed.dropEarlierRounds(round)
		// The end of the round cancels an attempt that is still running, but must
		// spare the body of one that has returned.
		own, cancel := context.WithCancel(ctx)
		defer context.AfterFunc(round, cancel)()

		resp, err := x.attempt(own)
		if resp == nil {
			cancel()
			return nil, err
		}
		afterBody(resp, cancel)
		if err != nil {
			failed.keep(round, resp, err)
			return nil, err
		}
		return resp, nil
	}, func(loser *http.Response) { loser.Body.Close() }, p.policy)

	if err != nil {
		resp = failed.take(err)
	}
	return x.finish(resp, err)
}

// failures holds the bad responses of a hedged request, until it is known which
// of them, if any, is the caller's.
type failures struct {
	mu     sync.Mutex
	held   []failedResponse
	closed bool
}

type failedResponse struct {
	round  context.Context // of the attempt and its hedge
	resp   *http.Response
	status *StatusError // identifies resp in the loop's error
}

func statusIn(err error) (status *StatusError) {
	errors.As(err, &status)
	return status
}

func (f *failures) keep(round context.Context, resp *http.Response, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		resp.Body.Close()
		return
	}
	f.held = append(f.held, failedResponse{round, resp, statusIn(err)})
}

// take returns the response that err is about, or nil.
func (f *failures) take(err error) *http.Response {
	f.mu.Lock()
	defer f.mu.Unlock()
	status := statusIn(err)
	for i, r := range f.held {
		if r.status == status {
			f.held = slices.Delete(f.held, i, i+1)
			return r.resp
		}
	}
	return nil
}

// dropEarlierRounds closes the responses of rounds other than round, provided
// that round is the present one and not that of a loser which started late.
func (f *failures) dropEarlierRounds(round context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if round.Err() != nil {
		return
	}
	f.held = slices.DeleteFunc(f.held, func(r failedResponse) bool {
		if r.round != round {
			r.resp.Body.Close()
		}
		return r.round != round
	})
}

// close closes the responses that are held, and any that are still to come.
func (f *failures) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.held {
		r.resp.Body.Close()
	}
	f.held, f.closed = nil, true
}
