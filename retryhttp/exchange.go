package retryhttp

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

// An exchange is one request with all its attempts, which run concurrently if
// it is hedged.
type exchange struct {
	plan
	begun       atomic.Bool   // an attempt has taken the request's own body
	doubted     atomic.Bool   // a write that failed may have taken effect
	credentials atomic.Uint32 // original, renewing or renewed
}

// attempt sends the request once. A response that counts as a failure comes
// back beside its error, since it is the caller's if no further attempt is made.
func (x *exchange) attempt(ctx context.Context, a adapter.Attempt) (resp *http.Response, o adapter.Outcome) {
	if x.call.Safety != adapter.ReadOnly {
		defer func() {
			if o.Err != nil && o.Effect != adapter.None {
				x.doubted.Store(true)
			}
		}()
	}
	mayRefresh := x.refreshes && x.credentials.Load() != renewed
	var d delivery
	resp, err := x.send(ctx, a, &d)
	if err != nil {
		return nil, x.failed(ctx, a, &d, err)
	}

	opinion := x.ask(ctx, resp)
	if opinion == nil && resp.StatusCode < http.StatusBadRequest {
		x.note(ctx, a, &d, noFault)
		if moved(resp.StatusCode) {
			return resp, adapter.Outcome{Effect: adapter.None}
		}
		return resp, adapter.Outcome{}
	}

	o = failure(x.call, d.req, resp, opinion)
	switch {
	case resp.StatusCode == http.StatusUnauthorized && mayRefresh && opinion == nil:
		hold(ctx, resp) // the refresh may need the connection
		o = x.refresh(ctx, a, d.req, o)
	case x.stop() == nil && o.Default != retry.ClassPermanent && classOf(opinion) != retry.ClassPermanent:
		hold(ctx, resp) // so that the wait holds no connection
	}
	x.note(ctx, a, &d, faultOf(resp, &o))
	o.Stop = x.stop()
	return resp, o
}

// failed returns the outcome of an attempt that has no response to show.
func (x *exchange) failed(ctx context.Context, a adapter.Attempt, d *delivery, err error) adapter.Outcome {
	o := adapter.Outcome{Err: err, Stop: x.stop()}
	if d.answered {
		x.note(ctx, a, d, noFault)
		return o
	}
	x.noteFailure(ctx, a, d, err)
	if known.ProxyRefused(err) {
		o.Default = retry.ClassPermanent
	}
	if o.Effect = d.watch.effect(err); o.Effect == adapter.None {
		o.Err = adapter.HookError(err) // any write that it tells of is another, as for a token
	}
	return o
}

// stop returns why there can be no further attempt, or nil.
func (x *exchange) stop() error {
	switch {
	case x.overrides.noRetries:
		return retry.ErrMaxAttempts
	case x.upload.spent():
		return errBodySpent
	}
	return nil
}

// ask returns the opinion of the user's classifier, if any.
func (x *exchange) ask(ctx context.Context, resp *http.Response) error {
	if x.t.classify == nil || resp.StatusCode == http.StatusSwitchingProtocols || x.resumes && succeeded(resp) {
		return nil
	}
	return x.t.classify(resp, func() []byte { return hold(ctx, resp) })
}

// faultOf returns what a bad response says about its connection. A server that
// names a wait, or reports on calls of its own, is working as it should.
func faultOf(resp *http.Response, o *adapter.Outcome) fault {
	switch {
	case resp.StatusCode == http.StatusMisdirectedRequest:
		return misdirected
	case resp.StatusCode >= http.StatusInternalServerError && o.Default == retry.ClassTransient && o.Wait == 0 && o.Below == adapter.Report{}:
		return sick
	}
	return noFault
}

// noteFailure is note for a request that got no response.
func (x *exchange) noteFailure(ctx context.Context, a adapter.Attempt, d *delivery, err error) {
	// http.Client.Timeout can end a request just before the context notices.
	switch deadline, limited := ctx.Deadline(); {
	case d.req == nil, d.watch != nil && d.watch.latest().conn == nil, ctx.Err() == context.Canceled:
	case known.IsTimeout(err), limited && time.Until(deadline) <= 0:
		x.note(ctx, a, d, silent)
	case classOf(err) == retry.ClassTransient:
		x.note(ctx, a, d, broken)
	}
}

// note tells the host's pool how the request fared on its connection.
func (x *exchange) note(ctx context.Context, a adapter.Attempt, d *delivery, f fault) {
	if s := d.watch.latest(); x.host.pool.report(&s.lease, f) {
		x.t.retire(a.Hook(ctx), d.req, s.conn)
	}
}

// finish turns the loop's error and the last response into the caller's result.
func (x *exchange) finish(resp *http.Response, err error) (*http.Response, error) {
	if x.upload != nil {
		x.upload.finish()
	} else if err != nil && !x.begun.Swap(true) {
		closeBody(x.req)
	}
	ctx := x.caller.Context()
	if err == nil {
		if moved(resp.StatusCode) && x.doubted.Load() {
			attach(resp, x.caller, &verdict{doubted: true})
		}
		if !isUnsafe(x.call.Safety) {
			x.makeResumable(resp)
		} else if succeeded(resp) && resp.Body != http.NoBody {
			resp.Body = &receipt{ReadCloser: resp.Body, ctx: ctx, call: x.call}
		}
		return resp, nil
	}
	if err = afterRedirect(x.caller, x.policy, err); resp == nil {
		return nil, err
	}
	if cancelled := ctx.Err(); cancelled != nil && errors.Is(err, cancelled) || x.lostToItself(resp, err) {
		resp.Body.Close()
		return nil, err
	}
	attach(resp, x.caller, &verdict{err: err})
	return resp, nil
}

// lostToItself reports whether a conditional write may have been turned down
// because an earlier attempt at it was applied. Given that response, the
// caller's compare-and-swap loop would apply it again.
func (x *exchange) lostToItself(resp *http.Response, err error) bool {
	return (resp.StatusCode == http.StatusPreconditionFailed || resp.StatusCode == http.StatusConflict) &&
		conditional(x.req.Header) && errors.Is(err, retry.ErrOutcomeUnknown)
}
