// Package retryotel reports what a [retry.Policy] does to OpenTelemetry.
//
//	observer, err := retryotel.NewObserver()
//	...
//	policy, err := retry.New(retry.WithName("inventory"), retry.WithObserver(observer))
//
// # Metrics
//
// Every metric has the attribute retry.policy.name.
//
//	retry.calls               calls that ended, by retry.outcome
//	retry.attempts            the attempts of those calls, lower layers included
//	retry.give_ups            calls that gave up, by the reason in error.type
//	retry.wait.duration       the wait before each retry, by retry.class
//	retry.call.duration       how long each call took
//	retry.call.wait.duration  how long a call waited in all, by retry.held_by
//	retry.outages             times that a dependency has stopped answering
//	retry.outage.duration     how long each of those lasted
//	retry.budget.level        how full the emptiest budget is, from 0 to 1
//	retry.budget.waiting      calls that a budget is holding
//	retry.budget.outages      budgets whose dependency is in an outage
//	retry.adaptive.limit      attempts in flight that WithAdaptiveRate allows
//
// The number of series is bounded: no attribute holds the text or type of an
// error, and an observer reports policy names beyond its first 128 as "_OTHER".
//
// # Traces
//
// The span in the caller's context gets the event "retry" for each retry, and
// "retry.give_up" if the call gives up. The observer starts no span, and leaves
// the status to the span's owner. An event has the error's type, and its text
// only with [WithErrorText].
package retryotel
