package retryhttp_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// From RFC 9113.
const (
	frameData, frameHeaders, frameReset, frameSettings, frameGoAway = 0, 1, 3, 4, 7
	flagEndStream, flagAck, flagEndHeaders                          = 1, 1, 4
	codeProtocolError, codeInternalError, codeRefusedStream         = 1, 2, 7
)

func writeFrame(w io.Writer, kind, flags byte, stream uint32, payload ...byte) {
	header := binary.BigEndian.AppendUint32([]byte{0, 0, byte(len(payload)), kind, flags}, stream)
	_, _ = w.Write(append(header, payload...))
}

// A move is what a frameServer does with a request that it has read.
type move func(conn net.Conn, stream uint32)

func answerOK(conn net.Conn, stream uint32) {
	const status200 = 0x88
	writeFrame(conn, frameHeaders, flagEndStream|flagEndHeaders, stream, status200)
}

func reset(code byte) move {
	return func(conn net.Conn, stream uint32) { writeFrame(conn, frameReset, 0, stream, 0, 0, 0, code) }
}

// goAwayBefore says that the request will not be processed.
func goAwayBefore(conn net.Conn, _ uint32) { writeFrame(conn, frameGoAway, 0, 0, make([]byte, 8)...) }

// goAwayAfter says that it may have been, and hangs up.
func goAwayAfter(conn net.Conn, stream uint32) {
	writeFrame(conn, frameGoAway, 0, 0, append(binary.BigEndian.AppendUint32(nil, stream), 0, 0, 0, 0)...)
	conn.Close()
}

// frameServer speaks just enough HTTP/2 over TLS to make the moves in turn, and
// then the last for ever. net/http's own server cannot be told to make them.
func frameServer(t *testing.T, moves ...move) *server {
	s := &server{Server: httptest.NewUnstartedServer(nil)}
	s.EnableHTTP2 = true
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
		const prefaceLength = 24
		_, err := io.CopyN(io.Discard, conn, prefaceLength)
		writeFrame(conn, frameSettings, 0, 0)
		for h := make([]byte, 9); err == nil; {
			if _, err = io.ReadFull(conn, h); err != nil {
				return
			}
			_, err = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(h)>>8))
			switch kind, flags := h[3], h[4]; {
			case kind == frameSettings && flags&flagAck == 0:
				writeFrame(conn, frameSettings, flagAck, 0)
			case kind == frameSettings:
				s.opened.Add(1)
			case (kind == frameHeaders || kind == frameData) && flags&flagEndStream != 0:
				moves[min(int(s.calls.Add(1)), len(moves))-1](conn, binary.BigEndian.Uint32(h[5:]))
			}
		}
	}}
	s.StartTLS()
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	s.base = s.Client().Transport.(*http.Transport)
	return s
}

func TestHTTP2Resends(t *testing.T) {
	protocolError, refused := reset(codeProtocolError), reset(codeRefusedStream)
	tests := []struct {
		name, method, body string
		moves              []move
		calls              int
		want               error
	}{
		{"PROTOCOL_ERROR", "POST", "order", []move{protocolError, answerOK}, 1, retry.ErrOutcomeUnknown},
		{"PROTOCOL_ERROR with no body", "POST", "", []move{protocolError, answerOK}, 1, retry.ErrOutcomeUnknown},
		{"PROTOCOL_ERROR for ever", "PUT", "order", []move{protocolError}, 3, retry.ErrMaxAttempts},
		{"PROTOCOL_ERROR for ever with no body", "DELETE", "", []move{protocolError}, 3, retry.ErrMaxAttempts},
		{"REFUSED_STREAM", "POST", "order", []move{refused, answerOK}, 2, nil},
		// With no body, net/http resends by itself, and does not show whether it was refused.
		{"REFUSED_STREAM with no body", "POST", "", []move{refused, answerOK}, 1, retry.ErrOutcomeUnknown},
		{"GOAWAY before with no body", "POST", "", []move{goAwayBefore, answerOK}, 1, retry.ErrOutcomeUnknown},
		{"GOAWAY before", "POST", "order", []move{goAwayBefore, answerOK}, 2, nil},
		{"REFUSED_STREAM for ever", "POST", "order", []move{refused}, 3, retry.ErrMaxAttempts},
		{"REFUSED_STREAM twice with no body", "DELETE", "", []move{refused, refused, answerOK}, 3, nil},
		{"GOAWAY before", "GET", "", []move{goAwayBefore, answerOK}, 2, nil},
		{"GOAWAY after", "POST", "order", []move{goAwayAfter, answerOK}, 1, retry.ErrOutcomeUnknown},
		{"GOAWAY after", "GET", "", []move{goAwayAfter, answerOK}, 2, nil},
	}
	for _, tt := range tests {
		t.Run(tt.method+" "+tt.name, func(t *testing.T) {
			s := frameServer(t, tt.moves...)
			assert.ErrorIs(t, call(s.client(quick()), request(t.Context(), tt.method, s.URL, tt.body)), tt.want)
			assert.EqualValues(t, tt.calls, s.calls.Load())
		})
	}

	t.Run("GET PROTOCOL_ERROR for ever", func(t *testing.T) {
		s := frameServer(t, answerOK, protocolError)
		client := s.client(quick())
		require.NoError(t, call(client, get(t, s.URL)))
		gaveUp(t, call(client, get(t, s.URL)), retry.ErrMaxAttempts, 3)
		assert.LessOrEqual(t, s.calls.Load(), int64(1+2*3))
	})
}

func TestBaseThatHidesResendsFromTheTrace(t *testing.T) {
	for _, body := range []string{"order", ""} {
		s := frameServer(t, answerOK, reset(codeProtocolError), answerOK)
		client := &http.Client{Transport: retryhttp.NewTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			return s.base.RoundTrip(req.WithContext(t.Context()))
		}), quick())}
		require.NoError(t, call(client, get(t, s.URL)))
		assert.ErrorIs(t, call(client, request(t.Context(), "POST", s.URL, body)), retry.ErrOutcomeUnknown)
		assert.EqualValues(t, 2, s.calls.Load())
	}
}

// net/http hands out such a connection with no call of GetConn.
func TestAWriteOnAConnectionThatAnotherRequestDialled(t *testing.T) {
	s := frameServer(t, reset(codeInternalError), answerOK)
	ctx, cancel := context.WithCancel(t.Context())
	abandoned := make(chan struct{})
	s.base.DialContext = func(_ context.Context, network, addr string) (net.Conn, error) {
		cancel()
		<-abandoned
		return net.Dial(network, addr)
	}
	client := s.client(quick())
	require.ErrorIs(t, call(client, request(ctx, "GET", s.URL, "")), context.Canceled)
	close(abandoned)
	require.Eventually(t, func() bool { return s.opened.Load() == 1 }, patience, time.Millisecond)

	assert.ErrorIs(t, call(client, post(t, s.URL)), retry.ErrOutcomeUnknown)
	assert.EqualValues(t, 1, s.calls.Load())
}

// A brittleConn fails one write when it is told to.
type brittleConn struct {
	net.Conn
	broken *atomic.Bool
}

func (c brittleConn) Write(p []byte) (int, error) {
	if c.broken.Swap(false) {
		return 0, syscall.EPIPE
	}
	return c.Conn.Write(p)
}

func TestHTTP1StillResendsWhatItNeverWrote(t *testing.T) {
	var bodies journal[string]
	s := httptest.NewServer(noting(&bodies, bodyOf, ok))
	defer s.Close()
	var broken atomic.Bool
	base := &http.Transport{DialContext: func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return brittleConn{conn, &broken}, err
	}}
	client := &http.Client{Transport: retryhttp.NewTransport(base, nil)}

	require.NoError(t, call(client, post(t, s.URL)))
	broken.Store(true)
	require.NoError(t, call(client, post(t, s.URL)))
	assert.Equal(t, []string{"order", "order"}, bodies.all())

	broken.Store(true)
	base.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED }
	err := call(&http.Client{Transport: client.Transport}, request(retryhttp.NoRetries(t.Context()), "POST", s.URL, "order"))
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown, "neither of net/http's tries was sent")
}

func TestHTTP1DoesNotResendAWriteWithAKey(t *testing.T) {
	for _, body := range []string{"", "order"} {
		s := http1.serve(t, ok, hangUp, ok)
		client := s.client(quick(retry.WithAtMostOnce()))
		fetch(t, client, get(t, s.URL))
		assert.ErrorIs(t, call(client, request(t.Context(), "POST", s.URL, body, "Idempotency-Key", "k")), retry.ErrOutcomeUnknown)
		assert.EqualValues(t, 2, s.calls.Load())
	}
}
