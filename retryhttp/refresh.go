package retryhttp

import (
	"context"
	"fmt"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// The states of a request's credentials.
const (
	original = iota
	renewing
	renewed
)

// refresh answers a 401 to sent, which went out before the credentials were
// renewed, and returns the attempt's outcome. Of hedged attempts, only the first
// to get here calls the hook.
func (x *exchange) refresh(ctx context.Context, a adapter.Attempt, sent *http.Request, o adapter.Outcome) adapter.Outcome {
	o.Class, o.Final = retry.ClassPending, false
	if !x.credentials.CompareAndSwap(original, renewing) {
		return o
	}
	defer x.credentials.Store(renewed)
	ctx = overrides{refreshing: true}.attach(a.Hook(ctx))
	if a.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.Timeout)
		defer cancel()
	}
	if err := x.t.refreshAlone(sent.WithContext(ctx)); err != nil {
		o.Err, o.Class = fmt.Errorf("%w: refreshing credentials: %w", o.Err, adapter.HookError(err)), retry.ClassPermanent
	}
	return o
}

// refreshAlone calls the hook for one request at a time. The next then finds its
// credentials replaced, and does not spend a refresh token that works only once.
func (t *transport) refreshAlone(rejected *http.Request) error {
	select {
	case t.refreshing <- struct{}{}:
		defer func() { <-t.refreshing }()
		return t.refresh(rejected)
	case <-rejected.Context().Done():
		return fmt.Errorf("waiting for another request's refresh: %w", rejected.Context().Err())
	}
}
