package retryhttp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// How much of a response's body is read ahead, and for how long.
const (
	holdLimit = 64 << 10
	holdTime  = 500 * time.Millisecond
)

// hold reads the start of the body into memory and returns it, and leaves the
// body whole. If that is all of it, the connection is free. A second call reads
// no more.
func hold(ctx context.Context, resp *http.Response) []byte {
	if resp.Body == http.NoBody {
		return nil
	}
	b, ok := resp.Body.(*heldBody)
	if !ok {
		b = &heldBody{rest: resp.Body, close: sync.OnceValue(resp.Body.Close)}
		b.fill(ctx)
		resp.Body = b
	}
	return slices.Clip(b.head[:min(len(b.head), holdLimit)])
}

// discard ends a response that nobody will read, and saves its connection if
// that is cheap. resp may be nil.
func discard(ctx context.Context, resp *http.Response) {
	if resp != nil {
		hold(ctx, resp)
		resp.Body.Close()
	}
}

// A heldBody is a body whose start has been read ahead.
type heldBody struct {
	head    []byte
	read    int        // how much of head the caller has had
	err     error      // what follows head, if rest has ended
	reading chan chunk // a read of rest that is under way
	rest    io.Reader
	close   func() error
}

// A chunk is the result of a read: head, and what was added to it.
type chunk struct {
	head []byte
	err  error
}

// fill reads on another goroutine, because only closing the body can end a read,
// and a body that is slow may yet be the caller's.
func (b *heldBody) fill(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, holdTime)
	defer cancel()
	for b.err == nil && len(b.head) <= holdLimit {
		head, done := slices.Grow(b.head, max(512, len(b.head))), make(chan chunk, 1)
		go func() {
			n, err := b.rest.Read(head[len(head):min(cap(head), holdLimit+1)])
			done <- chunk{head[:len(head)+n], err}
		}()
		select {
		case c := <-done:
			b.head, b.err = c.head, c.err
		case <-ctx.Done():
			b.reading = done
			// Since Go 1.27, Close waits a while for a read that is under way.
			if rest, ok := b.rest.(*releasingBody); ok {
				b.close = sync.OnceValue(rest.abort)
			}
			return
		}
	}
	if b.err != nil {
		b.Close()
	}
}

func (b *heldBody) Read(p []byte) (int, error) {
	if b.read == len(b.head) && b.reading != nil {
		c := <-b.reading
		b.head, b.err, b.reading = c.head, c.err, nil
	}
	switch {
	case b.read < len(b.head):
		n := copy(p, b.head[b.read:])
		b.read += n
		return n, nil
	case b.err != nil:
		return 0, b.err
	}
	return b.rest.Read(p)
}

func (b *heldBody) Close() error { return b.close() }

// streamed reports whether resp has a body to read. After a protocol switch that is
// the connection, which no context governs and whose other methods must stay within reach.
func streamed(resp *http.Response) bool {
	return resp.Body != http.NoBody && resp.StatusCode != http.StatusSwitchingProtocols
}

// afterBody cancels a context once the body of resp has ended or been closed.
func afterBody(resp *http.Response, cancel context.CancelCauseFunc) {
	if !streamed(resp) {
		cancel(nil)
		return
	}
	resp.Body = &releasingBody{ReadCloser: resp.Body, cancel: cancel}
}

type releasingBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b *releasingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.cancel(nil)
	}
	return n, err
}

func (b *releasingBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

func (b *releasingBody) abort() error {
	b.cancel(nil)
	return b.ReadCloser.Close()
}

// onBreak passes the error of the body of resp through explain, should it break.
func onBreak(resp *http.Response, explain func(error) error) {
	resp.Body = &explainedBody{ReadCloser: resp.Body, explain: explain}
}

type explainedBody struct {
	io.ReadCloser
	explain func(error) error
	err     error
	closed  atomic.Bool
}

func (b *explainedBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF && !b.closed.Load() {
		b.err = b.explain(err)
		return n, b.err
	}
	return n, err
}

func (b *explainedBody) Close() error {
	b.closed.Store(true)
	return b.ReadCloser.Close()
}

func bodyError(err error) error { return fmt.Errorf("retryhttp: reading the response body: %w", err) }
