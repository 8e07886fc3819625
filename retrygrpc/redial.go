package retrygrpc

import (
	"context"
	"maps"
	"sync"
	"time"
	"weak"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/retry/retry/adapter"
)

const (
	// After a reset gRPC dials at once, and again after 1 and 2.6 s. So while calls
	// are failing, the latest dial is never much more than 2.4 s old.
	redialEvery = 5 * time.Second
	// That would be too late for the 3 s that a call is held by default, so for as long
	// it dials more often.
	blip, redialInBlip = 3 * time.Second, 250 * time.Millisecond
	// A retry waits this long for the dial that it has caused.
	dialTime = 500 * time.Millisecond
)

// A redialer keeps gRPC's reconnect backoff short while calls are failing for want
// of a connection. Left alone it grows to two minutes, and until it has passed every
// attempt fails at once, however long its policy waits and though the server is back.
type redialer struct {
	mu    sync.Mutex
	downs map[weak.Pointer[grpc.ClientConn]]downtime
}

// A downtime is a run of resets of one connection's backoff.
type downtime struct{ first, last time.Time }

func (d downtime) over() bool { return time.Since(d.last).Abs() > 2*redialEvery }

func (d downtime) due() bool {
	if d.last.Sub(d.first) < blip {
		return time.Since(d.last) >= redialInBlip
	}
	return time.Since(d.last) >= redialEvery
}

// redial takes in that attempt a found no connection, and reports whether there is one now.
func (r *redialer) redial(ctx context.Context, cc *grpc.ClientConn, a adapter.Attempt) bool {
	if cc == nil || cc.GetState() != connectivity.TransientFailure || !r.due(cc) {
		return false
	}
	if cc.ResetConnectBackoff(); a.Number == 1 { // its backoff leaves time for the dial
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	return cc.WaitForStateChange(ctx, connectivity.TransientFailure)
}

func (r *redialer) due(cc *grpc.ClientConn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := weak.Make(cc)
	d := r.downs[key]
	switch {
	case d.over():
		maps.DeleteFunc(r.downs, func(_ weak.Pointer[grpc.ClientConn], d downtime) bool { return d.over() })
		d.first = time.Now()
	case !d.due():
		return false
	}
	if r.downs == nil {
		r.downs = make(map[weak.Pointer[grpc.ClientConn]]downtime)
	}
	r.downs[key] = downtime{d.first, time.Now()}
	return true
}
