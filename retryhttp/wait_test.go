package retryhttp_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func TestServerWaitIsKept(t *testing.T) {
	const backoff = 10 * time.Millisecond
	// Virtual time starts at midnight on Saturday, 1 January 2000.
	tests := []struct {
		header []string
		want   time.Duration
	}{
		{[]string{"Retry-After", "7"}, 7 * time.Second},
		{[]string{"Retry-After", "Sat, 01 Jan 2000 00:00:07 GMT"}, 7 * time.Second},
		{[]string{"Retry-After", "Sat, 01 Jan 2000 00:00:07 UTC"}, 7 * time.Second},
		{[]string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "946684820"}, 20 * time.Second},
		{[]string{"X-RateLimit-Reset", "yesterday"}, backoff},
		{[]string{"Retry-After", "Saturday, 01-Jan-00 00:00:07 GMT"}, 7 * time.Second},
		{[]string{"Retry-After", "Sat Jan  1 00:00:07 2000"}, 7 * time.Second},
		{[]string{"Retry-After", "Sat, 01 Jan 2000 00:00:07 GMT", "Date", "never"}, 7 * time.Second},
		{[]string{"Retry-After", "Sat, 01 Jan 2000 05:00:07 GMT", "Date", "Sat, 01 Jan 2000 05:00:00 GMT"}, 7 * time.Second},
		{[]string{"Retry-After", "Fri, 31 Dec 1999 23:00:00 GMT"}, backoff},
		{[]string{"Retry-After", "7", "retry-after-ms", "250.5"}, 250500 * time.Microsecond},
		{[]string{"Retry-After", "7", "retry-after-ms", "NaN"}, 7 * time.Second},
	}
	for _, tt := range tests {
		virtual(t, strings.Join(tt.header, " "), func(t *testing.T, serve func(...http.HandlerFunc) *server) {
			policy := retry.MustNew(retry.WithBackoff(retry.Constant(backoff)), retry.WithJitter(retry.NoJitter))
			start := time.Now()
			require.NoError(t, call(serve(reply(429, "", tt.header...), ok).client(policy), get(t, piped)))
			assert.Equal(t, tt.want, time.Since(start))
		})
	}
}

func TestServersWordOutranksItsStatus(t *testing.T) {
	soon := []string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "0.02"}
	tests := []struct {
		method  string
		status  int
		header  []string
		retried bool
		wait    time.Duration
		unknown bool
	}{
		{"GET", 429, soon, true, 20 * time.Millisecond, false},
		{"POST", 403, soon, true, 20 * time.Millisecond, false},
		{"POST", 403, []string{"Retry-After", "0.02"}, true, 20 * time.Millisecond, false},
		{"GET", 403, []string{"X-RateLimit-Remaining", "59", "X-RateLimit-Reset", "30"}, false, 0, false},
		{"POST", 529, []string{"x-should-retry", "true"}, false, 0, true},
		{"PUT", 501, []string{"x-should-retry", "true"}, true, 0, false},
		{"POST", 499, nil, false, 0, true},
		{"POST", 409, []string{"x-should-retry", "true"}, true, 0, false},
		{"POST", 503, []string{"Retry-After", "0.02"}, false, 0, true},
		{"GET", 429, []string{"x-should-retry", "false"}, false, 0, false},
		{"POST", 429, []string{"x-should-retry", "false"}, false, 0, false},
		{"GET", 500, []string{"Stripe-Should-Retry", "false"}, false, 0, false},
		{"POST", 500, []string{"Stripe-Should-Retry", "false"}, false, 0, true},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, tt := range tests {
			t.Run(fmt.Sprint(tt.method, tt.status, tt.header), func(t *testing.T) {
				// An enclosing Do agrees, whichever client got the response.
				for _, plain := range []bool{false, true} {
					var events journal[retry.Event]
					s := p.serve(t, reply(tt.status, "", tt.header...), ok)
					client := s.client(quick(observed(&events)))
					if plain {
						client = s.Client()
					}
					err := callUnder(t, quick(observed(&events)), client, tt.method, s.URL)
					assert.Equal(t, tt.retried, err == nil, "plain: %t", plain)
					assert.Equal(t, tt.unknown, errors.Is(err, retry.ErrOutcomeUnknown), "plain: %t", plain)
					if tt.retried {
						assert.GreaterOrEqual(t, events.all()[0].Wait, tt.wait, "plain: %t", plain)
					}
				}
			})
		}
	})
}

func TestLongServerWaitComesBackAtOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for value, want := range map[string]time.Duration{
			"3600": time.Hour, "1743441608": 1743441608 * time.Second, "99999999999999999999": math.MaxInt64,
		} {
			s := p.serve(t, reply(429, "later", "Retry-After", value))
			got := fetch(t, s.client(nil), get(t, s.URL))
			assert.Equal(t, "later", got.body)
			gaveUp(t, got.verdict, retry.ErrWaitTooLong, 1)
			_, wait := retry.Classify(got.verdict)
			assert.Equal(t, want, wait)
		}
	})
}

func TestMalformedServerWaitMeansOrdinaryBackoff(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, value := range []string{"1m0s", "-5", "", "1e3", "0x10", "+5"} {
			var events journal[retry.Event]
			s := p.serve(t, reply(429, "", "Retry-After", value), ok)
			require.NoError(t, call(s.client(quick(observed(&events))), get(t, s.URL)))
			assert.Zero(t, events.all()[0].Wait, value)
		}
	})
}

func FuzzServerWait(f *testing.F) {
	f.Add("7", "", "")
	f.Add("99999999999999999999", "x", "")
	f.Add("-5", "1.5", "")
	f.Add("Fri, 31 Dec 9999 23:59:59 GMT", "", "Mon, 01 Jan 0001 00:00:00 GMT")
	f.Fuzz(func(t *testing.T, seconds, millis, date string) {
		header := http.Header{"Retry-After": {seconds}, "Retry-After-Ms": {millis}, "Date": {date}}
		var status *retryhttp.StatusError
		require.ErrorAs(t, retryhttp.CheckResponse(&http.Response{StatusCode: http.StatusTooManyRequests, Header: header}), &status)
		require.GreaterOrEqual(t, status.Wait, time.Duration(0))

		if n, ok := new(big.Float).SetString(seconds); ok && millis == "" && strings.Trim(seconds, "0123456789") == "" {
			want, _ := n.Mul(n, big.NewFloat(1e9)).Int64() // which saturates
			require.InDelta(t, want, int64(status.Wait), float64(want)*1e-12)
		}
	})
}
