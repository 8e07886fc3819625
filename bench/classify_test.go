package bench

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
)

// One type for each shape that Classify knows. The clients module has the same
// benchmark over the errors of real clients.
type (
	shaped       struct{}
	withResponse struct {
		shaped
		Response *http.Response
	}
	withStatusField struct {
		shaped
		StatusCode int
	}
	withStatusMethod struct{ shaped }
	withSQLState     struct{ shaped }
	withGRPCStatus   struct {
		shaped
		status *status.Status
	}
	withCause struct {
		shaped
		cause error
	}
	batch []error
)

func (shaped) Error() string                         { return "failed" }
func (batch) Error() string                          { return "some failed" }
func (e *withCause) Unwrap() error                   { return e.cause }
func (withStatusMethod) StatusCode() int             { return http.StatusNotFound }
func (withSQLState) SQLState() string                { return "40001" }
func (e *withGRPCStatus) GRPCStatus() *status.Status { return e.status }

func BenchmarkClassify(b *testing.B) {
	response := func(code int, extra ...string) error {
		h := http.Header{"Content-Type": {"application/json"}, "Content-Length": {"70"}, "Date": {"Sat, 01 Jan 2000 00:00:00 GMT"}}
		for i := 0; i < len(extra); i += 2 {
			h.Set(extra[i], extra[i+1])
		}
		return &withResponse{Response: &http.Response{StatusCode: code, Header: h}}
	}
	for _, input := range []struct {
		name string
		err  error
	}{
		{"plain", errFlaky},
		{"sentinel", io.EOF},
		{"wrapped", fmt.Errorf("load: %w", io.EOF)},
		{"marker", retry.Transient(errFlaky)},
		{"unknown-type", shaped{}},
		{"refused-dial", &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}},
		{"status-field", &withStatusField{StatusCode: http.StatusNotFound}},
		{"status-method", withStatusMethod{}},
		{"response-404", response(http.StatusNotFound)},
		{"response-429", response(http.StatusTooManyRequests, "Retry-After", "4")},
		{"response-429-reset", response(http.StatusTooManyRequests, "X-RateLimit-Reset", "946684820")},
		{"SQLSTATE", withSQLState{}},
		{"gRPC", status.Error(codes.Unavailable, "down")},
		{"gRPC-method", &withGRPCStatus{status: status.New(codes.Unavailable, "down")}},
	} {
		b.Run(input.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				retry.Classify(input.err)
			}
		})
	}
}

// BenchmarkClassifyBySize shows that the time for each error in a tree does not grow with the tree.
func BenchmarkClassifyBySize(b *testing.B) {
	for _, size := range []int{10, 100, 1000} {
		chain, members := io.EOF, make([]error, size)
		for i := range members {
			chain, members[i] = &withCause{cause: chain}, withSQLState{}
		}
		for name, err := range map[string]error{"wrapped": chain, "joined": errors.Join(members...), "batch": batch(members)} {
			b.Run(fmt.Sprint(name, "-", size), func(b *testing.B) {
				for b.Loop() {
					retry.Classify(err)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/error")
			})
		}
	}
}
