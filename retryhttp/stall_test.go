package retryhttp_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// slowly reads a megabyte of the request each second, until it has read so many.
func slowly(megabytes int, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for range megabytes {
			time.Sleep(time.Second)
			_, _ = io.CopyN(io.Discard, r.Body, 1<<20)
		}
		next(w, r)
	}
}

func TestAnUploadThatMovesIsNotStuck(t *testing.T) {
	data := make([]byte, 15<<20)
	for name, body := range map[string]func() io.Reader{
		"in memory": func() io.Reader { return bytes.NewReader(data) },
		"a stream":  func() io.Reader { return io.MultiReader(bytes.NewReader(data)) },
	} {
		put := func(t *testing.T, s *server) error {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, piped, body())
			require.NoError(t, err)
			return call(s.client(quick(retry.WithAttemptTimeout(10*time.Second), retry.WithMaxAttempts(1))), req)
		}
		virtual(t, name, func(t *testing.T, serve func(...http.HandlerFunc) *server) {
			assert.NoError(t, put(t, serve(slowly(15, ok))))
		})
		virtual(t, name+", until it stops", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
			start := time.Now()
			assert.ErrorIs(t, put(t, serve(slowly(12, after(time.Minute, ok)))), context.DeadlineExceeded)
			assert.Equal(t, 22*time.Second, time.Since(start))
		})
	}
}

func TestStallTimeout(t *testing.T) {
	pieces := trickle(200, strings.Split(letters, "")...)
	virtual(t, "lets a body that moves take its time", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		assert.Equal(t, letters, fetch(t, serve(pieces).client(nil, retryhttp.WithStallTimeout(61*time.Second)), get(t, piped)).body)
	})
	virtual(t, "and its reader too", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		resp, err := serve(ok).client(nil, retryhttp.WithStallTimeout(time.Second)).Do(get(t, piped))
		require.NoError(t, err)
		defer resp.Body.Close()
		time.Sleep(time.Hour)
		assert.Equal(t, "ok", bodyOf(&http.Request{Body: resp.Body}))
	})
	eachProtocol(t, func(t *testing.T, p protocol) {
		tagged := file(letters, "ETag", v1)
		s := p.serve(t, stallAfter(3, created), stallAfter(10, tagged), tagged)
		client := s.client(quick(), retryhttp.WithStallTimeout(timeout))
		got, err := download(t, client, post(t, s.URL))
		assert.Equal(t, "ord", got)
		assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.ErrorIs(t, err, retry.ErrPartlyDone)

		assert.Equal(t, letters, fetch(t, client, get(t, s.URL)).body, "a download resumes")
	})
	assert.ErrorContains(t, call(retryhttp.NewClient(nil, retryhttp.WithStallTimeout(0)), get(t, piped)), "WithStallTimeout(0s): must be positive")
}
