//go:build unix

package failover_test

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

// gRPC's own reconnect backoff would have the connection down for longer than the calls wait.
func TestGRPC(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a minute")
	}
	t.Parallel()
	var wg sync.WaitGroup // the runs only wait, so they need not count as parallel tests
	for _, down := range []time.Duration{20 * time.Second, 45 * time.Second, 55 * time.Second} {
		wg.Go(func() { t.Run(down.String(), func(t *testing.T) { outlast(t, down) }) })
	}
	wg.Wait()
}

// A closedListener drops every connection until its time has come. Unlike a port
// that is closed, it cannot be taken by another meanwhile.
type closedListener struct {
	net.Listener
	until   time.Time
	dropped atomic.Int64
}

func (l *closedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || time.Now().After(l.until) {
			return conn, err
		}
		l.dropped.Add(1)
		conn.Close()
	}
}

func outlast(t *testing.T, down time.Duration) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	listener, server := &closedListener{Listener: inner, until: time.Now().Add(down)}, grpc.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	conn, err := grpc.NewClient(inner.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(retrygrpc.UnaryClientInterceptor(retry.MustNew(retry.WithMaxElapsed(time.Minute)))))
	require.NoError(t, err)
	defer conn.Close()

	var calls sync.WaitGroup
	var made int
	for tick := time.Tick(50 * time.Millisecond); time.Now().Before(listener.until); <-tick {
		made++
		calls.Go(func() {
			_, err := healthpb.NewHealthClient(conn).Check(t.Context(), new(healthpb.HealthCheckRequest))
			assert.NoError(t, err)
		})
	}
	calls.Wait()
	t.Logf("%d calls and %d dials while down; the last call ended %v after the return", made, listener.dropped.Load(), time.Since(listener.until).Round(time.Millisecond))
	assert.Less(t, float64(listener.dropped.Load()), 12+down.Seconds())
}
