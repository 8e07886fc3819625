package retryhttp_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// timeout is an attempt timeout over real sockets.
const timeout = 300 * time.Millisecond

// A wire is a client's connection whose packets can be made to vanish.
type wire struct {
	net.Conn
	swallows, jammed, stuck atomic.Bool
	closed                  chan struct{}
	once                    sync.Once
}

func (w *wire) Write(p []byte) (int, error) {
	if w.jammed.Load() {
		w.stuck.Store(true)
		<-w.closed
	} else if w.swallows.Load() {
		return len(p), nil
	}
	return w.Conn.Write(p)
}

func (w *wire) Close() error {
	w.once.Do(func() { close(w.closed) })
	return w.Conn.Close()
}

func (w *wire) isClosed() bool {
	select {
	case <-w.closed:
		return true
	default:
		return false
	}
}

// wired returns the journal of the connections that the base of s makes.
func (s *server) wired() *journal[*wire] {
	wires := new(journal[*wire])
	s.base.MaxIdleConnsPerHost = 10
	s.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		w := &wire{Conn: conn, closed: make(chan struct{})}
		wires.add(w)
		return w, nil
	}
	return wires
}

// warm leaves n idle connections of HTTP/1, the last on top. The server must
// send a body.
func warm(t *testing.T, c *http.Client, url string, n int) {
	var bodies []io.ReadCloser
	for range n {
		resp, err := c.Do(get(t, url))
		require.NoError(t, err)
		bodies = append(bodies, resp.Body)
	}
	for _, body := range bodies {
		_, err := io.Copy(io.Discard, body)
		require.NoError(t, err)
		body.Close()
	}
}

// hastyAtFirst returns a client whose first n requests to the base time out after
// timeout, so that a slow machine fails no later one.
func hastyAtFirst(base http.RoundTripper, n int64) (c *http.Client, arm func()) {
	var left atomic.Int64
	return &http.Client{Transport: retryhttp.NewTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if left.Add(-1) < 0 {
			return base.RoundTrip(req)
		}
		ctx, cancel := context.WithTimeout(req.Context(), timeout)
		defer cancel()
		return base.RoundTrip(req.WithContext(ctx))
	}), quick())}, func() { left.Store(n) }
}

func TestBlackHole(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, method := range []string{"GET", "PUT"} {
			s := p.serve(t, ok)
			wires, client := s.wired(), s.client(quick(retry.WithAttemptTimeout(timeout), retry.WithMaxAttempts(10)))
			fetch(t, s.Client(), get(t, s.URL))
			for _, w := range wires.all() {
				w.swallows.Store(true)
			}
			assert.Equal(t, result{200, "ok", nil}, fetch(t, client, request(t.Context(), method, s.URL, "order")))
			assert.Eventually(t, wires.all()[0].isClosed, patience, time.Millisecond)
		}
	})
}

func TestBlackHoleCostsTwoAttempts(t *testing.T) {
	t.Parallel()
	s := http2.serve(t, ok)
	wires := s.wired()
	client, arm := hastyAtFirst(s.base, 2)
	fetch(t, client, get(t, s.URL))
	wires.all()[0].swallows.Store(true)
	arm()

	for range 3 {
		assert.NoError(t, call(client, get(t, s.URL)))
	}
	assert.Len(t, wires.all(), 2)
	assert.EqualValues(t, 1+3, s.calls.Load(), "the server saw nothing else")
}

func TestBlackHoleIsLeftEvenWithoutARetry(t *testing.T) {
	t.Parallel()
	s := http2.serve(t, ok)
	wires, client := s.wired(), s.client(quick())
	fetch(t, client, get(t, s.URL))
	wires.all()[0].swallows.Store(true)

	hasty := &http.Client{Transport: client.Transport, Timeout: timeout}
	for range 2 {
		err := call(hasty, post(t, s.URL))
		assert.ErrorContains(t, err, retry.ErrOutcomeUnknown.Error())
		assert.False(t, retry.HadNoEffect(err))
	}
	require.Eventually(t, wires.all()[0].isClosed, patience, time.Millisecond)
	assert.NoError(t, call(client, post(t, s.URL)))
}

func TestJammedConnectionIsClosed(t *testing.T) {
	t.Parallel()
	s := http2.serve(t, ok)
	wires := s.wired()
	client, arm := hastyAtFirst(s.base, 1)
	fetch(t, client, get(t, s.URL))
	wires.all()[0].jammed.Store(true)
	go func() { _ = call(s.Client(), post(t, s.URL)) }()
	require.Eventually(t, wires.all()[0].stuck.Load, patience, time.Millisecond)
	arm()

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	assert.NoError(t, call(client, request(ctx, "GET", s.URL, "")))
	assert.Eventually(t, wires.all()[0].isClosed, patience, time.Millisecond)
}

func TestRetiringHurtsNoOtherRequest(t *testing.T) {
	t.Parallel()
	arrived, finish := make(chan struct{}), make(chan struct{})
	s := http2.serve(t, firstConnection(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			stall(w, r)
			return
		}
		close(arrived)
		<-finish
		created(w, r)
	}))
	wires, order := s.wired(), make(chan error)
	go func() { order <- call(s.Client(), post(t, s.URL)) }() // shares the base, and nothing else
	<-arrived

	client, arm := hastyAtFirst(s.base, 2)
	arm()
	assert.NoError(t, call(client, get(t, s.URL)))
	require.Len(t, wires.all(), 2)
	close(finish)
	assert.NoError(t, <-order)
	assert.Eventually(t, wires.all()[0].isClosed, patience, time.Millisecond)
	assert.False(t, wires.all()[1].isClosed())
}

func TestConnectionThatAnswersOthersIsKept(t *testing.T) {
	arrived, timeOut := make(chan struct{}), make(chan func(error), 1)
	s := http2.serve(t, func(w http.ResponseWriter, r *http.Request) {
		close(arrived)
		stall(w, r)
	}, ok)
	client := &http.Client{Transport: retryhttp.NewTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if s.calls.Load() > 0 {
			return s.base.RoundTrip(req)
		}
		ctx, cancel := context.WithCancelCause(req.Context())
		timeOut <- cancel
		_, _ = s.base.RoundTrip(req.WithContext(ctx))
		return nil, context.Cause(ctx)
	}), quick())}
	slow := make(chan error)
	go func() { slow <- call(client, get(t, s.URL)) }()
	<-arrived

	assert.NoError(t, call(client, get(t, s.URL)))
	(<-timeOut)(context.DeadlineExceeded)
	assert.NoError(t, <-slow)
	assert.EqualValues(t, 1, s.opened.Load())
}

func TestCleartextHTTP2IsRetiredToo(t *testing.T) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	s := httptest.NewUnstartedServer(firstConnection(reply(421, "")))
	s.Config.Protocols = &protocols
	s.Start()
	defer s.Close()
	base := &http.Transport{Protocols: &protocols}
	defer base.CloseIdleConnections()
	assert.NoError(t, call(&http.Client{Transport: retryhttp.NewTransport(base, quick())}, post(t, s.URL)))
}

func TestManyTimeoutsRetireOneConnectionASecond(t *testing.T) {
	t.Parallel()
	const calls = 20
	s := http2.serve(t, ok)
	wires := s.wired()
	fetch(t, s.Client(), get(t, s.URL))
	wires.all()[0].swallows.Store(true)

	var closing atomic.Int64
	client := &http.Client{Transport: retryhttp.NewTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if req.Close {
			closing.Add(1)
		}
		return s.base.RoundTrip(req)
	}), quick(retry.WithAttemptTimeout(time.Second), retry.WithMaxAttempts(5), retry.WithoutBudget()))}
	var wg sync.WaitGroup
	began := time.Now()
	for range calls {
		wg.Go(func() { assert.NoError(t, call(client, get(t, s.URL))) })
	}
	wg.Wait()
	seconds := int64(time.Since(began) / time.Second)
	require.Eventually(t, wires.all()[0].isClosed, patience, time.Millisecond)
	// If all the retries get onto the old connection, the host stays silent for another second.
	assert.LessOrEqual(t, closing.Load(), seconds)
}

func TestStalePool(t *testing.T) {
	t.Parallel()
	stream := func(t *testing.T, url string) *http.Request {
		return upload(t.Context(), url, io.NewSectionReader(strings.NewReader(letters), 0, 26))
	}
	for name, newRequest := range map[string]func(*testing.T, string) *http.Request{"GET": get, "PUT without GetBody": stream} {
		t.Run(name, func(t *testing.T) {
			s := http1.serve(t, ok)
			wires := s.wired()
			client, arm := hastyAtFirst(s.base, 2)
			warm(t, client, s.URL, 6)
			for _, w := range wires.all() {
				w.swallows.Store(true)
			}
			arm()
			assert.NoError(t, call(client, newRequest(t, s.URL)))
			assert.NoError(t, call(client, post(t, s.URL)))
			assert.Len(t, wires.all(), 6+1)
		})
	}
	t.Run("one dead connection leaves the others in the pool", func(t *testing.T) {
		s := http1.serve(t, ok)
		wires := s.wired()
		client, arm := hastyAtFirst(s.base, 1)
		warm(t, client, s.URL, 6)
		wires.all()[5].swallows.Store(true)
		arm()
		assert.NoError(t, call(client, get(t, s.URL)))
		warm(t, client, s.URL, 5)
		assert.Len(t, wires.all(), 6)
	})
}

// firstConnection answers on the first connection with bad, as a balancer does
// that has pinned it to one backend, and on all others with ok.
func firstConnection(bad http.HandlerFunc) http.HandlerFunc {
	var first atomic.Value
	return func(w http.ResponseWriter, r *http.Request) {
		if first.CompareAndSwap(nil, r.RemoteAddr); first.Load() == r.RemoteAddr && r.URL.Path != "/warm" {
			bad(w, r)
		} else {
			ok(w, r)
		}
	}
}

func TestMisdirectedRequest(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, method := range []string{"GET", "POST"} {
			for _, body := range []string{"", "wrong server"} {
				s := p.serve(t, firstConnection(reply(421, body)))
				client := s.client(quick(retry.WithMaxAttempts(2)))
				fetch(t, client, get(t, s.URL+"/warm"))
				assert.NoError(t, call(client, request(t.Context(), method, s.URL, "order")), method)
				assert.EqualValues(t, 2, s.opened.Load())
			}
		}
	})
}

func TestServerThatIsWorkingKeepsItsConnection(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, answer := range []http.HandlerFunc{
			unavailable, reply(429, ""), reply(404, ""), reply(501, ""), reply(503, "", "Retry-After-Ms", "1"), reply(502, "", "Retry-Attempts", "1"),
		} {
			s := p.serve(t, answer)
			client := s.client(quick())
			for range 2 {
				fetch(t, client, get(t, s.URL))
			}
			assert.EqualValues(t, 1, s.opened.Load())
		}
	})
}

func TestMisdirectedHostBringsFewNewConnections(t *testing.T) {
	virtual(t, "", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s := serve(reply(421, ""))
		client := s.client(quick(retry.WithoutBudget()))
		for range 600 {
			fetch(t, client, get(t, piped))
			time.Sleep(100 * time.Millisecond)
		}
		assert.EqualValues(t, 1+60, s.opened.Load(), "the first, and one a second")
	})
}
