package retryhttp

import (
	"fmt"
	"net/http"
	"time"

	"github.com/retry/retry/adapter"
)

// An Option is a setting for [NewTransport] and [NewClient]. Of two options for
// the same setting, the later wins. Functions given in options must be safe for
// concurrent use.
type Option func(*transport) error

// hook returns an Option that calls set, unless its function is missing.
func hook(name string, missing bool, set func(*transport)) Option {
	return func(t *transport) error {
		if missing {
			return fmt.Errorf("retryhttp: %s(nil): must not be nil", name)
		}
		set(t)
		return nil
	}
}

// WithPrepare calls prepare before each attempt, with a copy of the request that
// it may change, to sign it or to add a token. To read the body, it should use
// GetBody. An error fails the attempt with nothing sent, and is classified by
// the policy. [retry.Attempt] works under the copy's context, and what prepare
// writes under it, as by fetching a token, does not count as a write of the call.
//
// So that credentials stay where they belong, prepare is not called once a
// redirect has led to another host or port, or away from HTTPS.
func WithPrepare(prepare func(req *http.Request) error) Option {
	return hook("WithPrepare", prepare == nil, func(t *transport) { t.prepare = prepare })
}

// WithRefresh calls refresh when a request is first answered with 401, and then
// retries the request, whatever its method. That retry counts as an attempt and
// costs no budget. After a second 401 or an error from refresh, the caller gets
// the 401, and [CheckResponse] has the error.
//
// refresh should renew the credentials that [WithPrepare] adds. It runs for one
// request at a time, and gets the one that was rejected, so that it can return at
// once if that request's credentials have been replaced already. Any request of its
// own should be made under that one's context. It follows the rule of WithPrepare
// for redirects.
func WithRefresh(refresh func(rejected *http.Request) error) Option {
	return hook("WithRefresh", refresh == nil, func(t *transport) { t.refresh = refresh })
}

// WithClassifier lets classify judge each response other than a protocol
// switch. It returns nil to leave the response to its status, or an error to
// fail the attempt, with a marker such as [retry.Permanent] or [retry.Throttled]
// to set the class. Add [retry.NoEffect] if the response proves that a request
// which is not idempotent was not carried out.
//
// classify must not read resp.Body. It may call peek, which waits for the body's
// first 64 KiB and leaves the body whole for the caller. It must not change or keep
// those bytes. If the body of a success breaks or the attempt times out meanwhile,
// the attempt fails. Of text/event-stream, peek returns what comes in half a second.
func WithClassifier(classify func(resp *http.Response, peek func() []byte) error) Option {
	return hook("WithClassifier", classify == nil, func(t *transport) { t.classify = classify })
}

// WithIdempotencyKeys gives each request that is not idempotent a UUID as its
// Idempotency-Key, the same for all its attempts, and retries it like any other.
// Use it only with servers that honour the header.
//
// A retry from further up would get a new key. So a request that fails and may
// have taken effect still stops every layer above.
func WithIdempotencyKeys() Option {
	return func(t *transport) error {
		t.generateKeys = true
		return nil
	}
}

// WithIdempotent declares all of a client's requests safe to repeat, as those to a
// language model usually are. For one request, see [Idempotent].
func WithIdempotent() Option { return declare(adapter.Idempotent) }

// WithReadOnly declares that none of a client's requests changes anything, whatever
// their method. For one request, see [ReadOnly].
func WithReadOnly() Option { return declare(adapter.ReadOnly) }

func declare(s adapter.Safety) Option {
	return func(t *transport) error {
		t.declared = s
		return nil
	}
}

// WithStallTimeout ends any response body from which a read brings nothing for d,
// with an error that matches [os.ErrDeadlineExceeded]. A download is then resumed if
// it can be. A body may take as long as it likes while it moves. d must be positive.
func WithStallTimeout(d time.Duration) Option {
	return positive("WithStallTimeout", d, func(t *transport) { t.stallTimeout = d })
}

// WithBodyBuffer reads a request body that has no GetBody into memory before
// the first attempt, so that even a stream can be sent again. A body of more than
// limit bytes is treated as it is without the option. limit must be positive. The
// option does not suit a body that is written in step with the response.
func WithBodyBuffer(limit int64) Option {
	return positive("WithBodyBuffer", limit, func(t *transport) { t.bufferLimit = limit })
}

// WithResponseBuffer reads a response body of up to limit bytes into memory as
// part of the attempt. A body that breaks, or is not there within the attempt
// timeout, then fails the attempt and is retried like a broken connection.
//
// A body that is declared to be longer, or of type text/event-stream, is left
// alone. Any other stream is held back until it has passed limit, so the option
// does not suit those. limit must be positive.
func WithResponseBuffer(limit int64) Option {
	return positive("WithResponseBuffer", limit, func(t *transport) { t.responseLimit = limit })
}

// positive returns an Option that calls set, if its limit is valid.
func positive[N ~int64](name string, limit N, set func(*transport)) Option {
	return func(t *transport) error {
		if limit <= 0 {
			return fmt.Errorf("retryhttp: %s(%v): must be positive", name, limit)
		}
		set(t)
		return nil
	}
}
