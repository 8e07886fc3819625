package retrygrpc

import (
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// A probe is the call options through which gRPC tells how a unary attempt went.
//
// What they leave unset proves nothing on its own, since an interceptor further
// down may have dropped them. That gRPC called OnFinish shows that it had them.
type probe struct {
	opts                ownOptions
	header, trailer     metadata.MD
	peer                peer.Peer // set if a stream was opened
	finished, succeeded atomic.Bool
}

// unreached stands for a peer that was not set. It is not nil, which a custom
// connection may have as its address.
var unreached net.Addr = new(net.UnixAddr)

var probes = sync.Pool{New: func() any {
	p := new(probe)
	p.opts = newOwnOptions(grpc.Header(&p.header), grpc.Trailer(&p.trailer), grpc.Peer(&p.peer),
		grpc.OnFinish(func(err error) {
			if p.finished.Store(true); err == nil {
				p.succeeded.Store(true)
			}
		}))
	return p
}}

func (p *probe) reset() {
	p.header, p.trailer, p.peer.Addr = nil, nil, unreached
	p.finished.Store(false)
	p.succeeded.Store(false)
}

func (p *probe) failure(err error) failure {
	f := failure{err: err, status: statusOf(err), heard: p.finished.Load()}
	if f.heard {
		f.trailer, f.committed = p.trailer, p.header != nil
		f.unsent, f.underway = p.peer.Addr == unreached, p.succeeded.Load()
	}
	return f
}
