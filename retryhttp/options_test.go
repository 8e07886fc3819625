package retryhttp_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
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

var unauthorized = reply(401, "who are you?")

// A keyring hands out a new token after each refresh.
type keyring struct {
	refreshes atomic.Int64
	err       error
}

func (k *keyring) options() []retryhttp.Option {
	return []retryhttp.Option{
		retryhttp.WithPrepare(func(req *http.Request) error {
			req.Header.Add("Authorization", fmt.Sprint("token", k.refreshes.Load()))
			return nil
		}),
		retryhttp.WithRefresh(func(*http.Request) error {
			k.refreshes.Add(1)
			return k.err
		}),
	}
}

func TestPrepare(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		var seen journal[string]
		note := func(r *http.Request) string { return fmt.Sprint(r.Header["Signature"], bodyOf(r)) }
		s := p.serve(t, noting(&seen, note, reply(429, "")), noting(&seen, note, ok))
		n := 0
		client := s.client(quick(), retryhttp.WithPrepare(func(req *http.Request) error {
			if n++; n == 1 {
				return errors.New("signer is not ready")
			}
			assert.NotNil(t, req.GetBody)
			req.Header.Add("Signature", fmt.Sprint(retry.Attempt(req.Context())))
			return nil
		}))
		req, body := post(t, s.URL), tracked("order")
		req.Body = body
		require.NoError(t, call(client, req))
		assert.Equal(t, []string{"[2]order", "[3]order"}, seen.all())
		assert.EqualValues(t, 1, body.closed.Load())
	})
}

func TestHooksDoNotInheritTheCallersWord(t *testing.T) {
	api, tokens := http1.serve(t, unauthorized), http1.serve(t, unavailable)
	fetchToken := func(req *http.Request) error {
		_ = call(tokens.client(quick()), request(req.Context(), "POST", tokens.URL, "grant"))
		return nil
	}
	client := api.client(quick(), retryhttp.WithPrepare(fetchToken), retryhttp.WithRefresh(fetchToken))
	fetch(t, client, request(retryhttp.Idempotent(t.Context()), "POST", api.URL, "query"))
	assert.EqualValues(t, 3, tokens.calls.Load(), "one for each of two prepares and a refresh")
}

func TestCredentialsDoNotFollowRedirectsToOtherHosts(t *testing.T) {
	var tokens journal[string]
	var keys keyring
	redirect := func(to string) http.HandlerFunc {
		return noting(&tokens, headerOf("Authorization"), http.RedirectHandler(to, http.StatusFound).ServeHTTP)
	}
	other := http1.serve(t, redirect("/again"), noting(&tokens, headerOf("Authorization"), unauthorized))
	home := http1.serve(t, redirect("/here"), redirect(other.URL))

	assert.Equal(t, 401, fetch(t, home.client(quick(), keys.options()...), get(t, home.URL)).status)
	assert.Equal(t, []string{"token0", "token0", "", ""}, tokens.all())
	assert.Zero(t, keys.refreshes.Load())
}

func TestRefresh(t *testing.T) {
	denied := errors.New("grant revoked")
	tests := []struct {
		name       string
		second     http.HandlerFunc
		refreshErr error
		status     int
		tokens     []string
	}{
		{"cures", ok, nil, 200, []string{"token0", "token1"}},
		{"is made once", unauthorized, nil, 401, []string{"token0", "token1"}},
		{"fails", ok, denied, 401, []string{"token0"}},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, tt := range tests {
			var tokens journal[string]
			keys := keyring{err: tt.refreshErr}
			s := p.serve(t, noting(&tokens, headerOf("Authorization"), unauthorized), noting(&tokens, headerOf("Authorization"), tt.second))
			got := fetch(t, s.client(quick(), keys.options()...), post(t, s.URL))
			assert.Equal(t, tt.status, got.status, tt.name)
			assert.Equal(t, tt.tokens, tokens.all(), tt.name)
			assert.EqualValues(t, 1, keys.refreshes.Load(), tt.name)
			assert.Equal(t, tt.refreshErr != nil, errors.Is(got.verdict, denied), tt.name)
		}
	})
	virtual(t, "may use the same client and connection", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s := serve(unauthorized)
		s.base.MaxConnsPerHost = 1
		var client *http.Client
		client = s.client(nil, retryhttp.WithRefresh(func(rejected *http.Request) error {
			return call(client, request(rejected.Context(), "POST", piped, "grant"))
		}))
		assert.Equal(t, "who are you?", fetch(t, client, get(t, piped)).body)
		assert.EqualValues(t, 2, s.calls.Load())
	})
	virtual(t, "runs for one request at a time", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		var token, grants atomic.Int64
		s := serve(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == "0" {
				after(time.Second, unauthorized)(w, r)
			}
		})
		client := s.client(nil, retryhttp.WithPrepare(func(req *http.Request) error {
			req.Header.Set("Authorization", fmt.Sprint(token.Load()))
			return nil
		}), retryhttp.WithRefresh(func(rejected *http.Request) error {
			if rejected.Header.Get("Authorization") != fmt.Sprint(token.Load()) {
				return nil
			}
			if time.Sleep(time.Second); grants.Add(1) > 1 {
				return denied
			}
			token.Add(1)
			return nil
		}))
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { assert.NoError(t, call(client, post(t, piped))) })
		}
		wg.Wait()
		assert.EqualValues(t, 1, grants.Load())
	})
	virtual(t, "is bounded by the attempt timeout", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		client := serve(unauthorized).client(quick(retry.WithAttemptTimeout(time.Second)),
			retryhttp.WithRefresh(func(rejected *http.Request) error {
				<-rejected.Context().Done()
				return rejected.Context().Err()
			}))
		assert.ErrorContains(t, fetch(t, client, get(t, piped)).verdict, "refreshing credentials: context deadline exceeded")
	})
}

func TestClassifier(t *testing.T) {
	errMine := errors.New("mine")
	classifier := retryhttp.WithClassifier(func(_ *http.Response, peek func() []byte) error {
		switch body := peek(); {
		case bytes.HasPrefix(body, []byte("no credit")):
			return retry.Permanent(errMine)
		case bytes.HasPrefix(body, []byte("try again")):
			return retry.Transient(errMine)
		case bytes.HasPrefix(body, []byte("not started")):
			return fmt.Errorf("wrapped: %w", retry.NoEffect(errMine))
		default:
			assert.Len(t, body, 64<<10)
			return nil
		}
	})
	long := strings.Repeat("x", 100_000)
	tests := []struct {
		method        string
		status        int
		body          string
		calls         int
		mine, unknown bool
	}{
		{"GET", 429, "no credit", 1, true, false},
		{"POST", 429, "no credit" + long, 1, true, false},
		{"GET", 200, "try again", 3, true, false},
		{"POST", 200, "try again", 1, true, true},
		{"POST", 400, "try again", 1, true, false},
		{"POST", 503, "not started", 3, true, false},
		{"GET", 503, long, 3, false, false},
		{"GET", 200, long, 1, false, false},
	}
	for _, tt := range tests {
		virtual(t, fmt.Sprintf("%s %d %.11s", tt.method, tt.status, tt.body), func(t *testing.T, serve func(...http.HandlerFunc) *server) {
			s := serve(reply(tt.status, tt.body))
			got := fetch(t, s.client(quick(), classifier), request(t.Context(), tt.method, piped, ""))
			assert.True(t, got.body == tt.body, "the body is whole")
			assert.EqualValues(t, tt.calls, s.calls.Load())
			assert.Equal(t, tt.mine, errors.Is(got.verdict, errMine))
			assert.Equal(t, tt.unknown, errors.Is(got.verdict, retry.ErrOutcomeUnknown))
		})
	}
}

func TestPeekWaitsForTheBytes(t *testing.T) {
	errLate := errors.New("the error came late")
	classifier := retryhttp.WithClassifier(func(_ *http.Response, peek func() []byte) error {
		if bytes.Contains(peek(), []byte("error")) {
			return retry.Permanent(errLate)
		}
		return nil
	})
	blanks := trickle(200, " ", " ", "error")
	virtual(t, "however long they take", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		got := fetch(t, serve(blanks).client(nil, classifier), get(t, piped))
		assert.Equal(t, "  error", got.body)
		assert.ErrorIs(t, got.verdict, errLate)
	})
	virtual(t, "or fails the attempt", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		client := serve(blanks, cutAfter(1, ok), ok).client(quick(retry.WithAttemptTimeout(time.Second)), classifier)
		assert.Equal(t, result{200, "ok", nil}, fetch(t, client, get(t, piped)))
	})
	virtual(t, "but not for those of an event stream", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		start := time.Now()
		resp, err := serve(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			blanks(w, r)
		}).client(nil, classifier).Do(get(t, piped))
		require.NoError(t, err)
		assert.Less(t, time.Since(start), time.Second)
		resp.Body.Close()
	})
}

func TestPolicysClassifierSeesStatusErrors(t *testing.T) {
	s := http1.serve(t, reply(404, "not yet"), unavailable)
	policy := quick(retry.WithRetryIf(func(err error) bool {
		var status *retryhttp.StatusError
		return errors.As(err, &status) && status.StatusCode == http.StatusNotFound
	}))
	assert.ErrorContains(t, callUnder(t, quick(), s.client(policy), "GET", s.URL), "503 Service Unavailable")
	assert.EqualValues(t, 2, s.calls.Load(), "the outer loop agrees that this 503 is permanent")
	assert.EqualValues(t, 1, s.opened.Load())
}
