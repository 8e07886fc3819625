package known_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/known"
)

type (
	rawResponseError struct {
		cause
		RawResponse *http.Response
	}
	responseValueError struct {
		cause
		Response http.Response
	}
	headerError struct {
		cause
		HTTPStatusCode int32
		Header         http.Header
	}
	embeddingError    struct{ *responseError }
	statusMethodError struct {
		cause
		status int
	}
	waitMethodError struct {
		cause
		status int
	}
	// A lookAlikeError has the right names and the wrong types.
	lookAlikeError struct {
		cause
		StatusCode string
		Response   struct{ StatusCode, Header int }
		Header     []string
	}
)

func (e statusMethodError) StatusCode() int       { return e.status }
func (e waitMethodError) HTTPStatusCode() int     { return e.status }
func (waitMethodError) RetryAfter() time.Duration { return 4 * time.Second }

// shapes returns errors for a response: those that keep a wait, and those that do not.
func shapes(status int, h http.Header) (withWait, without []error) {
	resp := &http.Response{StatusCode: status, Header: h}
	return []error{
			&responseError{Response: resp}, responseError{Response: resp}, &rawResponseError{RawResponse: resp},
			responseValueError{Response: *resp}, embeddingError{&responseError{Response: resp}},
			headerError{HTTPStatusCode: int32(status), Header: h}, waitMethodError{status: status},
		}, []error{
			&statusError{StatusCode: status}, statusMethodError{status: status},
		}
}

func TestShapes(t *testing.T) {
	for status, want := range map[int]known.Class{
		0: known.Unknown, 200: known.Unknown, 1006: known.Unknown,
		404: known.Permanent, 429: known.Throttled, 502: known.Transient,
	} {
		withWait, without := shapes(status, header("Retry-After: 4"))
		for _, err := range append(withWait, without...) {
			err = fmt.Errorf("load: %w", err)
			assert.Equal(t, want, known.Recognize(err).Class, "%d in %#v", status, err)
		}
	}

	withWait, _ := shapes(429, header("Retry-After: 4"))
	for _, err := range withWait {
		assert.Equal(t, 4*time.Second, known.Recognize(err).Wait, "%T", err)
	}
	assert.Zero(t, known.Recognize(lookAlikeError{StatusCode: "404", Response: struct{ StatusCode, Header int }{StatusCode: 404}}))
	assert.Zero(t, known.Recognize(embeddingError{}))
}

func TestResponse(t *testing.T) {
	read := func(status int, within error, lines ...string) known.Fact {
		h := header(lines...)
		return known.Recognize(&responseError{cause{within}, &http.Response{StatusCode: status, Header: h, Request: &http.Request{Header: h}}})
	}
	assert.Equal(t, known.Permanent, read(304, nil).Class)
	assert.Equal(t, known.Permanent, read(409, &stateError{state: "40001"}, "X-Should-Retry: false").Class, "the server's word outranks a code")
	for count, want := range map[string]int{"0": 0, "2": 3, "-1": 0, "many": 0, "99999999999999999999": 1 << 16} {
		assert.Equal(t, want, read(500, nil, "X-Stainless-Retry-Count: "+count).Attempts, count)
	}
	synctest.Test(t, func(t *testing.T) { // whose clock starts at midnight
		assert.Equal(t, 7*time.Second, read(429, nil, "Retry-After: Sat, 01 Jan 2000 00:00:07 GMT").Wait)
	})
}

func TestARefusalAfterARedirectIsNoProof(t *testing.T) {
	for redirect, refused := range map[int]bool{http.StatusSeeOther: false, http.StatusFound: false, http.StatusTemporaryRedirect: true} {
		mux := http.NewServeMux()
		mux.Handle("/orders", http.RedirectHandler("/absent", redirect))
		s := httptest.NewServer(mux)
		defer s.Close()
		resp, err := s.Client().Post(s.URL+"/orders", "", nil)
		require.NoError(t, err)
		resp.Body.Close()
		f := known.Recognize(&responseError{Response: resp})
		assert.Equal(t, known.Permanent, f.Class)
		assert.Equal(t, refused, f.NoEffect, redirect)
	}
}

// ElasticsearchError has the name and the fields of the client's, which is too large to build for a test.
type ElasticsearchError struct {
	cause
	ErrorCause errorCause
	Status     int
}

type errorCause struct {
	Type   string
	Reason *string
}

func TestElasticsearch(t *testing.T) {
	stale, exists := "version conflict, required seqNo [1]", "version conflict, document already exists"
	for _, tc := range []struct {
		status   int
		cause    errorCause
		class    known.Class
		noEffect bool
	}{
		{404, errorCause{Type: "index_not_found_exception"}, known.Permanent, true},
		{409, errorCause{"version_conflict_engine_exception", &stale}, known.Conflict, true},
		{409, errorCause{"version_conflict_engine_exception", &exists}, known.Permanent, true},
		{503, errorCause{Type: "unavailable_shards_exception"}, known.Transient, false},
		{409, errorCause{}, known.Conflict, false}, // an update by query, stopped midway
		{429, errorCause{}, known.Throttled, false},
	} {
		f := known.Recognize(&ElasticsearchError{ErrorCause: tc.cause, Status: tc.status})
		assert.Equal(t, tc.class, f.Class, tc)
		assert.Equal(t, tc.noEffect, f.NoEffect, tc)
	}
}
