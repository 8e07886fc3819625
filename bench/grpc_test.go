package bench

import (
	"context"
	"net"
	"testing"
	"time"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/retry"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

// A grpcContender makes up to three attempts with no waiting.
type grpcContender struct {
	name   string
	unary  grpc.UnaryClientInterceptor
	stream grpc.StreamClientInterceptor
}

func grpcContenders(opts ...retry.Option) []grpcContender {
	p := retry.MustNew(append(opts, retry.WithBackoff(retry.Constant(0)))...)
	reads := retrygrpc.WithReadOnly("/grpc.health.v1.Health/*")
	theirs := []middleware.CallOption{middleware.WithMax(3), middleware.WithBackoff(middleware.BackoffLinear(0))}
	return []grpcContender{
		{"retry", retrygrpc.UnaryClientInterceptor(p, reads), retrygrpc.StreamClientInterceptor(p, reads)},
		{"go-grpc-middleware", middleware.UnaryClientInterceptor(theirs...), middleware.StreamClientInterceptor(theirs...)},
	}
}

// passThrough is the floor: an interceptor that does nothing.
var passThrough = grpcContender{name: "pass-through", unary: func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return invoker(ctx, method, req, reply, cc, opts...)
}}

// dialHealth starts a health server on loopback, and connects to it through c.
func dialHealth(b *testing.B, c grpcContender) *grpc.ClientConn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(server.Stop)

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(c.unary), grpc.WithStreamInterceptor(c.stream))
	require.NoError(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	return conn
}

// benchGRPCStub times each contender on an invoker that fails so many times in each call.
func benchGRPCStub(b *testing.B, contenders []grpcContender, failures int, opts ...grpc.CallOption) {
	unavailable, left := status.Error(codes.Unavailable, "down"), 0
	stub := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error {
		if left--; left >= 0 {
			return unavailable
		}
		return nil
	}
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			ctx, conn := b.Context(), dialHealth(b, c)
			b.ReportAllocs()
			for b.Loop() {
				left = failures
				if err := c.unary(ctx, healthpb.Health_Check_FullMethodName, nil, nil, conn, stub, opts...); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// Generated code passes grpc.StaticMethod with every call.
func BenchmarkGRPCStubSuccess(b *testing.B) {
	benchGRPCStub(b, append(grpcContenders(), passThrough), 0, grpc.StaticMethod())
}

func BenchmarkGRPCStubSuccessWithOption(b *testing.B) {
	benchGRPCStub(b, append(grpcContenders(), passThrough), 0, grpc.StaticMethod(), grpc.WaitForReady(true))
}

func BenchmarkGRPCStubTwoFailures(b *testing.B) {
	benchGRPCStub(b, grpcContenders(retry.WithoutBudget()), 2, grpc.StaticMethod())
}

func BenchmarkGRPCLoopbackUnary(b *testing.B) {
	check := func(c grpcContender) func() {
		client, req := healthpb.NewHealthClient(dialHealth(b, c)), new(healthpb.HealthCheckRequest)
		return func() {
			if _, err := client.Check(b.Context(), req); err != nil {
				b.Fatal(err)
			}
		}
	}
	contenders := grpcContenders()
	medians := takeTurns(b, check(passThrough), check(contenders[0]), check(contenders[1]))
	for i, c := range contenders {
		b.ReportMetric(100*(medians[i+1]/medians[0]-1), c.name+"-%extra")
	}
}

// A stream is opened, read once and cancelled. An attempt timeout costs it a
// timer and a goroutine. The figures are against go-grpc-middleware.
func BenchmarkGRPCLoopbackStream(b *testing.B) {
	watch := func(c grpcContender) func() {
		client, req := healthpb.NewHealthClient(dialHealth(b, c)), new(healthpb.HealthCheckRequest)
		return func() {
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			stream, err := client.Watch(ctx, req)
			if err == nil {
				_, err = stream.Recv()
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	plain, timed := grpcContenders(), grpcContenders(retry.WithAttemptTimeout(time.Minute))
	medians := takeTurns(b, watch(plain[1]), watch(plain[0]), watch(timed[0]))
	b.ReportMetric(100*(medians[1]/medians[0]-1), "%extra")
	b.ReportMetric(100*(medians[2]/medians[0]-1), "%extra-with-timeout")
}
