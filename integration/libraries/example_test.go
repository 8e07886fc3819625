package libraries_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/sony/gobreaker/v2"
	"go.yaml.in/yaml/v3"
	"golang.org/x/time/rate"

	"github.com/retry/retry"
)

func Example_breakerAndLimiter() {
	policy := retry.MustNew(
		retry.WithBreaker(gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{Name: "search"})),
		retry.WithLimiter(rate.NewLimiter(100, 10)),
	)

	for range 3 {
		err := retry.Do(context.Background(), func(context.Context) error { return errDown }, policy)
		fmt.Println(errors.Is(err, retry.ErrBreakerOpen))
	}
	// Output:
	// false
	// false
	// true
}

func Example_yaml() {
	var settings struct {
		Retry retry.Config `yaml:"retry"`
	}
	err := yaml.Unmarshal([]byte("retry:\n  max_attempts: 5\n  backoff_base: 250ms\n"), &settings)
	fmt.Println(settings.Retry, err)
	// Output: max_attempts=5 backoff_base=250ms <nil>
}
