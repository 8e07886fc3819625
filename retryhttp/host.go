package retryhttp

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
)

const (
	// When a whole host is slow or misdirected, new connections only add to its load.
	retireEvery = time.Second
	// A write that is stuck for this long, on a connection that is silent, will not end.
	jamTime = 3 * time.Second
)

// A host is what a transport has learned about one host and port, and about the
// connections that the base keeps to it. It gives up on
//
//   - a connection that is misdirected, or one of HTTP/2 on which a request has timed
//     out while the host answered no other. Closing it would break the requests that
//     share it, so the next request has Close set and is its last.
//   - all idle HTTP/1 connections, if a used one is the second in a row to die, since
//     whatever killed it has had as long to kill the others. Each is closed by the
//     request that it is handed to.
type host struct {
	policy   *retry.Policy
	http1    atomic.Bool   // it has answered, and last did so in HTTP/1
	untraced atomic.Bool   // and the base then told httptrace of no connection
	news     atomic.Uint64 // counts responses and retirements
	deaths   atomic.Int32  // of connections, since the last response

	retiring    atomic.Bool
	staleBefore atomic.Pointer[time.Time]

	mu        sync.Mutex
	retiredAt time.Time
}

// ForHost serves adapter.Hosts.
func (h *host) ForHost(name string) *host { return &host{policy: h.policy.ForHost(name)} }

func (h *host) speaksHTTP1() bool { return h.http1.Load() }

// answered takes in the response to req.
func (h *host) answered(req *http.Request, resp *http.Response) {
	h.news.Add(1)
	h.deaths.Store(0)
	h.http1.Store(resp.ProtoMajor < 2)
	if resp.StatusCode == http.StatusMisdirectedRequest && !req.Close {
		h.retire()
	}
}

// broke takes in that s ended with no response.
func (h *host) broke(s send) {
	if h.deaths.Add(1) > 1 && s.reused && s.proto == 1 {
		now := time.Now()
		h.staleBefore.Store(&now)
	}
}

// timedOut takes in that there was no response to req in time. news is the host's
// count when it was sent.
func (h *host) timedOut(req *http.Request, s send, news uint64) {
	h.broke(s)
	if multiplexed(s.conn, s.proto) && !req.Close && h.news.Load() == news && h.retire() {
		go closeIfJammed(s.conn)
	}
}

func (h *host) retire() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if since := time.Since(h.retiredAt); 0 <= since && since < retireEvery {
		return false
	}
	h.retiredAt = time.Now()
	h.news.Add(1)
	h.retiring.Store(true)
	return true
}

// wantsClose reports, to one request, that it is to be the last on its connection.
func (h *host) wantsClose() bool { return h.retiring.Load() && h.retiring.Swap(false) }

// stale reports whether a connection was idle when the host's pool was found dead.
func (h *host) stale(info httptrace.GotConnInfo) bool {
	before := h.staleBefore.Load()
	return before != nil && info.WasIdle && info.IdleTime >= time.Since(*before) && !multiplexed(info.Conn, 0)
}

// multiplexed reports whether other requests may share conn. proto is that of a
// header that was written to its host, or 0. Without TLS, nothing else shows it.
func multiplexed(conn net.Conn, proto int) bool {
	if c, secure := conn.(*tls.Conn); secure {
		return c.ConnectionState().NegotiatedProtocol == "h2"
	}
	return proto == 2
}

// abort closes conn without the farewell of TLS, which a dead peer would not take.
func abort(conn net.Conn) {
	if c, secure := conn.(*tls.Conn); secure {
		conn = c.NetConn()
	}
	if conn != nil {
		conn.Close()
	}
}

// closeIfJammed closes a connection on which one write has long been stuck.
// Every request queues behind that write, the one that would retire it too.
func closeIfJammed(conn net.Conn) {
	switch conn.(type) {
	case *tls.Conn, *net.TCPConn: // on which an empty write waits its turn and sends nothing
		defer time.AfterFunc(jamTime, func() { abort(conn) }).Stop()
		_, _ = conn.Write(nil)
	}
}
