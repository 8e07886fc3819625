package retryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retryhttp"
)

var (
	created     = reply(http.StatusCreated, "order 17")
	errNextStep = errors.New("the next step failed")
)

func TestCreatedAndThenTheBodyBreaks(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, opts := range [][]retryhttp.Option{nil, {retryhttp.WithResponseBuffer(100)}, {retryhttp.WithIdempotencyKeys()}} {
			s := p.serve(t, cutAfter(3, created))
			assert.ErrorIs(t, callUnder(t, eager(), s.client(eager(), opts...), "POST", s.URL), retry.ErrOutcomeUnknown)
			assert.EqualValues(t, 1, s.calls.Load())

			assert.ErrorIs(t, call(s.client(eager(), opts...), post(t, s.URL)), retry.ErrOutcomeUnknown, "with no loop around it")
		}
		s := p.serve(t, cutAfter(3, created))
		for _, err := range []error{
			call(s.client(quick()), request(t.Context(), "PUT", s.URL, "order")),
			call(s.client(quick(retry.WithIdempotent())), post(t, s.URL)),
		} {
			require.ErrorIs(t, err, retry.ErrPartlyDone)
			assert.True(t, adapter.MayRepeat(err))
		}
	})
	virtual(t, "by a timeout", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s := serve(stallAfter(3, created))
		err := callUnder(t, quick(retry.WithAttemptTimeout(time.Second)), s.client(nil), "POST", piped)
		assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.EqualValues(t, 1, s.calls.Load())
	})
}

// The operation returns an error of its own, whatever became of its request.
func TestDoHearsOfWrites(t *testing.T) {
	tests := []struct {
		name, method string
		header       []string
		answer       http.HandlerFunc
		runs         int
	}{
		{"created", "POST", nil, created, 1},
		{"committed and then 502", "POST", nil, reply(502, ""), 1},
		{"reply lost", "POST", nil, hangUp, 1},
		{"see other", "POST", nil, reply(303, ""), 1},
		{"conditional", "PUT", []string{"If-Match", `"1"`}, ok, 1},
		{"rejected", "POST", nil, reply(400, ""), 3},
		{"moved", "POST", nil, reply(307, ""), 3},
		{"precondition failed", "PUT", []string{"If-Match", `"1"`}, reply(412, ""), 3},
		{"precondition failed in a handler", "PUT", []string{"If-Match", `"1"`}, reply(412, "", "Retry-Attempts", "1"), 3},
		{"with a key", "POST", []string{"Idempotency-Key", "k"}, created, 3},
		{"idempotent", "PUT", nil, ok, 3},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, tt := range tests {
			s := p.serve(t, tt.answer)
			transport := s.client(quick()).Transport
			err := retry.Do(t.Context(), func(ctx context.Context) error {
				if resp, err := transport.RoundTrip(request(ctx, tt.method, s.URL, "order", tt.header...)); err == nil {
					resp.Body.Close()
				}
				return errNextStep
			}, quick())
			assert.ErrorIs(t, err, errNextStep, tt.name)
			assert.Equal(t, tt.runs == 3, adapter.MayRepeat(err), tt.name)
			refused := tt.runs == 3 && tt.name != "with a key" && tt.name != "idempotent"
			assert.Equal(t, !refused, errors.Is(err, retry.ErrOutcomeUnknown), tt.name)
			assert.Equal(t, refused, retry.HadNoEffect(err), tt.name)
			assert.EqualValues(t, tt.runs, s.calls.Load(), tt.name)
		}
	})
}

func TestUnknownOutcomeSurvivesAnyWrapping(t *testing.T) {
	s := http1.serve(t, hangUp)
	client := s.client(quick())
	err := retry.Do(t.Context(), func(ctx context.Context) error {
		return fmt.Errorf("%w: %v", errNextStep, call(client, request(ctx, "POST", s.URL, "order"))) //nolint:errorlint // as programs do
	}, quick())
	assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.ErrorContains(t, err, "POST "+s.Listener.Addr().String()+" is not safe to repeat")
	assert.EqualValues(t, 1, s.calls.Load())
}

func TestUnrelatedRetryChangesNothing(t *testing.T) {
	s := http1.serve(t, reply(502, ""))
	client := s.client(quick())
	writes := func() int64 {
		_ = retry.Do(t.Context(), func(ctx context.Context) error {
			_ = call(client, request(ctx, "POST", s.URL, "order"))
			return errNextStep
		}, quick())
		return s.calls.Swap(0)
	}
	assert.EqualValues(t, 1, writes())
	require.NoError(t, retry.Do(t.Context(), func(ctx context.Context) error {
		if retry.Attempt(ctx) == 1 {
			return io.EOF
		}
		assert.EqualValues(t, 1, writes())
		return nil
	}, quick()))
}

func TestCompareAndSwapIsAppliedOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, mismatch := range []int{412, 409} {
			var mu sync.Mutex
			balance := "100"
			s := p.serve(t, func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				switch {
				case r.Method == http.MethodGet:
					reply(200, balance)(w, r)
				case r.Header.Get("If-Match") != strconv.Quote(balance):
					reply(mismatch, "")(w, r)
				default:
					if balance = bodyOf(r); balance == "110" {
						hangUp(w, r)
					}
				}
			})
			client := s.client(quick())
			deposit := func() error {
				for {
					was := fetch(t, client, get(t, s.URL)).body
					n, _ := strconv.Atoi(was)
					resp, err := client.Do(request(t.Context(), "PUT", s.URL, strconv.Itoa(n+10), "If-Match", strconv.Quote(was)))
					if err != nil {
						return err
					}
					if resp.Body.Close(); resp.StatusCode != mismatch {
						return nil
					}
				}
			}
			assert.ErrorIs(t, deposit(), retry.ErrOutcomeUnknown)
			assert.Equal(t, "110", fetch(t, client, get(t, s.URL)).body)

			lost := fetch(t, client, request(t.Context(), "PUT", s.URL, "0", "If-Match", `"100"`))
			assert.Equal(t, mismatch, lost.status, "a race that is simply lost is a response")
			assert.NotErrorIs(t, lost.verdict, retry.ErrOutcomeUnknown)
		}
	})
}

func TestRejectionAfterADoubt(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, tt := range []struct {
			method  string
			first   http.HandlerFunc
			unknown bool
		}{{"DELETE", hangUp, true}, {"DELETE", reply(429, ""), false}, {"GET", hangUp, false}} {
			s := p.serve(t, tt.first, reply(404, "gone"))
			got := fetch(t, s.client(quick()), request(t.Context(), tt.method, s.URL, ""))
			assert.Equal(t, "gone", got.body)
			assert.Equal(t, tt.unknown, errors.Is(got.verdict, retry.ErrOutcomeUnknown), tt.method)
		}
	})
}

func TestOnlyARefusalIsDefinite(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		s := p.serve(t, reply(408, ""))
		assert.ErrorIs(t, callUnder(t, quick(), s.client(quick()), "POST", s.URL), retry.ErrOutcomeUnknown)
		assert.EqualValues(t, 1, s.calls.Load())

		s = p.serve(t, reply(507, ""), reply(403, ""))
		client := s.client(quick(retry.WithAtMostOnce()))
		assert.ErrorIs(t, call(client, request(t.Context(), "PUT", s.URL, "order")), retry.ErrOutcomeUnknown)
		assert.NotErrorIs(t, call(client, request(t.Context(), "PUT", s.URL, "order")), retry.ErrOutcomeUnknown)
	})
}

func TestRefusalFromFurtherDownIsNoRefusal(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		ledger, mail := p.serve(t, created), p.serve(t, reply(429, ""))
		// A plain client for the mail, so that only the write has anything to report.
		shop := p.serve(t, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, call(ledger.client(nil), request(r.Context(), "POST", ledger.URL, "order")))
			assert.Error(t, call(mail.Client(), request(r.Context(), "POST", mail.URL, "thanks")))
			reply(429, "", "X-Should-Retry", "true")(w, r)
		})).ServeHTTP)
		assert.ErrorIs(t, call(shop.client(quick()), post(t, shop.URL)), retry.ErrOutcomeUnknown)
		assert.EqualValues(t, 1, ledger.calls.Load())
	})
}

func TestReadIgnoresDoubtFromFurtherDown(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		stats := p.serve(t, hangUp)
		shop := p.serve(t, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.ErrorIs(t, call(stats.client(nil), request(r.Context(), "POST", stats.URL, "miss")), retry.ErrOutcomeUnknown)
			w.WriteHeader(http.StatusNotFound)
		})).ServeHTTP)
		for _, client := range []*http.Client{shop.client(quick()), shop.Client()} {
			assert.IsType(t, &retryhttp.StatusError{}, call(client, get(t, shop.URL)))
		}
	})
}

// withToken returns a base that gets a token from url before each request, under
// the context that within returns for it, and says so if it gets none.
func withToken(api *server, tokens *http.Client, url string, within func(*http.Request) context.Context) http.RoundTripper {
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if err := call(tokens, request(within(req), "POST", url, "grant")); err != nil {
			if req.Body != nil {
				req.Body.Close()
			}
			return nil, retry.NoEffect(fmt.Errorf("cannot fetch token: %w", err))
		}
		return api.base.RoundTrip(req.Clone(req.Context()))
	})
}

func TestBaseThatFetchesAToken(t *testing.T) {
	contexts := map[string]func(*http.Request) context.Context{
		"its own context":       func(*http.Request) context.Context { return context.Background() },
		"the request's context": (*http.Request).Context,
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		for name, within := range contexts {
			for _, body := range []string{"order", ""} {
				t.Run(name+" "+body, func(t *testing.T) {
					tokens, api := p.serve(t, unavailable, hangUp, ok), p.serve(t, created, hangUp, reply(502, ""))
					base := withToken(api, tokens.Client(), tokens.URL, within)
					order := func(base http.RoundTripper) error {
						return call(&http.Client{Transport: retryhttp.NewTransport(base, quick())}, request(t.Context(), "POST", api.URL, body))
					}
					assert.NoError(t, order(base))
					assert.ErrorIs(t, order(base), retry.ErrOutcomeUnknown)
					assert.ErrorIs(t, order(roundTripFunc(func(req *http.Request) (*http.Response, error) {
						resp, err := base.RoundTrip(req)
						require.NoError(t, err)
						resp.Body.Close()
						return nil, errors.New(resp.Status)
					})), retry.ErrOutcomeUnknown, "a base that turns the response into an error")
					assert.EqualValues(t, 3, api.calls.Load())
				})
			}
		}
		t.Run("from the same host", func(t *testing.T) {
			s := p.serve(t, unavailable, ok, created)
			base := withToken(s, s.Client(), s.URL+"/token", (*http.Request).Context)
			assert.NoError(t, call(&http.Client{Transport: retryhttp.NewTransport(base, quick())}, post(t, s.URL)))
			assert.EqualValues(t, 3, s.calls.Load())
		})
	})
}

func TestBaseThatRewritesTheRequestIsNotFetchingAToken(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, body := range []string{"order", ""} {
			s := p.serve(t, hangUp)
			balancer := roundTripFunc(func(req *http.Request) (*http.Response, error) {
				req = req.Clone(req.Context())
				req.Host, req.URL.Host, req.URL.Path = "", s.Listener.Addr().String(), "/v2"
				return s.base.RoundTrip(req)
			})
			_, err := retryhttp.NewTransport(balancer, quick()).RoundTrip(request(t.Context(), "POST", "https://shop.test", body))
			gaveUp(t, err, retry.ErrOutcomeUnknown, 1)
		}
	})
}

func TestBaseWithNoTrace(t *testing.T) {
	s := http1.serve(t, ok, hangUp)
	detaching := &http.Client{Transport: retryhttp.NewTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if req.Method == http.MethodPost {
			req = req.WithContext(context.Background())
		}
		return s.base.RoundTrip(req)
	}), quick())}
	require.NoError(t, call(detaching, get(t, s.URL)))
	gaveUp(t, call(detaching, request(t.Context(), "POST", s.URL, "")), retry.ErrOutcomeUnknown, 1)
}

func TestBaseThatResendsByItself(t *testing.T) {
	s := http1.serve(t, hangUp, reply(429, ""))
	client := &http.Client{Transport: retryhttp.NewTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if resp, err := s.base.RoundTrip(req); err == nil {
			return resp, nil
		}
		return s.base.RoundTrip(req)
	}), quick())}
	gaveUp(t, call(client, request(t.Context(), "POST", s.URL, "")), retry.ErrOutcomeUnknown, 1)
}

func TestDoubtFollowsARedirect(t *testing.T) {
	moved := reply(307, "", "Location", "/leader")
	s := http1.serve(t, hangUp, moved, reply(412, ""))
	conditional := request(t.Context(), "PUT", s.URL, "110")
	conditional.Header.Set("If-Match", v1)
	_, err := s.client(quick()).Do(conditional)
	require.ErrorIs(t, err, retry.ErrOutcomeUnknown)

	s = http1.serve(t, hangUp, moved, reply(404, ""), moved, reply(404, ""))
	require.ErrorIs(t, call(s.client(quick()), request(t.Context(), "DELETE", s.URL, "")), retry.ErrOutcomeUnknown)
	require.NotErrorIs(t, call(s.client(quick()), request(t.Context(), "DELETE", s.URL, "")), retry.ErrOutcomeUnknown)
}

func TestWritesOfHooksDoNotCount(t *testing.T) {
	tokens, api := http1.serve(t, unavailable, ok), http1.serve(t, unauthorized, reply(400, ""))
	fetchToken := func(req *http.Request) error {
		return call(tokens.client(quick()), request(req.Context(), "POST", tokens.URL, "grant"))
	}
	client := api.client(quick(), retryhttp.WithPrepare(fetchToken), retryhttp.WithRefresh(fetchToken))
	err := callUnder(t, quick(), client, "POST", api.URL)
	assert.ErrorContains(t, err, "400 Bad Request")
	assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
}
