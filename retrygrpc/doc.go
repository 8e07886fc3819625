// Package retrygrpc retries gRPC calls under a [retry.Policy].
//
//	conn, err := grpc.NewClient(target, creds,
//		grpc.WithChainUnaryInterceptor(retrygrpc.UnaryClientInterceptor(policy)),
//		grpc.WithChainStreamInterceptor(retrygrpc.StreamClientInterceptor(policy)),
//	)
//
// # What is sent again
//
// A call is idempotent if its method has an idempotency_level in its .proto
// file, or by [WithIdempotent] or [Idempotent]. The policy retries it on
// Unavailable and DeadlineExceeded, and on ResourceExhausted if the server names
// a wait. The policy's own classifiers can change that list.
//
// Any other call is sent again only if it provably never left this process, or
// the server refused it: Unavailable or ResourceExhausted, with a wait. Where it
// may have taken effect, it ends in [retry.ErrOutcomeUnknown].
//
// A server names a wait with RetryInfo or the trailer grpc-retry-pushback-ms,
// and forbids retries with a negative pushback. Aborted is never retried here,
// since it asks for the whole read-modify-write again: put [retry.Do] around that.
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
