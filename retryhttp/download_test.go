package retryhttp_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

const (
	letters = "abcdefghijklmnopqrstuvwxyz"
	v1, v2  = `"v1"`, `"v2"`
)

// file serves content with ranges, under header names and values in turn.
func file(content string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Add(header[i], header[i+1])
		}
		modified, _ := http.ParseTime(w.Header().Get("Last-Modified"))
		http.ServeContent(w, r, "letters.txt", modified, strings.NewReader(content))
	}
}

// streamed answers without a Content-Length.
func streamed(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reply(status, "", header...)(w, r)
		_ = http.NewResponseController(w).Flush()
		_, _ = io.WriteString(w, body)
	}
}

// download returns as much of a body as arrives.
func download(t *testing.T, c *http.Client, req *http.Request) (string, error) {
	t.Helper()
	resp, err := c.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func TestDownloadResumes(t *testing.T) {
	const longAgo = "Sat, 01 Jan 2000 00:00:00 GMT"
	tagged, dated, zipped := file(letters, "ETag", v1), file(letters, "Last-Modified", longAgo), file(letters, "ETag", v1, "Content-Encoding", "br", "Content-Length", "26")
	tests := []struct {
		name, asked, want string
		handlers          []http.HandlerFunc
		ranges            string
	}{
		{"by ETag", "", letters, []http.HandlerFunc{cutAfter(10, tagged), tagged}, "bytes=10-"},
		{"by an old date", "", letters, []http.HandlerFunc{cutAfter(10, dated), dated}, "bytes=10-"},
		{"in the caller's own encoding", "", letters, []http.HandlerFunc{cutAfter(10, zipped), zipped}, "bytes=10-"},
		{"with a date that the range leaves out", "", letters,
			[]http.HandlerFunc{cutAfter(10, dated), reply(206, letters[10:], "Content-Range", "bytes 10-25/26")}, "bytes=10-"},
		{"with an encoding that the range leaves out", "", letters, []http.HandlerFunc{cutAfter(10, zipped), tagged}, "bytes=10-"},
		{"more often than the attempt limit", "", letters, []http.HandlerFunc{cutAfter(5, tagged)}, "bytes=5- bytes=10- bytes=15- bytes=20- bytes=25-"},
		{"past a failure", "", letters, []http.HandlerFunc{cutAfter(10, tagged), unavailable, tagged}, "bytes=10- bytes=10-"},
		{"from the first byte", "", letters, []http.HandlerFunc{cutAfter(0, tagged), tagged}, "bytes=0-"},
		{"from the first byte without ranges", "", letters,
			[]http.HandlerFunc{cutAfter(0, tagged), reply(200, letters, "ETag", v1)}, "bytes=0-"},
		{"within the caller's range", "bytes=2-11", "cdefghijkl", []http.HandlerFunc{cutAfter(4, tagged), tagged}, "bytes=6-11"},
		{"within the caller's suffix", "bytes=-5", "vwxyz", []http.HandlerFunc{cutAfter(4, tagged), tagged}, "bytes=25-"},
		{"of unknown length", "", letters, []http.HandlerFunc{cutAfter(10, streamed(200, letters, "ETag", v1)), tagged}, "bytes=10-"},
		{"of unknown length, cut at its end", "", letters, []http.HandlerFunc{cutAfter(26, streamed(200, letters, "ETag", v1)), tagged}, "bytes=26-"},
		{"from a server that caps a range", "", letters,
			[]http.HandlerFunc{cutAfter(10, tagged), reply(206, "klm", "ETag", v1, "Content-Range", "bytes 10-12/26"), tagged}, "bytes=10- bytes=13-"},
		{"from a server that ends a range early", "", letters,
			[]http.HandlerFunc{cutAfter(10, tagged), streamed(206, "klm", "ETag", v1, "Content-Range", "bytes 10-25/26"), tagged}, "bytes=10- bytes=13-"},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, tt := range tests {
			t.Run(tt.name, func(t *testing.T) {
				var ranges journal[string]
				var handlers []http.HandlerFunc
				for _, h := range tt.handlers {
					handlers = append(handlers, noting(&ranges, headerOf("Range"), h))
				}
				s := p.serve(t, handlers...)
				req := get(t, s.URL)
				if tt.asked != "" {
					req.Header.Set("Range", tt.asked)
				}
				got, err := download(t, s.client(quick()), req)
				require.NoError(t, err)
				assert.Equal(t, tt.want, got)
				assert.Equal(t, tt.ranges, strings.Join(ranges.all()[1:], " "))
				assert.Equal(t, tt.asked, req.Header.Get("Range"))
			})
		}
	})
}

type zipWriter struct {
	http.ResponseWriter
	zip *gzip.Writer
}

func (w zipWriter) WriteHeader(status int) {
	w.Header().Del("Content-Length")
	w.Header().Set("Content-Encoding", "gzip")
	w.ResponseWriter.WriteHeader(status)
}

func (w zipWriter) Write(p []byte) (int, error) { return w.zip.Write(p) }

// compressing leaves the ETag and the ranges of the plain file on what it sends.
func compressing(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		zip := gzip.NewWriter(w)
		next(zipWriter{w, zip}, r)
		_ = zip.Close()
	}
}

func TestDownloadThatIsCompressedOnTheFly(t *testing.T) {
	plain := file(strings.Repeat(letters, 1000), "ETag", v1)
	whole := bodyOf(&http.Request{Body: recorded(compressing(plain), get(t, piped)).Body})
	sized := reply(200, whole, "ETag", v1, "Content-Encoding", "gzip", "Content-Length", fmt.Sprint(len(whole)))
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, first := range []http.HandlerFunc{compressing(plain), sized} {
			for _, resume := range []http.HandlerFunc{compressing(plain), plain} {
				s := p.serve(t, cutAfter(50, first), resume)
				got, err := download(t, s.client(quick()), request(t.Context(), "GET", s.URL, "", "Accept-Encoding", "gzip"))
				require.Error(t, err)
				assert.Equal(t, whole[:50], got)
			}
		}
	})
}

func TestDownloadSaysWhyItIsNotResumed(t *testing.T) {
	for want, h := range map[string]http.HandlerFunc{
		"neither a strong ETag": file(letters, "ETag", "W/"+v1),
		"accepts no ranges":     reply(200, letters, "ETag", v1, "Accept-Ranges", "none"),
		"declares trailers":     reply(200, letters, "ETag", v1, "Trailer", "Digest"),
		"compressed on the way": compressing(file(letters, "ETag", v1)),
	} {
		s := http1.serve(t, cutAfter(20, h))
		_, err := download(t, s.client(quick()), get(t, s.URL))
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}

func TestStalledDownloadResumes(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		tagged := file(letters, "ETag", v1)
		s := p.serve(t, stallAfter(10, tagged), stallAfter(10, tagged), tagged)
		got, err := download(t, s.client(quick(retry.WithAttemptTimeout(500*time.Millisecond))), get(t, s.URL))
		require.NoError(t, err)
		assert.Equal(t, letters, got)
	})
}

func TestDownloadNeverJoinsWhatDoesNotFit(t *testing.T) {
	other, rest := strings.ToUpper(letters), letters[10:]
	part := func(body, contentRange string, header ...string) http.HandlerFunc {
		return reply(206, body, append(header, "Content-Range", contentRange)...)
	}
	tests := []struct {
		name   string
		resume http.HandlerFunc
		want   string
	}{
		{"a new version", file(other, "ETag", v2), "has changed"},
		{"a range of a new version", part(other[10:], "bytes 10-25/26", "ETag", v2), "has changed"},
		{"a weak validator", part(other[10:], "bytes 10-25/26", "ETag", "W/"+v1), "has changed"},
		{"no validator", part(other[10:], "bytes 10-25/26"), "has changed"},
		{"another size", part(other[10:], "bytes 10-25/30", "ETag", v1), "has changed"},
		{"another encoding", part(other[10:], "bytes 10-25/26", "ETag", v1, "Content-Encoding", "br"), "has changed"},
		{"the whole again", reply(200, letters, "ETag", v1), "did not send a range"},
		{"a 200 that claims a range", reply(200, rest, "ETag", v1, "Content-Range", "bytes 10-25/26"), "did not send a range"},
		{"a redirect", reply(302, "", "Location", "/elsewhere"), "did not send a range"},
		{"an earlier start", part(letters[9:], "bytes 9-25/26", "ETag", v1), "another range"},
		{"a later start", part(letters[11:], "bytes 11-25/26", "ETag", v1), "another range"},
		{"a later end", part(rest+"!", "bytes 10-26/*", "ETag", v1), "another range"},
		{"another length", part(letters, "bytes 10-25/26", "ETag", v1), "another range"},
		{"two ranges", part(rest, "bytes 10-25/26", "ETag", v1, "Content-Range", "bytes 0-15/26"), "another range"},
		{"no range", reply(206, rest, "ETag", v1), "another range"},
		{"more than its range", streamed(206, "ab", "ETag", v1, "Content-Range", "bytes 10-10/26"), "more than the range"},
		{"nothing, for ever", streamed(206, "", "ETag", v1, "Content-Range", "bytes 10-25/26"), "gave up after 3 attempts"},
		{"a cut at once, for ever", cutAfter(0, file(letters, "ETag", v1)), "gave up after 3 attempts"},
		{"an end that is not the end", reply(416, "", "Content-Range", "bytes */10"), "416"},
		{"a refusal", reply(403, "the link has expired"), "403 Forbidden"},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, tt := range tests {
			t.Run(tt.name, func(t *testing.T) {
				s := p.serve(t, cutAfter(10, file(letters, "ETag", v1)), tt.resume)
				got, err := download(t, s.client(quick()), get(t, s.URL))
				assert.ErrorContains(t, err, tt.want)
				assert.Equal(t, letters[:10], got)
			})
		}
	})
}

func TestWhatIsNotResumed(t *testing.T) {
	tagged := file(letters, "ETag", v1)
	compressed := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", v1)
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = io.WriteString(z, letters)
		z.Close()
	}
	tests := []struct {
		name, method string
		ctx          context.Context
		handler      http.HandlerFunc
	}{
		{"no validator", "GET", t.Context(), file(letters)},
		{"a weak ETag", "GET", t.Context(), file(letters, "ETag", "W/"+v1, "Last-Modified", "Sat, 01 Jan 2000 00:00:00 GMT")},
		{"a fresh date", "GET", t.Context(), file(letters, "Last-Modified", "Sat, 01 Jan 2000 00:00:00 GMT", "Date", "Sat, 01 Jan 2000 00:00:59 GMT")},
		{"decompressed", "GET", t.Context(), compressed},
		{"ranges refused", "GET", t.Context(), reply(200, letters, "ETag", v1, "Accept-Ranges", "none")},
		{"trailers", "GET", t.Context(), streamed(200, letters, "ETag", v1, "Trailer", "Digest")},
		{"an error page", "GET", t.Context(), reply(404, letters, "ETag", v1)},
		{"a PUT", "PUT", t.Context(), tagged},
		{"NoRetries", "GET", retryhttp.NoRetries(t.Context()), tagged},
		{"one attempt", "GET", retryhttp.UsePolicy(t.Context(), quick(retry.WithMaxAttempts(1))), tagged},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, tt := range tests {
			s := p.serve(t, cutAfter(15, tt.handler), tagged)
			_, err := download(t, s.client(quick()), request(tt.ctx, tt.method, s.URL, ""))
			assert.Error(t, err, tt.name)
			assert.EqualValues(t, 1, s.calls.Load(), tt.name)
		}
	})
	t.Run("an error that is not the connection's", func(t *testing.T) {
		corrupt := errors.New("checksum mismatch")
		checking := roundTripFunc(func(*http.Request) (*http.Response, error) {
			body := io.NopCloser(io.MultiReader(strings.NewReader(letters), iotest.ErrReader(corrupt)))
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Etag": {v1}}, ContentLength: 26, Body: body}, nil
		})
		_, err := download(t, &http.Client{Transport: retryhttp.NewTransport(checking, nil)}, get(t, piped))
		assert.Same(t, corrupt, err)
	})
}

func TestObserversHearOfEachResume(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		var events journal[retry.Event]
		tagged := file(letters, "ETag", v1)
		s := p.serve(t, cutAfter(10, tagged), cutAfter(10, tagged), file("new", "ETag", v2))
		_, err := download(t, s.client(quick(observed(&events))), get(t, s.URL))
		assert.ErrorContains(t, err, "broke at byte 20")

		var kinds []string
		for _, e := range events.all() {
			kinds = append(kinds, e.Kind.String())
		}
		require.Equal(t, []string{"success", "wait", "retry", "success", "wait", "retry", "give up"}, kinds)
		assert.ErrorContains(t, events.all()[1].Err, "broke at byte 10")
	})
}

func TestDoStartsOverWhenTheResourceHasChanged(t *testing.T) {
	s := http1.serve(t, cutAfter(10, file(letters, "ETag", v1)), file("new", "ETag", v2))
	client := s.client(quick())
	got, err := retry.DoValue(t.Context(), func(ctx context.Context) (string, error) {
		return download(t, client, request(ctx, "GET", s.URL, ""))
	}, quick())
	require.NoError(t, err)
	assert.Equal(t, "new", got)
}

func TestResumeIsAnAttemptLikeAnyOther(t *testing.T) {
	tagged := file(letters, "ETag", v1)
	virtual(t, "it has credentials", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		var keys keyring
		var tokens journal[string]
		s := serve(cutAfter(10, tagged), unauthorized, noting(&tokens, headerOf("Authorization"), tagged))
		assert.Equal(t, letters, fetch(t, s.client(nil, keys.options()...), get(t, piped)).body)
		assert.Equal(t, []string{"token1"}, tokens.all())
	})
	virtual(t, "it keeps the server's wait", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s, start := serve(cutAfter(10, tagged), reply(429, "", "Retry-After", "20"), tagged), time.Now()
		assert.Equal(t, letters, fetch(t, s.client(quick(retry.WithJitter(retry.NoJitter))), get(t, piped)).body)
		assert.Equal(t, 20*time.Second, time.Since(start))
	})
	virtual(t, "it has a timeout", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s := serve(cutAfter(10, tagged), stallAfter(0, tagged), tagged)
		assert.Equal(t, letters, fetch(t, s.client(quick(retry.WithAttemptTimeout(time.Second))), get(t, piped)).body)
	})
	virtual(t, "a slow reader is no stall", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s := serve(tagged)
		resp, err := s.client(quick(retry.WithAttemptTimeout(time.Second))).Do(get(t, piped))
		require.NoError(t, err)
		defer resp.Body.Close()
		for range letters {
			time.Sleep(time.Minute)
			_, err = io.ReadFull(resp.Body, make([]byte, 1))
			require.NoError(t, err)
		}
		assert.EqualValues(t, 1, s.calls.Load())
	})
	virtual(t, "it follows a hedge", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		assert.Equal(t, letters, fetch(t, hedging(serve(stall, cutAfter(10, tagged), tagged)), get(t, piped)).body)
	})
	for name, resume := range map[string]http.HandlerFunc{"a wait": reply(429, "", "Retry-After", "50"), "a request": stall, "a read": stallAfter(3, tagged)} {
		virtual(t, "Close ends "+name, func(t *testing.T, serve func(...http.HandlerFunc) *server) {
			s, start := serve(cutAfter(10, tagged), resume), time.Now()
			resp, err := s.client(quick()).Do(get(t, piped))
			require.NoError(t, err)
			time.AfterFunc(time.Second, func() { resp.Body.Close() })
			_, err = io.ReadAll(resp.Body)
			assert.Error(t, err)
			assert.Equal(t, time.Second, time.Since(start))
			assert.EqualValues(t, 2, s.calls.Load())
		})
	}
	virtual(t, "the caller's deadline is no cut", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s := serve(stallAfter(10, tagged))
		_, err := download(t, s.client(quick()), request(ctx, "GET", piped, ""))
		assert.Equal(t, context.DeadlineExceeded, err)
		assert.EqualValues(t, 1, s.calls.Load())
	})
}

// The server changes the resource, cuts bodies, fails, and ignores either header
// at random. What arrives must be the start of one version, and all of it unless
// there is an error. Every body must be closed.
func TestDownloadIsAlwaysOneVersion(t *testing.T) {
	var whole int
	for seed := range uint64(300) {
		random, version := rand.New(rand.NewPCG(seed, 0)), 0
		content := func(version int) string { return strings.Repeat(fmt.Sprint(version, letters), 3) }
		var open atomic.Int64
		base := roundTripFunc(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			switch n := random.IntN(20); {
			case req.Header.Get("Range") == "":
			case n == 0:
				return nil, io.EOF
			case n == 1:
				req.Header.Del("Range")
			case n == 2:
				req.Header.Del("If-Range")
				fallthrough
			case n == 3:
				version++
			case n == 4:
				req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", random.IntN(40), 40+random.IntN(50)))
			}
			resp := recorded(file(content(version), "ETag", fmt.Sprintf(`"%d"`, version)), req)
			body := io.Reader(resp.Body)
			if n := random.Int64N(60); n < resp.ContentLength {
				body = io.MultiReader(io.LimitReader(body, n), iotest.ErrReader(io.ErrUnexpectedEOF))
			}
			if random.IntN(2) == 0 {
				body, resp.ContentLength = iotest.DataErrReader(iotest.HalfReader(body)), -1
			}
			open.Add(1)
			resp.Body = countedBody{io.NopCloser(body), sync.OnceFunc(func() { open.Add(-1) })}
			return resp, nil
		})
		got, err := download(t, &http.Client{Transport: retryhttp.NewTransport(base, quick())}, get(t, piped))
		require.True(t, strings.HasPrefix(content(0), got), "seed %d: %s", seed, got)
		require.Zero(t, open.Load(), "seed %d", seed)
		if err == nil {
			require.Equal(t, content(0), got, "seed %d", seed)
			whole++
		}
	}
	assert.Greater(t, whole, 100)
}

func TestResponseBuffer(t *testing.T) {
	buffer := retryhttp.WithResponseBuffer(26)
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, whole := range []http.HandlerFunc{file(letters), streamed(200, letters)} {
			s := p.serve(t, cutAfter(10, whole), whole)
			assert.Equal(t, result{200, letters, nil}, fetch(t, s.client(quick(), buffer), get(t, s.URL)))

			s = p.serve(t, cutAfter(10, whole))
			_, err := s.client(quick(), buffer).Do(get(t, s.URL))
			gaveUp(t, err, retry.ErrMaxAttempts, 3)
		}

		long := file(letters+letters, "ETag", v1)
		for _, first := range []http.HandlerFunc{long, streamed(200, letters+letters, "ETag", v1)} {
			s := p.serve(t, cutAfter(30, first), long)
			assert.Equal(t, letters+letters, fetch(t, s.client(quick(), buffer), get(t, s.URL)).body, "a longer body still resumes")
		}

		s := p.serve(t, cutAfter(2, reply(429, "later")), created)
		assert.NoError(t, call(s.client(quick(), buffer), post(t, s.URL)), "a refusal is one even if its body breaks")
	})
	virtual(t, "is under the attempt timeout", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		s, start := serve(stallAfter(10, file(letters)), file(letters)), time.Now()
		assert.Equal(t, letters, fetch(t, s.client(quick(retry.WithAttemptTimeout(time.Second)), buffer), get(t, piped)).body)
		assert.Equal(t, time.Second, time.Since(start))
	})
	virtual(t, "leaves events and long bodies alone", func(t *testing.T, serve func(...http.HandlerFunc) *server) {
		for _, stream := range []http.HandlerFunc{streamed(200, letters, "Content-Type", "text/event-stream"), file(letters + "!")} {
			resp, err := serve(stallAfter(1, stream)).client(nil, buffer).Do(get(t, piped))
			require.NoError(t, err)
			resp.Body.Close()
		}
	})
}
