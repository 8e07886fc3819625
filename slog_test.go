package retry_test

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// logging returns the option for a log, and a function that returns its lines.
func logging() (retry.Option, func() []string) {
	out := new(strings.Builder)
	return retry.WithObserver(retry.SlogObserver(slog.New(slog.NewTextHandler(out, nil)))),
		func() []string { return strings.Split(strings.TrimSpace(out.String()), "\n") }
}

func TestSlogObserver(t *testing.T) {
	virtual(t, "one call", func(t *testing.T) {
		logged, log := logging()
		p := exactly(time.Second, retry.WithName("db"), retry.WithMaxAttempts(2), logged)
		_ = retry.Do(t.Context(), succeeding, p)
		_ = retry.Do(t.Context(), failing(retry.Permanent(errFlaky)).op, p)
		_ = retry.Do(t.Context(), failing(errFlaky).op, p)

		lines := log()
		require.Len(t, lines, 3)
		assert.Contains(t, lines[0], `level=INFO msg="retry: waiting" policy=db attempt=1 class=transient error=flaky wait=1s elapsed=0s held_by=backoff`)
		assert.Contains(t, lines[1], `level=INFO msg="retry: retrying" policy=db attempt=1 class=transient error=flaky wait=1s elapsed=1s waited=1s held_by=backoff`)
		assert.Contains(t, lines[2], `level=WARN msg="retry: gave up" policy=db attempt=2 class=transient error=flaky elapsed=1s waited=1s held_by=backoff reason="attempt limit reached"`)
	})
	virtual(t, "10,000 calls that are held for up to 10 s", func(t *testing.T) {
		logged, log := logging()
		p := retry.MustNew(retry.WithMaxElapsed(time.Minute), logged)
		outage(t, p, 1000)
		time.Sleep(time.Minute)
		_ = retry.Do(t.Context(), failing(errFlaky, nil).op, p)

		lines := log()
		text := strings.Join(lines, "\n")
		assert.Less(t, len(lines), 15, text)
		assert.Equal(t, 1, strings.Count(text, "level=WARN"), text)
		assert.Regexp(t, `level=WARN msg="retry: dependency is not answering" class=transient error=flaky for=1s held=\d+ lost=0`, text)
		assert.Regexp(t, `level=INFO msg="retry: dependency is back" for=10s held=\d{4,5} lost=0`, text)
		counted := len(lines)
		for _, match := range regexp.MustCompile(`suppressed=(\d+)`).FindAllStringSubmatch(text, -1) {
			n, _ := strconv.Atoi(match[1])
			counted += n
		}
		assert.InDelta(t, 20_000, counted, 50, "a retry and a success for each call")
	})
	virtual(t, "a flood of failures does not hide an unknown outcome", func(t *testing.T) {
		logged, log := logging()
		p := retry.MustNew(retry.WithMaxAttempts(1), logged)
		for range 100 {
			_ = retry.Do(t.Context(), failing(errFlaky).op, p)
		}
		_ = write(lost).under(t.Context(), p)
		require.Len(t, log(), 6)
		assert.Regexp(t, `reason="outcome unknown.* suppressed=95$`, log()[5])
	})
	virtual(t, "text from outside stays text", func(t *testing.T) {
		logged, log := logging()
		const forged = "x\nlevel=ERROR msg=\x1b[2J"
		_ = retry.Run(t.Context(), adapter.Call{Host: forged}, func(context.Context, adapter.Attempt) adapter.Outcome {
			return adapter.Outcome{Err: errors.New(forged)}
		}, retry.MustNew(logged))
		require.Len(t, log(), 1)
		assert.Equal(t, 2, strings.Count(log()[0], strconv.Quote(forged)))
	})
}
