package retryhttp_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/pipetest"
	"github.com/retry/retry/retryhttp"
)

// patience bounds a wait for something that is sure to happen.
const patience = 30 * time.Second

// quick retries without waiting, as tests over real sockets must.
func quick(opts ...retry.Option) *retry.Policy {
	return retry.MustNew(append([]retry.Option{retry.WithBackoff(retry.Constant(0))}, opts...)...)
}

// A protocol is the major version of HTTP, which is spoken over TLS.
type protocol int

const http1, http2 protocol = 1, 2

func eachProtocol(t *testing.T, f func(t *testing.T, p protocol)) {
	t.Helper()
	t.Run("HTTP1", func(t *testing.T) { f(t, http1) })
	t.Run("HTTP2", func(t *testing.T) { f(t, http2) })
}

// A server is a real one on loopback, with a base transport that trusts it.
type server struct {
	*httptest.Server
	base         *http.Transport
	calls        atomic.Int64
	opened, open atomic.Int64 // connections
}

type connKey struct{}

// serve answers with the handlers in turn, and then with the last for ever.
func (p protocol) serve(t *testing.T, handlers ...http.HandlerFunc) *server {
	s := new(server)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.EqualValues(t, p, r.ProtoMajor)
		handlers[min(int(s.calls.Add(1)), len(handlers))-1](w, r)
	}))
	s.EnableHTTP2 = p == http2
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, c)
	}
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.opened.Add(1)
			s.open.Add(1)
		case http.StateClosed, http.StateHijacked:
			s.open.Add(-1)
		}
	}
	s.StartTLS()
	t.Cleanup(s.Close)
	s.base = s.Client().Transport.(*http.Transport)
	return s
}

func (s *server) client(p *retry.Policy, opts ...retryhttp.Option) *http.Client {
	return &http.Client{Transport: retryhttp.NewTransport(s.base, p, opts...)}
}

// reply answers with a status, a body, and header names and values in turn.
func reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for pair := range slices.Chunk(header, 2) {
			w.Header().Add(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

var (
	ok          = reply(http.StatusOK, "ok")
	unavailable = reply(http.StatusServiceUnavailable, "unavailable")
)

// hangUp reads the request and drops the connection.
func hangUp(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	dropConnection(r)
}

func dropConnection(r *http.Request) { r.Context().Value(connKey{}).(net.Conn).Close() }

// recorded returns the answer of h to req, without a connection.
func recorded(h http.Handler, req *http.Request) *http.Response {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, req)
	return w.Result()
}

// stall reads the request and never answers.
func stall(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// cutAfter passes on the header and n bytes of the body, and then breaks the
// connection or the stream.
func cutAfter(n int64, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		next(&stoppingWriter{w, n, func() { panic(http.ErrAbortHandler) }}, r)
	}
}

// stallAfter is cutAfter for a server that goes quiet.
func stallAfter(n int64, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		next(&stoppingWriter{w, n, func() {
			<-r.Context().Done()
			panic(http.ErrAbortHandler)
		}}, r)
	}
}

type stoppingWriter struct {
	http.ResponseWriter
	left int64
	stop func()
}

func (w *stoppingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *stoppingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(int64(len(p)), w.left)])
	if w.left -= int64(n); w.left == 0 {
		w.ResponseWriter.(http.Flusher).Flush()
		w.stop()
	}
	return n, err
}

// A journal notes things that happen on other goroutines.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// noting notes something about each request and passes it on.
func noting(j *journal[string], what func(*http.Request) string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		j.add(what(r))
		next(w, r)
	}
}

func bodyOf(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	return string(body)
}

func headerOf(name string) func(*http.Request) string {
	return func(r *http.Request) string { return r.Header.Get(name) }
}

func observed(events *journal[retry.Event]) retry.Option {
	return retry.WithObserver(func(_ context.Context, e retry.Event) { events.add(e) })
}

// request makes a request, with header names and values in turn.
func request(ctx context.Context, method, url, body string, header ...string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	return req
}

func get(t *testing.T, url string) *http.Request {
	return request(t.Context(), http.MethodGet, url, "")
}

func post(t *testing.T, url string, header ...string) *http.Request {
	return request(t.Context(), http.MethodPost, url, "order", header...)
}

// A result is a response that has been read and closed.
type result struct {
	status  int
	body    string
	verdict error // from CheckResponse
}

// fetch makes a request that must get a response.
func fetch(t *testing.T, c *http.Client, req *http.Request) result {
	t.Helper()
	resp, err := c.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return result{resp.StatusCode, string(body), retryhttp.CheckResponse(resp)}
}

// call makes a request and returns what is wrong with it, in either form.
func call(c *http.Client, req *http.Request) error {
	resp, err := c.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return err
	}
	return retryhttp.CheckResponse(resp)
}

// callUnder makes a new request for each attempt of an outer loop.
func callUnder(t *testing.T, outer *retry.Policy, c *http.Client, method, url string) error {
	return retry.Do(t.Context(), func(ctx context.Context) error { return call(c, request(ctx, method, url, "order")) }, outer)
}

// gaveUp checks that err has an *Error with the given reason and count.
func gaveUp(t *testing.T, err, reason error, attempts int) {
	t.Helper()
	var e *retry.Error
	require.ErrorAs(t, err, &e)
	assert.Equal(t, reason, e.Reason)
	assert.Equal(t, attempts, e.Attempts)
}

// refusing returns a client of s whose first n dials go to a listener that the
// test has closed, and so are really refused.
func (s *server) refusing(t *testing.T, n int64, p *retry.Policy) (c *http.Client, dials *atomic.Int64) {
	// A socket's path, unlike a port, cannot be taken by anyone else meanwhile.
	t.Chdir(t.TempDir())
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: "dead"})
	require.NoError(t, err)
	dead.SetUnlinkOnClose(false)
	require.NoError(t, dead.Close())

	dials = new(atomic.Int64)
	s.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if dials.Add(1) <= n {
			network, addr = "unix", "dead"
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	return s.client(p), dials
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// A trackedBody counts how often it is closed.
type trackedBody struct {
	io.Reader
	closed atomic.Int64
}

func tracked(s string) *trackedBody { return &trackedBody{Reader: strings.NewReader(s)} }

func (b *trackedBody) Close() error {
	b.closed.Add(1)
	return nil
}

// piped is the address of the server that virtual starts.
const piped = "http://piped.test"

// virtual runs a subtest in virtual time, which sockets would stop. The base
// transport that serve returns reaches a real server through pipes in memory.
// The subtest fails if it leaves a goroutine behind.
func virtual(t *testing.T, name string, f func(t *testing.T, serve func(...http.HandlerFunc) *server)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f(t, func(handlers ...http.HandlerFunc) *server { return servePiped(t, handlers) })
		})
	})
}

func servePiped(t *testing.T, handlers []http.HandlerFunc) *server {
	s, l := new(server), pipetest.Listen()
	srv := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(s.calls.Add(1)), len(handlers))-1](w, r)
	})}
	go func() { _ = srv.Serve(l) }()
	s.base = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		s.opened.Add(1)
		return l.Dial(ctx)
	}}
	t.Cleanup(func() {
		s.base.CloseIdleConnections()
		srv.Close()
		time.Sleep(time.Hour) // for handlers that are asleep
	})
	return s
}

// after answers with next after d of virtual time.
func after(d time.Duration, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(d)
		next(w, r)
	}
}

// trickle answers with a status and then a piece of the body every minute.
func trickle(status int, pieces ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		for _, piece := range pieces {
			_, _ = io.WriteString(w, piece)
			w.(http.Flusher).Flush()
			time.Sleep(time.Minute)
		}
	}
}
