package retrygrpc

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// A serverStream runs the loop from the request to the start of the response.
//
// That span crosses two of the caller's steps: the request must be on its way
// when SendMsg returns, and the caller may have to act before the server answers.
// So the loop has a goroutine of its own.
type serverStream struct {
	policy    *retry.Policy
	redialer  *redialer
	streamer  grpc.Streamer
	desc      *grpc.StreamDesc
	cc        *grpc.ClientConn
	opts      []grpc.CallOption
	callbacks callbacks

	closed bool // for sending
	// Each of these steps is taken once, by the first goroutine to get there.
	started, settled, finished atomic.Bool
	// The others wait on these, since a sync.Once would stall testing/synctest.
	unsent    sync.WaitGroup // until the request has first gone out, or never will
	unsettled sync.WaitGroup // until the loop has ended

	// The loop owns these until it has ended.
	request  any
	last     failure // of the latest attempt, as far as it has got
	latest   stream
	timer    *adapter.Timer // of the latest attempt, if it has a timeout
	unwatch  func() bool    // of the caller's context, if there are callbacks
	err      error          // why there is nothing to receive
	panicked any
}

// noRequest stands for the request of a caller who sent none.
type noRequest struct{}

func (s *serverStream) SendMsg(m any) error {
	if s.closed {
		return status.Error(codes.Internal, "retrygrpc: SendMsg called again, or after CloseSend, on a server stream")
	}
	s.closed = true
	if request, ok := m.(proto.Message); ok {
		m = proto.Clone(request) // the caller may reuse it while retries go on
	}
	s.start(m)
	s.unsent.Wait()
	if s.settled.Load() && !s.settle() {
		return s.err // had a stream been opened, its status would be for RecvMsg
	}
	return nil
}

func (s *serverStream) CloseSend() error {
	s.closed = true
	s.start(noRequest{})
	return nil
}

func (s *serverStream) Header() (metadata.MD, error) {
	if s.settle(); s.err != nil {
		return nil, nil
	}
	return s.latest.Header()
}

func (s *serverStream) RecvMsg(m any) error {
	if s.settle(); s.err != nil {
		return s.err
	}
	err := s.latest.RecvMsg(m)
	if err != nil {
		if s.unwatch != nil {
			s.unwatch()
		}
		s.finish(err)
	}
	return err
}

func (s *serverStream) Trailer() metadata.MD {
	if s.settled.Load() && s.settle() {
		return s.latest.Trailer()
	}
	return nil
}

func (s *serverStream) Context() context.Context {
	if s.settled.Load() && s.settle() {
		return s.latest.Context()
	}
	return s.latest.ctx
}

// start sets the request on its way, unless that has been done.
func (s *serverStream) start(request any) {
	if s.started.Swap(true) {
		return
	}
	s.request = request
	go s.loop()
}

// settle waits for the loop, and passes its panic on to the caller. It
// reports whether a stream was opened.
func (s *serverStream) settle() (opened bool) {
	if !s.settled.Load() {
		if !s.started.Load() { // if nothing is ever sent, the loop makes no attempt and says why
			defer context.AfterFunc(s.latest.ctx, func() { s.start(noRequest{}) })()
		}
		s.unsettled.Wait()
	}
	if s.panicked != nil {
		panic(s.panicked)
	}
	return s.latest.ClientStream != nil
}

func (s *serverStream) loop() {
	defer s.unsettled.Done()
	defer func() {
		s.panicked = recover()
		s.settled.Store(true)
		if s.latest.ClientStream == nil {
			s.unsent.Done()
		}
	}()
	ctx, call := s.latest.ctx, s.latest.call
	call.Outlives = true
	_ = s.latest.announce() // a write that is refused here is refused by the loop too, which says why
	err := retry.Run(ctx, call, s.attempt, s.policy)

	switch {
	case err != nil:
		s.latest.write.End(adapter.None) // the loop has told of its attempts
		s.err = withStatus(err)
	case s.last.err == io.EOF:
		s.latest.write.End(adapter.Applied)
		s.err = io.EOF
	}
	if s.err != nil {
		s.finish(s.err)
	} else if len(s.callbacks) > 0 {
		s.unwatch = context.AfterFunc(ctx, func() { s.finish(statusOf(ctx.Err()).Err()) })
	}
}

// attempt sends the request and waits for the response to begin.
func (s *serverStream) attempt(ctx context.Context, a adapter.Attempt) adapter.Outcome {
	if ctx = numbered(ctx, a); a.Timeout > 0 {
		s.timer = new(adapter.Timer)
		ctx, *s.timer = a.Start(ctx)
	}
	s.send(ctx)
	if s.await(); s.last.turnedAway() || s.last.unsent && s.redialer.redial(ctx, s.cc, a) {
		s.send(ctx)
		s.await()
	}
	if s.timer != nil {
		s.stopTimer()
	}
	if f := &s.last; f.unsent || f.err != nil && f.err != io.EOF {
		o := f.outcome(a.Safety)
		s.latest.unknown = s.latest.unknown || o.Effect != adapter.None
		return o
	}
	return adapter.Outcome{Effect: adapter.None} // the stream has announced the write, and will say what came of it
}

// send sends the request on a new stream, if it can open one.
func (s *serverStream) send(ctx context.Context) {
	cs, err := s.streamer(ctx, s.desc, s.cc, s.latest.call.Target, s.opts...)
	if err != nil {
		s.last = failure{err: err, status: statusOf(err), unsent: true}
		return
	}
	if _, none := s.request.(noRequest); !none {
		err = cs.SendMsg(s.request)
	}
	if err == nil || err == io.EOF { // which leaves the status to RecvMsg
		err = cs.CloseSend()
	}
	if s.last = (failure{}); err != nil && err != io.EOF {
		s.last = failure{err: err, status: statusOf(err)}
	}
	first := s.latest.ClientStream == nil
	if s.latest.ClientStream = cs; first {
		s.unsent.Done()
	}
}

// await waits for the headers of the stream that has been sent, or for its end.
func (s *serverStream) await() {
	if s.last.err != nil {
		return
	}
	cs := s.latest.ClientStream
	var ended bool
	ifImplemented(func() {
		// gRPC gives no headers only for a stream that has ended. A stub may give none
		// and have messages all the same, which are the caller's.
		header, err := cs.Header()
		ended = err != nil || header == nil && (len(cs.Trailer()) > 0 || cs.Context().Err() != nil)
	})
	if !ended {
		return
	}
	err := cs.RecvMsg(new(emptypb.Empty))
	if err == nil {
		err = status.Error(codes.Internal, "retrygrpc: an interceptor further down gave a message on a stream that has ended")
	}
	s.last = failureOf(cs, err)
}

// stopTimer lifts the attempt timeout, or makes it the attempt's error if it has
// cancelled the stream.
func (s *serverStream) stopTimer() {
	f := &s.last
	if late := s.timer.Stop(nil); late != nil && (f.err == nil || f.status.Code() == codes.Canceled) {
		f.status = status.New(codes.DeadlineExceeded, "retrygrpc: "+late.Error())
		f.err = f.status.Err()
	}
	if f.err != nil {
		s.timer.Cancel(nil)
	}
}

// finish frees the stream's context and runs the caller's OnFinish callbacks,
// unless that has been done.
func (s *serverStream) finish(err error) {
	if s.finished.Swap(true) {
		return
	}
	if s.timer != nil {
		s.timer.Cancel(nil)
	}
	if err == io.EOF {
		err = nil
	}
	s.callbacks.run(err)
}
