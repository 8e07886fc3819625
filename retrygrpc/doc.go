// Package retrygrpc retries gRPC calls under a [retry.Policy].
//
//	conn, err := grpc.NewClient(target, creds,
//		grpc.WithChainUnaryInterceptor(retrygrpc.UnaryClientInterceptor(policy)),
//		grpc.WithChainStreamInterceptor(retrygrpc.StreamClientInterceptor(policy)),
//	)
//
// # What is sent again
//
// A call is safe to repeat if its method has an idempotency_level in its .proto
// file, or by [WithReadOnly], [WithIdempotent] or [Idempotent]. The policy retries
// it on Unavailable, DeadlineExceeded and a stream that was reset, and on
// ResourceExhausted if the server names a wait. The policy's own classifiers can
// change that list.
//
// Any other call is a write, even if it is named Get. It is sent again only if it
// provably reached no handler, or the server refused it: Unavailable or
// ResourceExhausted, with a wait and before any headers. Where it may have taken
// effect, it ends in [retry.ErrOutcomeUnknown], and a [retry.Do] around it does
// not run its operation again. So declare your reads.
//
// A server names a wait with RetryInfo or the trailer grpc-retry-pushback-ms,
// and forbids retries with a negative pushback. Aborted is never retried here,
// since it asks for the whole read-modify-write again: put [retry.Do] around that.
//
// The interceptors take the place of a retryPolicy in the service config, and keep
// gRPC's reconnect backoff short while calls are failing for want of a connection.
//
// # Errors
//
// [status.Code] and [status.FromError] give the status of the last attempt with
// its details, or Canceled or DeadlineExceeded if the caller gave up.
// [errors.Is] and [errors.As] find the [*retry.Error] of a call that gave up.
//
// # Across services
//
// [UnaryServerInterceptor] and [StreamServerInterceptor] tell a client what its
// call has cost further down, so that three services deep, each with three
// attempts, make 3 calls and not 27.
package retrygrpc
