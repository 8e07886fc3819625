// Loopback checks the simulator against reality: it plays the blip and the
// outage over real HTTP in real time, and prints both sets of figures.
package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrysim"
)

func main() {
	retrysim.Main(func(t *testing.T) error {
		fmt.Println("| Scenario | Run | failed | load | mean time to fail |\n|---|---|---|---|---|")
		for _, name := range []string{"blip", "outage"} {
			show := func(run string, r retrysim.Result) {
				fmt.Printf("| %s | %s | %.1f%% | %.3f | %.2f s |\n", name, run, 100*r.FailedShare(), r.Load(), r.TimeToFail.Seconds())
			}
			s := retrysim.Named(name)
			show("simulated", retrysim.Run(t, s, retrysim.Policy(nil)))
			show("loopback", overHTTP(t.Context(), s))
		}
		return nil
	})
}

// overHTTP plays an open workload with one fault.
func overHTTP(ctx context.Context, s retrysim.Scenario) retrysim.Result {
	start, fault := time.Now(), s.Faults[0]
	faulty := func() bool { at := time.Since(start); return fault.From <= at && at < fault.From+fault.For }
	var calls, failed, attempts, toFail atomic.Int64

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		down := faulty()
		time.Sleep(s.Latency)
		if down {
			attempts.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	client := &http.Client{Transport: retryhttp.NewTransport(&http.Transport{MaxIdleConnsPerHost: 100}, retry.MustNew())}
	defer client.CloseIdleConnections()

	var wg sync.WaitGroup
	rng := rand.New(rand.NewPCG(s.Seed, 0))
	for at := time.Duration(0); at < s.Duration; at += time.Duration(rng.ExpFloat64() / s.Rate * float64(time.Second)) {
		time.Sleep(at - time.Since(start))
		wg.Go(func() {
			began, measured := time.Now(), faulty()
			if err := get(ctx, client, server.URL); measured {
				if calls.Add(1); err != nil {
					failed.Add(1)
					toFail.Add(int64(time.Since(began)))
				}
			}
		})
	}
	wg.Wait()
	return retrysim.Result{
		Calls: int(calls.Load()), Failed: int(failed.Load()), Attempts: int(attempts.Load()),
		TimeToFail: time.Duration(toFail.Load() / max(1, failed.Load())),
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
