package retryhttp

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"syscall"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

var errResendStopped = fmt.Errorf("retryhttp: the server dropped the request or its connection: %w", io.ErrUnexpectedEOF)

// A watch follows one request through the base transport by way of httptrace.
// It finds proof that nothing was sent, keeps the request off connections that
// the host has given up on, and stops the resends that net/http makes by itself
// where they could repeat a write or go on without end.
//
// A base that wraps net/http may make requests of its own under the same
// context, as for a token, and the watch sees those too.
type watch struct {
	trace  httptrace.ClientTrace
	req    *http.Request
	host   *host
	cancel context.CancelCauseFunc
	reads  bool
	tap    *tap // on the body of a write, unless the base is net/http's own

	mu      sync.Mutex
	sought  bool   // a connection was asked for
	addr    string // for which it was
	bare    bool   // the base is net/http's own, and has shown no other request
	sends   int    // requests that may have reached a server
	foreign int    // of those, the ones that were the base's own
	streams int    // HTTP/2 streams in a row that got no response
	last    send
}

// A send is one request on one connection.
type send struct {
	lease
	pending   bool // it counts among the sends, and has had no response
	shunned   bool // its connection was closed before a byte was written
	proto     int  // of its header, or 0 before that is written
	elsewhere bool // it is for another host or path than the watched request
	loaded    bool // it declares a body
}

// newWatch returns a watch and the request to send under it, whose context
// cancel must end.
func (p *plan) newWatch(req *http.Request, cancel context.CancelCauseFunc) (*watch, *http.Request) {
	w := &watch{host: p.host, cancel: cancel, bare: p.t.bare, reads: p.call.Safety == adapter.ReadOnly}
	w.trace = httptrace.ClientTrace{
		GetConn:              w.getConn,
		GotConn:              w.gotConn,
		WroteHeaderField:     w.wroteHeaderField,
		GotFirstResponseByte: w.answered,
	}
	w.req = req.WithContext(httptrace.WithClientTrace(req.Context(), &w.trace))
	if w.reads {
		return w, w.req
	}
	// Where HTTP/2 cannot replay a body, its error says why it wanted to, which
	// nothing else does. HTTP/1 replays one to good purpose.
	if !p.host.speaksHTTP1() {
		w.req.GetBody = nil
	}
	if !w.bare && hasBody(req) {
		w.tap = newTap(w.req)
	}
	return w, w.req
}

func (w *watch) getConn(addr string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bare = w.bare && (!w.sought || addr == w.addr) // even a dialer can make requests
	w.sought, w.addr = true, addr
	if !w.riskyResend() {
		w.withdraw()
	}
}

// riskyResend reports whether net/http, if it sends the request again, may do
// so even though the last send was processed.
func (w *watch) riskyResend() bool {
	switch w.last.proto {
	case 1:
		hasKey, _ := findKey(w.req.Header)
		return hasKey
	case 2:
		return resendsAfterProtocolError()
	}
	return false
}

// withdraw takes back a send that net/http is repeating because it was not
// processed. Any other base may have reasons of its own.
func (w *watch) withdraw() {
	if w.bare && w.last.pending {
		w.sends, w.last.pending = w.sends-1, false
	}
}

// gotConn runs before anything is written to the connection.
func (w *watch) gotConn(info httptrace.GotConnInfo) {
	l := leaseOf(info)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sought = true // HTTP/2 skips GetConn for a connection that another request dialled
	// PROTOCOL_ERROR retires a connection, so a resend on the same one follows REFUSED_STREAM.
	refused := w.last.proto == 2 && w.last.id.is(l.id)
	if refused {
		w.withdraw()
	}
	repeats := !w.reads && w.last.pending && !refused && w.riskyResend()
	persists := w.streams >= 2 && (w.reads || w.sends == 0)
	if repeats || persists {
		// HTTP/2 looks at the context before it writes, and HTTP/1 does not.
		if w.cancel(errResendStopped); w.last.proto == 1 && !l.http2 {
			abort(info.Conn)
		}
		return
	}

	shunned := w.host.pool.admit(&l, info)
	w.last = send{lease: l, pending: !shunned, shunned: shunned}
	if shunned {
		abort(info.Conn)
	} else {
		w.sends++
	}
}

func (w *watch) wroteHeaderField(name string, values []string) {
	if len(values) != 1 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch s, value := &w.last, values[0]; name {
	case "Host":
		s.proto, s.elsewhere = 1, value != cmp.Or(w.req.Host, w.req.URL.Host)
	case ":authority":
		s.proto, s.elsewhere = 2, value != cmp.Or(w.req.Host, w.req.URL.Host)
		s.http2 = true // without TLS, nothing else shows it
		w.streams++
	case ":path":
		s.elsewhere = s.elsewhere || !w.bare && value != w.req.URL.RequestURI()
	case "Content-Length", "content-length":
		s.loaded = value != "0"
	}
}

func (w *watch) answered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.settle()
	w.streams = 0
}

// settle decides whose request the last send was. A base may rewrite a request,
// so that it went elsewhere is not enough to make it the base's own.
func (w *watch) settle() {
	s := &w.last
	if s.pending && !w.bare && (w.tap == nil && s.elsewhere && s.loaded || w.tap.unread() && (s.elsewhere || s.proto == 1)) {
		w.foreign++
	}
	s.pending = false
}

// latest returns the last send. A nil watch knows nothing of it.
func (w *watch) latest() send {
	if w == nil {
		return send{}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last
}

// effect says what a request that failed with err may have done. The error
// alone never proves that nothing was sent: it tells only of the last send.
func (w *watch) effect(err error) adapter.Effect {
	if w == nil || w.reads || w.unsent(err) {
		return adapter.None
	}
	return adapter.Perhaps
}

func (w *watch) unsent(err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.settle()
	switch {
	case w.sought && w.sends == 0:
		return true
	case w.sends-w.foreign <= 1 && unprocessed(known.Text(err), w.last.proto):
		return true
	case w.sought:
		return w.sends == w.foreign && w.tap.seal()
	}
	// The base failed before it came to net/http, or else it ignores httptrace.
	if fact := known.Recognize(err); fact.Class == retry.ClassPermanent && fact.NoEffect {
		return true
	}
	switch {
	case strings.HasPrefix(known.Text(err), "oauth2"), w.bare && w.host.pool.traced():
	case w.tap == nil: // nothing but the trace could have shown it
		return false
	case !w.host.pool.traced() && (!w.tap.closed() || !known.Any(err, precedesSend)):
		return false
	}
	return w.tap.seal()
}

// precedesSend reports whether err is that of a dial, or of a request that the
// base made through a client of its own.
func precedesSend(err error) bool {
	op, isOp := err.(*net.OpError)
	_, ofClient := err.(*url.Error)
	return isOp && op.Op == "dial" || err == syscall.ECONNREFUSED || ofClient
}

// unprocessed reports whether text is that of an error with which net/http
// gives up a safe resend for want of GetBody. Those errors have no type.
func unprocessed(text string, proto int) bool {
	if _, cause, ok := strings.Cut(text, "http2: Transport: cannot retry err ["); ok {
		return strings.Contains(cause, "REFUSED_STREAM") || strings.Contains(cause, "graceful shutdown GOAWAY")
	}
	return proto != 2 && strings.HasSuffix(text, "net/http: cannot rewind body after connection loss")
}
