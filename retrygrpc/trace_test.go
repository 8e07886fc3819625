package retrygrpc_test

import (
	"cmp"
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
)

func TestUnsentWriteIsRetried(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		err := k.call(t.Context(), dead(t).dial(quick()), k.write)
		assert.Equal(t, 3, gaveUp(t, err).Attempts)
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
}

// restarting returns a server that cannot be reached for half a second.
func restarting(t *testing.T) *server {
	s, up := serveInMemory(t, failing(0, nil)), time.Now().Add(500*time.Millisecond)
	dial := s.dialer
	s.dialer = func(ctx context.Context, addr string) (net.Conn, error) {
		if time.Now().Before(up) {
			return nil, net.ErrClosed
		}
		return dial(ctx, addr)
	}
	return s
}

func TestWriteWaitsOutARestart(t *testing.T) {
	eachKindInBubble(t, func(t *testing.T, k kind) {
		s := restarting(t)
		require.NoError(t, k.call(t.Context(), s.dial(nil), k.write), "the default policy outlasts gRPC's wait to reconnect")
		assert.Equal(t, 1, s.calls())

		s = restarting(t)
		conn := s.dial(quick(retry.WithAttemptTimeout(700 * time.Millisecond)))
		require.NoError(t, k.call(t.Context(), conn, k.write, grpc.WaitForReady(true)))
		assert.Equal(t, 1, s.calls())
	})
}

// A crashingConn lets a handler drop the connection.
type crashingConn struct{ net.Conn }

// RemoteAddr is nil, which must not be taken for "no peer".
func (crashingConn) RemoteAddr() net.Addr { return nil }

// crashing returns a server that applies a call, drops the connection, and is
// not reached again.
func crashing(t *testing.T) *server {
	var conn atomic.Pointer[crashingConn]
	s := serve(t, func(ctx context.Context, r request) error {
		_ = conn.Load().Close()
		return hang(ctx, r)
	})
	dial := s.dialer
	s.dialer = func(ctx context.Context, addr string) (net.Conn, error) {
		if conn.Load() != nil {
			return nil, net.ErrClosed
		}
		c, err := dial(ctx, addr)
		conn.Store(&crashingConn{c})
		return conn.Load(), err
	}
	return s
}

func TestWriteWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	for name, opts := range map[string][]grpc.DialOption{
		"plain":                   nil,
		"gRPC's own retry policy": {ownRetries},
		"an interceptor drops the options": {
			grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, _ ...grpc.CallOption) error {
				return next(ctx, method, req, reply, cc)
			}),
			grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, _ ...grpc.CallOption) (grpc.ClientStream, error) {
				return next(ctx, desc, cc, method)
			}),
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, k kind) {
				s := crashing(t)
				err := k.call(t.Context(), s.dial(quick(), opts...), k.write)
				assert.Equal(t, retry.ErrOutcomeUnknown, gaveUp(t, err).Reason)
				assert.Equal(t, codes.Unavailable, status.Code(err))
				assert.Equal(t, 1, s.calls())
			})
		})
	}
}

func TestAStatusThatIsNotFromGRPCIsNoRefusal(t *testing.T) {
	draining := status.Error(codes.Unavailable, "the connection is draining")
	for name, tt := range map[string]struct {
		h         handler
		intercept grpc.UnaryClientInterceptor
	}{
		"the options are dropped, and the handler passes on a refusal": {failing(always, draining),
			func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, _ ...grpc.CallOption) error {
				return next(ctx, method, req, reply, cc)
			}},
		"an interceptor rejects the reply to a success": {reply,
			func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				return cmp.Or(next(ctx, method, req, reply, cc, opts...), status.Error(codes.InvalidArgument, "bad reply"))
			}},
	} {
		s := serve(t, tt.h)
		assert.ErrorIs(t, invoke(t.Context(), s.dial(quick(), grpc.WithChainUnaryInterceptor(tt.intercept)), add), retry.ErrOutcomeUnknown, name)
		assert.Equal(t, 1, s.calls(), name)
	}
}

func TestNothingIsLeftOverFromAnEarlierCall(t *testing.T) {
	conn := serve(t, failing(always, nil, pushback, "-1")).dial(quick())
	down := dead(t).dial(quick(retry.WithoutBudget()))
	for range 20 {
		require.NoError(t, invoke(t.Context(), conn, add))
		require.Equal(t, retry.ErrMaxAttempts, gaveUp(t, down.Invoke(t.Context(), add, new(text), new(text))).Reason)
	}
}
