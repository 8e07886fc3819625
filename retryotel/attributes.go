package retryotel

import (
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/retry/retry"
)

// The semantic conventions have no names for these.
const (
	policyKey  = attribute.Key("retry.policy.name")
	outcomeKey = attribute.Key("retry.outcome")
	classKey   = attribute.Key("retry.class")
	attemptKey = attribute.Key("retry.attempt")
	waitKey    = attribute.Key("retry.wait.duration")
	elapsedKey = attribute.Key("retry.call.duration")
	waitedKey  = attribute.Key("retry.call.wait.duration")
	heldByKey  = attribute.Key("retry.held_by")
	hostKey    = attribute.Key("retry.host")
	outageKey  = attribute.Key("retry.outage.duration")
	heldKey    = attribute.Key("retry.outage.held")
	lostKey    = attribute.Key("retry.outage.lost")
	reasonKey  = attribute.Key("retry.reason")
)

// other is the conventions' value for whatever is not in a bounded set.
const other = "_OTHER"

// reasons names the reasons for giving up. The last is for any that is unlisted.
var reasons = [...]struct {
	err  error
	name string
}{
	{retry.ErrMaxAttempts, "max_attempts"},
	{retry.ErrMaxElapsed, "max_elapsed"},
	{retry.ErrDeadline, "deadline"},
	{retry.ErrBudgetExhausted, "budget_exhausted"},
	{retry.ErrWaitTooLong, "wait_too_long"},
	{retry.ErrOutcomeUnknown, "outcome_unknown"},
	{retry.ErrBreakerOpen, "breaker_open"},
	{retry.ErrShed, "shed"},
	{retry.ErrDraining, "draining"},
	{context.Canceled, "context_canceled"},
	{context.DeadlineExceeded, "context_deadline_exceeded"},
	{nil, other},
}

func reasonIndex(reason error) int {
	for i, r := range reasons {
		if errors.Is(reason, r.err) {
			return i
		}
	}
	return len(reasons) - 1
}

func policyAttribute(name string) attribute.KeyValue {
	if name == "" {
		name = "unnamed"
	}
	return text(policyKey, name)
}

// text makes an attribute of text from outside. OTLP drops a whole batch for one
// string that is not UTF-8.
func text(key attribute.Key, s string) attribute.KeyValue {
	return key.String(strings.ToValidUTF8(s, "\uFFFD"))
}
