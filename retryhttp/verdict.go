package retryhttp

import (
	"context"
	"net/http"
)

// A verdict is the error with which the retries for a response ended. It travels
// in the context of the response's request, since http.Client may wrap the body
// and the header is the server's.
type verdict struct {
	err    error
	req    *http.Request // a request that merely inherits the context has no verdict
	status int
}

type verdictKey struct{}

// attachVerdict makes resp the answer to req, with err as its verdict.
func attachVerdict(resp *http.Response, req *http.Request, err error) {
	v := &verdict{err: err, status: resp.StatusCode}
	v.req = req.WithContext(context.WithValue(req.Context(), verdictKey{}, v))
	resp.Request = v.req
}

// inheritVerdict makes resp the answer to req, and keeps the verdict of a
// transport further down.
func inheritVerdict(resp *http.Response, req *http.Request) {
	if err := verdictOf(resp); err != nil {
		attachVerdict(resp, req, err)
	} else {
		resp.Request = req
	}
}

func verdictOf(resp *http.Response) error {
	if resp.Request == nil {
		return nil
	}
	v, ok := resp.Request.Context().Value(verdictKey{}).(*verdict)
	if !ok || v.req != resp.Request || v.status != resp.StatusCode {
		return nil
	}
	return v.err
}
