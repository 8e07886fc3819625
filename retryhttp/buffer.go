package retryhttp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
)

// beyond returns how many bytes to read to learn whether there are more than limit.
func beyond(limit int64) int64 { return min(limit, math.MaxInt64-1) + 1 }

// prepend returns the body that reads head and then rest, and closes c.
func prepend(head []byte, rest io.Reader, c io.Closer) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), rest), c}
}

// buffered returns req or a copy of it, which has GetBody if the body is no
// longer than limit.
func buffered(req *http.Request, limit int64) (*http.Request, error) {
	if req.ContentLength > limit {
		return req, nil
	}
	ctx, body := req.Context(), req.Body
	rewind := rewinder(body)
	stop := context.AfterFunc(ctx, func() { body.Close() }) // nothing else ends a read
	data, err := io.ReadAll(io.LimitReader(body, beyond(limit)))
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("retryhttp: buffering the request body: %w", err)
	}

	req = req.WithContext(ctx)
	switch {
	case int64(len(data)) <= limit:
		body.Close()
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
		req.Body, err = req.GetBody()
	case rewind != nil:
		err = rewind()
	default:
		req.Body = prepend(data, body, body)
	}
	return req, err
}

// readAhead reads as much of the body into memory as belongs to the attempt.
func (p *plan) readAhead(resp *http.Response) (err error) {
	switch limit := p.t.responseLimit; {
	case p.resumes && succeeded(resp):
		var head []byte
		if head, err = readHead(resp, 1); err == nil && len(head) == 0 {
			err = bodyError(io.ErrUnexpectedEOF) // a resume that brings nothing is a failed attempt
		}
	case limit > 0 && resp.ContentLength <= limit && streamed(resp) && !isEventStream(resp):
		_, err = readHead(resp, beyond(limit))
	}
	return err
}

// readHead waits for the first n bytes of the body, and leaves it whole. A body
// that breaks is an error, unless the status is what matters.
func readHead(resp *http.Response, n int64) ([]byte, error) {
	head, err := io.ReadAll(io.LimitReader(resp.Body, n))
	var rest io.Reader = resp.Body
	if int64(len(head)) < n {
		rest = endedReader{cmp.Or(err, io.EOF)}
	}
	if streamed(resp) {
		resp.Body = prepend(head, rest, resp.Body)
	}
	if err != nil && succeeded(resp) {
		return head, bodyError(err)
	}
	return head, nil
}

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
}

type endedReader struct{ err error }

func (r endedReader) Read([]byte) (int, error) { return 0, r.err }
