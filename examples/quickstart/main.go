// Quickstart calls a flaky HTTP server on loopback through retry.Do.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
)

func main() { run(context.Background(), os.Stdout) }

func run(ctx context.Context, out io.Writer) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch n := requests.Add(1); {
		case r.URL.Path == "/secret":
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/down", n <= 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()

	policy := retry.MustNew() // one for each dependency, shared by all its calls
	call := func(ctx context.Context, path string) error {
		return retry.Do(ctx, func(ctx context.Context) error { return get(ctx, server.URL+path) }, policy)
	}

	err := call(ctx, "/flaky")
	fmt.Fprintf(out, "Two 503s, then a 200:  %d requests, error: %v\n", requests.Swap(0), err)

	err = call(ctx, "/secret")
	fmt.Fprintf(out, "A 403:                 %d request, error: %v\n", requests.Swap(0), err)

	const calls = 200
	var held atomic.Int64
	var wg sync.WaitGroup
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	for range calls {
		wg.Go(func() {
			if errors.Is(call(ctx, "/down"), retry.ErrBudgetExhausted) {
				held.Add(1)
			}
		})
	}
	wg.Wait()
	fmt.Fprintf(out, "An outage, %d calls:  %d requests, where a plain loop sends %d; the budget held back %d calls\n",
		calls, requests.Load(), 3*calls, held.Load())
}

// statusError has the method by which the default classifier knows a status.
// Package retryhttp does all of this for an http.Client.
type statusError int

func (e statusError) Error() string       { return fmt.Sprint(int(e), " ", http.StatusText(int(e))) }
func (e statusError) HTTPStatusCode() int { return int(e) }

func get(ctx context.Context, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return statusError(resp.StatusCode)
	}
	return nil
}
