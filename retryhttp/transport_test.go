package retryhttp_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func TestLastResponseIsTheCallers(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		var events journal[retry.Event]
		s := p.serve(t, reply(503, `{"error":"busy"}`))
		client := s.client(quick(observed(&events)))
		client.Timeout = patience // which wraps the body

		got := fetch(t, client, get(t, s.URL))
		assert.Equal(t, 503, got.status)
		assert.JSONEq(t, `{"error":"busy"}`, got.body)
		gaveUp(t, got.verdict, retry.ErrMaxAttempts, 3)
		assert.EqualValues(t, 3, s.calls.Load())

		var kinds []retry.EventKind
		for _, e := range events.all() {
			kinds = append(kinds, e.Kind)
		}
		assert.Equal(t, []retry.EventKind{retry.EventWait, retry.EventRetry, retry.EventWait, retry.EventRetry, retry.EventGiveUp}, kinds)
	})
}

func TestStatuses(t *testing.T) {
	tests := []struct {
		statuses    []int
		gets, posts int
		postUnknown bool
	}{
		{[]int{200, 204, 304, 400, 401, 403, 404, 409, 412, 413, 422}, 1, 1, false},
		{[]int{425, 429}, 3, 3, false},
		{[]int{408, 500, 502, 503, 504, 520, 521, 522, 523, 524, 529}, 3, 1, true},
		{[]int{501, 505}, 1, 1, true},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		s := p.serve(t, func(w http.ResponseWriter, r *http.Request) {
			var status int
			_, _ = fmt.Sscanf(r.URL.Path, "/%d", &status)
			reply(status, "")(w, r)
		})
		for _, tt := range tests {
			for _, status := range tt.statuses {
				url := fmt.Sprint(s.URL, "/", status)
				got := fetch(t, s.client(quick()), get(t, url))
				assert.Equal(t, status, got.status)
				assert.EqualValues(t, tt.gets, s.calls.Swap(0), "GET %d", status)
				assert.Equal(t, status >= 400, got.verdict != nil, "GET %d", status)
				assert.NotErrorIs(t, got.verdict, retry.ErrOutcomeUnknown, "GET %d", status)

				got = fetch(t, s.client(quick()), post(t, url))
				assert.EqualValues(t, tt.posts, s.calls.Load(), "POST %d", status)
				assert.Equal(t, tt.postUnknown, errors.Is(got.verdict, retry.ErrOutcomeUnknown), "POST %d", status)

				got = fetch(t, s.Client(), post(t, url))
				assert.Equal(t, tt.postUnknown, errors.Is(got.verdict, retry.ErrOutcomeUnknown), "plain POST %d", status)
				s.calls.Store(0)
			}
		}
	})
}

func TestOneConnectionIsReused(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		s := p.serve(t, unavailable, reply(429, "later"), ok)
		s.base.MaxConnsPerHost = 1
		assert.Equal(t, result{200, "ok", nil}, fetch(t, s.client(quick()), get(t, s.URL)))
		assert.EqualValues(t, 1, s.opened.Load())
	})
}

func TestWhatCannotHealGetsOneAttempt(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		s := p.serve(t, ok)
		plain := httptest.NewServer(ok)
		defer plain.Close()
		distrustful := s.base.Clone()
		distrustful.TLSClientConfig.RootCAs = nil

		tests := []struct {
			want, url string
			base      http.RoundTripper
			header    []string
		}{
			{"certificate", s.URL, distrustful, nil},
			{"invalid header", s.URL, s.base, []string{"Note", "a\r\nInjected: b"}},
			{"no Host in request", "https:///path", s.base, nil},
			{"unsupported protocol scheme", strings.Replace(s.URL, "https", "gopher", 1), s.base, nil},
			{http.ErrSchemeMismatch.Error(), strings.Replace(plain.URL, "http", "https", 1), s.base, nil},
		}
		for _, tt := range tests {
			for _, method := range []string{"GET", "PUT", "POST"} {
				var events journal[retry.Event]
				client := &http.Client{Transport: retryhttp.NewTransport(tt.base, quick(observed(&events)))}
				err := call(client, request(t.Context(), method, tt.url, "", tt.header...))
				assert.ErrorContains(t, err, tt.want, method)
				assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown, "%s, %s", method, tt.want)
				assert.Len(t, events.all(), 1, "%s, %s", method, tt.want)
			}
		}
		assert.Zero(t, s.calls.Load())

		_, err := retryhttp.NewTransport(distrustful, nil).RoundTrip(post(t, s.URL))
		assert.IsType(t, &tls.CertificateVerificationError{}, err, "a permanent error comes back bare")
	})
}

// The transport knows these by their text alone.
func TestInvalidRequestWasNotSent(t *testing.T) {
	s := http1.serve(t, ok)
	for want, spoil := range map[string]func(*http.Request){
		"invalid trailer":    func(r *http.Request) { r.Trailer = http.Header{"Bad name": {"x"}} },
		"invalid method":     func(r *http.Request) { r.Method = "PO ST" },
		"nil Request.Header": func(r *http.Request) { r.Header = nil },
	} {
		req := post(t, s.URL)
		spoil(req)
		_, err := s.client(quick()).Transport.RoundTrip(req)
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	}
}

func TestSecretsStayOutOfErrorsAndLogs(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, handler := range []http.HandlerFunc{reply(503, "secret", "Retry-After", "secret"), reply(403, ""), hangUp} {
			for _, method := range []string{"GET", "POST"} {
				var text bytes.Buffer
				logger := slog.New(slog.NewTextHandler(&text, &slog.HandlerOptions{Level: slog.LevelDebug}))
				s := p.serve(t, handler)
				url := strings.Replace(s.URL, "//", "//user:secret@", 1) + "/secret?token=secret"

				transport := retryhttp.NewTransport(s.base, quick(retry.WithObserver(retry.SlogObserver(logger))))
				resp, err := transport.RoundTrip(request(t.Context(), method, url, "", "Authorization", "secret"))
				if err == nil {
					resp.Body.Close()
					err = retryhttp.CheckResponse(resp)
				}
				require.Error(t, err)
				assert.Contains(t, text.String(), "error=")
				assert.NotContains(t, text.String()+err.Error(), "secret")
			}
		}
	})
}

func TestEachHostHasItsOwnBudget(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		// An observer learns which budget a call drew on.
		var events journal[retry.Event]
		a, b := p.serve(t, unavailable), p.serve(t, unavailable, ok)
		policy := quick(observed(&events))
		client := a.client(policy)
		assert.Equal(t, 503, fetch(t, client, get(t, a.URL)).status)
		assert.Same(t, policy.Budget(), events.all()[0].Budget, "the first host has the policy's own")
		assert.Equal(t, 200, fetch(t, client, get(t, b.URL)).status)
		assert.NotSame(t, events.all()[0].Budget, events.all()[len(events.all())-1].Budget)
	})
}

func TestUsersBudgetIsSharedByAllHosts(t *testing.T) {
	budget, err := retry.NewBudget(retry.BudgetSize(2), retry.BudgetMaxWait(0))
	require.NoError(t, err)
	virtual(t, "", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		client := serve(unavailable).client(quick(retry.WithBudget(budget)))
		gaveUp(t, call(client, get(t, "http://a.test")), retry.ErrMaxAttempts, 3)
		gaveUp(t, call(client, get(t, "http://b.test")), retry.ErrBudgetExhausted, 1)
	})
}

func TestCallersRequestIsNotChanged(t *testing.T) {
	s := http1.serve(t, unavailable, ok)
	transport := retryhttp.NewTransport(s.base, quick(retry.WithAttemptTimeout(patience)),
		retryhttp.WithIdempotencyKeys(), retryhttp.WithBodyBuffer(100),
		retryhttp.WithPrepare(func(req *http.Request) error {
			req.Header.Add("Note", "prepared")
			req.URL.RawQuery = "signed"
			return nil
		}))
	req := post(t, s.URL, "Note", "mine")
	req.GetBody = nil
	before := req.Clone(req.Context())

	resp, err := transport.RoundTrip(req)
	require.NoError(t, err)
	resp.Body.Close()
	assert.Equal(t, 200, resp.StatusCode)
	assert.Equal(t, before, req)
	assert.Same(t, req, resp.Request)
}

func TestUpgradePassesThrough(t *testing.T) {
	s := http1.serve(t, unavailable, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, err := w.(http.Hijacker).Hijack()
		if assert.NoError(t, err) {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.CopyN(conn, rw, 4)
		}
	})).ServeHTTP)
	client := s.client(quick(retry.WithAttemptTimeout(patience)), retryhttp.WithHedging(),
		retryhttp.WithClassifier(func(_ *http.Response, peek func() []byte) error { peek(); return nil }))

	resp, err := client.Do(request(t.Context(), "GET", s.URL, "", "Connection", "Upgrade", "Upgrade", "echo"))
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Implements(t, (*io.Writer)(nil), resp.Body)
	_, err = io.WriteString(resp.Body.(io.Writer), "ping")
	require.NoError(t, err)
	echo, _ := io.ReadAll(resp.Body)
	assert.Equal(t, "ping", string(echo))
}

func TestStreamPassesThrough(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		more := make(chan struct{})
		s := p.serve(t, unavailable, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "one")
			w.(http.Flusher).Flush()
			<-more
			_, _ = io.WriteString(w, "two")
		})).ServeHTTP)
		resp, err := s.client(quick()).Do(get(t, s.URL))
		require.NoError(t, err)
		defer resp.Body.Close()

		first, _ := io.ReadAll(io.LimitReader(resp.Body, 3))
		close(more)
		rest, _ := io.ReadAll(resp.Body)
		assert.Equal(t, "one two", string(first)+" "+string(rest))
	})
}

func TestCloseIdleConnectionsReachesTheBase(t *testing.T) {
	s := http1.serve(t, ok)
	client := s.client(nil)
	fetch(t, client, get(t, s.URL))
	client.CloseIdleConnections()
	fetch(t, client, get(t, s.URL))
	assert.EqualValues(t, 2, s.opened.Load())
}

func TestAttemptTimeout(t *testing.T) {
	policy := func() *retry.Policy { return quick(retry.WithAttemptTimeout(time.Second)) }
	virtual(t, "covers the headers and not the body", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s := serve(stall, trickle(200, "slow ", "body"))
		assert.Equal(t, result{200, "slow body", nil}, fetch(t, s.client(policy()), get(t, piped)))
	})
	virtual(t, "is a timeout", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		start := time.Now()
		err := call(serve(stall).client(policy()), get(t, piped))
		gaveUp(t, err, retry.ErrMaxAttempts, 3)
		assert.True(t, os.IsTimeout(err))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "attempt timeout of 1s")
		assert.Equal(t, 3*time.Second, time.Since(start))
	})
	virtual(t, "leaves a POST in doubt", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		err := call(serve(stall).client(policy()), post(t, piped))
		gaveUp(t, err, retry.ErrOutcomeUnknown, 1)
		assert.True(t, os.IsTimeout(err))
	})
	virtual(t, "closes a response that is too late", func(t *testing.T, _ func(...http.HandlerFunc) *server) {
		body := tracked("late")
		deaf := roundTripFunc(func(*http.Request) (*http.Response, error) {
			time.Sleep(time.Minute)
			return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
		})
		assert.ErrorIs(t, call(&http.Client{Transport: retryhttp.NewTransport(deaf, policy())}, get(t, piped)), context.DeadlineExceeded)
		assert.EqualValues(t, 3, body.closed.Load())
	})
}

func TestCallersContext(t *testing.T) {
	hourly := func() *retry.Policy {
		return retry.MustNew(retry.WithBackoff(retry.Constant(time.Hour)), retry.WithJitter(retry.NoJitter))
	}
	virtual(t, "cancelled during a wait", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		cause := errors.New("shutting down")
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Minute, func() { cancel(cause) })

		_, err := serve(unavailable).client(hourly()).Do(request(ctx, "GET", piped, ""))
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, cause)
		assert.ErrorAs(t, err, new(*retryhttp.StatusError))
	})
	virtual(t, "cancelled during a POST", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		err := call(serve(stall).client(nil), request(ctx, "POST", piped, "order"))
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
	virtual(t, "cancelled beforehand", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		req, body := request(ctx, "POST", piped, "order"), tracked("order")
		req.Body = body
		_, err := serve(ok).client(nil).Transport.RoundTrip(req)
		gaveUp(t, err, context.Canceled, 0)
		assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.EqualValues(t, 1, body.closed.Load())
	})
	virtual(t, "a wait past the deadline", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		got := fetch(t, serve(unavailable).client(hourly()), request(ctx, "GET", piped, ""))
		assert.Equal(t, "unavailable", got.body)
		gaveUp(t, got.verdict, retry.ErrDeadline, 1)
	})
}

func TestSettingsForOneRequest(t *testing.T) {
	virtual(t, "", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s := serve(unavailable)
		attempts := func(ctx context.Context, method string) int64 {
			fetch(t, s.client(quick()), request(ctx, method, piped, "query"))
			return s.calls.Swap(0)
		}
		var events journal[retry.Event]
		ctx, five := t.Context(), quick(retry.WithMaxAttempts(5), retry.WithAttemptTimeout(time.Second), observed(&events))
		assert.EqualValues(t, 1, attempts(retryhttp.NoRetries(ctx), "GET"))
		assert.EqualValues(t, 3, attempts(retryhttp.Idempotent(ctx), "POST"))
		assert.EqualValues(t, 3, attempts(retryhttp.UsePolicy(ctx, nil), "GET"))
		assert.EqualValues(t, 1, attempts(retryhttp.UsePolicy(ctx, five), "POST"))
		assert.EqualValues(t, 1, attempts(retryhttp.UsePolicy(retryhttp.NoRetries(ctx), five), "GET"))
		assert.EqualValues(t, 5, attempts(retryhttp.UsePolicy(ctx, five), "GET"))
		assert.EqualValues(t, 5, attempts(retryhttp.UsePolicy(retryhttp.Idempotent(ctx), five), "POST"))
		assert.Same(t, five.Budget(), events.all()[0].Budget)
	})
}

func TestBadInput(t *testing.T) {
	s := http1.serve(t, ok)
	req, body := post(t, s.URL), tracked("order")
	req.Body = body
	err := call(s.client(nil, nil, retryhttp.WithPrepare(nil), retryhttp.WithRefresh(nil),
		retryhttp.WithClassifier(nil), retryhttp.WithBodyBuffer(-1), retryhttp.WithResponseBuffer(0)), req)
	for _, want := range []string{"option 1 is nil", "WithPrepare(nil)", "WithRefresh(nil)", "WithClassifier(nil)", "WithBodyBuffer(-1)", "WithResponseBuffer(0)"} {
		assert.ErrorContains(t, err, want)
	}
	assert.EqualValues(t, 1, body.closed.Load())
	assert.Zero(t, s.calls.Load())

	for _, req := range []*http.Request{nil, {}} {
		_, err = s.client(nil).Transport.RoundTrip(req)
		assert.ErrorContains(t, err, "request or its URL is nil")
	}
	mute := roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, nil })
	_, err = retryhttp.NewTransport(mute, quick()).RoundTrip(get(t, s.URL))
	assert.ErrorContains(t, err, "roundTripFunc returned neither a response nor an error")

	assert.ErrorContains(t, retryhttp.CheckResponse(nil), "response is nil")
	assert.ErrorAs(t, retryhttp.CheckResponse(&http.Response{StatusCode: http.StatusServiceUnavailable}), new(*retryhttp.StatusError))
	assert.PanicsWithValue(t, "retryhttp: Handler(nil): must not be nil", func() { retryhttp.Handler(nil) })
}

func TestEveryHostsStateIsVisible(t *testing.T) {
	virtual(t, "", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		var events journal[retry.Event]
		p := retry.MustNew(retry.WithMaxElapsed(time.Minute), observed(&events))
		client := serve(ok, unavailable).client(p)
		fetch(t, client, get(t, "http://first.test"))
		ctx, drain := retry.Drainable(t.Context())
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				assert.ErrorIs(t, call(client, request(ctx, "GET", "http://second.test", "")), retry.ErrDraining)
			})
		}
		time.Sleep(10 * time.Second)

		all, hosts := p.Budget().State(), maps.Collect(p.Budget().Hosts())
		assert.InDelta(t, 100, all.Waiting, 2, "but for any that is backing off after a probe")
		assert.True(t, all.Outage)
		assert.Equal(t, map[string]retry.BudgetState{"first.test": {Tokens: 10, Size: 10}, "second.test": all}, hosts)
		i := slices.IndexFunc(events.all(), func(e retry.Event) bool { return e.Kind == retry.EventOutage })
		require.GreaterOrEqual(t, i, 0)
		assert.Equal(t, "second.test", events.all()[i].Host)
		drain()
		wg.Wait()
	})
}
