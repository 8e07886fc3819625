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
	// A retry waits this long for the dial that it has caused.
	dialTime = 500 * time.Millisecond
)

// A redialer keeps gRPC's reconnect backoff short while calls are failing for want
// of a connection. Left alone it grows to two minutes, and until it has passed every
// attempt fails at once, however long its policy waits and though the server is back.
type redialer struct {
	mu    sync.Mutex
	reset map[weak.Pointer[grpc.ClientConn]]time.Time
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
	recent := func(t time.Time) bool { return time.Since(t).Abs() < redialEvery }
	key := weak.Make(cc)
	if recent(r.reset[key]) {
		return false
	}
	if r.reset == nil {
		r.reset = make(map[weak.Pointer[grpc.ClientConn]]time.Time)
	}
	maps.DeleteFunc(r.reset, func(_ weak.Pointer[grpc.ClientConn], t time.Time) bool { return !recent(t) })
	r.reset[key] = time.Now()
	return true
}
