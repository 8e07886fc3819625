package clients

import (
	"errors"
	"io"
	"io/fs"
	"testing"
	"time"

	avast4 "github.com/avast/retry-go/v4"
	avast5 "github.com/avast/retry-go/v5"
	cenkalti4 "github.com/cenkalti/backoff/v4"
	cenkalti5 "github.com/cenkalti/backoff/v5"
	cenkalti7 "github.com/cenkalti/backoff/v7"
	"github.com/hashicorp/go-multierror"
	sethvargo "github.com/sethvargo/go-retry"
	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestOtherLibrariesMarkers(t *testing.T) {
	_, gaveUp := cenkalti7.Retry(t.Context(), func() (int, error) { return 0, cenkalti7.Permanent(io.EOF) })
	for _, err := range []error{
		cenkalti4.Permanent(io.EOF), cenkalti5.Permanent(io.EOF), cenkalti7.Permanent(io.EOF), gaveUp,
		avast4.Unrecoverable(io.EOF), avast5.Unrecoverable(io.EOF),
	} {
		assert.Equal(t, 1, attempts(t, err), "%T", err)
	}
	assert.Equal(t, 4*time.Second, assertClass(t, throttled, cenkalti5.RetryAfter(4)))
	assert.Equal(t, 4*time.Second, assertClass(t, throttled, cenkalti7.RetryAfter(4*time.Second, fs.ErrNotExist)))
	assertClass(t, transient, sethvargo.RetryableError(fs.ErrNotExist))

	_, gaveUp = cenkalti7.Retry(t.Context(), func() (int, error) { return 0, io.EOF }, cenkalti7.WithMaxTries(1))
	assertClass(t, transient, gaveUp)
}

func TestMultierrorShowsItsMembers(t *testing.T) {
	assertClass(t, transient, multierror.Append(errors.New("flaky"), io.EOF))
	assert.Equal(t, 1, attempts(t, multierror.Append(io.EOF, retry.Permanent(io.EOF))))
}

func TestAvastGaveUp(t *testing.T) {
	for _, do := range []func(func() error) error{
		func(op func() error) error {
			return avast4.Do(op, avast4.Attempts(3), avast4.Delay(0), avast4.DelayType(avast4.FixedDelay))
		},
		func(op func() error) error {
			return avast5.New(avast5.Attempts(3), avast5.Delay(0), avast5.DelayType(avast5.FixedDelay)).Do(op)
		},
	} {
		run := func(errs ...error) error {
			script := retrytest.Fail(errs...)
			return do(func() error { return script.Op(t.Context()) })
		}
		err := run(fs.ErrNotExist, errors.New("flaky"), io.EOF)
		assertClass(t, transient, err)
		assert.Equal(t, 1, attempts(t, err), "its three attempts count")
		assertClass(t, permanent, run(io.EOF, io.EOF, fs.ErrNotExist))
	}
}
