package retrygrpc

import "google.golang.org/grpc"

// noReplay keeps gRPC from sending a request twice by itself, as a retryPolicy in
// the service config has it do even with a write. That also ends its one free
// resend of a call that was turned away, so an attempt makes that up.
var noReplay = grpc.MaxRetryRPCBufferSize(0)

// attemptOptions returns the caller's options, noReplay and own, and holds back the
// caller's OnFinish callbacks.
func attemptOptions(callers []grpc.CallOption, own ...grpc.CallOption) (opts []grpc.CallOption, held callbacks) {
	opts = make([]grpc.CallOption, 0, len(callers)+1+len(own))
	for _, opt := range callers {
		if callback, ok := opt.(grpc.OnFinishCallOption); ok {
			held = append(held, callback)
		} else {
			opts = append(opts, opt)
		}
	}
	return append(append(opts, noReplay), own...), held
}

// callbacks are a caller's OnFinish options. gRPC promises to run each once, and
// would run them for every attempt.
type callbacks []grpc.OnFinishCallOption

func (cs callbacks) run(err error) {
	for _, c := range cs {
		c.OnFinish(err)
	}
}
