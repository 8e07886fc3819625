package retrytest_test

import (
	"context"
	"fmt"
	"io"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func Example() {
	var recorder retrytest.Recorder
	policy := retry.MustNew(retry.WithObserver(recorder.Observe))
	script := retrytest.Fail(io.ErrUnexpectedEOF)

	err := retry.Do(context.Background(), script.Op, policy) // in a test, use retrytest.Context(t)
	fmt.Println(err, script.Calls(), len(recorder.Events(retry.EventRetry)))
	// Output: <nil> 2 1
}
