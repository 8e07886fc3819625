package retrygrpc_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

func TestWhatIsSentAgain(t *testing.T) {
	code := func(c codes.Code) error { return status.Error(c, "no") }
	trailer := func(pairs ...string) []string { return pairs }
	for name, tt := range map[string]struct {
		err           error
		trailer       []string
		reads, writes int  // calls that arrive
		unknown       bool // the outcome of the write
	}{
		"Unavailable":                  {code(codes.Unavailable), nil, 3, 1, true},
		"DeadlineExceeded":             {code(codes.DeadlineExceeded), nil, 3, 1, true},
		"Internal":                     {code(codes.Internal), nil, 1, 1, true},
		"Unknown":                      {code(codes.Unknown), nil, 1, 1, true},
		"NotFound":                     {code(codes.NotFound), nil, 1, 1, false},
		"PermissionDenied":             {code(codes.PermissionDenied), nil, 1, 1, false},
		"Aborted":                      {code(codes.Aborted), nil, 1, 1, false},
		"ResourceExhausted":            {code(codes.ResourceExhausted), nil, 1, 1, true},
		"ResourceExhausted, RetryInfo": {withRetryInfo(codes.ResourceExhausted, 0), nil, 3, 3, false},
		"ResourceExhausted, pushback":  {code(codes.ResourceExhausted), trailer(pushback, "0"), 3, 3, false},
		"Unavailable, RetryInfo":       {withRetryInfo(codes.Unavailable, time.Millisecond), nil, 3, 3, false},
		"Unavailable, pushback":        {errUnavailable, trailer(pushback, "1"), 3, 3, false},
		"DeadlineExceeded, pushback":   {code(codes.DeadlineExceeded), trailer(pushback, "1"), 3, 1, true},
		"NotFound, pushback":           {code(codes.NotFound), trailer(pushback, "1"), 1, 1, false},
		"NotFound, RetryInfo":          {withRetryInfo(codes.NotFound, 0), nil, 1, 1, false},
		"negative pushback":            {errUnavailable, trailer(pushback, "-1"), 1, 1, true},
		"malformed pushback":           {errUnavailable, trailer(pushback, "1s"), 1, 1, true},
		"repeated pushback":            {errUnavailable, trailer(pushback, "1", pushback, "1"), 1, 1, true},
		"negative pushback, RetryInfo": {withRetryInfo(codes.Unavailable, 0), trailer(pushback, "-1"), 1, 1, true},
		"huge pushback":                {errUnavailable, trailer(pushback, "9223372036854775807"), 1, 1, false},
		"2 attempts below":             {errUnavailable, trailer("retry-attempts", "2"), 2, 1, true},
		"3 attempts below":             {errUnavailable, trailer("retry-attempts", "3"), 1, 1, true},
		"negative attempts":            {errUnavailable, trailer("retry-attempts", "-7"), 3, 1, true},
		"malformed attempts":           {errUnavailable, trailer("retry-attempts", "three"), 3, 1, true},
		"absurd attempts":              {errUnavailable, trailer("retry-attempts", "9223372036854775807"), 3, 1, true},
		"a wait from a handler":        {errUnavailable, trailer("retry-attempts", "1", pushback, "0"), 3, 1, true},
		"outcome unknown below":        {errUnavailable, trailer("retry-outcome", "unknown", pushback, "-1"), 3, 1, true},
		"NotFound after a write":       {code(codes.NotFound), trailer("retry-attempts", "1"), 1, 1, true},
		"Aborted after a write":        {code(codes.Aborted), trailer("retry-attempts", "1"), 1, 1, true},
		"the text of a REFUSED_STREAM": {status.Error(codes.Unavailable, "stream terminated by RST_STREAM with error code: REFUSED_STREAM"), nil, 3, 1, true},
		"outcome unknown, and a wait":  {errUnavailable, trailer("retry-outcome", "unknown", pushback, "0"), 3, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, k kind) {
				s := serve(t, failing(always, tt.err, tt.trailer...))
				conn := s.dial(quick())
				readErr := k.call(t.Context(), conn, k.read)
				assert.Equal(t, tt.reads, s.calls(), "reads")
				writeErr := k.call(t.Context(), conn, k.write)
				assert.Equal(t, tt.writes, s.calls()-tt.reads, "writes")
				assert.Equal(t, tt.unknown, errors.Is(writeErr, retry.ErrOutcomeUnknown), "outcome unknown")

				for _, err := range []error{readErr, writeErr} {
					assert.ErrorIs(t, err, tt.err)
					assert.Equal(t, status.Code(tt.err), status.Code(err))
					assert.Equal(t, status.Convert(tt.err).Message(), status.Convert(err).Message())
				}
			})
		})
	}
}

func TestIdempotency(t *testing.T) {
	for name, tt := range map[string]struct {
		method string
		listed []string
		opts   []grpc.CallOption
		calls  int
	}{
		"NO_SIDE_EFFECTS": {method: get, calls: 3},
		"IDEMPOTENT":      {method: put, calls: 3},
		"no level":        {method: add, calls: 1},
		"listed":          {method: add, listed: []string{add}, calls: 3},
		"whole service":   {method: add, listed: []string{"/test.Store/*"}, calls: 3},
		"others listed":   {method: add, listed: []string{export, "/test.Stor/*"}, calls: 1},
		"for one call":    {method: add, opts: []grpc.CallOption{grpc.OnFinish(func(error) {}), retrygrpc.Idempotent()}, calls: 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, failing(always, errUnavailable))
			conn := s.connect(grpc.WithUnaryInterceptor(retrygrpc.UnaryClientInterceptor(quick(), retrygrpc.WithIdempotent(tt.listed...))))
			require.Error(t, invoke(t.Context(), conn, tt.method, tt.opts...))
			assert.Equal(t, tt.calls, s.calls())
		})
	}
}

func TestServersWaitIsAFloor(t *testing.T) {
	for name, h := range map[string]handler{
		"pushback":               failing(1, errUnavailable, pushback, "7000"),
		"RetryInfo":              failing(1, withRetryInfo(codes.ResourceExhausted, 7*time.Second)),
		"the longer of the two":  failing(1, withRetryInfo(codes.Unavailable, 7*time.Second), pushback, "10"),
		"pushback on a time-out": failing(1, status.Error(codes.DeadlineExceeded, "slow"), pushback, "7000"),
	} {
		t.Run(name, func(t *testing.T) {
			eachKindInBubble(t, func(t *testing.T, k kind) {
				start := time.Now()
				require.NoError(t, k.call(t.Context(), serveInMemory(t, h).dial(quick()), k.read))
				assert.Equal(t, 7*time.Second, time.Since(start))
			})
		})
	}
}

func TestWaitTooLongKeepsTheDetails(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		conn := serve(t, failing(always, withRetryInfo(codes.ResourceExhausted, time.Hour))).dial(nil)
		err := k.call(t.Context(), conn, k.write)
		assert.ErrorIs(t, err, retry.ErrWaitTooLong)
		assert.Equal(t, time.Hour, gaveUp(t, err).Wait)
		assert.Equal(t, time.Hour, status.Convert(err).Details()[0].(*errdetails.RetryInfo).GetRetryDelay().AsDuration())
	})
}

func TestPolicysClassifiersHaveASay(t *testing.T) {
	retryIf := func(code codes.Code) *retry.Policy {
		return quick(retry.WithRetryIf(func(err error) bool { return status.Code(err) == code }))
	}
	eachKind(t, func(t *testing.T, k kind) {
		s := serve(t, failing(always, status.Error(codes.NotFound, "not yet")))
		conn := s.dial(retryIf(codes.NotFound))
		require.ErrorIs(t, k.call(t.Context(), conn, k.read), retry.ErrMaxAttempts)
		require.Error(t, k.call(t.Context(), conn, k.write))
		assert.Equal(t, 3+1, s.calls(), "they cannot repeat a write")

		s = serve(t, failing(always, errUnavailable))
		conn = s.dial(retryIf(codes.NotFound))
		err := retry.Do(t.Context(), func(ctx context.Context) error { return k.call(ctx, conn, k.read) }, quick())
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.Equal(t, 1, s.calls(), "a loop further out agrees")
	})
}

func TestAtMostOncePolicyRetriesWhatHadNoEffect(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		refusing := serve(t, failing(2, errUnavailable, pushback, "0"))
		require.NoError(t, k.call(t.Context(), refusing.dial(quick(retry.WithAtMostOnce())), k.write))

		s := serve(t, failing(2, errUnavailable))
		require.ErrorIs(t, k.call(t.Context(), s.dial(quick(retry.WithAtMostOnce())), k.write, retrygrpc.Idempotent()), retry.ErrOutcomeUnknown)
		assert.Equal(t, 1, s.calls())
		assert.True(t, retry.HadNoEffect(k.call(t.Context(), s.dial(quick(retry.WithAtMostOnce())), k.read)))
		assert.Equal(t, 2, s.calls())
	})
}

func TestIdempotentPolicyDeclaresEveryCall(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		require.NoError(t, k.call(t.Context(), serve(t, failing(2, errUnavailable)).dial(quick(retry.WithIdempotent())), k.write))
	})
}

func TestNoEffectDoesNotReachTheCaller(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		closed := dead(t).dial(quick())
		require.NoError(t, closed.Close())
		for name, conn := range map[string]*grpc.ClientConn{
			"gave up":                 dead(t).dial(quick(retry.WithMaxAttempts(1))),
			"permanent":               closed,
			"permanent by the policy": dead(t).dial(quick(retry.WithRetryIf(func(error) bool { return false }))),
		} {
			writes := 0
			err := retry.Do(t.Context(), func(ctx context.Context) error {
				writes++
				return retry.Transient(k.call(ctx, conn, k.write))
			}, quick(retry.WithAtMostOnce()))
			assert.ErrorIs(t, err, retry.ErrOutcomeUnknown, name)
			assert.Equal(t, 1, writes, name)
		}
	})
}

func TestAbortedIsLeftToTheLoopAroundTheTransaction(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		conn := serve(t, failing(2, status.Error(codes.Aborted, "stale"))).dial(quick())
		transactions := 0
		require.NoError(t, retry.Do(t.Context(), func(ctx context.Context) error {
			transactions++
			return k.call(ctx, conn, k.read)
		}, quick()))
		assert.Equal(t, 3, transactions)
	})
}

func TestLoopFurtherOutRetriesNoMore(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		for name, tt := range map[string]struct {
			h      handler
			method string
			calls  int
		}{
			"attempts add up":   {failing(always, errUnavailable), k.read, 3},
			"outcome unknown":   {failing(always, errUnavailable), k.write, 1},
			"negative pushback": {failing(always, errUnavailable, pushback, "-1"), k.read, 1},
		} {
			s := serve(t, tt.h)
			conn := s.dial(quick())
			err := retry.Do(t.Context(), func(ctx context.Context) error { return k.call(ctx, conn, tt.method) }, quick())
			assert.Equal(t, codes.Unavailable, status.Code(err), name)
			assert.Equal(t, tt.calls, s.calls(), name)
		}
	})
}
