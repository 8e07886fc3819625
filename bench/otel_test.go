package bench

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/retry/retry"
	"github.com/retry/retry/retryotel"
)

// benchObservers times call under a policy with no observer, with one that does
// nothing, and with that of retryotel on a no-op provider and on the SDK.
func benchObservers(b *testing.B, call func(context.Context, *retry.Policy) error) {
	otel := func(provider metric.MeterProvider) []retry.Option {
		observer, err := retryotel.NewObserver(retryotel.WithMeterProvider(provider))
		require.NoError(b, err)
		return []retry.Option{retry.WithObserver(observer)}
	}
	for _, c := range []struct {
		name string
		opts []retry.Option
	}{
		{"none", nil},
		{"empty", []retry.Option{retry.WithObserver(func(context.Context, retry.Event) {})}},
		{"otel-noop", otel(noop.NewMeterProvider())},
		{"otel-sdk", otel(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())))},
	} {
		b.Run(c.name, func(b *testing.B) {
			// A wasted retry in each call would empty a default budget.
			budget, err := retry.NewBudget(retry.BudgetRatio(2))
			require.NoError(b, err)
			ctx := b.Context()
			p := retry.MustNew(append(c.opts, retry.WithName("bench"), retry.WithBudget(budget), retry.WithBackoff(retry.Constant(0)))...)
			b.ReportAllocs()
			for b.Loop() {
				if err := call(ctx, p); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// observedCall makes a call that fails so many times and then succeeds.
func observedCall(failures int) func(context.Context, *retry.Policy) error {
	return func(ctx context.Context, p *retry.Policy) error {
		left := failures
		return retry.Do(ctx, func(context.Context) error {
			if left--; left >= 0 {
				return errFlaky
			}
			return nil
		}, p)
	}
}

func BenchmarkObserverSuccess(b *testing.B) { benchObservers(b, observedCall(0)) }

func BenchmarkObserverTwoFailures(b *testing.B) { benchObservers(b, observedCall(2)) }

// Each call has a span of its own that is recording.
func BenchmarkObserverTwoFailuresTraced(b *testing.B) {
	tracer, call := sdktrace.NewTracerProvider().Tracer("bench"), observedCall(2)
	benchObservers(b, func(ctx context.Context, p *retry.Policy) error {
		ctx, span := tracer.Start(ctx, "call")
		defer span.End()
		return call(ctx, p)
	})
}
