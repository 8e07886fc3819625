package retry_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrysql"
)

func Example() {
	ctx, inventory, dsn := context.Background(), new(flakyService), "postgres:///shop"
	policy := retry.MustNew() // one for each dependency, shared by all its calls

	err := retry.Do(ctx, inventory.Refresh, policy) // any call
	client := retryhttp.NewClient(nil)              // an *http.Client
	db, dbErr := retrysql.Open("pgx", dsn, nil)     // a *sql.DB, for sqlx, GORM and sqlc too

	defer client.CloseIdleConnections()
	if dbErr == nil { // once the driver has been imported
		defer db.Close()
	}
	fmt.Println(inventory.calls, err)
	// Output: 3 <nil>
}

// A flakyService refuses its first two calls.
type flakyService struct{ calls int }

func (s *flakyService) Refresh(context.Context) error {
	if s.calls++; s.calls <= 2 {
		return syscall.ECONNREFUSED
	}
	return nil
}

func (s *flakyService) PingContext(ctx context.Context) error { return s.Refresh(ctx) }

func ExampleDo() {
	policy := retry.MustNew() // one for each dependency, shared by all its calls

	attempts := 0
	err := retry.Do(context.Background(), func(context.Context) error {
		if attempts++; attempts < 3 {
			return errors.New("connection reset")
		}
		return nil
	}, policy)
	fmt.Println(attempts, err)
	// Output: 3 <nil>
}

func ExampleDoValue() {
	attempts := 0
	_, err := retry.DoValue(context.Background(), func(context.Context) (string, error) {
		attempts++
		return "", sql.ErrNoRows // known to be permanent
	}, nil)
	fmt.Println(attempts, err)
	// Output: 1 sql: no rows in result set
}

func ExampleNew() {
	_, err := retry.New(retry.WithMaxAttempts(5), retry.WithBackoff(retry.Exponential(time.Minute, 2, time.Second)))
	fmt.Println(err)
	// Output: retry: WithBackoff(Exponential(1m0s, 2, 1s)): the base must not exceed the maximum
}

func ExampleError() {
	err := retry.Do(context.Background(), func(context.Context) error {
		return retry.Throttled(errors.New("daily quota used up"), time.Hour)
	}, nil)

	var e *retry.Error
	if errors.Is(err, retry.ErrWaitTooLong) && errors.As(err, &e) {
		fmt.Println("come back in", e.Wait)
	}
	// Output: come back in 1h0m0s
}

func ExamplePending() {
	poll := retry.MustNew(retry.WithMaxElapsed(time.Minute), retry.WithBackoff(retry.Constant(10*time.Millisecond)))

	polls := 0
	err := retry.Do(context.Background(), func(context.Context) error {
		if polls++; polls < 5 {
			return retry.Pending(fs.ErrNotExist)
		}
		return nil
	}, poll)
	fmt.Println(polls, err)
	// Output: 5 <nil>
}

func ExampleProgress() {
	unsent := []string{"a", "b", "c", "d", "e", "f", "g", "h", "i"}
	sendBatch := func(_ context.Context, items []string) (rest []string, err error) {
		return items[min(2, len(items)):], nil
	}
	ctx, policy := context.Background(), retry.MustNew()

	err := retry.Do(ctx, func(ctx context.Context) error {
		rest, err := sendBatch(ctx, unsent)
		if err != nil {
			return err
		}
		taken := len(unsent) - len(rest)
		if unsent = rest; len(rest) == 0 {
			return nil
		}
		if err = fmt.Errorf("%d items were not taken", len(rest)); taken > 0 {
			return retry.Progress(err)
		}
		return err
	}, policy)
	fmt.Println(len(unsent), err)
	// Output: 0 <nil>
}

// Wait for a database at start-up.
func ExampleWithMaxElapsed() {
	ctx, db := context.Background(), new(flakyService) // stands in for a *sql.DB

	startUp := retry.MustNew(retry.WithMaxElapsed(time.Minute), retry.WithAttemptTimeout(5*time.Second))
	err := retry.Do(ctx, db.PingContext, startUp)
	fmt.Println(err)
	// Output: <nil>
}

func ExampleWithAtMostOnce() {
	payments := retry.MustNew(retry.WithAtMostOnce())

	outcomes := []error{
		retry.NoEffect(errors.New("could not connect")), // nothing was sent, so try again
		errors.New("no reply"),                          // the card may have been charged
	}
	err := retry.Do(context.Background(), func(context.Context) error {
		err := outcomes[0]
		outcomes = outcomes[1:]
		return err
	}, payments)
	fmt.Println(err)
	// Output: retry: gave up after 2 attempts (outcome unknown, the operation may have taken effect): no reply
}

func ExampleWithClassifier() {
	errSoldOut := errors.New("sold out")
	policy := retry.MustNew(retry.WithClassifier(func(err error) (retry.Class, time.Duration) {
		if errors.Is(err, errSoldOut) {
			return retry.ClassPermanent, 0
		}
		return retry.ClassUnknown, 0 // leave the rest to the default classifier
	}))

	fmt.Println(retry.Do(context.Background(), func(context.Context) error { return errSoldOut }, policy))
	// Output: sold out
}

func ExampleWithObserver() {
	policy := retry.MustNew(retry.WithMaxAttempts(2), retry.WithObserver(func(_ context.Context, e retry.Event) {
		fmt.Println(e.Kind, "after attempt", e.Attempt)
	}))

	_ = retry.Do(context.Background(), func(context.Context) error { return errors.New("down") }, policy)
	// Output:
	// wait after attempt 1
	// retry after attempt 1
	// give up after attempt 2
}

func ExampleFromBackOff() {
	policy := retry.MustNew(retry.WithBackoff(retry.FromBackOff(func() backoff.BackOff {
		return backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Millisecond), 4)
	})))

	fmt.Println(retry.Do(context.Background(), func(context.Context) error { return errors.New("down") }, policy))
	// Output: retry: gave up after 5 attempts (attempt limit reached): down
}

func ExampleNewBudget() {
	budget, err := retry.NewBudget(retry.BudgetSize(20), retry.BudgetMaxWait(5*time.Second))
	if err != nil {
		panic(err)
	}
	reads := retry.MustNew(retry.WithBudget(budget))
	writes := retry.MustNew(retry.WithBudget(budget), retry.WithAtMostOnce())

	fmt.Println(reads.Budget() == writes.Budget(), budget.State().Tokens)
	// Output: true 20
}
