package retrygrpc_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

var errNextStep = errors.New("the next step failed")

// do runs op under retry.Do with three attempts, and counts its runs.
func do(t *testing.T, op func(context.Context) error, opts ...retry.Option) (runs int, err error) {
	err = retry.Do(t.Context(), func(ctx context.Context) error {
		runs++
		return op(ctx)
	}, quick(opts...))
	return runs, err
}

func TestWriteThatMayHaveHappenedIsNotRepeated(t *testing.T) {
	handlers := map[string]handler{
		"Unavailable":              failing(always, errUnavailable),
		"headers, then a pushback": afterHeaders(failing(always, errUnavailable, pushback, "0")),
		"headers, then RetryInfo":  afterHeaders(failing(always, withRetryInfo(codes.ResourceExhausted, 0))),
	}
	fates := map[string]relay{
		"returned":         asItIs,
		"sentinel first":   func(err error) error { return fmt.Errorf("%w: %s", errNextStep, status.Code(err)) },
		"marked transient": func(error) error { return retry.Transient(errNextStep) },
	}
	for name, h := range handlers {
		for fate, pass := range fates {
			t.Run(name+", "+fate, func(t *testing.T) {
				eachWriter(t, func(t *testing.T, write writer) {
					s := serve(t, h)
					conn := s.dial(quick())
					_, err := do(t, func(ctx context.Context) error {
						err := write(ctx, conn)
						assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
						return pass(err)
					})
					assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
					assert.Equal(t, 1, s.calls())
				})
			})
		}
	}
}

func TestStepAfterAWriteFails(t *testing.T) {
	eachWriter(t, func(t *testing.T, write writer) {
		conn := serve(t, reply).dial(quick())
		then := func(next error, conn *grpc.ClientConn, opts ...grpc.CallOption) func(context.Context) error {
			return func(ctx context.Context) error {
				require.NoError(t, write(ctx, conn, opts...))
				return next
			}
		}
		runs, err := do(t, then(errNextStep, conn))
		assert.Equal(t, 1, runs)
		assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.Regexp(t, `gRPC method /test.Store/\w+ is not safe to repeat unless it is declared idempotent`, err.Error())

		runs, _ = do(t, then(errNextStep, conn, retrygrpc.Idempotent()))
		assert.Equal(t, 3, runs, "the call is declared")
		runs, _ = do(t, then(errNextStep, conn), retry.WithIdempotent())
		assert.Equal(t, 3, runs, "the operation is declared")
		runs, _ = do(t, then(errNextStep, serve(t, reply).dial(quick(retry.WithIdempotent()))))
		assert.Equal(t, 3, runs, "the interceptor's policy declares every call")
		runs, _ = do(t, then(retry.Pending(errNextStep), conn))
		assert.Equal(t, 3, runs, "the operation marks its error")
	})
}

func TestWriteThatDidNothingLeavesDoFree(t *testing.T) {
	aborted := failing(always, status.Error(codes.Aborted, "stale"))
	for name, start := range map[string]func(*testing.T) *server{
		"unreachable":           dead,
		"refused":               func(t *testing.T) *server { return serve(t, failing(always, errUnavailable, pushback, "0")) },
		"aborted":               func(t *testing.T) *server { return serve(t, aborted) },
		"aborted after headers": func(t *testing.T) *server { return serve(t, afterHeaders(aborted)) },
	} {
		t.Run(name, func(t *testing.T) {
			eachWriter(t, func(t *testing.T, write writer) {
				conn := start(t).dial(quick(retry.WithMaxAttempts(1)))
				runs, err := do(t, func(ctx context.Context) error { return write(ctx, conn) })
				assert.Equal(t, 3, runs)
				assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
			})
		})
	}
}

func TestSizeLimits(t *testing.T) {
	for name, tt := range map[string]struct {
		server  []grpc.ServerOption
		call    []grpc.CallOption
		applied bool
	}{
		"the client's on the reply":   {call: []grpc.CallOption{grpc.MaxCallRecvMsgSize(1)}, applied: true},
		"the server's on the reply":   {server: []grpc.ServerOption{grpc.MaxSendMsgSize(1)}, applied: true},
		"the client's on the request": {call: []grpc.CallOption{grpc.MaxCallSendMsgSize(1)}},
		"the server's on the request": {server: []grpc.ServerOption{grpc.MaxRecvMsgSize(1)}},
	} {
		t.Run(name, func(t *testing.T) {
			eachWriter(t, func(t *testing.T, write writer) {
				s := serve(t, reply, tt.server...)
				err := write(t.Context(), s.dial(quick()), tt.call...)
				assert.Equal(t, codes.ResourceExhausted, status.Code(err))
				assert.Equal(t, tt.applied, s.calls() == 1)
				assert.ErrorIs(t, err, retry.ErrOutcomeUnknown, "only its text tells them apart")
			})
		})
	}
}

func TestRejectionPartWayThroughAStream(t *testing.T) {
	secondIs := func(code codes.Code) *grpc.ClientConn {
		return serve(t, func(_ context.Context, r request) error {
			return cmp.Or(r.stream.RecvMsg(new(text)), status.Error(code, "no"))
		}).dial(nil)
	}
	assert.ErrorIs(t, transmit(t.Context(), secondIs(codes.InvalidArgument), upload, 2), retry.ErrOutcomeUnknown)
	assert.NotErrorIs(t, transmit(t.Context(), secondIs(codes.Unauthenticated), upload, 2), retry.ErrOutcomeUnknown)

	s := serve(t, func(_ context.Context, r request) error {
		return cmp.Or(r.send("one"), status.Error(codes.Unauthenticated, "expired"))
	})
	_, err := receive(t.Context(), s.dial(nil), export)
	assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
}

func TestRejectionAfterADoubt(t *testing.T) {
	call := func(method string, opts ...retrygrpc.Option) error {
		s := serve(t, func(ctx context.Context, r request) error {
			return cmp.Or(failing(1, errUnavailable)(ctx, r), status.Error(codes.NotFound, "gone"))
		})
		err := invoke(t.Context(), s.connect(grpc.WithUnaryInterceptor(retrygrpc.UnaryClientInterceptor(quick(), opts...))), method)
		assert.Equal(t, codes.NotFound, status.Code(err))
		return err
	}
	assert.ErrorIs(t, call(put), retry.ErrOutcomeUnknown)
	assert.ErrorIs(t, call(add, retrygrpc.WithIdempotent(add)), retry.ErrOutcomeUnknown)
	assert.NotErrorIs(t, call(get, retrygrpc.WithIdempotent("/test.Store/*")), retry.ErrOutcomeUnknown)
	assert.NotErrorIs(t, call(add, retrygrpc.WithReadOnly(add)), retry.ErrOutcomeUnknown)
}

func TestStreamThatIsLeftOpenIsAWrite(t *testing.T) {
	for method, desc := range map[string]*grpc.StreamDesc{
		export: {ServerStreams: true}, upload: {ClientStreams: true}, chat: {ClientStreams: true, ServerStreams: true},
	} {
		conn := serve(t, hang).dial(nil)
		runs, err := do(t, func(ctx context.Context) error {
			stream, err := conn.NewStream(ctx, desc, method)
			require.NoError(t, err)
			require.NoError(t, stream.SendMsg(new(text)))
			return retry.Transient(errNextStep)
		})
		assert.Equal(t, 1, runs, method)
		assert.ErrorContains(t, err, method)
		assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	}
}

func TestOnlyOneHedgedAttemptWrites(t *testing.T) {
	eachWriter(t, func(t *testing.T, write writer) {
		synctest.Test(t, func(t *testing.T) {
			s := serveInMemory(t, func(ctx context.Context, r request) error {
				time.Sleep(time.Minute)
				return reply(ctx, r)
			})
			conn, refusals := s.dial(nil), make(chan error, 2)
			_, err := retry.DoHedged(t.Context(), func(ctx context.Context) (any, error) {
				time.Sleep(2 * time.Second)
				err := write(ctx, conn)
				refusals <- err
				return nil, err
			}, quick(retry.WithHedgeAfter(time.Second)))
			require.NoError(t, err)
			assert.Equal(t, 1, s.calls())
			assert.Equal(t, codes.Unavailable, status.Code(<-refusals))
		})
	})
}

func TestReconnect(t *testing.T) {
	follow := func(h handler, method string) (*server, error) {
		s := serve(t, h)
		conn := s.dial(quick(retry.WithMaxAttempts(1)))
		return s, retry.Reconnect(t.Context(), func(ctx context.Context, connected func()) error {
			stream, err := open(ctx, conn, method, new(text))
			if err == nil {
				err = stream.RecvMsg(new(text))
			}
			if err == nil {
				connected()
				_, err = drain(stream)
			}
			return err
		}, quick())
	}
	breaksLate := func(ctx context.Context, r request) error {
		return cmp.Or(reply(ctx, r), failing(5, errUnavailable)(ctx, r))
	}
	breaksEarly := func(ctx context.Context, r request) error {
		if r.n == 1 {
			return errUnavailable
		}
		return reply(ctx, r)
	}
	for _, method := range []string{watch, export} {
		s, err := follow(breaksLate, method)
		require.NoError(t, err, method)
		assert.Equal(t, 6, s.calls())
	}

	_, err := follow(breaksEarly, watch)
	require.NoError(t, err)
	_, err = follow(breaksEarly, export)
	assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.Equal(t, 1, strings.Count(err.Error(), export+" is not safe to repeat unless it is declared idempotent"))
}

func TestDoubtBelowARead(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		audit := serve(t, failing(always, errUnavailable)).dial(quick())
		conn := serve(t, func(ctx context.Context, r request) error {
			_ = invoke(ctx, audit, add) // best effort
			return cmp.Or(failing(1, errUnavailable)(ctx, r), status.Error(codes.NotFound, "no"))
		}, reporting()...).dial(quick())
		err := k.call(t.Context(), conn, k.read)
		assert.Equal(t, codes.NotFound, status.Code(err))
		assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
}

func TestHandlerWritesAndThenPassesOnAWait(t *testing.T) {
	busy := withRetryInfo(codes.ResourceExhausted, 0)
	eachWriter(t, func(t *testing.T, write writer) {
		down := serve(t, failing(always, busy)).dial(quick(retry.WithMaxAttempts(1)))
		relaying := serve(t, func(ctx context.Context, _ request) error { return write(ctx, down) })

		ledger := serve(t, reply).dial(nil)
		writing := serve(t, func(ctx context.Context, _ request) error { return cmp.Or(write(ctx, ledger), busy) }, reporting()...)

		for _, s := range []*server{relaying, writing} {
			assert.ErrorIs(t, invoke(t.Context(), s.dial(quick()), add), retry.ErrOutcomeUnknown)
			assert.Equal(t, 1, s.calls())
		}
	})
}
