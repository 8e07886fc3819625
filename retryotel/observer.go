package retryotel

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/retry/retry"
)

const scopeName = "github.com/retry/retry/retryotel"

// waitBounds span the waits of the default policy, from a conflict's to the
// longest that a server may ask for.
var waitBounds = []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}

var outageBounds = []float64{2, 5, 10, 30, 60, 300, 1800}

// An Option is a setting for [NewObserver].
type Option func(*config) error

type config struct {
	provider  metric.MeterProvider
	errorText bool
}

// WithErrorText adds the text of each attempt's error to its span event. It is
// left out by default, since it can hold a URL's query or a row's values.
func WithErrorText() Option {
	return func(c *config) error {
		c.errorText = true
		return nil
	}
}

// WithMeterProvider reports to provider in place of [otel.GetMeterProvider].
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) error {
		if provider == nil {
			return errors.New("retryotel: WithMeterProvider(nil): must not be nil")
		}
		c.provider = provider
		return nil
	}
}

// NewObserver returns an observer for [retry.WithObserver]. Make one and give it
// to every policy. It needs no closing, and keeps no policy or budget alive.
//
// The error names each option that is invalid and each instrument that the
// provider refused.
func NewObserver(opts ...Option) (retry.Observer, error) {
	c := config{provider: otel.GetMeterProvider()}
	var errs []error
	for i, opt := range opts {
		if opt == nil {
			errs = append(errs, fmt.Errorf("retryotel: option %d is nil", i+1))
		} else {
			errs = append(errs, opt(&c))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	meter := c.provider.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	o := &observer{policies: new(policies), errorText: c.errorText}
	if err := o.instrument(meter); err != nil {
		return nil, err
	}
	gauges, err := watchBudgets(meter, o.policies)
	if err != nil {
		return nil, err
	}
	// The provider holds the gauges' callback, which must therefore not hold o.
	runtime.AddCleanup(o, unregister, gauges)
	return o.observe, nil
}

func unregister(r metric.Registration) {
	if err := r.Unregister(); err != nil {
		otel.Handle(err)
	}
}

type observer struct {
	policies                            *policies
	calls, attempts, giveUps, outages   metric.Int64Counter
	waits, elapsed, waited, outageTimes metric.Float64Histogram
	errorText                           bool
}

func (o *observer) instrument(meter metric.Meter) error {
	var errs [8]error
	o.calls, errs[0] = meter.Int64Counter("retry.calls", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that have ended."))
	o.attempts, errs[1] = meter.Int64Counter("retry.attempts", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts of the calls that have ended, those of lower layers included."))
	o.giveUps, errs[2] = meter.Int64Counter("retry.give_ups", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that gave up on a failure that was not permanent."))
	o.waits, errs[3] = meter.Float64Histogram("retry.wait.duration", metric.WithUnit("s"),
		metric.WithDescription("The wait before a retry."), metric.WithExplicitBucketBoundaries(waitBounds...))
	o.elapsed, errs[4] = meter.Float64Histogram("retry.call.duration", metric.WithUnit("s"),
		metric.WithDescription("How long a call took, with all its attempts and waits."), metric.WithExplicitBucketBoundaries(waitBounds...))
	o.waited, errs[5] = meter.Float64Histogram("retry.call.wait.duration", metric.WithUnit("s"),
		metric.WithDescription("How long a call that had to wait waited in all."), metric.WithExplicitBucketBoundaries(waitBounds...))
	o.outages, errs[6] = meter.Int64Counter("retry.outages", metric.WithUnit("{outage}"),
		metric.WithDescription("Times that a dependency has stopped answering."))
	o.outageTimes, errs[7] = meter.Float64Histogram("retry.outage.duration", metric.WithUnit("s"),
		metric.WithDescription("How long a dependency that is back was not answering."), metric.WithExplicitBucketBoundaries(outageBounds...))
	return refused(errors.Join(errs[:]...))
}

// refused says where an error of the meter came from.
func refused(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("retryotel: creating instruments: %w", err)
}

func (o *observer) observe(ctx context.Context, e retry.Event) {
	p := o.policies.named(e.Policy)
	p.budgets.notice(e)
	switch e.Kind {
	case retry.EventWait:
		if e.Wait >= time.Second { // a shorter one is soon told by its retry
			o.addSpanEvent(ctx, "retry.wait", e)
		}
	case retry.EventRetry:
		o.waits.Record(ctx, e.Wait.Seconds(), p.waitsAfter(e.Class)...)
		o.addSpanEvent(ctx, "retry", e)
	case retry.EventOutage:
		o.outages.Add(ctx, 1, p.all...)
		o.addSpanEvent(ctx, "retry.outage", e)
	case retry.EventRecovery:
		o.outageTimes.Record(ctx, e.Outage.For.Seconds(), p.timed...)
		o.addSpanEvent(ctx, "retry.recovery", e)
	case retry.EventSuccess, retry.EventGiveUp:
		o.ended(ctx, p, e)
	}
}

func (o *observer) ended(ctx context.Context, p *policy, e retry.Event) {
	switch {
	case e.Kind == retry.EventSuccess:
		o.calls.Add(ctx, 1, p.succeeded...)
	case e.Reason == nil:
		o.calls.Add(ctx, 1, p.rejected...)
	default:
		o.calls.Add(ctx, 1, p.gaveUp...)
		o.giveUps.Add(ctx, 1, p.reasons[reasonIndex(e.Reason)]...)
		o.addSpanEvent(ctx, "retry.give_up", e)
	}
	// Not one for each event: a retry that is scheduled is not always sent.
	o.attempts.Add(ctx, int64(e.Attempt), p.all...)
	o.elapsed.Record(ctx, e.Elapsed.Seconds(), p.timed...)
	if e.HeldBy != 0 && int(e.HeldBy) < len(p.holds) {
		o.waited.Record(ctx, e.Waited.Seconds(), p.holds[e.HeldBy]...)
	}
}
