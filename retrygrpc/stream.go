package retrygrpc

import (
	"cmp"
	"context"
	"io"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// StreamClientInterceptor is [UnaryClientInterceptor] for streams.
//
// A server stream is retried until the server begins its response, with headers
// or a message, and never after that. The attempt timeout covers the same span,
// so a server whose first message may be long in coming should call SendHeader.
// Its attempts run, with the policy's observers, on another goroutine.
//
// Client and bidirectional streams are neither retried nor timed.
//
// A stream of any kind that is not declared safe to repeat is a write to a
// [retry.Do] around it. Its outcome is unknown until it has been read to its end.
func StreamClientInterceptor(p *retry.Policy, opts ...Option) grpc.StreamClientInterceptor {
	return newClient(p, opts).newStream
}

func (c *client) newStream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if c.invalid != nil {
		return nil, c.invalid
	}
	call, policy := c.describe(cc, method, opts)
	if desc.ServerStreams && !desc.ClientStreams {
		s := &serverStream{
			latest: stream{ctx: ctx, call: call}, policy: policy,
			redialer: &c.redialer, streamer: streamer, desc: desc, cc: cc,
		}
		s.unsent.Add(1)
		s.unsettled.Add(1)
		s.opts, s.callbacks = attemptOptions(opts)
		return s, nil
	}

	s := &stream{ctx: ctx, call: call, oneReply: !desc.ServerStreams}
	err := s.announce()
	if err != nil {
		return nil, &statusError{err, status.New(codes.Unavailable, err.Error())}
	}
	if s.ClientStream, err = streamer(ctx, desc, cc, method, opts...); err != nil {
		c.redialer.redial(ctx, cc, adapter.Attempt{Number: 1}) // for a loop around it
		return nil, s.fail(failure{err: err, unsent: true})
	}
	// Nothing here could make up for the resend that noReplay costs, so gRPC's
	// retrier is stopped only where it would repeat a write.
	if call.Safety == adapter.Unsafe && mayHaveRetryPolicy(cc, method) {
		s.Context() // commits the stream
	}
	return s, nil
}

// mayHaveRetryPolicy is good only once a stream has been opened, which waits for
// the service config. The routes of xDS have policies that gRPC does not show.
func mayHaveRetryPolicy(cc *grpc.ClientConn, method string) bool {
	return cc != nil && (strings.HasPrefix(cc.Target(), "xds:") || cc.GetMethodConfig(method).RetryPolicy != nil)
}

// A stream is one that will not be retried. It tells the calls around it how it
// ended. Until then, and so for good if it is abandoned, they take one that is
// unsafe to repeat for a write that may have happened.
type stream struct {
	grpc.ClientStream
	ctx      context.Context // the caller's
	call     adapter.Call
	write    adapter.Write
	oneReply bool
	unknown  bool // an earlier attempt may have taken effect

	sent     atomic.Int64
	received atomic.Bool
	ending   sync.Once
	err      error // set by ending
}

// announce tells the calls around the stream of it, if it is a write.
func (s *stream) announce() (err error) {
	s.write, err = s.call.Begin(s.ctx)
	return err
}

func (s *stream) SendMsg(m any) error {
	err := s.ClientStream.SendMsg(m)
	if err == nil {
		s.sent.Add(1)
	} else if err != io.EOF { // which leaves the status to RecvMsg
		return s.fail(failure{err: err, underway: s.sent.Load() > 0})
	}
	return err
}

func (s *stream) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	switch {
	case err == io.EOF, err == nil && s.oneReply:
		s.ending.Do(func() { s.write.End(adapter.Applied) })
	case err == nil:
		s.received.Store(true)
	default:
		f := failureOf(s.ClientStream, err)
		f.underway = s.sent.Load() > 1 || s.received.Load() || s.unknown
		return s.fail(f)
	}
	return err
}

// failureOf describes a stream that has ended in err.
func failureOf(cs grpc.ClientStream, err error) failure {
	f := failure{err: err, status: statusOf(err)}
	ifImplemented(func() {
		header, _ := cs.Header()
		f.committed, f.trailer, f.heard = header != nil, cs.Trailer(), true
	})
	return f
}

// ifImplemented calls methods of a stream that the caller has not called. A test's
// stub often embeds a nil stream, and has only those that its test needs.
func ifImplemented(call func()) {
	defer func() {
		if p := recover(); p != nil {
			if _, isRuntime := p.(runtime.Error); !isRuntime {
				panic(p)
			}
		}
	}()
	call()
}

// fail ends the stream, and returns the error for the caller.
func (s *stream) fail(f failure) error {
	s.ending.Do(func() {
		f.status = statusOf(f.err)
		o := f.outcome(s.call.Safety)
		s.err = withStatus(retry.Conclude(s.ctx, s.call, o))
		s.write.End(o.Effect)
	})
	return cmp.Or(s.err, f.err)
}
