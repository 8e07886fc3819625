package retry_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

func TestPolicyString(t *testing.T) {
	for text, wants := range map[string][]string{
		"max_attempts=1":  {"1 attempt,", "at most 0s"},
		"max_elapsed=30s": {"unlimited attempts, within 30s", "0s-6.4s, 0s-10s each from then on", "at most 30s"},
		"max_attempts=unlimited backoff_constant=1s jitter=none": {"waits 1s each from then on;", "only the context"},
		"max_attempts=4 jitter=equal budget=off":                 {"no budget", "waits 50ms-100ms, 100ms-200ms, 200ms-400ms (up to 700ms together)", "at most 3m45s"},
		"jitter=decorrelated name=db at_most_once=on":            {"db: 3 attempts", "at most once", "waits 100ms-300ms, 100ms-900ms"},
		"max_attempts=2000000000 backoff_factor=1.0001":          {"and so on up to 10s"},
	} {
		for _, want := range wants {
			assert.Contains(t, configured(t, text).String(), want)
		}
	}
	assert.Contains(t, (*retry.Policy)(nil).String(), "3 attempts")
}

func TestLongestWaitHolds(t *testing.T) {
	virtual(t, "for every class", func(t *testing.T) {
		for _, text := range []string{"", "max_server_wait=1ms", "max_attempts=8 max_server_wait=1s adaptive_rate=on", "jitter=decorrelated max_server_wait=1ms"} {
			p := configured(t, text)
			_, claim, _ := strings.Cut(p.String(), "at most ")
			longest, err := time.ParseDuration(strings.TrimSuffix(claim, " in all"))
			require.NoError(t, err)
			for range 20 {
				for _, err := range []error{nil, errFlaky, retry.Conflict(errFlaky), retry.Throttled(errFlaky, 0), retry.Throttled(errFlaky, time.Minute)} {
					start := time.Now()
					_ = retry.Do(t.Context(), failing(err).op, p)
					require.LessOrEqual(t, time.Since(start), longest, text)
				}
			}
		}
	})
}
