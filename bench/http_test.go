package bench

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/retry/retry/retryhttp"
)

type namedTransport struct {
	name string
	http.RoundTripper
}

// transports puts each library over base, with three attempts and no logging.
func transports(base http.RoundTripper) []namedTransport {
	hashicorp := retryablehttp.NewClient()
	hashicorp.HTTPClient, hashicorp.Logger, hashicorp.RetryMax = &http.Client{Transport: base}, nil, 2
	return []namedTransport{
		{"bare", base},
		{"retry", retryhttp.NewTransport(base, nil)},
		{"go-retryablehttp", &retryablehttp.RoundTripper{Client: hashicorp}},
		{"failsafe-go", failsafehttp.NewRoundTripper(base, failsafehttp.NewRetryPolicyBuilder().WithMaxAttempts(3).Build())},
	}
}

// A stubTransport reads the request and answers 200, and allocates nothing.
type stubTransport struct {
	resp http.Response
	body io.ReadCloser
}

// newStub returns a stub whose response has the given header, and a body that is
// empty but could break.
func newStub(header http.Header) *stubTransport {
	return &stubTransport{resp: http.Response{ProtoMajor: 1, ProtoMinor: 1, Header: header}, body: io.NopCloser(new(bytes.Reader))}
}

func (s *stubTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
		if _, err := io.Copy(io.Discard, req.Body); err != nil {
			return nil, err
		}
	}
	s.resp.StatusCode, s.resp.Body, s.resp.Request = http.StatusOK, s.body, req
	return &s.resp, nil
}

// roundTrip returns a function that sends a GET, or a PUT if there is a payload.
func roundTrip(b *testing.B, t http.RoundTripper, url string, payload []byte) func() {
	reader := bytes.NewReader(payload)
	req, err := http.NewRequestWithContext(b.Context(), http.MethodPut, url, reader)
	if err != nil {
		b.Fatal(err)
	}
	if payload == nil {
		req.Method, req.Body, req.GetBody = http.MethodGet, nil, nil
	}
	body := req.Body
	return func() {
		reader.Reset(payload)
		req.Body = body // which a peer replaces
		resp, err := t.RoundTrip(req)
		if err != nil || resp.StatusCode != http.StatusOK {
			b.Fatal(resp, err)
		}
		if resp.ContentLength != 0 {
			_, _ = io.Copy(io.Discard, resp.Body)
		}
		resp.Body.Close()
	}
}

func benchmarkRoundTrip(b *testing.B, base http.RoundTripper, url string, payload []byte) {
	for _, t := range transports(base) {
		b.Run(t.name, func(b *testing.B) {
			send := roundTrip(b, t, url, payload)
			b.ReportAllocs()
			for b.Loop() {
				send()
			}
		})
	}
}

func answerOK(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(w, "ok")
}

// loopback starts a server of HTTP/1 without TLS, or of HTTP/2 with it.
func loopback(b *testing.B, http2 bool, h http.HandlerFunc) (base http.RoundTripper, url string) {
	server := httptest.NewUnstartedServer(h)
	if server.EnableHTTP2 = http2; http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	b.Cleanup(server.Close)
	return server.Client().Transport, server.URL
}

func benchmarkLoopback(b *testing.B, http2 bool, payload []byte) {
	base, url := loopback(b, http2, answerOK)
	contenders := transports(base)
	var calls []func()
	for _, t := range contenders {
		calls = append(calls, roundTrip(b, t, url, payload))
	}
	medians := takeTurns(b, calls...)
	for i, t := range contenders[1:] {
		b.ReportMetric(100*(medians[i+1]/medians[0]-1), t.name+"-%extra")
	}
}

const (
	stubURL  = "http://stub.test/items"
	mebibyte = 1 << 20
)

func BenchmarkRoundTripGet(b *testing.B) {
	benchmarkRoundTrip(b, newStub(http.Header{"Content-Type": {"text/plain"}}), stubURL, nil)
}

func BenchmarkRoundTripGetResumable(b *testing.B) {
	benchmarkRoundTrip(b, newStub(http.Header{"Etag": {`"v1"`}}), stubURL, nil)
}

func BenchmarkRoundTripPut1MiB(b *testing.B) {
	benchmarkRoundTrip(b, newStub(nil), stubURL, make([]byte, mebibyte))
}

func BenchmarkLoopbackGet(b *testing.B) { benchmarkLoopback(b, false, nil) }

func BenchmarkLoopbackGetHTTP2(b *testing.B) { benchmarkLoopback(b, true, nil) }

func BenchmarkLoopbackPut1MiB(b *testing.B) { benchmarkLoopback(b, false, make([]byte, mebibyte)) }

// BenchmarkDownload100MB fetches a resumable file through the bare transport and
// through retryhttp by turns, so that a change in the machine's load hits both.
// It reports the median of each.
func BenchmarkDownload100MB(b *testing.B) {
	content := make([]byte, 100e6)
	for _, protocol := range []string{"HTTP1", "HTTP2"} {
		b.Run(protocol, func(b *testing.B) {
			base, url := loopback(b, protocol == "HTTP2", func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("ETag", `"v1"`)
				http.ServeContent(w, r, "file.bin", time.Time{}, bytes.NewReader(content))
			})
			through := func(t http.RoundTripper) func() {
				return func() { download(b, &http.Client{Transport: t}, url, int64(len(content))) }
			}
			medians := takeTurns(b, through(base), through(retryhttp.NewTransport(base, nil)))
			b.ReportMetric(100*(medians[1]/medians[0]-1), "%extra")
		})
	}
}

func download(b *testing.B, client *http.Client, url string, size int64) {
	resp, err := client.Get(url)
	if err != nil {
		b.Fatal(err)
	}
	defer resp.Body.Close()
	if n, err := io.Copy(io.Discard, resp.Body); n != size || err != nil {
		b.Fatal(n, err)
	}
}
