package retryhttp

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

// An exchange is one request with all its attempts, which run concurrently if
// it is hedged.
type exchange struct {
	plan
	begun       atomic.Bool   // an attempt has taken the request's own body
	unknown     atomic.Bool   // a write that failed may have taken effect
	credentials atomic.Uint32 // original, renewing or renewed
}

// attempt sends the request once. A response that counts as a failure comes
// back beside its error, since it is the caller's if no further attempt is made.
func (x *exchange) attempt(ctx context.Context, a adapter.Attempt) (resp *http.Response, o adapter.Outcome) {
	mayRefresh := x.refreshes && x.credentials.Load() != renewed
	var d delivery
	switch resp, o.Err = x.send(ctx, a, &d); {
	case o.Err != nil:
		o = x.failed(&d, o.Err)
	case d.opinion != nil || resp.StatusCode >= http.StatusBadRequest:
		o = failure(x.call, d.req, resp, d.opinion)
		if resp.StatusCode == http.StatusUnauthorized && mayRefresh && d.opinion == nil {
			hold(ctx, resp) // the refresh may need the connection
			o = x.refresh(ctx, a, d.req, o)
		} else if x.stop() == nil && o.Default != retry.ClassPermanent && classOf(d.opinion) != retry.ClassPermanent {
			hold(ctx, resp) // so that the wait holds no connection
		}
	case moved(resp.StatusCode):
		o.Effect = adapter.None
	default:
		return resp, o
	}
	if d.resent { // the refusal of one send does not speak for another
		o.Effect = adapter.Perhaps
	}
	if o.Effect != adapter.None && !x.reads() {
		x.unknown.Store(true)
	}
	o.Stop = x.stop()
	return resp, o
}

// failed returns the outcome of an attempt that has no response to show.
func (x *exchange) failed(d *delivery, err error) adapter.Outcome {
	switch _, marks := known.Read(err, nil); {
	case d.accepted:
		return adapter.Outcome{Err: err, Effect: adapter.Applied}
	case d.unsent, x.reads(), marks.NoEffect:
		// Any write that the error tells of is another, as for a token.
		o := adapter.Outcome{Err: adapter.HookError(err), Effect: adapter.None}
		if known.ProxyRefused(err) {
			o.Default = retry.ClassPermanent
		}
		return o
	}
	return adapter.Outcome{Err: err}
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

// classifies reports whether the user has a classifier that is to see resp.
func (x *exchange) classifies(resp *http.Response) bool {
	resumed := x.resumes && succeeded(resp)
	return x.t.classify != nil && resp.StatusCode != http.StatusSwitchingProtocols && !resumed
}

// ask returns the opinion of that classifier, if it has one. It is an error if the
// body of a success broke while the classifier was peeking at it.
func (x *exchange) ask(ctx context.Context, resp *http.Response) (opinion, err error) {
	opinion = x.t.classify(resp, sync.OnceValue(func() (head []byte) {
		if isEventStream(resp) { // which may have no more to say for a long time
			return hold(ctx, resp)
		}
		head, err = readHead(resp, holdLimit+1)
		return slices.Clip(head[:min(len(head), holdLimit)])
	}))
	return opinion, err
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
		if moved(resp.StatusCode) && x.unknown.Load() {
			attach(resp, x.caller, &verdict{unknown: true})
		}
		if succeeded(resp) && streamed(resp) {
			x.guardBody(resp)
		}
		return resp, nil
	}
	if err = afterRedirect(x.caller, x.safetyOf, err); resp == nil {
		return nil, err
	}
	if cancelled := ctx.Err(); cancelled != nil && errors.Is(err, cancelled) || x.lostToItself(resp, err) {
		resp.Body.Close()
		return nil, err
	}
	attach(resp, x.caller, &verdict{err: err})
	return resp, nil
}

// guardBody sees to what happens if the body of a success breaks: a download is
// resumed, and the error of a write says that it was made.
func (x *exchange) guardBody(resp *http.Response) {
	ctx, call := x.caller.Context(), x.call
	switch {
	case !x.reads():
		onBreak(resp, func(err error) error {
			return judge(ctx, call, adapter.Outcome{Err: bodyError(err), Effect: adapter.Applied})
		})
	case call.Verb == http.MethodGet:
		x.makeResumable(resp)
	}
}

// lostToItself reports whether a conditional write may have been turned down
// because an earlier attempt at it was applied. Given that response, the
// caller's compare-and-swap loop would apply it again.
func (x *exchange) lostToItself(resp *http.Response, err error) bool {
	return (resp.StatusCode == http.StatusPreconditionFailed || resp.StatusCode == http.StatusConflict) &&
		conditional(x.req.Header) && errors.Is(err, retry.ErrOutcomeUnknown)
}
