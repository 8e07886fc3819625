// Package pipetest has a network for tests in virtual time, which sockets would stop.
//
// gRPC's bufconn does not do for busy tests. It sets timers that are due at once, and two
// of those at one moment in a bubble can crash the race detector of Go 1.26.
package pipetest

import (
	"context"
	"net"
	"sync"
)

// A Listener is a [net.Listener] whose connections are those of [net.Pipe].
type Listener struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

// Listen returns a new Listener.
func Listen() *Listener {
	return &Listener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Dial returns a connection to l, once that has been accepted.
func (l *Listener) Dial(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Accept implements [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements [net.Listener].
func (l *Listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

// Addr implements [net.Listener].
func (*Listener) Addr() net.Addr { return new(net.TCPAddr) }
