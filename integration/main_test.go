//go:build unix

package integration

import (
	"context"
	"log"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/server"
)

// A sharedServer is started by the first test that needs it. Tests take turns,
// since some restart it or change its settings.
type sharedServer struct {
	start   func() (*server.Server, error)
	running *server.Server
}

var (
	postgres    = &sharedServer{start: server.Postgres}
	mariadb     = &sharedServer{start: server.MariaDB}
	redisServer = &sharedServer{start: server.Redis}
)

func (s *sharedServer) get(t testing.TB) *server.Server {
	t.Helper()
	if s.running == nil {
		var err error
		s.running, err = s.start()
		server.Require(t, err)
	}
	return s.running
}

// own returns a server that lasts for one test.
func own(t *testing.T, start func() (*server.Server, error)) *server.Server {
	t.Helper()
	s, err := start()
	server.Require(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func TestMain(m *testing.M) {
	if err := mysql.SetLogger(new(mysql.NopLogger)); err != nil {
		log.Fatal(err)
	}
	m.Run()
	for _, s := range []*sharedServer{postgres, mariadb, redisServer} {
		if s.running == nil {
			continue
		}
		if err := s.running.Close(); err != nil {
			log.Fatal(err)
		}
	}
}

// A history is the events of the calls of one goroutine, other than their waits.
type history struct{ events []retry.Event }

// policy makes three attempts without waiting, and reports to h.
func (h *history) policy(opts ...retry.Option) *retry.Policy {
	return retry.MustNew(append([]retry.Option{
		retry.WithBackoff(retry.Constant(0)),
		retry.WithObserver(func(_ context.Context, e retry.Event) {
			if e.Kind != retry.EventWait {
				h.events = append(h.events, e)
			}
		}),
	}, opts...)...)
}

// assertClass runs op, which must always fail, through a bare retry.Do. A
// permanent error must run once and any other three times.
func assertClass(t *testing.T, want retry.Class, text string, op func(context.Context) error) {
	t.Helper()
	var h history
	runs := 0
	err := retry.Do(t.Context(), func(ctx context.Context) error { runs++; return op(ctx) }, h.policy())
	require.Error(t, err)
	assert.Regexp(t, text, err.Error())

	got, _ := retry.Classify(h.events[0].Err)
	assert.Equal(t, want, got, "%v", h.events[0].Err)
	if want == retry.ClassPermanent {
		assert.Equal(t, 1, runs, "%v", err)
	} else {
		assert.Equal(t, 3, runs, "%v", err)
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 2*time.Millisecond, what)
}
