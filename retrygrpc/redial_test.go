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

func TestAMinutesPatienceOutlastsTheBackoffOfGRPC(t *testing.T) {
	for _, down := range []time.Duration{20 * time.Second, 45 * time.Second, 55 * time.Second} {
		for name, calls := range map[string]int{"a lone call": 1, "ten calls a second": 600} {
			t.Run(fmt.Sprint(down, " ", name), func(t *testing.T) {
				eachKindInBubble(t, func(t *testing.T, k kind) {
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
					conn := s.dial(retry.MustNew(retry.WithMaxElapsed(time.Minute)))
					var wg sync.WaitGroup
					for range calls {
						wg.Go(func() { assert.NoError(t, k.call(t.Context(), conn, k.write)) })
						time.Sleep(100 * time.Millisecond)
					}
					wg.Wait()
					assert.Equal(t, calls, s.calls())
					assert.Less(t, float64(dials.Load()), down.Seconds(), "three or four for each reset")
				})
			})
		}
	}
}
