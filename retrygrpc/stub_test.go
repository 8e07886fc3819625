package retrygrpc_test

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/retry/retry/retrygrpc"
)

// A bareStub has only the methods that generated code calls.
type bareStub struct {
	grpc.ClientStream
	messages []string
	end      error
}

func (*bareStub) SendMsg(any) error { return nil }
func (*bareStub) CloseSend() error  { return nil }

func (s *bareStub) RecvMsg(m any) error {
	if len(s.messages) == 0 {
		return s.end
	}
	m.(*text).Value, s.messages = s.messages[0], s.messages[1:]
	return nil
}

// An emptyStub has the others too, which return nothing.
type emptyStub struct{ *bareStub }

func (emptyStub) Header() (metadata.MD, error) { return nil, nil }
func (emptyStub) Trailer() metadata.MD         { return nil }
func (emptyStub) Context() context.Context     { return context.Background() }

func TestStubStreamWithNoHeaders(t *testing.T) {
	for _, end := range []error{io.EOF, errUnavailable} {
		for _, stub := range []grpc.ClientStream{
			&bareStub{messages: []string{"a", "b"}, end: end},
			emptyStub{&bareStub{messages: []string{"a", "b"}, end: end}},
		} {
			stream, err := retrygrpc.StreamClientInterceptor(nil)(t.Context(), &grpc.StreamDesc{ServerStreams: true}, nil, watch,
				func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
					return stub, nil
				})
			require.NoError(t, err)
			require.NoError(t, stream.SendMsg(new(text)))
			got, err := drain(stream)
			assert.Equal(t, []string{"a", "b"}, got)
			assert.Equal(t, end == errUnavailable, status.Code(err) == codes.Unavailable)
		}
	}
}
