package main

import (
	"context"
	"io"
	"log"

	"github.com/retry/retry"
	_ "github.com/retry/retry/retryhttp"
	_ "github.com/retry/retry/retrysql"
	"github.com/retry/retry/retrytest"
)

func main() {
	if err := retry.Do(context.Background(), retrytest.Fail(io.EOF).Op, retry.MustNew()); err != nil {
		log.Fatal(err)
	}
}
