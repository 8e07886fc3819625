package retrygrpc

import (
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// A probe is the call options through which gRPC tells how an attempt went.
//
// gRPC sets the peer if any of its own tries opened a stream. A peer that was
// not set is no proof on its own, since an interceptor further down may have
// dropped the options. That gRPC also called OnFinish shows that it had them.
type probe struct {
	trailer  metadata.MD
	peer     peer.Peer
	finishes atomic.Uint32 // a count, since clearing a flag would take a locked write
	before   uint32        // finishes at the start of this attempt
	// StaticMethod, then the probe's own. They never change, so that an
	// interceptor that keeps them cannot come to hold those of another call.
	opts [4]grpc.CallOption
}

// unreached stands for a peer that was not set. It is not nil, which a custom
// connection may have as its address.
var unreached net.Addr = new(net.UnixAddr)

var probes = sync.Pool{New: func() any { return newProbe() }}

func newProbe() *probe {
	p := &probe{peer: peer.Peer{Addr: unreached}}
	p.opts = [...]grpc.CallOption{
		grpc.StaticMethod(),
		grpc.Trailer(&p.trailer),
		grpc.Peer(&p.peer),
		grpc.OnFinish(func(error) { p.finishes.Add(1) }),
	}
	return p
}

// attach returns the options for an attempt, and holds back the caller's
// OnFinish callbacks. What generated code passes by itself needs no allocation.
func (p *probe) attach(opts []grpc.CallOption) ([]grpc.CallOption, callbacks) {
	if len(opts) == 1 {
		if _, ok := opts[0].(grpc.StaticMethodCallOption); ok {
			return p.opts[:], nil
		}
	}
	if len(opts) == 0 {
		return p.opts[1:], nil
	}
	rest, held := holdCallbacks(opts)
	return append(rest, p.opts[1:]...), held
}

func (p *probe) reset() {
	p.trailer, p.peer.Addr = nil, unreached
	p.before = p.finishes.Load()
}

func (p *probe) evidence() evidence {
	return evidence{trailer: p.trailer, unsent: p.unsent()}
}

func (p *probe) unsent() bool { return p.finishes.Load() != p.before && p.peer.Addr == unreached }

// callbacks are a caller's OnFinish options. gRPC promises to run each once, and
// would run them for every attempt.
type callbacks []grpc.OnFinishCallOption

// holdCallbacks splits opts, and leaves room in the rest for those of a probe.
func holdCallbacks(opts []grpc.CallOption) (rest []grpc.CallOption, held callbacks) {
	rest = make([]grpc.CallOption, 0, len(opts)+len(probe{}.opts)-1)
	for _, opt := range opts {
		if callback, ok := opt.(grpc.OnFinishCallOption); ok {
			held = append(held, callback)
		} else {
			rest = append(rest, opt)
		}
	}
	return rest, held
}

func (cs callbacks) run(err error) {
	for _, c := range cs {
		c.OnFinish(err)
	}
}
