//go:build unix

package tally

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// A way leads to a server, whose URL it returns, and sets base up for it.
type way func(t *testing.T, s *httptest.Server, base *http.Transport) string

func httpRoutes() (routes []route) {
	for _, w := range []struct {
		name string
		way  way
	}{{"HTTP1", plain}, {"HTTP2", secure}, {"h2c", cleartextHTTP2}, {"HTTP1 nginx", proxied("")}, {"HTTP2 nginx", proxied("ssl http2")}} {
		for _, b := range []struct {
			name string
			wrap func(*testing.T, http.RoundTripper) http.RoundTripper
		}{{"bare", bare}, {"otelhttp", traced}, {"oauth2", authorised}, {"no httptrace", deaf}} {
			routes = append(routes, route{w.name + ", " + b.name, func(t *testing.T, l *ledger) client {
				dial := dialer(t)
				base := &http.Transport{
					MaxIdleConnsPerHost: callers, Protocols: new(http.Protocols),
					DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return dial(ctx, addr) },
				}
				t.Cleanup(base.CloseIdleConnections)
				return httpClient(t, w.way(t, httpServer(t, l), base), b.wrap(t, base))
			}})
		}
	}
	return routes
}

func plain(_ *testing.T, s *httptest.Server, base *http.Transport) string {
	base.Protocols.SetHTTP1(true)
	s.Start()
	return s.URL
}

func secure(_ *testing.T, s *httptest.Server, base *http.Transport) string {
	s.EnableHTTP2 = true
	s.StartTLS()
	trust(base, s)
	return s.URL
}

func trust(base *http.Transport, s *httptest.Server) {
	base.Protocols.SetHTTP1(true)
	base.Protocols.SetHTTP2(true)
	base.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	base.TLSClientConfig.RootCAs.AddCert(s.Certificate())
}

func cleartextHTTP2(_ *testing.T, s *httptest.Server, base *http.Transport) string {
	base.Protocols.SetUnencryptedHTTP2(true)
	s.Config.Protocols = base.Protocols
	s.Start()
	return s.URL
}

func proxied(options string) way {
	return func(t *testing.T, s *httptest.Server, base *http.Transport) string {
		// By default nginx sends a PUT again by itself, and passes on only the second answer.
		const pass = `proxy_next_upstream off; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_pass http://app`
		plain(t, s, base)
		if options == "" {
			return "http://" + nginx(t, "", pass, s.Listener.Addr().String(), nil)
		}
		issuer := httptest.NewTLSServer(nil)
		issuer.Close()
		trust(base, issuer)
		key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
		require.NoError(t, err)
		both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
		return "https://" + nginx(t, options+"; ssl_certificate pem; ssl_certificate_key pem", pass, s.Listener.Addr().String(), map[string][]byte{"pem": both})
	}
}

func bare(_ *testing.T, base http.RoundTripper) http.RoundTripper { return base }

func traced(_ *testing.T, base http.RoundTripper) http.RoundTripper {
	return otelhttp.NewTransport(base)
}

// authorised gets tokens that last for a second, from a server that often fails.
func authorised(t *testing.T, base http.RoundTripper) http.RoundTripper {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if rand.IntN(2) == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"access_token": "token", "expires_in": 11}`)
	}))
	t.Cleanup(tokens.Close)
	config := clientcredentials.Config{TokenURL: tokens.URL, AuthStyle: oauth2.AuthStyleInHeader}
	return &oauth2.Transport{Base: base, Source: config.TokenSource(t.Context())}
}

func deaf(_ *testing.T, base http.RoundTripper) http.RoundTripper { return deafTransport{base} }

type deafTransport struct{ base http.RoundTripper }

func (d deafTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return d.base.RoundTrip(req.WithContext(withoutValues{req.Context()}))
}

type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

// httpServer acts on a write's header alone, which is the earliest that a server can.
func httpServer(t *testing.T, l *ledger) *httptest.Server {
	sockets := listen(t)
	s := &httptest.Server{Listener: sockets, Config: &http.Server{IdleTimeout: 5 * time.Millisecond, ErrorLog: log.New(io.Discard, "", 0)}}
	s.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.Atoi(r.Header.Get("Write"))
		if err != nil {
			return
		}
		f := l.arrive(id)
		if f != refuse && f != reject && f != resetBefore {
			l.apply(id, r.Header.Get("Idempotency-Key"))
		}
		_, _ = io.Copy(io.Discard, r.Body)
		switch f {
		case refuse:
			w.WriteHeader(http.StatusTooManyRequests)
		case reject:
			w.WriteHeader(http.StatusBadRequest)
		case failAfter:
			w.WriteHeader([]int{http.StatusRequestTimeout, 499, http.StatusServiceUnavailable}[id%3])
		case cutReply:
			_, _ = io.WriteString(w, "the first half")
			_ = http.NewResponseController(w).Flush()
			fallthrough
		case resetBefore, resetAfter:
			panic(http.ErrAbortHandler)
		case dropAfter:
			sockets.drop(r.RemoteAddr)
		case dawdle:
			time.Sleep(rand.N(20 * time.Millisecond))
		case goAway:
			w.Header().Set("Connection", "close")
		}
	})
	t.Cleanup(s.Close)
	return s
}

func httpClient(t *testing.T, url string, base http.RoundTripper) client {
	usual := &http.Client{Transport: retryhttp.NewTransport(base, newPolicy())}
	keying := &http.Client{Transport: retryhttp.NewTransport(base, newPolicy(), retryhttp.WithIdempotencyKeys())}
	for _, c := range []*http.Client{usual, keying} { // only an answer shows that a base is deaf
		require.Eventually(t, func() bool { return exchange(t.Context(), c, http.MethodGet, url, nil, nil) == nil }, time.Minute, time.Millisecond)
	}
	hasty := newPolicy(retry.WithAttemptTimeout(5 * time.Millisecond))
	return client{
		read: func(ctx context.Context) { _ = exchange(ctx, usual, http.MethodGet, url, nil, nil) },
		write: func(ctx context.Context, id int, r *rand.Rand) (unsafe bool, err error) {
			c, method, header := usual, http.MethodPost, http.Header{"Write": {fmt.Sprint(id)}}
			body := []io.Reader{nil, strings.NewReader("order"), strings.NewReader("order"), io.MultiReader(strings.NewReader("order"))}[r.IntN(4)]
			switch r.IntN(8) {
			case 0:
				c = keying
			case 1:
				header.Set("Idempotency-Key", fmt.Sprint("order-", id))
			case 2:
				method = http.MethodPut
			}
			if r.IntN(8) == 0 {
				ctx = retryhttp.UsePolicy(ctx, hasty)
			}
			return method != http.MethodPut, exchange(ctx, c, method, url, header, body)
		},
	}
}

func exchange(ctx context.Context, c *http.Client, method, url string, header http.Header, body io.Reader) error {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := c.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := retryhttp.CheckResponse(resp); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
