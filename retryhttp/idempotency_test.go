package retryhttp_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retryhttp"
)

func eager() *retry.Policy {
	return quick(retry.WithMaxAttempts(10), retry.WithRetryIf(func(error) bool { return true }))
}

func TestAppliedPostIsNotRepeated(t *testing.T) {
	abort := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, fail := range []http.HandlerFunc{hangUp, abort, unavailable} {
			s := p.serve(t, ok, fail, ok)
			client := s.client(eager())
			fetch(t, client, post(t, s.URL)) // net/http resends only on a connection that has been used
			assert.ErrorIs(t, callUnder(t, eager(), client, "POST", s.URL), retry.ErrOutcomeUnknown)
			assert.EqualValues(t, 2, s.calls.Load())
		}
	})
}

func TestPolicyCannotRepeatRejectedPost(t *testing.T) {
	s := http1.serve(t, reply(400, ""))
	got := fetch(t, s.client(eager()), post(t, s.URL))
	assert.EqualValues(t, 1, s.calls.Swap(0))
	assert.IsType(t, &retryhttp.StatusError{}, got.verdict)

	fetch(t, s.client(eager()), get(t, s.URL))
	assert.EqualValues(t, 10, s.calls.Load(), "for a GET the policy has its say")
}

func TestWhatIsIdempotent(t *testing.T) {
	tests := []struct {
		method string
		header http.Header
		want   bool
	}{
		{"GET", nil, true}, {"HEAD", nil, true}, {"OPTIONS", nil, true}, {"TRACE", nil, true},
		{"QUERY", nil, true}, {"PUT", nil, true}, {"DELETE", nil, true},
		{"POST", nil, false}, {"PATCH", nil, false}, {"LOCK", nil, false},
		{"POST", http.Header{"Idempotency-Key": {"k"}}, true},
		{"POST", http.Header{"x-idempotency-key": {"k"}}, true},
		{"POST", http.Header{"Idempotency-Key": {}}, true},
		{"POST", http.Header{"Idempotency-Key": {""}}, false},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, tt := range tests {
			// The server closes the idle connection as it is reused.
			s := p.serve(t, ok, hangUp, ok)
			client := s.client(quick())
			fetch(t, client, get(t, s.URL))

			req := request(t.Context(), tt.method, s.URL, "")
			req.Header = tt.header
			if err := call(client, req); tt.want {
				assert.NoError(t, err, tt)
			} else {
				assert.ErrorIs(t, err, retry.ErrOutcomeUnknown, tt)
				assert.EqualValues(t, 2, s.calls.Load(), tt)
			}
		}
	})
}

func TestUnsentRequestIsRetried(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, method := range []string{"GET", "PUT", "POST"} {
			var bodies journal[string]
			s := p.serve(t, noting(&bodies, bodyOf, ok))
			client, dials := s.refusing(t, 2, quick(retry.WithAtMostOnce()))
			assert.NoError(t, call(client, request(t.Context(), method, s.URL, "order")), method)
			assert.EqualValues(t, 3, dials.Load())
			assert.Equal(t, []string{"order"}, bodies.all())
		}

		s := p.serve(t, ok)
		client, _ := s.refusing(t, 3, quick())
		err := call(client, post(t, s.URL))
		gaveUp(t, err, retry.ErrMaxAttempts, 3)
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
		assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
}

func TestAHookThatDidNotFireIsNoProof(t *testing.T) {
	for name, tc := range map[string]struct {
		err   error
		sends int
	}{
		"a refused dial":      {&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}, 1},
		"another request":     {&url.Error{Op: "Post", URL: "https://tokens.test", Err: io.EOF}, 1},
		"a known text":        {errors.New("oauth2: cannot fetch token"), 1},
		"a permanent error":   {fs.ErrPermission, 1},
		"the base's own word": {retry.NoEffect(errors.New("the keychain is locked")), 3},
	} {
		s, sends := http1.serve(t, ok), 0
		client := &http.Client{Transport: retryhttp.NewTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodGet {
				return s.base.RoundTrip(req)
			}
			sends++
			req.Body.Close()
			return nil, tc.err
		}), quick())}
		fetch(t, client, get(t, s.URL)) // the base has honoured the trace before

		err := call(client, post(t, s.URL))
		assert.Equal(t, tc.sends, sends, name)
		assert.Equal(t, tc.sends == 1, errors.Is(err, retry.ErrOutcomeUnknown), name)
		assert.Equal(t, tc.sends == 3, retry.HadNoEffect(err), name)
	}
}

func TestDeclarations(t *testing.T) {
	same := func(ctx context.Context) context.Context { return ctx }
	for name, tc := range map[string]struct {
		declare func(context.Context) context.Context
		opts    []retryhttp.Option
		reads   bool
	}{
		"ReadOnly":                   {retryhttp.ReadOnly, nil, true},
		"WithReadOnly":               {same, []retryhttp.Option{retryhttp.WithReadOnly()}, true},
		"Idempotent":                 {retryhttp.Idempotent, nil, false},
		"WithIdempotent":             {same, []retryhttp.Option{retryhttp.WithIdempotent()}, false},
		"the one that promises more": {retryhttp.ReadOnly, []retryhttp.Option{retryhttp.WithIdempotent()}, true},
	} {
		for _, answers := range [][]http.HandlerFunc{{hangUp}, {reply(303, "", "Location", "/result"), unavailable}} {
			s := http1.serve(t, answers...)
			err := call(s.client(quick(), tc.opts...), request(tc.declare(t.Context()), "POST", s.URL, "query"))
			assert.EqualValues(t, 2+len(answers), s.calls.Load(), name)
			assert.Equal(t, tc.reads, retry.HadNoEffect(err), name)
			assert.Equal(t, !tc.reads, errors.Is(err, retry.ErrOutcomeUnknown), name)
			assert.True(t, adapter.MayRepeat(err), name)
		}
	}
}

func TestAWriteThatIsSafeToRepeatMayStillHaveHappened(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, afterwards := range []http.HandlerFunc{hangUp, reply(409, ""), reply(429, "")} {
			s := p.serve(t, hangUp, afterwards)
			err := call(s.client(quick()), post(t, s.URL, "Idempotency-Key", "order-17"))
			assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			assert.False(t, retry.HadNoEffect(err))
			assert.True(t, adapter.MayRepeat(err))
		}
	})
}

func TestAtMostOncePolicy(t *testing.T) {
	s := http1.serve(t, reply(429, ""), unavailable, ok)
	got := fetch(t, s.client(quick(retry.WithAtMostOnce())), request(t.Context(), "PUT", s.URL, "order"))
	assert.Equal(t, 503, got.status)
	gaveUp(t, got.verdict, retry.ErrOutcomeUnknown, 2)
}

func TestNoEffectStaysWithinTheTransport(t *testing.T) {
	refuse := retryhttp.WithClassifier(func(*http.Response, func() []byte) error { return retry.NoEffect(io.EOF) })
	s := http1.serve(t, reply(429, ""))
	clients := []*http.Client{
		s.Client(), s.client(quick()), s.client(quick(), refuse),
		s.client(quick(retry.WithRetryIf(func(error) bool { return false })), refuse),
	}
	for i, client := range clients {
		outer := 0
		err := retry.Do(t.Context(), func(ctx context.Context) error {
			outer++ // work that must not be done twice
			return retry.Transient(call(client, request(ctx, "POST", s.URL, "order")))
		}, quick(retry.WithAtMostOnce(), retry.WithMaxAttempts(10)))
		assert.ErrorIs(t, err, retry.ErrOutcomeUnknown, "client %d", i)
		assert.Equal(t, 1, outer, "client %d", i)
	}
}

func TestFailureAfterRedirectedPost(t *testing.T) {
	for status, wantPosts := range map[int]int{303: 1, 307: 3} {
		var methods journal[string]
		s := http1.serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/next" {
				reply(429, "")(w, r)
				return
			}
			methods.add(r.Method)
			http.Redirect(w, r, "/next", status)
		})
		for _, client := range []*http.Client{s.Client(), s.client(quick(retry.WithMaxAttempts(1)), retryhttp.WithIdempotencyKeys())} {
			before := len(methods.all())
			require.Error(t, callUnder(t, quick(), client, "POST", s.URL))
			assert.Len(t, methods.all()[before:], wantPosts, "after a %d", status)
		}
	}
}

func TestGeneratedKey(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		var keys journal[string]
		keyed := func(next http.HandlerFunc) http.HandlerFunc { return noting(&keys, headerOf("Idempotency-Key"), next) }
		s := p.serve(t, keyed(hangUp), keyed(reply(409, "")), keyed(ok))
		client := s.client(quick(), retryhttp.WithIdempotencyKeys())
		for _, req := range []*http.Request{post(t, s.URL), post(t, s.URL), post(t, s.URL, "Idempotency-Key", "mine"), get(t, s.URL)} {
			require.NoError(t, call(client, req))
		}

		all := keys.all()
		require.Len(t, all, 6)
		assert.Regexp(t, `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`, all[0])
		assert.Equal(t, []string{all[0], all[0], all[0], all[3], "mine", ""}, all)
		assert.NotEqual(t, all[0], all[3])
	})
}

func TestGeneratedKeyIsNotReplacedFromAbove(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, later := range []http.HandlerFunc{hangUp, unavailable, reply(409, ""), reply(429, "")} {
			s := p.serve(t, ok, hangUp, later)
			client := s.client(quick(), retryhttp.WithIdempotencyKeys())
			fetch(t, client, post(t, s.URL))

			ctx, tally := adapter.NewTally(t.Context())
			err := call(client, request(ctx, "POST", s.URL, "order"))
			gaveUp(t, err, retry.ErrMaxAttempts, 3)
			assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			assert.Equal(t, adapter.Report{Attempts: 3, Unknown: true}, tally.Report())
			assert.EqualValues(t, 1+3, s.calls.Load(), "net/http sent none of its own")
		}

		s := p.serve(t, reply(429, ""))
		err := call(s.client(quick(), retryhttp.WithIdempotencyKeys()), post(t, s.URL))
		assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown, "every attempt was refused")
	})
}

func TestGeneratedKeyWithNoBodyIsInDoubt(t *testing.T) {
	s := http1.serve(t, ok, hangUp, reply(429, ""))
	client := s.client(quick(), retryhttp.WithIdempotencyKeys())
	fetch(t, client, get(t, s.URL))

	req := request(t.Context(), "POST", s.URL, "")
	req.Header = nil
	resp, err := client.Transport.RoundTrip(req)
	require.NoError(t, err)
	resp.Body.Close()
	assert.ErrorIs(t, retryhttp.CheckResponse(resp), retry.ErrOutcomeUnknown, "though the later attempts were refused")
}

func TestBodyIsReplayed(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		var bodies journal[string]
		body := strings.Repeat("0123456789", 20_000)
		s := p.serve(t, noting(&bodies, bodyOf, unavailable), noting(&bodies, bodyOf, hangUp), noting(&bodies, bodyOf, ok))
		require.NoError(t, call(s.client(quick()), request(t.Context(), "PUT", s.URL, body)))
		assert.Equal(t, []string{body, body, body}, bodies.all())
	})
}
