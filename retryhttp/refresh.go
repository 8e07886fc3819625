package retryhttp

import (
	"context"
	"fmt"
	"net/http"

	"github.com/retry/retry"
)

// The states of a request's credentials.
const (
	original = iota
	renewing
	renewed
)

// refresh answers a 401 to sent, which went out before the credentials were
// renewed, and returns the error for the loop. Of hedged attempts, only the
// first to get here calls the hook.
func (x *exchange) refresh(ctx context.Context, sent *http.Request, unauthorized error) error {
	if x.credentials.CompareAndSwap(original, renewing) {
		defer x.credentials.Store(renewed)
		ctx = overrides{refreshing: true}.attach(ctx)
		if x.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, x.timeout)
			defer cancel()
		}
		if err := x.t.refresh(sent.WithContext(ctx)); err != nil {
			return retry.Permanent(fmt.Errorf("%w: refreshing credentials: %w", unauthorized, err))
		}
	}
	return retry.NoEffect(retry.Pending(unauthorized))
}
