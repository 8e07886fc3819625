package retryhttp

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

var errResendStopped = fmt.Errorf("retryhttp: the server dropped the request or its connection: %w", io.ErrUnexpectedEOF)

// A watch follows one request through the base transport by way of httptrace. It
// looks for proof that nothing was sent, and stops the resends that net/http makes
// by itself where they could repeat a write or go on without end.
//
// A hook that has not fired proves nothing, since the base may ignore them all.
// And each connection that is handed out counts, even if the base wanted it for a
// request of its own.
type watch struct {
	trace    httptrace.ClientTrace
	host     *host
	timer    adapter.Timer // which can end the request
	reads    bool
	keyed    bool // it has a key header, with which HTTP/1 resends any request
	bodiless bool

	mu       sync.Mutex
	addr     string // for which a connection was first sought
	bare     bool   // the base is net/http's own, and has shown no other request
	over     bool   // the base has returned, though a wrapper may have left net/http at work
	sends    int    // connections that may have carried the request to a server
	answered int    // of those, the ones on which a response began
	streams  int    // HTTP/2 streams since the last response
	last     send
}

// A send is a request's use of one connection.
type send struct {
	conn    net.Conn // nil if it was handed none
	reused  bool
	pending bool // it counts among the sends, and has had no response
	stale   bool // the connection was stale, and was closed before a byte was written
	proto   int  // of its header, or 0 before that is begun
}

func (p *plan) newWatch(timer adapter.Timer) *watch {
	w := &watch{host: p.host, timer: timer, bare: p.t.bare, reads: p.reads()}
	w.trace = httptrace.ClientTrace{
		GetConn:              w.getConn,
		GotConn:              w.gotConn,
		WroteHeaderField:     w.wroteHeaderField,
		GotFirstResponseByte: w.gotResponse,
	}
	return w
}

// forbidResends changes a write such that net/http does not resend it by itself.
func (p *plan) forbidResends(w *watch, req *http.Request) {
	// net/http resends no request whose body it cannot replay, and HTTP/2 then says
	// why it wanted to, which nothing else does. Without a key, HTTP/1 resends only
	// what it never wrote.
	if w.keyed, _ = findKey(req.Header); w.keyed || !p.host.speaksHTTP1() {
		req.GetBody = nil
	}
	if !hasBody(req) && p.call.Safety == adapter.Unsafe && p.host.untraced.Load() && !p.host.speaksHTTP1() {
		req.Body = io.NopCloser(http.NoBody) // a last resort, since it loses "content-length: 0"
	}
	w.bodiless = !hasBody(req)
}

func (w *watch) getConn(addr string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.addr == "" {
		w.addr = addr
	}
	w.bare = w.bare && addr == w.addr // even a dialer can make requests
	w.withdraw()
}

// mayRepeat reports whether net/http, if it sends the request again, may do so
// even though the last send was processed. HTTP/2 does after a PROTOCOL_ERROR,
// which it does not tell apart from a refusal.
func (w *watch) mayRepeat() bool {
	return w.last.pending && (w.last.proto == 2 || w.last.proto == 1 && w.keyed)
}

// withdraw takes back a send that net/http is repeating because none of it was
// written. Any other base may have reasons of its own.
func (w *watch) withdraw() {
	if w.bare && w.last.pending && !w.mayRepeat() {
		w.sends, w.last.pending = w.sends-1, false
	}
}

// gotConn runs before anything is written to the connection. HTTP/2 may call it
// without GetConn.
func (w *watch) gotConn(info httptrace.GotConnInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.withdraw()
	switch abandoned := w.over && w.sends == 0 && !w.bare; {
	case w.reads && w.streams >= 2, !w.reads && (w.mayRepeat() || abandoned):
		// HTTP/2 looks at the context before it writes, and HTTP/1 does not.
		if w.timer.Cancel(errResendStopped); !w.reads && !multiplexed(info.Conn, w.last.proto) {
			abort(info.Conn)
		}
	case w.host.stale(info):
		w.last = send{conn: info.Conn, stale: true}
		abort(info.Conn)
	default:
		w.last = send{conn: info.Conn, reused: info.Reused, pending: true}
		w.sends++
	}
}

func (w *watch) wroteHeaderField(name string, _ []string) {
	if name != "Host" && name != ":authority" {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last.proto = 1; name == ":authority" {
		w.last.proto, w.streams = 2, w.streams+1
	}
}

func (w *watch) gotResponse() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last.pending {
		w.answered++
	}
	w.last.pending, w.streams = false, 0
}

// evidence is what a watch has seen of a request.
type evidence struct {
	send        // the last
	unsent bool // there is proof that no server has processed it
	resent bool // a send before the last got no response, or may have
}

// end returns what became of the request, for which the base has returned resp or err.
func (w *watch) end(resp *http.Response, err error) evidence {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.over = true
	s := evidence{send: w.last}
	if err == nil {
		untraced := w.sends == 0
		if w.host.untraced.Store(untraced); untraced {
			s.resent = w.bodiless && (w.keyed || resp.ProtoMajor == 2)
		} else {
			s.resent = w.sends-w.answered > 1 || w.sends > w.answered && !w.last.pending
		}
		return s
	}
	// The error alone is never proof: it tells only of the last send.
	switch text := known.Text(err); w.sends {
	case 0:
		s.unsent = w.addr != "" || w.last.stale || invalidRequest(text)
	case 1:
		s.unsent = w.last.pending && refusedStream(text)
	}
	return s
}

// net/http has no signal but the text for the following, so tests pin them.

// invalidRequest reports whether net/http has turned a request down unsent.
func invalidRequest(text string) bool {
	return slices.ContainsFunc([]string{
		"net/http: invalid header ", "net/http: invalid trailer ", "net/http: invalid method ",
		"unsupported protocol scheme ", "http: no Host in request URL", "http: nil Request.Header",
	}, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// refusedStream reports whether an HTTP/2 server has promised that it did not
// process the request (RFC 9113, section 8.7).
func refusedStream(text string) bool {
	_, cause, ok := strings.Cut(text, "http2: Transport: cannot retry err [")
	return ok && (strings.Contains(cause, "REFUSED_STREAM") || strings.Contains(cause, "graceful shutdown GOAWAY"))
}
