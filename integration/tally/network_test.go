//go:build unix

package tally

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A listener closes one of its connections now and then, busy or idle, with a FIN
// or a RST.
type listener struct {
	net.Listener
	conns sync.Map // by the client's address
}

func listen(t *testing.T) *listener {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &listener{Listener: inner}
	go func() {
		for tick := time.Tick(25 * time.Millisecond); t.Context().Err() == nil; <-tick {
			for addr := range l.conns.Range { // in no order
				l.drop(addr.(string))
				break
			}
		}
	}()
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.conns.Store(c.RemoteAddr().String(), c)
	return &serverConn{c, l}, nil
}

func (l *listener) drop(addr string) {
	if c, ok := l.conns.LoadAndDelete(addr); ok {
		_ = c.(*net.TCPConn).SetLinger(-rand.IntN(2))
		_ = c.(*net.TCPConn).Close()
	}
}

type serverConn struct {
	net.Conn
	l *listener
}

// Write turns some resets of cleartext HTTP/2 into the PROTOCOL_ERROR after which
// net/http sends a request again. Its own server cannot be told to send that.
func (c *serverConn) Write(p []byte) (int, error) {
	const resetFrame, internalError = "\x00\x00\x04\x03\x00", "\x00\x00\x00\x02"
	if len(p) == 13 && string(p[:5]) == resetFrame && string(p[9:]) == internalError && rand.IntN(2) == 0 {
		p = append(p[:12:12], 1)
	}
	return c.Conn.Write(p)
}

func (c *serverConn) Close() error {
	c.l.conns.Delete(c.RemoteAddr().String())
	return c.Conn.Close()
}

// dialer returns a function that is slow to dial, and is sometimes refused.
func dialer(t *testing.T) func(ctx context.Context, addr string) (net.Conn, error) {
	dir, err := os.MkdirTemp("", "tally") // t.TempDir is too long for a socket's path
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "dead")})
	require.NoError(t, err)
	dead.SetUnlinkOnClose(false)
	require.NoError(t, dead.Close())

	return func(ctx context.Context, addr string) (net.Conn, error) {
		network := "tcp"
		if time.Sleep(rand.N(time.Millisecond)); rand.IntN(10) == 0 {
			network, addr = "unix", dead.Addr().String()
		}
		c, err := new(net.Dialer).DialContext(ctx, network, addr)
		if tcp, ok := c.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // or a long run would use up the ports
		}
		return c, err
	}
}
