package retryhttp

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

// A delivery records how one attempt went.
type delivery struct {
	evidence
	req      *http.Request // as it was prepared; nil if it never reached the base transport
	news     uint64        // the host's count when it did
	accepted bool          // the header of a success arrived
	opinion  error         // of the user's classifier
}

// send gets one response from the base transport, and as much of its body as
// belongs to the attempt, within the attempt's timeout.
func (x *exchange) send(caller context.Context, a adapter.Attempt, d *delivery) (*http.Response, error) {
	ctx, timer := a.Start(caller)
	resp, err := x.deliver(ctx, a, d, timer)
	if err == nil {
		d.accepted = succeeded(resp)
		resp.Body = endOnStall(resp, x.t.stallTimeout)
		afterBody(resp, timer.Cancel)
		if err = x.readAhead(resp); err == nil && x.classifies(resp) {
			d.opinion, err = x.ask(ctx, resp)
		}
	} else if context.Cause(ctx) == errResendStopped {
		err = errResendStopped
	}
	if err = timer.Stop(err); err == nil {
		return resp, nil
	}
	if timer.Cancel(nil); resp != nil {
		resp.Body.Close()
	} else if d.conn != nil {
		x.tellHost(caller, d, err)
	}
	return nil, err
}

// tellHost tells the host of a connection that brought no response.
func (x *exchange) tellHost(ctx context.Context, d *delivery, err error) {
	// http.Client.Timeout can end a request just before the context notices.
	switch deadline, limited := ctx.Deadline(); {
	case ctx.Err() == context.Canceled:
	case known.IsTimeout(err), limited && time.Until(deadline) <= 0:
		x.host.timedOut(d.req, d.send, d.news)
	case classOf(err) == retry.ClassTransient:
		x.host.broke(d.send)
	}
}

// deliver hands the request to the base transport under a watch. A send that only
// served to be rid of a bad connection, and had no effect, was no attempt yet.
func (x *exchange) deliver(ctx context.Context, a adapter.Attempt, d *delivery, timer adapter.Timer) (*http.Response, error) {
	for {
		d.evidence = evidence{unsent: true}
		w := x.newWatch(timer)
		req, err := x.copyRequest(ctx, httptrace.WithClientTrace(ctx, &w.trace), a)
		if err != nil {
			return nil, err
		}
		retires := x.host.wantsClose()
		req.Close = req.Close || retires
		d.req, d.news = req, x.host.news.Load()
		if !w.reads {
			x.forbidResends(w, req)
		}
		if a.Timeout > 0 {
			extendOnProgress(req, timer)
		}
		resp, err := x.roundTrip(req)
		d.evidence = w.end(resp, err)
		misdirected := err == nil && resp.StatusCode == http.StatusMisdirectedRequest && !d.resent
		switch {
		case d.stale && d.unsent && ctx.Err() == nil:
		case retires && misdirected && x.stop() == nil:
			discard(ctx, resp)
		default:
			return resp, err
		}
	}
}

// copyRequest returns the request for one send under traced, with a body at its start.
func (x *exchange) copyRequest(ctx, traced context.Context, a adapter.Attempt) (req *http.Request, err error) {
	req = x.req.WithContext(traced)
	switch again := x.begun.Swap(true); {
	case x.upload != nil:
		req.Body, err = x.upload.lend(ctx)
	case again && hasBody(req):
		req.Body, err = req.GetBody()
	}
	if err != nil {
		return nil, fmt.Errorf("retryhttp: replaying the request body: %w", err)
	}
	if !x.prepares {
		return req, nil
	}
	// What the caller said about this request does not hold for one that the
	// hook makes under its context.
	req = withOwnHeader(overrides{refreshing: x.overrides.refreshing}.attach(a.Hook(ctx)), req)
	if err := x.t.prepare(req); err != nil {
		closeBody(req)
		return nil, fmt.Errorf("retryhttp: preparing the request: %w", err)
	}
	return req.WithContext(traced), nil
}

// withOwnHeader returns a deep copy of req whose header can be written to.
func withOwnHeader(ctx context.Context, req *http.Request) *http.Request {
	clone := req.Clone(ctx)
	clone.Trailer = req.Trailer // which the caller fills in as the body is read
	if clone.Header == nil {
		clone.Header = make(http.Header)
	}
	return clone
}

// roundTrip calls the base transport, and allows it what http.Client does.
func (p *plan) roundTrip(req *http.Request) (*http.Response, error) {
	resp, err := p.t.base.RoundTrip(req)
	switch {
	case err != nil:
		return nil, err
	case resp == nil:
		return nil, fmt.Errorf("retryhttp: %T returned neither a response nor an error", p.t.base)
	case resp.Body == nil:
		resp.Body = http.NoBody
	}
	p.host.answered(req, resp)
	inheritVerdict(resp, p.caller)
	return resp, nil
}
