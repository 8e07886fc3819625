package main

import (
	"context"
	"io"
	"log"

	"github.com/retry/retry"
	"github.com/retry/retry/retryotel"
	"github.com/retry/retry/retrytest"
)

func main() {
	observer, err := retryotel.NewObserver()
	if err == nil {
		err = retry.Do(context.Background(), retrytest.Fail(io.EOF).Op, retry.MustNew(retry.WithObserver(observer)))
	}
	if err != nil {
		log.Fatal(err)
	}
}
