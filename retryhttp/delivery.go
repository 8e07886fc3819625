package retryhttp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// A delivery records how one attempt went out.
type delivery struct {
	req   *http.Request // as prepared; nil if it never reached the base transport
	guard *guard        // nil for a request that only reads
}

// An attemptTimeout is the error of an attempt that got no response in time.
type attemptTimeout time.Duration

func (e attemptTimeout) Error() string {
	return fmt.Sprintf("retryhttp: no response within the attempt timeout of %v", time.Duration(e))
}
func (attemptTimeout) Timeout() bool        { return true }
func (attemptTimeout) Is(target error) bool { return target == context.DeadlineExceeded }

// send gets one response from the base transport.
func (x *exchange) send(ctx context.Context, d *delivery) (*http.Response, error) {
	first := !x.begun.Swap(true)
	if first && x.safety == readOnly && x.timeout == 0 && !x.prepares && !x.hedged {
		// Most requests need no copy, and no context of their own.
		d.req = x.req
		return x.roundTrip(x.req)
	}

	// The context has to outlive the attempt, since it governs the response's
	// body. That rules out a deadline, which cannot be lifted.
	ctx, cancel := context.WithCancelCause(ctx)
	inTime := func() bool { return true }
	if timeout := x.timeout; timeout > 0 {
		inTime = time.AfterFunc(timeout, func() { cancel(attemptTimeout(timeout)) }).Stop
	}

	var resp *http.Response
	req, err := x.copyRequest(ctx, first)
	if err == nil {
		if d.req = req; x.safety != readOnly {
			d.guard, req = newGuard(req, x.host.http1.Load(), cancel)
		}
		resp, err = x.roundTrip(req)
	}
	switch {
	case !inTime():
		if err == nil {
			resp.Body.Close()
		}
		err = attemptTimeout(x.timeout)
	case err != nil && context.Cause(ctx) == errResendStopped:
		err = errResendStopped
	}
	if x.safety == keyedHere && d.guard != nil && d.guard.resent() {
		x.inDoubt.Store(true) // whatever this answer is, the first may have been another
	}
	if err != nil {
		cancel(nil)
		return nil, err
	}
	if d.guard != nil {
		x.host.http1.Store(resp.ProtoMajor == 1)
	}
	afterBody(resp, func() { cancel(nil) })
	return resp, nil
}

// copyRequest returns the request for one attempt, with a body at its start.
func (p *plan) copyRequest(ctx context.Context, first bool) (*http.Request, error) {
	req := p.req.WithContext(ctx)
	if !first && hasBody(req) {
		var err error
		if req.Body, err = req.GetBody(); err != nil {
			return nil, fmt.Errorf("retryhttp: replaying the request body: %w", err)
		}
	}
	if !p.prepares {
		return req, nil
	}
	// What the caller said about this request does not hold for one that the
	// hook makes under its context.
	req = withOwnHeader(overrides{refreshing: p.overrides.refreshing}.attach(ctx), req)
	if err := p.t.prepare(req); err != nil {
		closeBody(req)
		return nil, fmt.Errorf("retryhttp: preparing the request: %w", err)
	}
	return req.WithContext(ctx), nil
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
	if req != p.caller {
		inheritVerdict(resp, p.caller)
	}
	return resp, nil
}

// effect says what an attempt that failed with err may have done.
func (d *delivery) effect(s safety, err error) effect {
	switch {
	case d.req == nil:
		return noEffect
	case s != readOnly:
		return d.guard.effect(err)
	}
	// A failed dial may follow a send that net/http chose to repeat. For a read
	// that is proof enough, and it spares every GET the cost of a guard.
	if op := (*net.OpError)(nil); errors.As(err, &op) && op.Op == "dial" {
		return noEffect
	}
	return maybeEffect
}
