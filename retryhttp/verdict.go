package retryhttp

import (
	"context"
	"net/http"
)

// A verdict is the error with which the retries for a response ended. It travels
// in the context of the response's request, since http.Client may wrap the body
// and the header is the server's.
type verdict struct {
	err     error
	req     *http.Request // a request that merely inherits the context has no verdict
	status  int
	unknown bool // on a redirect: an earlier attempt at the write may have taken effect
}

type verdictKey struct{}

// attach makes resp the answer to req, with v as its verdict.
func attach(resp *http.Response, req *http.Request, v *verdict) {
	v.status, v.req = resp.StatusCode, req.WithContext(context.WithValue(req.Context(), verdictKey{}, v))
	resp.Request = v.req
}

// inheritVerdict makes resp the answer to req, and keeps the verdict of a
// transport further down.
func inheritVerdict(resp *http.Response, req *http.Request) {
	if v := verdictOf(resp); v.req != nil {
		attach(resp, req, &verdict{err: v.err, unknown: v.unknown})
	} else {
		resp.Request = req
	}
}

// verdictOf returns the verdict on resp, or the zero verdict.
func verdictOf(resp *http.Response) verdict {
	if resp.Request == nil {
		return verdict{}
	}
	v, ok := resp.Request.Context().Value(verdictKey{}).(*verdict)
	if !ok || v.req != resp.Request || v.status != resp.StatusCode {
		return verdict{}
	}
	return *v
}
