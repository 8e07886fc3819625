package retryhttp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
)

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func closeBody(req *http.Request) {
	if req.Body != nil {
		req.Body.Close()
	}
}

// buffered returns req or a copy of it, which has GetBody if the body is no
// longer than limit.
func buffered(req *http.Request, limit int64) (*http.Request, error) {
	if req.ContentLength > limit {
		return req, nil
	}
	ctx, body := req.Context(), req.Body
	stop := context.AfterFunc(ctx, func() { body.Close() }) // nothing else ends a read
	data, err := io.ReadAll(io.LimitReader(body, min(limit, math.MaxInt64-1)+1))
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("retryhttp: buffering the request body: %w", err)
	}

	req = req.WithContext(ctx)
	if int64(len(data)) > limit {
		req.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(data), body), body}
		return req, nil
	}
	body.Close()
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	req.Body, err = req.GetBody()
	return req, err
}
