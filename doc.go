// Package retry runs an operation again when it fails for a reason that may pass.
//
//	var inventory = retry.MustNew(retry.WithName("inventory"))
//
//	err := retry.Do(ctx, func(ctx context.Context) error {
//		return client.Refresh(ctx)
//	}, inventory)
//
// A [Policy] stands for one dependency; make it once and share it. With no
// options it makes three attempts with exponential backoff and full jitter, and
// keeps four promises.
//
// # What cannot heal is not retried
//
// A denied permission, a bad certificate, a broken constraint or a missing row
// fails at once; [Classify] lists the libraries whose errors are known. An
// operation can speak for itself with the markers [Permanent], [Transient],
// [Throttled], [Conflict] and [Pending].
//
// # A short failure is bridged and a long one is not made worse
//
// Retries are paid from a [Budget]. When it is empty they wait for the
// dependency to answer again and send nothing, and when the failure lasts they
// are dropped.
//
// # Layers add up
//
// When an inner [Do] gives up, an outer one counts its attempts as its own, so
// three layers of three attempts make 3 calls and not 27.
//
// # A write that may have happened is not repeated
//
// Packages retryhttp, retrysql and retrygrpc work out what is safe to send
// again. For other writes there is [WithAtMostOnce]. Either way the call ends in
// [ErrOutcomeUnknown], which stops every layer above.
package retry
