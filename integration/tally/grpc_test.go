//go:build unix

package tally

import (
	"context"
	"io"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

func grpcRoutes() (routes []route) {
	for _, way := range []string{"gRPC", "gRPC nginx"} {
		for _, below := range []string{"bare", "no call options"} {
			routes = append(routes, route{way + ", " + below, func(t *testing.T, l *ledger) client {
				addr := grpcServer(t, l)
				if way != "gRPC" {
					addr = nginx(t, "http2", "grpc_pass app", addr, nil)
				}
				return grpcClient(t, addr, below != "bare")
			}})
		}
	}
	return routes
}

// grpcServer acts on a write's metadata alone, and returns its address.
func grpcServer(t *testing.T, l *ledger) string {
	sockets := listen(t)
	handle := func(_ any, stream grpc.ServerStream) error {
		ctx := stream.Context()
		ids := metadata.ValueFromIncomingContext(ctx, "write")
		if len(ids) == 0 {
			return stream.SendMsg(new(emptypb.Empty))
		}
		id, _ := strconv.Atoi(ids[0])
		f := l.arrive(id)
		if f != refuse && f != reject && f != resetBefore {
			l.apply(id, "")
		}
		switch f {
		case refuse:
			stream.SetTrailer(metadata.Pairs("grpc-retry-pushback-ms", "0"))
			return status.Error(codes.Unavailable, "busy")
		case reject:
			return status.Error(codes.InvalidArgument, "no")
		case failAfter: // as a handler does that passes on the error of a call of its own
			return status.Error(codes.Unavailable, "the connection is draining")
		case cutReply:
			_ = stream.SendHeader(nil)
			fallthrough
		case resetBefore, dropAfter:
			p, _ := peer.FromContext(ctx)
			sockets.drop(p.Addr.String())
			return status.Error(codes.Internal, "the connection is being dropped")
		case resetAfter:
			return status.Error(codes.ResourceExhausted, "the reply is too large")
		case dawdle:
			time.Sleep(rand.N(20 * time.Millisecond))
		}
		return stream.SendMsg(new(emptypb.Empty))
	}
	s := grpc.NewServer(grpc.UnknownServiceHandler(handle), grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 10 * time.Millisecond, MaxConnectionAgeGrace: 10 * time.Millisecond}))
	go func() { _ = s.Serve(sockets) }()
	t.Cleanup(s.Stop)
	return sockets.Addr().String()
}

func grpcClient(t *testing.T, addr string, dropOptions bool) client {
	const read, write = "/tally.Store/Get", "/tally.Store/Add"
	p, reads := newPolicy(retry.WithAttemptTimeout(time.Second)), retrygrpc.WithReadOnly(read)
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dialer(t)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Millisecond, Multiplier: 1, MaxDelay: time.Millisecond}, MinConnectTimeout: time.Second}),
		grpc.WithStreamInterceptor(retrygrpc.StreamClientInterceptor(p, reads)),
		grpc.WithChainUnaryInterceptor(retrygrpc.UnaryClientInterceptor(p, reads),
			func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				if dropOptions {
					opts = nil
				}
				return next(ctx, method, req, reply, cc, opts...)
			}))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })

	return client{
		read: func(ctx context.Context) { _ = conn.Invoke(ctx, read, new(emptypb.Empty), new(emptypb.Empty)) },
		write: func(ctx context.Context, id int, r *rand.Rand) (unsafe bool, err error) {
			ctx = metadata.AppendToOutgoingContext(ctx, "write", strconv.Itoa(id))
			var opts []grpc.CallOption
			if r.IntN(6) == 0 {
				opts = append(opts, retrygrpc.Idempotent())
			}
			if r.IntN(2) == 0 {
				return opts == nil, conn.Invoke(ctx, write, new(emptypb.Empty), new(emptypb.Empty), opts...)
			}
			stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: r.IntN(3) == 0}, write, opts...)
			if err == nil {
				err = converse(stream)
			}
			return opts == nil, err
		},
	}
}

// converse sends one message and reads the stream to its end.
func converse(stream grpc.ClientStream) error {
	if err := stream.SendMsg(new(emptypb.Empty)); err != nil && err != io.EOF {
		return err
	}
	for err := stream.CloseSend(); err != io.EOF; err = stream.RecvMsg(new(emptypb.Empty)) {
		if err != nil {
			return err
		}
	}
	return nil
}
