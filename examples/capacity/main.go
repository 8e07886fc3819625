// Capacity sends 50,000 requests at once to each of three servers on loopback, and
// tells the client nothing of their limits. Two of them need nginx. It takes three minutes.
//
//	go run ./examples/capacity -plot capacity.png
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func main() {
	requests := flag.Int("requests", 50_000, "how many requests each server gets")
	picture := flag.String("plot", "", "draw the runs to this PNG `file`")
	flag.Parse()

	var runs []*run
	for _, s := range servers {
		r, err := play(s, *requests)
		if err != nil {
			log.Fatalf("%s: %v", s.name, err)
		}
		fmt.Println(r)
		runs = append(runs, r)
	}
	if *picture != "" {
		if err := draw(*picture, runs); err != nil {
			log.Fatal(err)
		}
	}
}

// fetchAll is the client. It needs no pool of workers: the policy's line is one.
func fetchAll(client *http.Client, url string, requests int) error {
	var group errgroup.Group
	for range requests {
		group.Go(func() error {
			resp, err := client.Get(url)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if err := retryhttp.CheckResponse(resp); err != nil {
				return err
			}
			_, err = io.Copy(io.Discard, resp.Body)
			return err
		})
	}
	return group.Wait()
}

// A run is what one server made of the requests.
type run struct {
	server
	served, refused atomic.Int64
	took, ideal     time.Duration
	samples         []sample
}

// A sample has the totals so far, and the limit.
type sample struct{ seconds, served, refused, limit float64 }

func (r *run) String() string {
	return fmt.Sprintf("%s: %d served in %.1f s, %.2f times the ideal; %d attempts failed",
		r.name, r.served.Load(), r.took.Seconds(), float64(r.took)/float64(r.ideal), r.refused.Load())
}

// play returns an error if any request is lost.
func play(s server, requests int) (*run, error) {
	b := newBackend(s)
	url, stop, err := b.start(s.nginx)
	if err != nil {
		return nil, err
	}
	defer stop()

	r := &run{server: s}
	policy := retry.MustNew(retry.WithAdaptiveRate(), retry.WithMaxElapsed(10*time.Minute))
	if policy, err = policy.With(retry.WithObserver(r.count)); err != nil {
		return nil, err
	}
	connections := &http.Transport{MaxIdleConnsPerHost: 200}
	defer connections.CloseIdleConnections()
	client := &http.Client{Transport: retryhttp.NewTransport(connections, policy)}

	start, done := time.Now(), make(chan error)
	go func() { done <- fetchAll(client, url, requests) }()
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-tick:
			limit := policy.Budget().State().Limit
			r.samples = append(r.samples, sample{time.Since(start).Seconds(), float64(r.served.Load()), float64(r.refused.Load()), limit})
		case err := <-done:
			r.took, r.ideal = time.Since(start), s.ideal(requests, time.Duration(b.busy.Load()))
			return r, err
		}
	}
}

func (r *run) count(_ context.Context, e retry.Event) {
	switch e.Kind {
	case retry.EventSuccess:
		r.served.Add(1)
	case retry.EventWait:
		r.refused.Add(1)
	}
}
