package retryotel

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/retry/retry"
)

func (o *observer) addSpanEvent(ctx context.Context, name string, e retry.Event) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	attrs := append(make([]attribute.KeyValue, 0, 10),
		policyAttribute(e.Policy), attemptKey.Int(e.Attempt), elapsedKey.Float64(e.Elapsed.Seconds()))
	if e.Host != "" {
		attrs = append(attrs, text(hostKey, e.Host))
	}
	if o := e.Outage; o.For > 0 {
		attrs = append(attrs, outageKey.Float64(o.For.Seconds()), heldKey.Int(o.Held), lostKey.Int(o.Lost))
	}
	if e.Err != nil {
		attrs = append(attrs, classKey.String(e.Class.String()), text(semconv.ErrorTypeKey, errorType(e.Err)))
		if o.errorText {
			attrs = append(attrs, text(semconv.ExceptionMessageKey, fmt.Sprint(e.Err)))
		}
	}
	if e.HeldBy != 0 {
		attrs = append(attrs, waitedKey.Float64(e.Waited.Seconds()), heldByKey.String(e.HeldBy.String()))
	}
	if e.Kind == retry.EventRetry || e.Kind == retry.EventWait || e.Wait > 0 {
		attrs = append(attrs, waitKey.Float64(e.Wait.Seconds()))
	}
	if e.Reason != nil {
		attrs = append(attrs, reasonKey.String(reasons[reasonIndex(e.Reason)].name))
	}
	span.AddEvent(name, trace.WithAttributes(attrs...))
}

// maxWrappers bounds the search for an error's type, which may meet a cycle.
const maxWrappers = 32

// errorType names the type of err, past the wrappers that say nothing about the
// failure: those of fmt.Errorf, and those that add no text, as markers do. An
// error with the method ErrorType names its own.
func errorType(err error) (name string) {
	defer func() {
		if recover() != nil { // as the methods of a nil pointer do
			name = fmt.Sprintf("%T", err)
		}
	}()
	for range maxWrappers {
		if e, ok := err.(interface{ ErrorType() string }); ok && e.ErrorType() != "" {
			return e.ErrorType()
		}
		inner := errors.Unwrap(err)
		if inner == nil || reflect.TypeOf(err) != errorfType && inner.Error() != err.Error() {
			break
		}
		err = inner
	}
	if t := reflect.TypeOf(err); t.PkgPath() != "" {
		return t.PkgPath() + "." + t.Name()
	}
	return fmt.Sprintf("%T", err)
}

var errorfType = reflect.TypeOf(fmt.Errorf("%w", errors.ErrUnsupported))
