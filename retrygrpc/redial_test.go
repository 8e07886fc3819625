package retrygrpc_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
)

// through makes ten calls a second, none of which may fail, to a server that is down at
// first. It returns the dials meanwhile.
func through(t *testing.T, k kind, p *retry.Policy, down time.Duration, calls int) float64 {
	s, up := serveInMemory(t, reply), time.Now().Add(down)
	var dials atomic.Int64
	dial := s.dialer
	s.dialer = func(ctx context.Context, addr string) (net.Conn, error) {
		if time.Now().Before(up) {
			dials.Add(1)
			return nil, net.ErrClosed
		}
		return dial(ctx, addr)
	}
	conn := s.dial(p)
	var wg sync.WaitGroup
	for range calls {
		wg.Go(func() { assert.NoError(t, k.call(t.Context(), conn, k.write)) })
		time.Sleep(100 * time.Millisecond)
	}
	wg.Wait()
	assert.Equal(t, calls, s.calls())
	return float64(dials.Load())
}

func TestAMinutesPatienceOutlastsTheBackoffOfGRPC(t *testing.T) {
	for _, down := range []time.Duration{20 * time.Second, 45 * time.Second, 55 * time.Second} {
		for name, calls := range map[string]int{"a lone call": 1, "ten calls a second": 600} {
			t.Run(fmt.Sprint(down, " ", name), func(t *testing.T) {
				eachKindInBubble(t, func(t *testing.T, k kind) {
					dials := through(t, k, retry.MustNew(retry.WithMaxElapsed(time.Minute)), down, calls)
					assert.Less(t, dials, 12+down.Seconds(), "twelve in the first 3 s, and under one a second")
				})
			})
		}
	}
}

func TestTheDefaultsBridgeABlip(t *testing.T) {
	for down := time.Second; down <= 2700*time.Millisecond; down += 100 * time.Millisecond {
		eachKindInBubble(t, func(t *testing.T, k kind) { through(t, k, retry.MustNew(), down, 50) })
	}
}
