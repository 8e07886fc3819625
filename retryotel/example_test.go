package retryotel_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/retry/retry"
	"github.com/retry/retry/retryotel"
)

func ExampleNewObserver() {
	observer, err := retryotel.NewObserver() // reports to the global meter provider
	if err != nil {
		log.Fatal(err)
	}
	inventory := retry.MustNew(retry.WithName("inventory"), retry.WithObserver(observer))

	spans := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("shop")
	ctx, span := tracer.Start(context.Background(), "checkout")
	err = retry.Do(ctx, func(context.Context) error { return errors.New("no route to inventory") }, inventory)
	span.End()

	fmt.Println(err)
	for _, event := range spans.Ended()[0].Events() {
		fmt.Println("span event:", event.Name)
	}
	// Output:
	// retry inventory: gave up after 3 attempts (attempt limit reached): no route to inventory
	// span event: retry
	// span event: retry
	// span event: retry.give_up
}
