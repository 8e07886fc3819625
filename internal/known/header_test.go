package known_test

import (
	"math"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/known"
)

// midnight is a Saturday, and 946684800 in Unix time.
var midnight = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// header parses lines of the form "Name: value".
func header(lines ...string) http.Header {
	h := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, value)
	}
	return h
}

func TestRetryAfter(t *testing.T) {
	for want, headers := range map[time.Duration][]http.Header{
		7 * time.Second: {
			header("Retry-After: 7"),
			header("Retry-After: Sat, 01 Jan 2000 00:00:07 GMT"),
			header("Retry-After: Sat, 01 Jan 2000 00:00:07 UTC"),
			header("Retry-After: Sat, 01 Jan 2000 01:00:07 +0100"),
			header("Retry-After: Sat, 1 Jan 2000 00:00:07 +0000"),
			header("Retry-After: Sat, 1 Jan 2000 05:00:07 GMT", "Date: Sat, 1 Jan 2000 05:00:00 GMT"),
			header("Retry-After: Saturday, 1-Jan-00 00:00:07 GMT"),
			header("Retry-After: Saturday, 01-Jan-00 00:00:07 GMT"),
			header("Retry-After: Sat Jan  1 00:00:07 2000"),
			header("Retry-After: Sat, 01 Jan 2000 00:00:07 GMT", "Date: never"),
			header("Retry-After: Sat, 01 Jan 2000 05:00:07 GMT", "Date: Sat, 01 Jan 2000 05:00:00 GMT"),
			header("Retry-After: 7", "retry-after-ms: NaN"),
			header("Retry-After: 7", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 60"),
			header("x-ms-retry-after-ms: 7000"),
			header("X-Amz-Retry-After: 7000"),
		},
		250500 * time.Microsecond: {header("Retry-After: 7", "retry-after-ms: 250.5")},
		1743441608 * time.Second:  {header("Retry-After: 1743441608")},
		math.MaxInt64:             {header("Retry-After: 99999999999999999999"), header("Retry-After: Fri, 31 Dec 9999 23:59:59 GMT")},
		0: {
			nil, {"Retry-After": {}}, header("Retry-After: "), header("Retry-After: 1m0s"), header("Retry-After: -5"),
			header("Retry-After: 1e3"), header("Retry-After: 0x10"), header("Retry-After: +5"),
			header("Retry-After: Fri, 31 Dec 1999 23:00:00 GMT"), header("Retry-After: Sat, 01 Jan 2000 08:00:07 CST"),
		},
	} {
		for _, h := range headers {
			assert.Equal(t, known.Advice{Wait: want}, known.ReadAdvice(429, h, midnight), "%v", h)
		}
	}
}

func TestRateLimitReset(t *testing.T) {
	limited := known.Advice{Wait: 20 * time.Second, Limited: true}
	for _, h := range []http.Header{
		header("X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 20"),
		header("X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 946684820"),
		header("X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 946684820000"),
		header("X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 946688420", "Date: Sat, 01 Jan 2000 01:00:00 GMT"),
		header("X-Rate-Limit-Remaining: 0", "X-Rate-Limit-Reset: 946684820"),
		header("RateLimit-Remaining: 0", "RateLimit-Reset: 20"),
		header(`RateLimit: "day";r=70;t=5000, "minute";r=0;t=20, "second";r=0;t=1`),
		header(`RateLimit: "day";r=70;t=5000`, `RateLimit: "minute"; t=20; r=0`),
		header("RateLimit: limit=10, remaining=0, reset=20"),
		header("x-ratelimit-remaining-requests: 0", "x-ratelimit-reset-requests: 20s",
			"x-ratelimit-remaining-tokens: 149984", "x-ratelimit-reset-tokens: 6m0s"),
		header("anthropic-ratelimit-requests-remaining: 0", "anthropic-ratelimit-requests-reset: 2000-01-01T00:00:02Z",
			"anthropic-ratelimit-output-tokens-remaining: 0", "anthropic-ratelimit-output-tokens-reset: 2000-01-01T00:00:20Z"),
	} {
		assert.Equal(t, limited, known.ReadAdvice(429, h, midnight), "%v", h)
		assert.Equal(t, limited, known.ReadAdvice(403, h, midnight), "%v", h)
		for _, status := range []int{200, 404, 500} {
			assert.Zero(t, known.ReadAdvice(status, h, midnight), "a %d that used the last of the limit: %v", status, h)
		}
	}

	silent := header("X-RateLimit-Reset: 20")
	assert.Equal(t, limited, known.ReadAdvice(429, silent, midnight))
	assert.Zero(t, known.ReadAdvice(403, silent, midnight))
	assert.Zero(t, known.ReadAdvice(429, header("X-RateLimit-Remaining: 12", "X-RateLimit-Reset: 20"), midnight), "another limit refused it")
	for _, reset := range []string{"946684700", "soon", "-5s"} {
		h := header("X-RateLimit-Remaining: 0", "X-RateLimit-Reset: "+reset)
		assert.Equal(t, known.Advice{Limited: true}, known.ReadAdvice(403, h, midnight), reset)
	}
}

func TestHTTPStatus(t *testing.T) {
	for _, tc := range []struct {
		codes  []int
		header string
		want   known.Fact
	}{
		{[]int{0, 200, 304}, "X-Should-Retry: true", known.Fact{}},
		{[]int{400, 401, 403, 404, 409, 413}, "", known.Fact{Class: known.Permanent, NoEffect: true}},
		{[]int{400, 404}, "Retry-After: 1", known.Fact{Class: known.Permanent, NoEffect: true}},
		{[]int{419, 430, 444, 460, 499, 501, 507, 525}, "", known.Fact{Class: known.Permanent}},
		{[]int{425}, "", known.Fact{Class: known.Transient, NoEffect: true}},
		{[]int{408, 500, 502, 503, 504, 520, 521, 522, 523, 524, 530, 599}, "", known.Fact{Class: known.Transient}},
		{[]int{502}, "Retry-After: 1", known.Fact{Class: known.Transient, Wait: time.Second}},
		{[]int{429}, "X-Should-Retry: maybe", known.Fact{Class: known.Throttled, NoEffect: true}},
		{[]int{403}, "RateLimit: remaining=0, reset=0", known.Fact{Class: known.Throttled, NoEffect: true}},
		{[]int{403, 413, 429}, "Retry-After: 1", known.Fact{Class: known.Throttled, Wait: time.Second, NoEffect: true}},
		{[]int{503, 529}, "Retry-After: 1", known.Fact{Class: known.Throttled, Wait: time.Second}},
		{[]int{400}, "X-Amzn-ErrorType: ThrottlingException", known.Fact{Class: known.Throttled, NoEffect: true}},
		{[]int{400}, "X-Amzn-ErrorType: com.amazonaws#ThrottlingException:urn:a#b", known.Fact{Class: known.Throttled, NoEffect: true}},
		{[]int{400, 403}, "x-amzn-query-error: RequestThrottled;Sender", known.Fact{Class: known.Throttled, NoEffect: true}},
		{[]int{400}, "X-Amzn-ErrorType: ValidationException", known.Fact{Class: known.Permanent, NoEffect: true}},
		{[]int{503}, "x-envoy-overloaded: true", known.Fact{Class: known.Throttled}},
		{[]int{400, 409}, "Stripe-Should-Retry: true", known.Fact{Class: known.Transient, NoEffect: true}},
		{[]int{529}, "x-should-retry: true", known.Fact{Class: known.Throttled}},
		{[]int{429}, "x-should-retry: false", known.Fact{Class: known.Permanent, NoEffect: true}},
		{[]int{500}, "Stripe-Should-Retry: false", known.Fact{Class: known.Permanent}},
	} {
		for _, code := range tc.codes {
			assert.Equal(t, tc.want, known.HTTPStatus(code, known.ReadAdvice(code, header(tc.header), midnight)), "%d %s", code, tc.header)
		}
	}
}

func FuzzReadAdvice(f *testing.F) {
	f.Add("7", "", "", "")
	f.Add("99999999999999999999", "x", "", "")
	f.Add("-5", "1.5", "", "6m0s")
	f.Add("Fri, 31 Dec 9999 23:59:59 GMT", "", "Mon, 01 Jan 0001 00:00:00 GMT", "")
	f.Add("", "", "", `"day";r=0;t=946684820000`)
	f.Fuzz(func(t *testing.T, seconds, millis, date, reset string) {
		a := known.ReadAdvice(429, http.Header{
			"Retry-After": {seconds}, "Retry-After-Ms": {millis}, "Date": {date}, "X-Ratelimit-Reset": {reset}, "Ratelimit": {reset},
		}, midnight)
		require.GreaterOrEqual(t, a.Wait, time.Duration(0))

		if millis == "" && seconds != "" && strings.Trim(seconds, "0123456789") == "" {
			n, _ := new(big.Float).SetString(seconds)
			want, _ := n.Mul(n, big.NewFloat(1e9)).Int64() // which saturates
			require.InDelta(t, want, int64(a.Wait), float64(want)*1e-12)
		}
	})
}
