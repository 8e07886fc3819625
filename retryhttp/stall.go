package retryhttp

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/retry/retry/adapter"
)

// A socket takes a body of this size at once, so reading it shows no progress.
const smallBody = 16 << 10

// extendOnProgress starts the attempt timeout again whenever the base takes more
// of the body of req, which must be the caller's own copy.
func extendOnProgress(req *http.Request, timer adapter.Timer) {
	if !hasBody(req) || 0 < req.ContentLength && req.ContentLength <= smallBody {
		return
	}
	req.Body = movingBody{req.Body, timer}
	if getBody := req.GetBody; getBody != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			return movingBody{body, timer}, err
		}
	}
}

type movingBody struct {
	io.ReadCloser
	timer adapter.Timer
}

func (b movingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.timer.Extend()
	}
	return n, err
}

// endOnStall returns the body of resp such that a read which brings nothing for d
// breaks it. Zero is no limit.
func endOnStall(resp *http.Response, d time.Duration) io.ReadCloser {
	if d == 0 || !streamed(resp) {
		return resp.Body
	}
	return &stallingBody{ReadCloser: resp.Body, limit: d}
}

type stallingBody struct {
	io.ReadCloser
	limit time.Duration
	err   error
}

func (b *stallingBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	timer := time.AfterFunc(b.limit, func() { b.Close() })
	n, err := b.ReadCloser.Read(p)
	if !timer.Stop() && err != io.EOF {
		b.err = fmt.Errorf("retryhttp: the response body stalled for %v: %w", b.limit, os.ErrDeadlineExceeded)
		return n, b.err
	}
	return n, err
}
