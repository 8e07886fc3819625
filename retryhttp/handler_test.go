package retryhttp_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retryhttp"
)

// relay starts a service that calls next, and answers 502 if that fails. It
// drops the error, as services do.
func (p protocol) relay(t *testing.T, method string, next *server) *server {
	client := next.client(quick())
	return p.serve(t, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if call(client, request(r.Context(), method, next.URL, "")) != nil {
			w.WriteHeader(http.StatusBadGateway)
		}
	})).ServeHTTP)
}

func TestThreeServicesOverADeadOne(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, death := range []http.HandlerFunc{unavailable, hangUp} {
			dead := p.serve(t, death)
			front := p.relay(t, "GET", p.relay(t, "GET", p.relay(t, "GET", dead)))
			gaveUp(t, call(front.client(quick()), get(t, front.URL)), retry.ErrMaxAttempts, 3)
			assert.EqualValues(t, 3, dead.calls.Swap(0))

			require.Error(t, callUnder(t, quick(), front.Client(), "GET", front.URL))
			assert.EqualValues(t, 3, dead.calls.Load(), "through a plain client")
		}
	})
}

func TestUnknownOutcomeStopsEveryService(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		ledger := p.serve(t, hangUp)
		front := p.relay(t, "PUT", p.relay(t, "POST", ledger))
		assert.ErrorIs(t, callUnder(t, eager(), front.client(eager()), "PUT", front.URL), retry.ErrOutcomeUnknown)
		assert.EqualValues(t, 1, ledger.calls.Load())
	})
}

func TestLayersInOneProcessAddUp(t *testing.T) {
	s := http1.serve(t, unavailable)
	gaveUp(t, callUnder(t, quick(), s.client(quick()), "GET", s.URL), retry.ErrMaxAttempts, 3)
	assert.EqualValues(t, 3, s.calls.Swap(0))

	twice := &http.Client{Transport: retryhttp.NewTransport(s.client(quick()).Transport, quick(retry.WithMaxAttempts(4)))}
	gaveUp(t, call(twice, get(t, s.URL)), retry.ErrMaxAttempts, 6)
	assert.EqualValues(t, 6, s.calls.Load())
}

func TestVerdictIsNotInherited(t *testing.T) {
	s := http1.serve(t, unavailable)
	resp, err := s.client(quick()).Do(get(t, s.URL))
	require.NoError(t, err)
	resp.Body.Close()
	assert.IsType(t, &retryhttp.StatusError{}, call(s.Client(), request(resp.Request.Context(), "GET", s.URL, "")))
}

func TestReportedCount(t *testing.T) {
	for value, calls := range map[string]int{
		"2": 2, "3": 1, "1000": 1,
		"1": 3, "0": 3, "-5": 3, "+3": 3, "3, 3": 3, "three": 3, "": 3, "1001": 3, "99999999999999999999": 3,
	} {
		s := http1.serve(t, reply(503, "", "Retry-Attempts", value, "Retry-Outcome", "fine"))
		fetch(t, s.client(quick()), get(t, s.URL))
		assert.EqualValues(t, calls, s.calls.Load(), "Retry-Attempts: %s", value)
	}
}

// reported returns the header of a handler that gives up after attempts, and
// then answers as next does.
func reported(attempts int, next http.HandlerFunc) http.Header {
	w := httptest.NewRecorder()
	retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if attempts > 0 {
			_ = retry.Do(r.Context(), func(context.Context) error { return io.EOF }, quick(retry.WithMaxAttempts(attempts), retry.WithoutBudget()))
		}
		next(w, r)
	})).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Result().Header
}

func TestHandlersReport(t *testing.T) {
	copied := func(count string) http.HandlerFunc { return reply(502, "", "Retry-Attempts", count) }
	assert.Equal(t, []string{"4"}, reported(4, unavailable)["Retry-Attempts"])
	assert.Equal(t, []string{"1000"}, reported(2000, unavailable)["Retry-Attempts"])
	assert.Equal(t, []string{"7"}, reported(4, copied("7"))["Retry-Attempts"])
	assert.Equal(t, []string{"4"}, reported(4, copied("123456"))["Retry-Attempts"])
	assert.Equal(t, []string{"1"}, reported(0, copied("many"))["Retry-Attempts"])
	assert.NotContains(t, reported(4, ok), "Retry-Attempts")
	assert.NotContains(t, reported(4, unavailable), "Retry-Outcome")
}

func has[I any](w http.ResponseWriter) bool {
	_, ok := w.(I)
	return ok
}

type closeNotifier interface{ CloseNotify() <-chan bool }

func TestHandlerKeepsWhatTheWriterCanDo(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		s := p.serve(t, func(outer http.ResponseWriter, r *http.Request) {
			retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				for method := range reflect.TypeOf(outer).NumMethod() {
					name := reflect.TypeOf(outer).Method(method).Name
					assert.True(t, reflect.ValueOf(w).MethodByName(name).IsValid(), name)
				}
				assert.NoError(t, http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience)))
				assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience)))
				assert.NoError(t, http.NewResponseController(w).Flush())
				_, _ = io.WriteString(w, "a ")
				_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("file"))
			})).ServeHTTP(outer, r)
		})
		assert.Equal(t, "a file", fetch(t, s.Client(), get(t, s.URL)).body)
	})
}

func TestHandlerClaimsNothingThatTheWriterCannotDo(t *testing.T) {
	type (
		W = http.ResponseWriter
		F = http.Flusher
		H = http.Hijacker
		P = http.Pusher
	)
	abilities := func(w W) [3]bool { return [3]bool{has[F](w), has[H](w), has[P](w)} }
	for _, outer := range []W{
		struct{ W }{}, struct {
			W
			F
		}{}, struct {
			W
			H
		}{}, struct {
			W
			P
		}{},
		struct {
			W
			F
			H
		}{}, struct {
			W
			F
			P
		}{}, struct {
			W
			H
			P
		}{}, struct {
			W
			F
			H
			P
		}{},
	} {
		retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			assert.Equal(t, abilities(outer), abilities(w))
			assert.ErrorIs(t, http.NewResponseController(w).EnableFullDuplex(), http.ErrNotSupported)
		})).ServeHTTP(outer, get(t, piped))
	}
}

func TestHandlerTellsOfAClientThatHasGone(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, hidden := range []bool{false, true} {
			gone := make(chan bool, 1)
			s := p.serve(t, func(w http.ResponseWriter, r *http.Request) {
				w.(http.Flusher).Flush()
				if hidden {
					w = struct{ http.ResponseWriter }{w}
				}
				retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					gone <- <-w.(closeNotifier).CloseNotify()
				})).ServeHTTP(w, r)
			})
			resp, err := s.Client().Do(get(t, s.URL))
			require.NoError(t, err)
			resp.Body.Close()
			assert.True(t, <-gone)
		}
	})
}

func TestMiddlewareSeesWhatTheRouterFound(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /shops/{shop}/files/{path...}", func(_ http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = r.FormValue("for")
	})
	r := httptest.NewRequest(http.MethodGet, "/shops/7/files/a/b?for=me", nil)
	ctx := r.Context()
	retryhttp.Handler(mux).ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, "GET /shops/{shop}/files/{path...}", r.Pattern)
	assert.Equal(t, []string{"7", "a/b", "me", "me"}, []string{r.PathValue("shop"), r.PathValue("path"), r.Form.Get("for"), r.RemoteAddr})
	assert.Equal(t, ctx, r.Context())
}

func TestHandlerRemovesUploadedFiles(t *testing.T) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("file", "name")
	require.NoError(t, err)
	_, _ = io.WriteString(file, "too long for memory")
	require.NoError(t, form.Close())
	req := httptest.NewRequest(http.MethodPost, "/", &body)
	req.Header.Set("Content-Type", form.FormDataContentType())

	var path string
	retryhttp.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		require.NoError(t, r.ParseMultipartForm(1))
		f, _, err := r.FormFile("file")
		require.NoError(t, err)
		defer f.Close()
		path = f.(*os.File).Name()
	})).ServeHTTP(httptest.NewRecorder(), req)
	assert.NoFileExists(t, path)
}

func FuzzReport(f *testing.F) {
	f.Add("3", "unknown")
	f.Add("-1", "")
	f.Add("99999999999999999999", "\r\nInjected: yes")
	f.Fuzz(func(t *testing.T, count, outcome string) {
		header := http.Header{"Retry-Attempts": {count}, "Retry-Outcome": {outcome}}
		err := retryhttp.CheckResponse(&http.Response{StatusCode: http.StatusServiceUnavailable, Header: header, Request: request(t.Context(), "PUT", piped, "")})
		require.Equal(t, outcome != "unknown", adapter.MayRepeat(err))
		if e := new(retry.Error); errors.As(err, &e) {
			require.True(t, 1 <= e.Attempts && e.Attempts <= 1000, "read %d", e.Attempts)
		}

		passed := reported(0, reply(503, "", "Retry-Attempts", count, "Retry-Outcome", outcome))
		require.Subset(t, []string{"unknown"}, passed["Retry-Outcome"])
		for _, value := range passed["Retry-Attempts"] {
			n, _ := strconv.Atoi(value)
			require.True(t, 1 <= n && n <= 1000 && value == strconv.Itoa(n), "wrote %q", value)
		}
	})
}
