// Service takes orders: it asks a downstream API for a price and writes to a database.
// It rides out an outage of either, logs that in a few lines, and on SIGTERM ends the
// requests that are waiting and finishes those that are not.
//
//	go run ./service -prices http://localhost:9000
//	go test -v ./service   # through an outage and a SIGTERM, under load
package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "modernc.org/sqlite"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrysql"
)

func main() {
	listen := flag.String("listen", "localhost:8080", "the address to serve on")
	prices := flag.String("prices", "http://localhost:9000", "the URL of the API for prices")
	file := flag.String("db", "orders.db", "the SQLite database")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(*listen, *prices, *file); err != nil {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}

func run(listen, prices, file string) error {
	policy := func(name string) *retry.Policy {
		return retry.MustNew(retry.WithName(name), retry.WithMaxElapsed(30*time.Second),
			retry.WithAttemptTimeout(5*time.Second), retry.WithObserver(retry.SlogObserver(nil)))
	}
	db, err := retrysql.Open("sqlite", file+"?_pragma=journal_mode(wal)&_pragma=synchronous(normal)", policy("orders"))
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // SQLite has one writer
	if _, err := db.Exec("CREATE TABLE IF NOT EXISTS orders (item TEXT, cents INTEGER)"); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /orders/{item}", &shop{db, retryhttp.NewClient(policy("prices")), prices})
	return serve(listener, retryhttp.Handler(mux))
}

// serve returns once a signal has come and every request has been answered.
func serve(listener net.Listener, handler http.Handler) error {
	ctx, drain := retry.Drainable(context.Background())
	server := &http.Server{Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx }}
	server.RegisterOnShutdown(drain)

	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	slog.Info("serving", "address", listener.Addr())
	select {
	case err := <-failed:
		return err
	case <-signalled.Done():
	}

	slog.Info("shutting down")
	defer slog.Info("done")
	grace, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return server.Shutdown(grace)
}

type shop struct {
	db     *sql.DB
	client *http.Client
	prices string
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch err := s.order(r.Context(), r.PathValue("item")); {
	case err == nil:
		w.WriteHeader(http.StatusCreated)
	case errors.Is(err, retry.ErrDraining) && retry.HadNoEffect(err):
		http.Error(w, "nothing was ordered; try another instance", http.StatusServiceUnavailable)
	default:
		http.Error(w, "the order may not have been placed", http.StatusBadGateway)
	}
}

func (s *shop) order(ctx context.Context, item string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.prices+"/"+url.PathEscape(item), nil)
	if err != nil {
		return err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var cents int
	_, err = fmt.Fscan(resp.Body, &cents)
	if err = cmp.Or(retryhttp.CheckResponse(resp), err); err != nil {
		return err
	}
	_, err = s.db.ExecContext(ctx, "INSERT INTO orders VALUES (?, ?)", item, cents)
	return err
}
