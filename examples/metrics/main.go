// Metrics runs a few calls under an observed policy, and prints what Prometheus
// would scrape. The log of the same calls goes to standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/retry/retry"
	"github.com/retry/retry/retryotel"
)

func main() {
	if err := run(context.Background(), os.Stdout, slog.Default()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, logger *slog.Logger) error {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry),
		otelprometheus.WithoutScopeInfo(), otelprometheus.WithoutTargetInfo())
	if err != nil {
		return err
	}
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))

	observer, err := retryotel.NewObserver(retryotel.WithMeterProvider(provider))
	if err != nil {
		return err
	}
	inventory := retry.MustNew(
		retry.WithName("inventory"),
		retry.WithObserver(observer),
		retry.WithObserver(retry.SlogObserver(logger)),
	)

	for _, failures := range []int{0, 1, 3} {
		if err := retry.Do(ctx, flaky(failures), inventory); err != nil {
			fmt.Fprintln(out, "#", err)
		}
	}

	// A service mounts this handler at /metrics.
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	scrape := httptest.NewRecorder()
	metrics.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	runtime.KeepAlive(inventory) // a budget is reported while its policy lives

	_, err = scrape.Body.WriteTo(out)
	return errors.Join(err, provider.Shutdown(ctx))
}

// flaky returns an operation that fails n times and then succeeds.
func flaky(n int) func(context.Context) error {
	return func(context.Context) error {
		if n--; n >= 0 {
			return errors.New("connection reset")
		}
		return nil
	}
}
