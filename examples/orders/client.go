package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

var client = retryhttp.NewClient(retry.MustNew(retry.WithName("shop"), retry.WithMaxElapsed(time.Minute)), retryhttp.WithIdempotencyKeys())

// place has no retry code. If key is empty, the client makes one up.
func place(ctx context.Context, url, token, key, item string) (o order, _ error) {
	body, err := json.Marshal(order{Item: item})
	if err != nil {
		return o, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/orders", bytes.NewReader(body))
	if err != nil {
		return o, err
	}
	if req.Header.Set("Authorization", "Bearer "+token); key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	resp, err := client.Do(req)
	if err != nil {
		return o, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusCreated {
		return o, errors.New(resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&o)
	return o, err
}

// placeAll places n different orders, some at a time, and prints the number of each.
func placeAll(ctx context.Context, out io.Writer, url string, n int) error {
	const workers = 8
	errs := make([]error, workers)
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for i := worker; i < n && errs[worker] == nil; i += workers {
				var o order
				if o, errs[worker] = place(ctx, url, bakerysToken, "", fmt.Sprint("item-", i)); errs[worker] == nil {
					fmt.Fprintln(out, o.Number, o.Item)
				}
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}
