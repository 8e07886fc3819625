package known_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/known"
)

// through returns what is known of a request through proxy, which never dials the target.
func through(t *testing.T, proxy *url.URL) known.Fact {
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}
	_, err := client.Get("https://" + proxy.Host)
	require.Error(t, err)
	return known.Recognize(err)
}

func TestRefusedCONNECT(t *testing.T) {
	for status, want := range map[int]known.Class{
		401: known.Permanent, 403: known.Permanent, 405: known.Permanent, 407: known.Permanent,
		429: known.Unknown, 502: known.Unknown, 503: known.Unknown,
	} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		defer proxy.Close()
		f := through(t, &url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()})
		assert.Equal(t, want, f.Class, status)
		assert.Equal(t, want == known.Permanent, f.NoEffect, status)
	}
}

func TestRefusedSOCKS(t *testing.T) {
	const noAuth, password = "\x05\x00", "\x05\x02"
	for name, tc := range map[string]struct {
		replies string
		want    known.Class
	}{
		"no method in common": {"\x05\xff", known.Permanent},
		"a wrong password":    {password + "\x01\x01", known.Permanent},
		"not a SOCKS proxy":   {"HTTP/1.1 400", known.Permanent},
		"against its rules":   {noAuth + "\x05\x02\x00\x01", known.Permanent},
		"no such command":     {noAuth + "\x05\x07\x00\x01", known.Permanent},
		"its own failure":     {noAuth + "\x05\x01\x00\x01", known.Transient},
		"the server refuses":  {noAuth + "\x05\x05\x00\x01", known.Transient},
	} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer l.Close()
		go func() {
			if conn, err := l.Accept(); err == nil {
				defer conn.Close()
				_, _ = io.WriteString(conn, tc.replies)
				_, _ = io.Copy(io.Discard, conn)
			}
		}()
		f := through(t, &url.URL{Scheme: "socks5", Host: l.Addr().String(), User: url.UserPassword("test", "test")})
		assert.Equal(t, tc.want, f.Class, name)
		assert.True(t, f.NoEffect, name)
	}
}
