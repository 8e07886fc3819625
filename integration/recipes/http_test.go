package recipes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func TestARequestThatSomeoneWaitsFor(t *testing.T) {
	for down, survives := range map[time.Duration]bool{2 * time.Second: true, 10 * time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			base := serve(t, downFor(down))

			policy := retry.MustNew(retry.WithAttemptTimeout(2 * time.Second))
			client := &http.Client{Transport: retryhttp.NewTransport(base, policy)}

			failed, slowest := traffic(12*time.Second, func() error { return get(t.Context(), client, "http://shop") })
			assert.Equal(t, survives, failed == 0)
			assert.Less(t, slowest, 3400*time.Millisecond)
		})
	}
}

func TestAFailover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := retry.MustNew(retry.WithMaxElapsed(time.Minute), retry.WithAttemptTimeout(5*time.Second))

		client := &http.Client{Transport: retryhttp.NewTransport(serve(t, downFor(50*time.Second)), policy)}
		failed, slowest := traffic(55*time.Second, func() error { return get(t.Context(), client, "http://shop") })
		assert.Zero(t, failed)
		assert.Less(t, slowest, 55*time.Second)
	})
}

func TestABatchAgainstAnUnknownLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota, ctx, start := rate.NewLimiter(100, 100), t.Context(), time.Now()
		var sent atomic.Int64
		base := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if sent.Add(1); !quota.Allow() {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			time.Sleep(10 * time.Millisecond)
		})
		var urls []string
		for i := range 5000 {
			urls = append(urls, fmt.Sprint("http://shop/", i))
		}

		policy := retry.MustNew(retry.WithAdaptiveRate(), retry.WithMaxElapsed(10*time.Minute), retry.WithAttemptTimeout(10*time.Second))
		client := &http.Client{Transport: retryhttp.NewTransport(base, policy)}
		var batch errgroup.Group
		batch.SetLimit(256)
		for _, url := range urls {
			batch.Go(func() error { return get(ctx, client, url) })
		}
		err := batch.Wait()

		require.NoError(t, err)
		assert.Less(t, time.Since(start), 50*time.Second*5/4)
		assert.Less(t, sent.Load(), int64(5500))
	})
}

func TestPaidPerhapsPaidNotPaid(t *testing.T) {
	for want, statuses := range map[string][]int{"paid": {503, 200}, "not paid": {429, 402}, "perhaps paid": {503, 429}} {
		synctest.Test(t, func(t *testing.T) {
			var n atomic.Int64
			client := &http.Client{Transport: retryhttp.NewTransport(serve(t, func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(statuses[min(n.Add(1), 2)-1])
			}), nil)}
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://bank/charges", strings.NewReader("one coffee"))
			require.NoError(t, err)
			var state string
			const orderID = "order-17"

			req.Header.Set("Idempotency-Key", orderID)
			resp, err := client.Do(req)
			if err == nil {
				defer resp.Body.Close()
				err = retryhttp.CheckResponse(resp)
			}
			switch {
			case err == nil:
				state = "paid"
			case retry.HadNoEffect(err):
				state = "not paid"
			default:
				state = "perhaps paid" // until a later call with the same key succeeds
			}

			assert.Equal(t, want, state)
		})
	}
}

func TestAStreamFromALanguageModel(t *testing.T) {
	for first, want := range map[string]string{"no header": "abcd", "": "abcd", "a\nb\n": "ab"} {
		synctest.Test(t, func(t *testing.T) {
			var n atomic.Int64
			base := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if n.Add(1) > 1 {
					_, _ = io.WriteString(w, "a\nb\nc\nd\n")
					return
				}
				if first != "no header" {
					_, _ = io.WriteString(w, first)
					_ = http.NewResponseController(w).Flush()
				}
				<-r.Context().Done()
			})
			ctx, out := t.Context(), new(strings.Builder)

			policy := retry.MustNew(retry.WithAttemptTimeout(30 * time.Second))
			transport := retryhttp.NewTransport(base, policy, retryhttp.WithIdempotent(), retryhttp.WithStallTimeout(30*time.Second))

			complete := func(ctx context.Context, onText func(string)) error {
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://model", nil)
				resp, err := (&http.Client{Transport: transport}).Do(req)
				if err != nil {
					return err
				}
				defer resp.Body.Close()
				lines := bufio.NewScanner(resp.Body)
				for lines.Scan() {
					onText(lines.Text())
				}
				return lines.Err()
			}

			err := retry.Do(ctx, func(ctx context.Context) error {
				shown := false
				err := complete(ctx, func(text string) {
					shown = true
					fmt.Fprint(out, text)
				})
				if shown {
					return retry.Permanent(err) // a second run would show it again
				}
				return err
			}, nil)

			assert.Equal(t, want, out.String())
			assert.Equal(t, want == "abcd", err == nil)
		})
	}
}

func TestASecondHost(t *testing.T) {
	for first, takes := range map[string]time.Duration{"dead": 0, "throttling": 0, "relaying": 0, "wrong": 0, "silent": time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, hosts := t.Context(), []string{"http://" + first, "http://second"}
			base := serve(t, func(w http.ResponseWriter, r *http.Request) {
				switch r.Host {
				case "throttling":
					w.Header().Set("Retry-After", "120")
					w.WriteHeader(http.StatusTooManyRequests)
				case "relaying":
					w.Header().Set("Retry-Attempts", "3")
					w.WriteHeader(http.StatusBadGateway)
				case "wrong":
					w.WriteHeader(http.StatusNotFound)
				case "silent":
					<-r.Context().Done()
				}
			})

			client := &http.Client{Transport: retryhttp.NewTransport(base, retry.MustNew(retry.WithAttemptTimeout(time.Second)))}
			eachOnce := retry.MustNew(retry.WithMaxAttempts(len(hosts)), retry.WithBackoff(retry.Constant(0)),
				retry.WithoutBudget(), retry.WithoutLayerCounting())
			call := func() error {
				return retry.Do(ctx, func(ctx context.Context) error {
					err := get(retryhttp.NoRetries(ctx), client, hosts[retry.Attempt(ctx)-1])
					if err != nil && retry.Attempt(ctx) < len(hosts) {
						return errors.New(err.Error()) // one host's wait or verdict does not bind the next
					}
					return err
				}, eachOnce)
			}

			failed, slowest := traffic(3*time.Second, call)
			assert.Zero(t, failed, first)
			assert.Equal(t, takes, slowest, first)
		})
	}
}

func TestACommandLineTool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stderr, start := new(strings.Builder), time.Now()

		tell := retry.WithObserver(func(_ context.Context, e retry.Event) {
			if e.Kind == retry.EventWait && e.Wait >= time.Second {
				fmt.Fprintf(stderr, "%v; retrying in %v\n", e.Err, e.Wait.Round(time.Second))
			}
		})
		policy := retry.MustNew(retry.WithMaxElapsed(2*time.Minute), retry.WithMaxServerWait(2*time.Minute), tell)

		client := &http.Client{Transport: retryhttp.NewTransport(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "5")
			w.WriteHeader(http.StatusTooManyRequests)
		}), policy)}
		ctx, interrupt := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, interrupt)
		assert.True(t, errors.Is(get(ctx, client, "http://shop"), context.Canceled))
		assert.Regexp(t, `^GET shop: 429 Too Many Requests; retrying in [56]s\n$`, stderr.String())
		assert.Equal(t, time.Millisecond, time.Since(start))
	})
}
