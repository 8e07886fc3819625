package retryhttp_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func hedging(s *server, opts ...retryhttp.Option) *http.Client {
	return s.client(quick(retry.WithHedgeAfter(time.Second)), append(opts, retryhttp.WithHedging())...)
}

func TestHedgeOverSockets(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		var bodies journal[string]
		cancelled := make(chan struct{})
		s := p.serve(t, func(w http.ResponseWriter, r *http.Request) {
			stall(w, r)
			close(cancelled)
		}, noting(&bodies, bodyOf, ok))
		client := s.client(quick(retry.WithHedgeAfter(time.Millisecond)), retryhttp.WithHedging())

		assert.Equal(t, result{200, "ok", nil}, fetch(t, client, request(retryhttp.Idempotent(t.Context()), "POST", s.URL, "query")))
		assert.Equal(t, []string{"query"}, bodies.all())
		<-cancelled
	})
}

func TestHedging(t *testing.T) {
	tests := []struct {
		name     string
		handlers []http.HandlerFunc
		body     string
		took     time.Duration
		calls    int
	}{
		{"none for a quick answer", []http.HandlerFunc{ok}, "ok", 0, 1},
		{"the winner's body outlives the race", []http.HandlerFunc{stall, trickle(200, "a", "b")}, "ab", time.Second + 2*time.Minute, 2},
		{"a failed hedge leaves the first to win", []http.HandlerFunc{after(time.Minute, ok), unavailable}, "ok", time.Minute, 2},
		{"a permanent answer ends the race", []http.HandlerFunc{stall, reply(404, "missing")}, "missing", time.Second, 2},
		{"a lost race is retried", []http.HandlerFunc{after(time.Minute, unavailable), unavailable, reply(503, "last")}, "last", time.Minute, 3},
		{"the response fits the verdict", []http.HandlerFunc{after(time.Minute, unavailable), reply(429, "later", "Retry-After", "3600")}, "later", time.Minute, 2},
	}
	for _, tt := range tests {
		virtual(t, tt.name, func(t *testing.T, serve func(...http.HandlerFunc) *server) {
			s, start := serve(tt.handlers...), time.Now()
			got := fetch(t, hedging(s), get(t, piped))
			assert.Equal(t, tt.body, got.body)
			assert.Equal(t, got.status != 200, got.verdict != nil)
			assert.Equal(t, tt.took, time.Since(start))
			assert.EqualValues(t, tt.calls, s.calls.Load())
		})
	}

	virtual(t, "none for a write, an upgrade or a stream", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s, ctx := serve(after(time.Minute, ok)), t.Context()
		for _, req := range []*http.Request{
			post(t, piped), post(t, piped, "Idempotency-Key", "k"), request(ctx, "PUT", piped, "order"),
			request(ctx, "GET", piped, "", "Upgrade", "echo"), upload(retryhttp.Idempotent(ctx), piped, tracked("order")),
		} {
			fetch(t, hedging(s), req)
			assert.EqualValues(t, 1, s.calls.Swap(0), "%s %v", req.Method, req.Header)
		}
	})
	virtual(t, "two 401s make one refresh", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		var refreshes atomic.Int64
		client := hedging(serve(unauthorized, unauthorized, ok), retryhttp.WithRefresh(func(*http.Request) error {
			refreshes.Add(1)
			time.Sleep(time.Minute)
			return nil
		}))
		assert.NoError(t, call(client, get(t, piped)))
		assert.EqualValues(t, 1, refreshes.Load())
	})
	virtual(t, "the caller cancels", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		assert.ErrorIs(t, call(hedging(serve(stall, trickle(503, "a", "b", "c"))), request(ctx, "GET", piped, "")), context.Canceled)
	})
}

func TestLateLoserIsClosed(t *testing.T) {
	for _, status := range []int{200, 404, 503} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int64
			late := tracked("late")
			deaf := roundTripFunc(func(*http.Request) (*http.Response, error) {
				if calls.Add(1) > 1 {
					return &http.Response{StatusCode: http.StatusOK}, nil
				}
				time.Sleep(time.Minute)
				return &http.Response{StatusCode: status, Body: late}, nil
			})
			transport := retryhttp.NewTransport(deaf, quick(retry.WithHedgeAfter(time.Second)), retryhttp.WithHedging())
			require.NoError(t, call(&http.Client{Transport: transport}, get(t, piped)))
			time.Sleep(time.Hour)
			assert.EqualValues(t, 1, late.closed.Load(), status)
		})
	}
}
