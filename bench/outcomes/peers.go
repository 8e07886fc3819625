package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	avast "github.com/avast/retry-go/v5"
	"github.com/aws/aws-sdk-go-v2/aws"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	cenkalti4 "github.com/cenkalti/backoff/v4"
	cenkalti7 "github.com/cenkalti/backoff/v7"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	sethvargo "github.com/sethvargo/go-retry"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysim"
)

type operation = func(context.Context) error

// uncapped, as a number of attempts, leaves the end of a call to a time limit.
const uncapped = math.MaxInt

// A peer is a library with its settings. A scenario sets only the attempts.
type peer struct {
	name, settings string
	client         func(attempts int) retrysim.Client
}

var (
	ours    = peer{"retry", "defaults", oursWith()}
	noRetry = peer{"no retry", "one attempt", func(int) retrysim.Client { return oursWith()(1) }}

	cenkalti    = peer{"cenkalti v4", "default schedule: 500 ms × 1.5 to 60 s, ± 50%", cenkalti4Client}
	awsStandard = peer{"AWS standard", "defaults, through the SDK's retry middleware; a 429 is a ThrottlingException and a conflict is retryable", awsClient(false)}
	awsAdaptive = peer{"AWS adaptive", "the same in adaptive mode", awsClient(true)}

	peers = []peer{
		ours, noRetry, cenkalti,
		{"cenkalti v7", "the same", cenkalti7Client},
		{"avast", "default schedule (100 ms doubling, plus up to 100 ms) capped at 10 s; default token bucket", avastClient},
		{"sethvargo", "has no default: 100 ms doubling to 10 s, full jitter", sethvargoClient},
		{"failsafe-go", "100 ms doubling to 10 s, jitter factor 0.5; default budget", failsafeClient},
		awsStandard, awsAdaptive,
	}

	oursAdaptive     = peer{"retry, adaptive", "WithAdaptiveRate", oursWith(retry.WithAdaptiveRate())}
	failsafeAdaptive = peer{"failsafe-go, adaptive", "as above, around the adaptive limiter with its defaults but a highest limit of 2,000; a call waits for a permit in its queue of 2 to 3 times the limit", failsafeAdaptiveClient}
	oursHedged       = peer{"retry, hedged", "DoHedged with defaults", func(int) retrysim.Client { return retrysim.Hedged(nil) }}
	failsafeHedged   = peer{"failsafe-go, hedged", "hedge at the 0.96 quantile of 500 calls, from 25 on; default budget", failsafeHedgedClient}
)

// run plays a scenario. If that has a time limit, the count of attempts is
// lifted, and a retry that would start after the limit ends its call instead.
func (p peer) run(t *testing.T, s scenario, attempts int) result {
	if s.MaxElapsed == 0 {
		return retrysim.Run(t, s, p.client(attempts))
	}
	client := p.client(uncapped)
	return retrysim.Run(t, s, func() retrysim.Retrier {
		retrier := client()
		return func(ctx context.Context, op operation) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			began := time.Now()
			return retrier(ctx, func(ctx context.Context) error {
				if time.Since(began) > s.MaxElapsed {
					cancel()
					return ctx.Err()
				}
				return op(ctx)
			})
		}
	})
}

func oursWith(opts ...retry.Option) func(int) retrysim.Client {
	return func(attempts int) retrysim.Client {
		return retrysim.Policy(retry.MustNew(append(slices.Clip(opts), retry.WithMaxAttempts(attempts))...))
	}
}

// stateless is a client that shares nothing between calls.
func stateless(r retrysim.Retrier) retrysim.Client { return func() retrysim.Retrier { return r } }

func cenkalti4Client(attempts int) retrysim.Client {
	return stateless(func(ctx context.Context, op operation) error {
		b := cenkalti4.WithMaxRetries(cenkalti4.NewExponentialBackOff(), uint64(attempts-1))
		return cenkalti4.Retry(func() error { return op(ctx) }, cenkalti4.WithContext(b, ctx))
	})
}

func cenkalti7Client(attempts int) retrysim.Client {
	return stateless(func(ctx context.Context, op operation) error {
		_, err := cenkalti7.Retry(ctx, func() (struct{}, error) { return struct{}{}, op(ctx) }, cenkalti7.WithMaxTries(uint(attempts)))
		return err
	})
}

func avastClient(attempts int) retrysim.Client {
	return func() retrysim.Retrier {
		bucket := avast.NewFixedTokenBucketThrottle(avast.FixedTokenBucketThrottleConfig{})
		return func(ctx context.Context, op operation) error {
			r := avast.New(avast.Context(ctx), avast.Attempts(uint(attempts)), avast.MaxDelay(10*time.Second), avast.WithThrottle(bucket))
			return r.Do(func() error { return op(ctx) })
		}
	}
}

func sethvargoClient(attempts int) retrysim.Client {
	b := sethvargo.WithFullJitter(sethvargo.WithCappedDuration(10*time.Second, sethvargo.NewExponential(100*time.Millisecond)))
	b = sethvargo.WithMaxRetries(uint64(attempts-1), b)
	return stateless(func(ctx context.Context, op operation) error {
		return sethvargo.Do(ctx, b, func(ctx context.Context) error { return sethvargo.RetryableError(op(ctx)) })
	})
}

func failsafeClient(attempts int) retrysim.Client {
	return func() retrysim.Retrier {
		return failsafeRetrier(failsafeRetries(attempts))
	}
}

func failsafeAdaptiveClient(attempts int) retrysim.Client {
	return func() retrysim.Retrier {
		limiter := adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, 2000, 20).WithQueueing(2, 3).WithMaxWaitTime(30 * time.Second)
		return failsafeRetrier(failsafeRetries(attempts), limiter.Build())
	}
}

func failsafeRetries(attempts int) failsafe.Policy[struct{}] {
	return retrypolicy.NewBuilder[struct{}]().WithMaxAttempts(attempts).
		WithBackoff(100*time.Millisecond, 10*time.Second).WithJitterFactor(0.5).WithBudget(budget.New()).Build()
}

func failsafeHedgedClient(int) retrysim.Client {
	return func() retrysim.Retrier {
		return failsafeRetrier(hedgepolicy.NewBuilderWithDelayQuantile[struct{}](0.96, 500, 25).WithBudget(budget.New()).Build())
	}
}

func failsafeRetrier(policies ...failsafe.Policy[struct{}]) retrysim.Retrier {
	return func(ctx context.Context, op operation) error {
		return failsafe.With(policies...).WithContext(ctx).RunWithExecution(func(e failsafe.Execution[struct{}]) error { return op(e.Context()) })
	}
}

func awsClient(adaptive bool) func(int) retrysim.Client {
	return func(attempts int) retrysim.Client {
		settings := func(o *awsretry.StandardOptions) {
			o.MaxAttempts = attempts
			o.Retryables = append(o.Retryables, awsretry.IsErrorRetryableFunc(func(err error) aws.Ternary {
				if errors.Is(err, retrysim.ErrConflict) {
					return aws.TrueTernary
				}
				return aws.UnknownTernary
			}))
		}
		return func() retrysim.Retrier {
			if !adaptive {
				return awsRetrier(awsretry.NewStandard(settings))
			}
			return awsRetrier(awsretry.NewAdaptiveMode(func(o *awsretry.AdaptiveModeOptions) {
				o.StandardOptions = append(o.StandardOptions, settings)
			}))
		}
	}
}

func awsRetrier(retryer aws.Retryer) retrysim.Retrier {
	attempt := awsretry.NewAttemptMiddleware(retryer, smithyhttp.RequestCloner)
	return func(ctx context.Context, op operation) error {
		send := func(ctx context.Context, _ middleware.FinalizeInput) (out middleware.FinalizeOutput, meta middleware.Metadata, err error) {
			if err = op(ctx); errors.Is(err, retrysim.ErrThrottled) {
				err = &smithy.GenericAPIError{Code: "ThrottlingException"}
			}
			return out, meta, err
		}
		_, _, err := attempt.HandleFinalize(ticking{ctx}, middleware.FinalizeInput{Request: smithyhttp.NewStackRequest()}, middleware.FinalizeHandlerFunc(send))
		return err
	}
}

// ticking lets a microsecond pass whenever the SDK looks at its context. Adaptive
// mode can compute a wait that rounds to zero and loop until the clock moves,
// which a virtual clock would never do.
type ticking struct{ context.Context }

func (c ticking) Done() <-chan struct{} {
	time.Sleep(time.Microsecond)
	return c.Context.Done()
}
