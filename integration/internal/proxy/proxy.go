// Package proxy passes TCP connections on to a server, and breaks them on demand.
package proxy

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Fault is a way to lose a connection at COMMIT, or at a request that has [Mark].
type Fault int32

// The faults.
const (
	CloseAfterCommit  Fault = iota + 1 // the server answers, and the client sees only a FIN
	ResetAfterCommit                   // likewise, with a RST
	CloseBeforeCommit                  // the server never sees the COMMIT
	DelayCommit                        // the client sees a FIN, and the server the COMMIT after Delay
	Strand                             // the client sees a FIN, and the server nothing until Cut
)

// Delay is long enough for a client to come back on another connection.
const Delay = 50 * time.Millisecond

// Mark makes a request count as a COMMIT, as a statement outside a transaction is.
const Mark = "commits-by-itself"

// A Proxy listens on loopback. It is safe for concurrent use.
type Proxy struct {
	listener *net.TCPListener
	target   atomic.Value // a string
	fault    atomic.Int32
	choose   atomic.Pointer[func(request []byte) Fault]
	answer   atomic.Pointer[[]byte]
	clients  sync.Map // from each *net.TCPConn to that of its server
}

// Listen returns a proxy for the server at target.
func Listen(target string) (*Proxy, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: l}
	p.Retarget(target)
	go func() {
		for {
			client, err := l.AcceptTCP()
			if err != nil {
				return
			}
			go p.serve(client, p.target.Load().(string))
		}
	}()
	return p, nil
}

// Addr returns the host and port to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Retarget sends new connections elsewhere, as a change of DNS record does.
func (p *Proxy) Retarget(target string) { p.target.Store(target) }

// Arm makes the next COMMIT on any connection meet f.
func (p *Proxy) Arm(f Fault) { p.fault.Store(int32(f)) }

// Choose makes each request meet the fault that choose returns for it, if any.
func (p *Proxy) Choose(choose func(request []byte) Fault) { p.choose.Store(&choose) }

// Answer has the next COMMIT reach the server, and the client get reply in place of the server's.
func (p *Proxy) Answer(reply []byte) { p.answer.Store(&reply) }

// Cut closes up to n connections.
func (p *Proxy) Cut(n int) {
	for client, server := range p.clients.Range {
		if n--; n < 0 {
			return
		}
		client.(*net.TCPConn).Close()
		server.(net.Conn).Close()
	}
}

// Close stops listening. Connections last until one of their ends closes.
func (p *Proxy) Close() error { return p.listener.Close() }

func (p *Proxy) serve(client *net.TCPConn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	p.clients.Store(client, server)
	defer p.clients.Delete(client)

	var met atomic.Int32
	var answer atomic.Pointer[[]byte]
	go func() {
		pass(server, client, func(request []byte) []byte {
			if IsCommit(request) {
				answer.Store(p.answer.Swap(nil))
			}
			fault := p.faultFor(request)
			met.CompareAndSwap(0, int32(fault))
			switch fault {
			case DelayCommit:
				client.Close()
				time.Sleep(Delay)
			case Strand:
				client.Close()
				return nil
			case CloseBeforeCommit:
				return nil
			}
			return request
		})
		if fault := Fault(met.Load()); fault != DelayCommit && fault != Strand {
			server.Close()
		}
	}()
	pass(client, server, func(reply []byte) []byte {
		if met.Load() != 0 {
			return nil
		}
		if other := answer.Swap(nil); other != nil {
			return *other
		}
		return reply
	})
	if Fault(met.Load()) == ResetAfterCommit {
		_ = client.SetLinger(0) // fails only if the connection was cut first
	}
}

func (p *Proxy) faultFor(request []byte) Fault {
	if IsCommit(request) {
		if armed := p.fault.Swap(0); armed != 0 {
			return Fault(armed)
		}
	}
	if choose := p.choose.Load(); choose != nil {
		return (*choose)(request)
	}
	return 0
}

// pass copies what edit returns, until either end fails or that is nil.
func pass(to, from net.Conn, edit func([]byte) []byte) {
	for buf := make([]byte, 8<<10); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		data := edit(buf[:n])
		if data == nil {
			return
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}

// IsCommit relies on drivers sending COMMIT as text, in a write of its own.
func IsCommit(request []byte) bool {
	request = bytes.TrimSuffix(request, []byte{0})
	return bytes.HasSuffix(request, []byte("COMMIT")) || bytes.HasSuffix(request, []byte("commit")) || bytes.Contains(request, []byte(Mark))
}
