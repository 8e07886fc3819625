package retryhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

var errNilResponse = retry.Permanent(errors.New("retryhttp: response is nil"))

// A StatusError is a response that counts as a failure. A policy's classifiers
// and observers see it, and [errors.As] finds it in the error of [CheckResponse].
// It holds no path, query, password or header value, so it is safe to log.
type StatusError struct {
	Method     string
	Host       string
	StatusCode int
	// Wait is how long the server asked to be left alone, or 0.
	Wait time.Duration
}

// Error returns text such as "GET example.com: 503 Service Unavailable".
func (e *StatusError) Error() string {
	request := cmp.Or(strings.TrimSpace(e.Method+" "+e.Host), "HTTP")
	return strings.TrimSpace(fmt.Sprintf("%s: %d %s", request, e.StatusCode, http.StatusText(e.StatusCode)))
}

// HTTPStatusCode returns e.StatusCode, for [retry.Classify].
func (e *StatusError) HTTPStatusCode() int { return e.StatusCode }

// RetryAfter returns e.Wait, for [retry.Classify].
func (e *StatusError) RetryAfter() time.Duration { return e.Wait }

// CheckResponse returns nil for a status below 400, unless [WithClassifier]
// found fault with the response. Otherwise it returns an error that wraps a
// [*StatusError]. It neither reads nor closes the body.
//
// If the retries for resp ran out, the error is the [*retry.Error] with their
// count and reason, so an enclosing [retry.Do] adds them to its own. If a write
// may have taken effect in spite of the status, as after a 5xx to a POST, the
// error matches [retry.ErrOutcomeUnknown].
//
// resp may come from any client. The error then still has the server's wait and
// verdict, that rule for writes, and whatever the server's [Handler] reported.
func CheckResponse(resp *http.Response) error {
	if resp == nil {
		return errNilResponse
	}
	if err := verdictOf(resp).err; err != nil || resp.StatusCode < http.StatusBadRequest {
		return err
	}
	req := cmp.Or(resp.Request, new(http.Request))
	call := callOf(req)
	o := failure(call, req, resp, nil)
	if classOf(o.Err) != o.Default {
		o.Class = o.Default // which, unlike a default, reaches the loop above
	}
	return afterRedirect(req, safetyOf, judge(req.Context(), call, o))
}

// judge returns the error for a failure that came to light outside the retry loop.
func judge(ctx context.Context, call adapter.Call, o adapter.Outcome) error {
	return retry.Conclude(context.WithoutCancel(ctx), call, o)
}

// failure describes resp, a bad answer to req. opinion is the error from the
// user's classifier, if any.
func failure(call adapter.Call, req *http.Request, resp *http.Response, opinion error) adapter.Outcome {
	advice := known.ReadAdvice(resp.StatusCode, resp.Header, time.Now())
	fact := known.HTTPStatus(resp.StatusCode, advice)
	report := adapter.ReadReport(resp.Header.Values)
	o := adapter.Outcome{
		Err:     &StatusError{Method: call.Verb, Host: call.Target, StatusCode: resp.StatusCode, Wait: advice.Wait},
		Default: fact.Class,
		Wait:    advice.Wait,
		Below:   report.Merge(reportOf(verdictOf(resp).err)),
	}
	_, marks := known.Read(opinion, nil)
	if opinion != nil {
		o.Err = fmt.Errorf("%w: %w", o.Err, opinion)
	}

	unsafe := call.Safety == adapter.Unsafe
	switch refused := fact.NoEffect; {
	case marks.NoEffect, resp.StatusCode == http.StatusPreconditionFailed && call.Safety == adapter.Keyed && conditional(req.Header):
		o.Effect = adapter.None
	case resp.StatusCode == http.StatusConflict && sentKey(req.Header) && !advice.Stop:
		o.Default = retry.ClassPending // the server is still at work on an earlier try with this key
	case report != adapter.Report{}:
		// The handler has run, and may only be passing on what it was told.
	case resp.StatusCode == http.StatusMisdirectedRequest && !advice.Stop:
		o.Effect, o.Default = adapter.None, retry.ClassTransient // on another connection
	case refused:
		o.Effect, o.Final = adapter.None, unsafe && fact.Class == retry.ClassPermanent
	}
	return o
}

// reportOf reads what a transport further down has spent.
func reportOf(verdict error) adapter.Report {
	r := adapter.Report{Unknown: !adapter.MayRepeat(verdict)}
	if e := (*retry.Error)(nil); errors.As(verdict, &e) {
		r.Attempts = e.Attempts
	}
	return r
}

func succeeded(resp *http.Response) bool { return resp.StatusCode/100 == 2 }

// classOf returns the class that a loop gives err by default.
func classOf(err error) retry.Class {
	class, _ := retry.Classify(err)
	return class
}
