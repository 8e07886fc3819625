// Package retry runs an operation again when it fails for a reason that may pass.
//
//	var inventory = retry.MustNew(retry.WithName("inventory"))
//
//	err := retry.Do(ctx, func(ctx context.Context) error {
//		return client.Refresh(ctx)
//	}, inventory)
//
// A [Policy] stands for one dependency; make it once and share it. With no
// options it makes three attempts with exponential backoff and full jitter. For
// HTTP, SQL and gRPC, packages retryhttp, retrysql and retrygrpc need no [Do].
//
// # Every day
//
//   - To call: [Do], [DoValue].
//   - To make a policy: [New], [MustNew], [WithName], [WithMaxAttempts],
//     [WithMaxElapsed], [WithAttemptTimeout], [WithBackoff] and [Exponential].
//   - To say what an error means: [Permanent], [Transient], [Throttled],
//     [Conflict], [Pending], [Progress], [WithClassifier], [WithRetryIf].
//   - To say what may be repeated: [WithIdempotent], [WithAtMostOnce], [NoEffect].
//   - To read a failure: [Error], [HadNoEffect], [ErrOutcomeUnknown], [ErrMaxAttempts],
//     [ErrMaxElapsed], [ErrBudgetExhausted].
//   - To watch: [WithObserver], [SlogObserver], [Attempt].
//   - To shut down: [Drainable].
//
// # What cannot heal is not retried
//
// A denied permission, a bad certificate, a 404 or a missing row fails at once.
// [Classify] says whose errors are known.
//
// # A call waits as long as it may, and adds no load meanwhile
//
// While a dependency is not answering, the policy's [Budget] holds retries back
// and lets a few through to find out. By default a call is held for 3 s at most.
// Under [WithMaxElapsed] it is held for all of that time, which bridges a failover.
//
// # Layers add up
//
// When an inner [Do] gives up, an outer one counts its attempts as its own, so
// three layers of three attempts make 3 calls and not 27.
//
// # A write that may have happened is not repeated
//
// The adapters work out what is safe to send again, and tell every Do around
// them. For other writes there is [WithAtMostOnce]. Either way the call ends in
// [ErrOutcomeUnknown], which stops every layer above. Only proof that a write had
// no effect lets it go again, and [HadNoEffect] says whether there was any.
package retry
