package clients

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

const (
	unrecognised = retry.ClassUnknown
	permanent    = retry.ClassPermanent
	transient    = retry.ClassTransient
	throttled    = retry.ClassThrottled
	conflict     = retry.ClassConflict
)

type operation = func(context.Context) error

// A server gives its replies in turn, and the last one from then on.
type server struct {
	*httptest.Server
	requests atomic.Int64
}

func serve(t testing.TB, replies ...http.HandlerFunc) *server {
	s := new(server)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		replies[min(int(s.requests.Add(1)), len(replies))-1](w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

// listen returns the address of a server that speaks to each connection, and then closes it.
func listen(t testing.TB, speak func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				speak(conn)
			}()
		}
	}()
	return l.Addr().String()
}

func (s *server) count() int { return int(s.requests.Load()) }

// reply answers with JSON, unless one of the "Name: value" lines says otherwise.
func reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for _, line := range header {
			name, value, _ := strings.Cut(line, ": ")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func errorOf[T any](_ T, err error) error { return err }

// assertClass checks the class of err, and returns the wait that it asks for.
func assertClass(t *testing.T, want retry.Class, err error) time.Duration {
	t.Helper()
	require.Error(t, err)
	class, wait := retry.Classify(err)
	assert.Equal(t, want, class, "%T: %v", err, err)
	return wait
}

// attempts returns how often the default policy runs an operation that returns err.
func attempts(t *testing.T, err error) int {
	script := retrytest.FailAlways(err)
	require.Error(t, retry.Do(retrytest.Context(t), script.Op, nil))
	return script.Calls()
}

// inDoubt reports whether a write that fails with err may have taken effect.
func inDoubt(t *testing.T, err error) bool {
	err = retry.Do(retrytest.Context(t), retrytest.FailAlways(err).Op, retry.MustNew(retry.WithAtMostOnce()))
	return errors.Is(err, retry.ErrOutcomeUnknown)
}
