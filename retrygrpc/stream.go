package retrygrpc

import (
	"context"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/retry/retry"
)

// StreamClientInterceptor is [UnaryClientInterceptor] for server streams. Client
// and bidirectional streams pass through untouched.
//
// A stream is retried until the server begins its response, with headers or a
// message, and never after that. The attempt timeout covers the same span, so a
// server whose first message may be long in coming should call SendHeader. The
// attempts, and so the policy's observers, run on a goroutine of their own.
func StreamClientInterceptor(p *retry.Policy, opts ...Option) grpc.StreamClientInterceptor {
	c, timeout := newClient(variant(p, retry.WithoutAttemptTimeout()), opts), p.AttemptTimeout()
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		if desc.ClientStreams || !desc.ServerStreams {
			return streamer(ctx, desc, cc, method, opts...)
		}
		opts, callbacks := holdCallbacks(opts)
		return &stream{
			ctx: ctx, policy: c.targets.policy(cc), timeout: timeout, callbacks: callbacks,
			idempotent: func() bool { return c.idempotent(method, opts) },
			open: func(ctx context.Context, p *probe) (grpc.ClientStream, error) {
				probed, _ := p.attach(opts)
				return streamer(ctx, desc, cc, method, probed...)
			},
			sent: make(chan struct{}), done: make(chan struct{}),
		}, nil
	}
}

// A stream runs the loop from the request to the start of the response. That
// takes a goroutine: the caller expects the request to be on its way when SendMsg
// returns, and may have to act before the server answers.
type stream struct {
	ctx        context.Context // the caller's
	policy     *retry.Policy
	timeout    time.Duration
	callbacks  callbacks
	idempotent func() bool
	open       func(context.Context, *probe) (grpc.ClientStream, error)

	closed          bool // for sending
	started, ending sync.Once
	sent            chan struct{} // closed when an attempt has first sent the request
	done            chan struct{} // closed when the loop has ended

	// The loop owns these until done is closed.
	latest   grpc.ClientStream // nil until an attempt has opened one
	header   metadata.MD
	cancel   context.CancelFunc // of the attempt that was answered
	unwatch  func() bool        // of the caller's context, once answered
	err      error              // why there is nothing to receive
	panicked any
}

func (s *stream) SendMsg(m any) error {
	if s.closed {
		return status.Error(codes.Internal, "retrygrpc: SendMsg called again, or after CloseSend, on a server stream")
	}
	s.closed = true
	if request, ok := m.(proto.Message); ok {
		m = proto.Clone(request) // the caller may reuse it while retries go on
	}
	s.start(func(cs grpc.ClientStream) error { return cs.SendMsg(m) })
	select {
	case <-s.sent:
		return nil
	case <-s.done:
	}
	if s.wait(); s.latest != nil {
		return nil // as in gRPC, the status of an open stream is for RecvMsg
	}
	return s.err
}

func (s *stream) CloseSend() error {
	s.closed = true
	s.start(sendNothing)
	return nil
}

func sendNothing(grpc.ClientStream) error { return nil }

func (s *stream) Header() (metadata.MD, error) {
	if s.wait(); s.header == nil {
		return nil, nil
	}
	return s.header.Copy(), nil
}

func (s *stream) RecvMsg(m any) error {
	if s.wait(); s.err != nil {
		return s.err
	}
	err := s.latest.RecvMsg(m)
	if err == nil {
		return nil
	}
	if err != io.EOF {
		err = s.broken(err)
	}
	s.cancel()
	s.unwatch()
	s.end(err)
	return err
}

func (s *stream) Trailer() metadata.MD {
	if cs := s.settled(); cs != nil {
		return cs.Trailer()
	}
	return nil
}

func (s *stream) Context() context.Context {
	if cs := s.settled(); cs != nil {
		return cs.Context()
	}
	return s.ctx
}

// settled returns the last stream that was opened, if the loop has ended.
func (s *stream) settled() grpc.ClientStream {
	select {
	case <-s.done:
		return s.latest
	default:
		return nil
	}
}

// wait waits for the loop to end, and passes its panic on to the caller.
func (s *stream) wait() {
	select {
	case <-s.done:
	case <-s.ctx.Done():
		s.start(sendNothing) // if nothing was sent, the loop makes no attempt and says why
		<-s.done
	}
	if s.panicked != nil {
		panic(s.panicked)
	}
}

// start starts the loop, unless that has been done.
func (s *stream) start(send func(grpc.ClientStream) error) {
	s.started.Do(func() { go s.run(send) })
}

func (s *stream) run(send func(grpc.ClientStream) error) {
	defer close(s.done)
	defer func() { s.panicked = recover() }()
	err := retry.Do(s.ctx, func(ctx context.Context) error { return s.attempt(ctx, send) }, s.policy)
	if err != nil {
		s.err = settle(err)
	}
	if s.err != nil {
		s.end(s.err)
		return
	}
	s.unwatch = context.AfterFunc(s.ctx, func() { s.end(statusOf(s.ctx.Err()).Err()) })
}

// attempt opens a stream and waits for the response to begin.
func (s *stream) attempt(ctx context.Context, send func(grpc.ClientStream) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if s.header == nil {
			cancel()
		}
	}()
	inTime := func() bool { return true }
	if s.timeout > 0 {
		inTime = time.AfterFunc(s.timeout, cancel).Stop // a deadline would end the whole stream
	}

	var e evidence
	var header metadata.MD
	probe := newProbe()
	cs, err := s.open(ctx, probe)
	if err != nil {
		e.unsent = probe.unsent()
	} else if header, err = s.request(cs, send); err != nil {
		e.trailer = cs.Trailer()
	}
	if !inTime() && (err == nil || statusOf(err).Code() == codes.Canceled) {
		err = status.Errorf(codes.DeadlineExceeded, "retrygrpc: no response within the attempt timeout of %v", s.timeout)
	}

	switch {
	case err == nil:
		s.header, s.cancel = header, cancel
	case err == io.EOF && cs != nil:
		s.err = io.EOF // a success with no messages
	default:
		return judge(err, e, s.idempotent())
	}
	return nil
}

// request sends the request, and returns the headers of the response or else
// the error that the stream ended with.
func (s *stream) request(cs grpc.ClientStream, send func(grpc.ClientStream) error) (metadata.MD, error) {
	err := send(cs)
	if err == nil || err == io.EOF {
		err = cs.CloseSend()
	}
	if s.latest == nil {
		close(s.sent)
	}
	s.latest = cs
	if err != nil && err != io.EOF {
		return nil, err
	}
	if header, err := cs.Header(); header != nil && err == nil {
		return header, nil
	}
	if err := cs.RecvMsg(new(emptypb.Empty)); err != nil {
		return nil, err
	}
	return nil, status.Error(codes.Internal, "retrygrpc: an interceptor further down gave a message on a stream that has no headers")
}

// broken returns the error for a stream that failed after its response began.
func (s *stream) broken(err error) error {
	f := judge(err, evidence{trailer: s.latest.Trailer(), answered: true}, s.idempotent())
	retry.Report(s.ctx, f.plain)
	return f.plain
}

// end runs the caller's OnFinish callbacks, unless that has been done.
func (s *stream) end(err error) {
	if err == io.EOF {
		err = nil
	}
	s.ending.Do(func() { s.callbacks.run(err) })
}
