package bench

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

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
type stubTransport struct{ resp http.Response }

func (s *stubTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
		if _, err := io.Copy(io.Discard, req.Body); err != nil {
			return nil, err
		}
	}
	s.resp.StatusCode, s.resp.Body, s.resp.Request = http.StatusOK, http.NoBody, req
	return &s.resp, nil
}

// benchmarkRoundTrip sends a GET, or a PUT if there is a payload.
func benchmarkRoundTrip(b *testing.B, base http.RoundTripper, url string, payload []byte) {
	for _, t := range transports(base) {
		b.Run(t.name, func(b *testing.B) {
			reader := bytes.NewReader(payload)
			req, err := http.NewRequestWithContext(b.Context(), http.MethodPut, url, reader)
			if err != nil {
				b.Fatal(err)
			}
			if payload == nil {
				req.Method, req.Body, req.GetBody = http.MethodGet, nil, nil
			}
			body := req.Body
			b.ReportAllocs()
			for b.Loop() {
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
		})
	}
}

func benchmarkLoopback(b *testing.B, payload []byte) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "ok")
	}))
	defer server.Close()
	benchmarkRoundTrip(b, server.Client().Transport, server.URL, payload)
}

const (
	stubURL  = "http://stub.test/items"
	mebibyte = 1 << 20
)

func BenchmarkRoundTripGet(b *testing.B) { benchmarkRoundTrip(b, new(stubTransport), stubURL, nil) }

func BenchmarkRoundTripPut1MiB(b *testing.B) {
	benchmarkRoundTrip(b, new(stubTransport), stubURL, make([]byte, mebibyte))
}

func BenchmarkLoopbackGet(b *testing.B) { benchmarkLoopback(b, nil) }

func BenchmarkLoopbackPut1MiB(b *testing.B) { benchmarkLoopback(b, make([]byte, mebibyte)) }
