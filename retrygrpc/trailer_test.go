package retrygrpc

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/metadata"
)

func FuzzTrailer(f *testing.F) {
	f.Add("3", "unknown", "250")
	f.Add("-1,2", "", "-1")
	f.Add("99999999999999999999", "known", "9223372036854775807")
	f.Add("1000", "x,unknown", "1,1")
	f.Add("", "", "")
	f.Fuzz(func(t *testing.T, attempts, outcome, pushback string) {
		md := metadata.MD{}
		for key, values := range map[string]string{attemptsKey: attempts, outcomeKey: outcome, pushbackKey: pushback} {
			if values != "" {
				md[key] = strings.Split(values, ",")
			}
		}
		r := readTrailer(md)
		assert.Equal(t, attempts != "", r.attempts > 0)
		assert.True(t, 0 <= r.attempts && r.attempts <= maxAttempts)
		assert.GreaterOrEqual(t, r.wait, time.Duration(0))
		assert.Equal(t, pushback != "", r.stop != r.pushback)
		assert.Equal(t, r, readTrailer(r.trailer()))
	})
}

func TestTrailerRoundsTowardsFewerRetries(t *testing.T) {
	sent := report{attempts: 1 << 30, pushback: true, wait: time.Microsecond}
	assert.Equal(t, report{attempts: maxAttempts, pushback: true, wait: time.Millisecond}, readTrailer(sent.trailer()))
}
