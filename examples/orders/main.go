// Orders is an HTTP service that takes each order exactly once, and a client that
// retries it. With no flags it runs both on a temporary SQLite database, and loses a
// reply on the way.
//
//	go run ./orders
//	go run ./orders -listen 127.0.0.1:8080 -dsn postgres://...   # the service alone
//	go run ./orders -url http://127.0.0.1:8080 -orders 1000      # the client alone
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"
)

func main() {
	listen := flag.String("listen", "", "run only the service, at this address")
	dsn := flag.String("dsn", "", "the service's PostgreSQL database")
	url := flag.String("url", "", "run only the client, against this service")
	orders := flag.Int("orders", 10, "how many orders the client places")
	flag.Parse()

	var err error
	switch ctx := context.Background(); {
	case *listen != "":
		err = serve(ctx, *listen, *dsn)
	case *url != "":
		err = placeAll(ctx, os.Stdout, *url, *orders)
	default:
		err = demonstrate(ctx, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, addr, dsn string) error {
	s, err := newService(ctx, "pgx", dsn)
	if err != nil {
		return err
	}
	defer s.db.Close()
	return (&http.Server{Addr: addr, Handler: s, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe()
}

func demonstrate(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := newService(ctx, "sqlite", filepath.Join(dir, "orders.db"))
	if err != nil {
		return err
	}
	defer s.db.Close()

	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 { // the order is taken, and the client never hears
			s.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		s.ServeHTTP(w, r)
	}))
	defer server.Close()

	for _, step := range []struct{ what, token, key, item string }{
		{"The first reply gets lost", bakerysToken, "", "tea"},
		{"A key of our own", bakerysToken, "cart-7", "jam"},
		{"the same, repeated", bakerysToken, "cart-7", "jam"},
		{"and with another body", bakerysToken, "cart-7", "honey"},
		{"Another caller's key", cafesToken, "cart-7", "jam"},
	} {
		if o, err := place(ctx, server.URL, step.token, step.key, step.item); err != nil {
			fmt.Fprintf(out, "%-26s %v\n", step.what+":", err)
		} else {
			fmt.Fprintf(out, "%-26s order %d, %s\n", step.what+":", o.Number, o.Item)
		}
	}
	var orders int
	if err := s.db.QueryRowContext(ctx, "SELECT count(*) FROM orders").Scan(&orders); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d requests made %d orders\n", requests.Load(), orders)
	return nil
}
