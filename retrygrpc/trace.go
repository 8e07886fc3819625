package retrygrpc

import (
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// A trace is what gRPC tells, through call options, of how a unary attempt went.
//
// What they leave unset proves nothing on its own, since an interceptor further
// down may have dropped them. That gRPC called OnFinish shows that it had them.
type trace struct {
	opts                []grpc.CallOption
	header, trailer     metadata.MD
	peer                peer.Peer // set if a stream was opened
	finished, succeeded atomic.Bool
}

// unreached stands for a peer that was not set. It is not nil, which a custom
// connection may have as its address.
var unreached net.Addr = new(net.UnixAddr)

var traces = sync.Pool{New: func() any {
	t := new(trace)
	t.opts = []grpc.CallOption{grpc.Header(&t.header), grpc.Trailer(&t.trailer), grpc.Peer(&t.peer), grpc.OnFinish(t.finish)}
	return t
}}

func (t *trace) finish(err error) {
	if t.finished.Store(true); err == nil {
		t.succeeded.Store(true)
	}
}

func (t *trace) reset() {
	t.header, t.trailer, t.peer.Addr = nil, nil, unreached
	t.finished.Store(false)
	t.succeeded.Store(false)
}

func (t *trace) failure(err error) failure {
	f := failure{err: err, status: statusOf(err), heard: t.finished.Load()}
	if f.heard {
		f.trailer, f.committed = t.trailer, t.header != nil
		f.unsent, f.underway = t.peer.Addr == unreached, t.succeeded.Load()
	}
	return f
}
