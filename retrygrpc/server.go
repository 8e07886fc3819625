package retrygrpc

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// UnaryServerInterceptor tells the client of a failed call what the retries
// within its handler came to: how many attempts they made, whether an outcome is
// unknown, and whether a server further down asked for a wait or for no retry.
// The client can only retry less for it.
//
// It learns the first two from the handler's context as well as from its error,
// so a handler may replace the error with a status of its own.
func UnaryServerInterceptor() grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		ctx, tally := adapter.NewTally(ctx)
		resp, err := handler(ctx, req)
		if err != nil {
			_ = grpc.SetTrailer(ctx, trailerFor(err, tally)) // fails only if there is no client left to tell
		}
		return resp, err
	}
}

// StreamServerInterceptor is [UnaryServerInterceptor] for streams of every kind.
func StreamServerInterceptor() grpc.StreamServerInterceptor {
	return func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		ctx, tally := adapter.NewTally(stream.Context())
		err := handler(srv, &talliedStream{stream, ctx})
		if err != nil {
			stream.SetTrailer(trailerFor(err, tally))
		}
		return err
	}
}

type talliedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *talliedStream) Context() context.Context { return s.ctx }

// trailerFor says what the status of a handler's error leaves out.
func trailerFor(err error, tally adapter.Tally) metadata.MD {
	t := trailer{Report: tally.Report()}
	t.Unknown = t.Unknown || !adapter.MayRepeat(err)
	if e, ok := errors.AsType[*retry.Error](err); ok {
		t.Attempts = max(t.Attempts, e.Attempts)
	}

	// A pushback is understood by gRPC's own retrier too, in every language.
	class, wait := retry.Classify(err)
	sentClass, sentWait := retry.Classify(statusOf(err).Err())
	switch {
	case t.Unknown, class == retry.ClassPermanent && sentClass != retry.ClassPermanent:
		t.stop = true
	case wait > sentWait:
		t.pushback, t.wait = true, wait
		t.Attempts = max(t.Attempts, 1) // so that it is not taken for a refusal
	}
	return t.metadata()
}
