package contend_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/contend"
)

func TestWindow(t *testing.T) {
	const attempt = 20 * time.Millisecond
	for name, tc := range map[string]struct {
		rivals, winners int       // beside the call; and during each of its attempts
		lanes           int       // in which those win
		want            []float64 // attempts, for each conflict
	}{
		"fits the rivals":               {99, 1, 1, []float64{75, 75, 75}},
		"divides them among the lanes":  {99, 10, 10, []float64{7.5, 7.5, 7.5}},
		"and not among winners in turn": {99, 10, 1, []float64{75, 75, 75}},
		"doubles while calls here win":  {0, 1, 1, []float64{0.75, 1, 2, 4}},
		"leaps while none does":         {0, 0, 0, []float64{0.75, 8, 32, 128, 200}},
	} {
		var k contend.Tracker
		now := clock.Start
		for range tc.rivals {
			new(contend.Rival).Lose(&k, now)
		}
		var call contend.Rival
		var got []float64
		for range tc.want {
			now = now.Add(time.Second)
			call.Start(&k, now)
			for range tc.winners {
				var winner contend.Rival
				winner.Start(&k, now)
				winner.Win(&k, now.Add(attempt*time.Duration(tc.lanes)/time.Duration(tc.winners)))
			}
			got = append(got, float64(call.Window(&k, call.Lose(&k, now.Add(attempt))))/float64(attempt))
		}
		assert.Equal(t, tc.want, got, name)
	}
}
