package pace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/pace"
)

var epoch = clock.After(time.Hour)

// waitAt returns how long a call that arrives at now waits, or -1 if it is shed.
func waitAt(k *pace.Pacer, now clock.Time, timeLeft time.Duration) (waited time.Duration) {
	ticket := k.Join(now, timeLeft)
	defer k.Leave(ticket)
	for {
		d, ok := k.Next(&ticket, now.Add(waited))
		if !ok {
			return -1
		}
		if d == 0 {
			return waited.Round(time.Millisecond)
		}
		waited += d
	}
}

// How well the rate is found is tested in the simulator.
func TestPacer(t *testing.T) {
	const s = time.Second
	type failure struct{ throttled, timedOut bool }
	throttle, timeout, other := failure{throttled: true}, failure{timedOut: true}, failure{}
	for name, tc := range map[string]struct {
		answers  int
		failures []failure
		at       time.Duration
		timeLeft time.Duration
		want     time.Duration
	}{
		"other failures set no rate":          {0, []failure{other, other, other}, 0, time.Hour, 0},
		"nor do two timeouts":                 {0, []failure{timeout, timeout}, 0, time.Hour, 0},
		"three do, and the line is short":     {0, []failure{timeout, timeout, timeout}, 0, time.Hour, -1},
		"a throttle does":                     {0, []failure{throttle}, 0, time.Hour, s},
		"from the rate of recent answers":     {10, []failure{throttle}, 0, time.Hour, s / 10},
		"a turn comes with time":              {0, []failure{throttle}, s, time.Hour, 0},
		"a turn past the deadline is refused": {0, []failure{throttle}, 0, s / 2, -1},
		"a reading just behind is the same":   {0, []failure{throttle}, -time.Millisecond / 4, time.Hour, s},
		"another test's clock starts afresh":  {0, []failure{throttle}, -2 * time.Hour, time.Hour, 0},
	} {
		k := new(pace.Pacer)
		for range tc.answers {
			k.Answered(epoch, epoch)
		}
		for _, f := range tc.failures {
			k.Failed(epoch, epoch, f.throttled, f.timedOut)
		}
		assert.Equal(t, tc.want, waitAt(k, epoch.Add(tc.at), tc.timeLeft), name)
		assert.False(t, k.Busy(), name)
	}
}
