package retryhttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// endless is a stream that costs nothing to produce.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func upload(ctx context.Context, url string, body io.Reader) *http.Request {
	req := request(ctx, "PUT", url, "")
	req.Body, req.GetBody = io.NopCloser(body), nil
	if closer, ok := body.(io.ReadCloser); ok {
		req.Body = closer
	}
	return req
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStreamIsSentOnceInConstantMemory(t *testing.T) {
	size := int64(1 << 30)
	if testing.Short() || raceDetector {
		size = 64 << 20
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		var received, held journal[int64]
		s := p.serve(t, func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			received.add(n)
			held.add(liveHeap())
			unavailable(w, r)
		})
		before := liveHeap()
		got := fetch(t, s.client(quick()), upload(t.Context(), s.URL, io.LimitReader(endless{}, size)))

		assert.Equal(t, 503, got.status)
		assert.ErrorContains(t, got.verdict, "1 attempt (the request body has been read, and has neither Seek nor GetBody;")
		assert.Equal(t, []int64{size}, received.all())
		assert.Less(t, held.all()[0]-before, int64(16<<20), "held while the client waits for the answer")
	})
}

func TestBodyBuffer(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for text, want := range map[string][]string{"12345": {"12345", "12345"}, "1234567": {"1234567"}} {
			var bodies journal[string]
			s, body := p.serve(t, noting(&bodies, bodyOf, unavailable), noting(&bodies, bodyOf, ok)), tracked(text)
			fetch(t, s.client(quick(), retryhttp.WithBodyBuffer(5)), upload(t.Context(), s.URL, body))
			assert.Equal(t, want, bodies.all())
			assert.Eventually(t, func() bool { return body.closed.Load() == 1 }, patience, time.Millisecond)
		}
	})
	virtual(t, "a body known to be too long is not read ahead", func(t *testing.T, _ func(...http.HandlerFunc) *server) {
		body := strings.NewReader("1234567")
		req := upload(t.Context(), piped, body)
		req.ContentLength = body.Size()
		deaf := roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, io.EOF })
		_, err := retryhttp.NewTransport(deaf, nil, retryhttp.WithBodyBuffer(5)).RoundTrip(req)
		assert.ErrorIs(t, err, io.EOF)
		assert.Equal(t, 7, body.Len())
	})
	virtual(t, "a failed read sends nothing", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s, broken := serve(ok), errors.New("disk failed")
		assert.ErrorIs(t, call(s.client(nil, retryhttp.WithBodyBuffer(5)), upload(t.Context(), piped, iotest.ErrReader(broken))), broken)
		assert.Zero(t, s.calls.Load())
	})
	virtual(t, "a stalled read ends with the context", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		body, _ := io.Pipe()
		assert.ErrorIs(t, call(serve(ok).client(nil, retryhttp.WithBodyBuffer(5)), upload(ctx, piped, body)), context.DeadlineExceeded)
	})
}

func TestFailingGetBody(t *testing.T) {
	s, gone := http1.serve(t, unavailable), errors.New("file is gone")
	req := request(t.Context(), "PUT", s.URL, "order")
	req.GetBody = func() (io.ReadCloser, error) { return nil, gone }
	err := call(s.client(quick()), req)
	assert.ErrorIs(t, err, gone)
	assert.ErrorContains(t, err, "replaying the request body")
	assert.EqualValues(t, 1, s.calls.Load())
}

func TestLongLastResponseIsWhole(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, size := range []int{0, 1, 64 << 10, 64<<10 + 1, 300_000} {
			body := strings.Repeat("0123456789", size/10+1)[:size]
			s := p.serve(t, reply(503, body))
			s.base.MaxConnsPerHost = 1
			got := fetch(t, s.client(quick(retry.WithAttemptTimeout(patience))), get(t, s.URL))
			assert.True(t, got.body == body, "got %d bytes of %d", len(got.body), size)
			assert.EqualValues(t, 3, s.calls.Load())
		}
	})
}

func TestTruncatedLastResponseKeepsItsError(t *testing.T) {
	s := http1.serve(t, reply(503, "half", "Content-Length", "8"))
	resp, err := s.client(quick()).Do(get(t, s.URL))
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	assert.Equal(t, "half", string(body))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestHeldResponse(t *testing.T) {
	virtual(t, "frees its connection during the wait", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s := serve(reply(503, strings.Repeat("x", 64<<10), "Retry-After", "30"), ok)
		s.base.MaxConnsPerHost = 1
		client, waiting := s.client(nil), make(chan error)
		go func() { waiting <- call(client, get(t, piped)) }()
		time.Sleep(time.Second)

		start := time.Now()
		assert.NoError(t, call(client, get(t, piped)))
		assert.Zero(t, time.Since(start))
		assert.NoError(t, <-waiting)
		assert.EqualValues(t, 1, s.opened.Load())
	})
	virtual(t, "is not waited for if it is slow, and is whole if it is the last", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		start := time.Now()
		resp, err := serve(trickle(503, "a", "b", "c")).client(quick()).Do(get(t, piped))
		require.NoError(t, err)
		defer resp.Body.Close()
		assert.Equal(t, 1500*time.Millisecond, time.Since(start))
		assert.NoError(t, iotest.TestReader(resp.Body, []byte("abc")))
	})
}

func TestAttemptsContextEndsWithTheBody(t *testing.T) {
	for name, end := range map[string]func(io.ReadCloser){
		"read":   func(body io.ReadCloser) { _, _ = io.ReadAll(body) },
		"closed": func(body io.ReadCloser) { body.Close() },
	} {
		var attempt context.Context
		base := roundTripFunc(func(req *http.Request) (*http.Response, error) {
			attempt = req.Context()
			return &http.Response{StatusCode: http.StatusOK, Body: tracked("ok")}, nil
		})
		resp, err := retryhttp.NewTransport(base, nil).RoundTrip(post(t, piped))
		require.NoError(t, err)
		assert.NoError(t, attempt.Err(), name)
		end(resp.Body)
		assert.Error(t, attempt.Err(), name)
	}
}
