package retryotel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/retry/retry"
)

func addSpanEvent(ctx context.Context, name string, e retry.Event) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	attrs := append(make([]attribute.KeyValue, 0, 7), policyAttribute(e.Policy), attemptKey.Int(e.Attempt))
	if e.Err != nil {
		attrs = append(attrs, classKey.String(e.Class.String()),
			semconv.ErrorType(unmarked(e.Err)), text(semconv.ExceptionMessageKey, e.Err.Error()))
	}
	if e.Kind == retry.EventRetry || e.Wait > 0 {
		attrs = append(attrs, waitKey.Float64(e.Wait.Seconds()))
	}
	if e.Reason != nil {
		attrs = append(attrs, reasonKey.String(reasons[reasonIndex(e.Reason)].name))
	}
	span.AddEvent(name, trace.WithAttributes(attrs...))
}

// unmarked strips the wrappers that add no text, as markers do, since their type
// says nothing about the failure. It stops at one that names its own type.
func unmarked(err error) error {
	for {
		_, named := err.(interface{ ErrorType() string })
		inner := errors.Unwrap(err)
		if named || inner == nil || inner.Error() != err.Error() {
			return err
		}
		err = inner
	}
}
