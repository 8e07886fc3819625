package retrygrpc_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

func TestThreeAttemptsTwoWaits(t *testing.T) {
	eachKindInBubble(t, func(t *testing.T, k kind) {
		var events []retry.EventKind
		var waited time.Duration
		s, start := serveInMemory(t, failing(always, errUnavailable)), time.Now()
		err := k.call(t.Context(), s.dial(retry.MustNew(retry.WithObserver(func(_ context.Context, e retry.Event) {
			events, waited = append(events, e.Kind), e.Waited
		}))), k.read)

		assert.EqualError(t, err, "retry: gave up after 3 attempts (attempt limit reached): rpc error: code = Unavailable desc = down")
		assert.Equal(t, 3, s.calls())
		assert.Equal(t, []retry.EventKind{retry.EventWait, retry.EventRetry, retry.EventWait, retry.EventRetry, retry.EventGiveUp}, events)
		assert.Equal(t, waited, time.Since(start))
	})
}

func TestEachAttemptSeesItsOwnCaller(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		conn := serve(t, func(ctx context.Context, _ request) error {
			caller := metadata.ValueFromIncomingContext(ctx, "caller")[0]
			if caller == "lucky" {
				return nil
			}
			return status.Error(codes.Unavailable, caller)
		}).dial(quick(retry.WithoutBudget()))

		var wg sync.WaitGroup
		for i := range 100 {
			wg.Go(func() {
				as := func(caller string) error {
					return k.call(metadata.AppendToOutgoingContext(t.Context(), "caller", caller), conn, k.read)
				}
				assert.NoError(t, as("lucky"))
				assert.Equal(t, fmt.Sprint(i), status.Convert(as(fmt.Sprint(i))).Message())
			})
		}
		wg.Wait()
	})
}

func TestCancelDuringTheWait(t *testing.T) {
	eachKindInBubble(t, func(t *testing.T, k kind) {
		busy, cause := withRetryInfo(codes.Unavailable, time.Minute), errors.New("user left")
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(cause) })

		err := k.call(ctx, serveInMemory(t, failing(always, busy)).dial(nil), k.write)
		assert.Equal(t, codes.Canceled, status.Code(err))
		assert.NotEmpty(t, status.Convert(err).Details())
		for _, want := range []error{busy, cause, context.Canceled} {
			assert.ErrorIs(t, err, want)
		}
		assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
}

func TestCancelDuringAWrite(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		ctx, cancel := context.WithCancel(t.Context())
		err := k.call(ctx, serve(t, func(ctx context.Context, r request) error {
			cancel()
			return hang(ctx, r)
		}).dial(nil), k.write)
		assert.Equal(t, codes.Canceled, status.Code(err))
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
}

func TestDeadline(t *testing.T) {
	eachKindInBubble(t, func(t *testing.T, k kind) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		start := time.Now()
		err := k.call(ctx, serveInMemory(t, failing(always, errUnavailable, pushback, "10000")).dial(nil), k.read)
		assert.ErrorIs(t, err, retry.ErrDeadline)
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.Zero(t, time.Since(start))

		s := serveInMemory(t, hang)
		conn := s.dial(nil)
		assert.Equal(t, codes.DeadlineExceeded, status.Code(k.call(ctx, conn, k.read)))
		<-ctx.Done()
		err = k.call(ctx, conn, k.write)
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		assert.Zero(t, gaveUp(t, err).Attempts)
		assert.Equal(t, 1, s.calls())
	})
}

func TestAttemptTimeout(t *testing.T) {
	eachKindInBubble(t, func(t *testing.T, k kind) {
		s, start := serveInMemory(t, hang), time.Now()
		conn := s.dial(quick(retry.WithAttemptTimeout(time.Second)))
		err := k.call(t.Context(), conn, k.read)
		assert.ErrorIs(t, err, retry.ErrMaxAttempts)
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		assert.Equal(t, 3*time.Second, time.Since(start))

		err = k.call(t.Context(), conn, k.write)
		assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		assert.Equal(t, 3+1, s.calls())
	})
}

// closedGate is a breaker and a limiter that let nothing through.
type closedGate struct{}

func (closedGate) Allow() (func(error), error) { return nil, errors.New("open") }
func (closedGate) Wait(context.Context) error  { return errors.New("no turn") }

func TestStatusWhenNoAttemptIsMade(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		err := k.call(t.Context(), dead(t).dial(quick(retry.WithBreaker(closedGate{}))), k.write)
		assert.ErrorIs(t, err, retry.ErrBreakerOpen)
		assert.Equal(t, codes.Unavailable, status.Code(err))

		err = k.call(t.Context(), dead(t).dial(quick(retry.WithLimiter(closedGate{}))), k.write)
		assert.ErrorIs(t, err, retry.ErrShed)
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	})
}

func TestCallersOptions(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		conn := serve(t, func(ctx context.Context, r request) error {
			return failing(always, failing(2, errUnavailable)(ctx, r), "call", fmt.Sprint(r.n))(ctx, r)
		}).dial(quick())
		var trailer metadata.MD
		var finished []error
		onFinish := grpc.OnFinish(func(err error) { finished = append(finished, err) })

		require.NoError(t, k.call(t.Context(), conn, k.read, grpc.Trailer(&trailer), onFinish))
		assert.Equal(t, []string{"3"}, trailer.Get("call"))
		err := k.call(t.Context(), dead(t).dial(quick()), k.read, onFinish)
		assert.Equal(t, []error{nil, err}, finished)
	})
}

func TestEachTargetHasItsOwnBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := quick()
		shared := grpc.WithUnaryInterceptor(retrygrpc.UnaryClientInterceptor(p))
		for i := range 3 {
			down := dead(t)
			down.target = fmt.Sprint("dead-", i)
			conn, start := down.connect(shared), time.Now()
			for range 5 {
				require.ErrorIs(t, invoke(t.Context(), conn, get), retry.ErrMaxAttempts)
			}
			require.Zero(t, time.Since(start), "it began with a full budget")
			if i == 0 {
				require.Zero(t, p.Budget().State().Tokens, "the first has that of p")
			}
			require.Error(t, invoke(t.Context(), conn, get))
			require.Positive(t, time.Since(start), "it waits for its budget")
		}
	})
}

func TestNilPolicyHasABudget(t *testing.T) {
	eachKindInBubble(t, func(t *testing.T, k kind) {
		s := serveInMemory(t, failing(always, errUnavailable))
		conn := s.dial(nil)
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { assert.Error(t, k.call(t.Context(), conn, k.read)) })
		}
		wg.Wait()
		assert.Less(t, s.calls(), 75)
	})
}

func TestMethodsAreNotConfused(t *testing.T) {
	intercept := retrygrpc.UnaryClientInterceptor(quick(retry.WithoutBudget()), retrygrpc.WithReadOnly("/reads/*"))
	for i := range 2000 { // more than it remembers
		for service, want := range map[string]error{"reads": retry.ErrMaxAttempts, "writes": retry.ErrOutcomeUnknown} {
			err := intercept(t.Context(), fmt.Sprintf("/%s/M%d", service, i), nil, nil, nil,
				func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error {
					return errUnavailable
				})
			require.Equal(t, want, gaveUp(t, err).Reason)
		}
	}
}

func TestInvalidOptions(t *testing.T) {
	_, err := retrygrpc.StreamClientInterceptor(nil, nil)(t.Context(), nil, nil, watch, nil)
	assert.EqualError(t, err, "retrygrpc: option 1 is nil")
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	for _, method := range []string{"", "Get", "test.Store/Get", "/test.Store", "/test.Store/", "/test.Store/Get*", "/*/*", "/test.Store/Get "} {
		want := fmt.Sprintf(`retrygrpc: WithIdempotent(%q): must be "/package.Service/Method" or "/package.Service/*"`, method)
		assert.EqualError(t, retrygrpc.UnaryClientInterceptor(nil, retrygrpc.WithIdempotent(method))(t.Context(), get, nil, nil, nil, nil), want)
	}
}
