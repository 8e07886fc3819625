package recipes

import (
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/retry/retry/internal/pipetest"
	"github.com/retry/retry/retryhttp"
)

// serve returns a transport to h that works in virtual time. A dial to the host
// "dead" is refused.
func serve(t *testing.T, h http.HandlerFunc) *http.Transport {
	listener, server := pipetest.Listen(), &http.Server{Handler: h}
	go func() { _ = server.Serve(listener) }()
	base := &http.Transport{DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
		if addr == "dead:80" {
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		return listener.Dial(ctx)
	}}
	t.Cleanup(func() {
		base.CloseIdleConnections()
		_ = server.Close()
		time.Sleep(time.Hour) // for handlers that are asleep
	})
	return base
}

// downFor answers in 10 ms, and with 503 for d after its first second.
func downFor(d time.Duration) http.HandlerFunc {
	start := time.Now().Add(time.Second)
	return func(w http.ResponseWriter, _ *http.Request) {
		if time.Sleep(10 * time.Millisecond); time.Since(start) > 0 && time.Since(start) < d {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
}

func get(ctx context.Context, client *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return retryhttp.CheckResponse(resp)
}

// traffic makes 200 calls a second for d, and returns how many failed and the
// time that the slowest took.
func traffic(d time.Duration, call func() error) (failed int, slowest time.Duration) {
	const every = 5 * time.Millisecond
	var mu sync.Mutex
	var wg sync.WaitGroup
	for range d / every {
		wg.Go(func() {
			start := time.Now()
			err := call()
			mu.Lock()
			defer mu.Unlock()
			if slowest = max(slowest, time.Since(start)); err != nil {
				failed++
			}
		})
		time.Sleep(every)
	}
	wg.Wait()
	return failed, slowest
}
