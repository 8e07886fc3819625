package line_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/clock"
	"github.com/retry/retry/internal/line"
)

func TestTheHeadIsTheLeastAndIsWoken(t *testing.T) {
	type entry struct {
		rank int
		*line.Waiter
	}
	rng := rand.New(rand.NewPCG(1, 2))
	var l line.Line
	var sorted []entry
	for number := range uint64(5000) {
		if len(sorted) < 2 || rng.IntN(2) == 0 {
			rank := rng.IntN(4)
			sorted = append(sorted, entry{rank, l.Join(rank, number)})
			slices.SortStableFunc(sorted, func(a, b entry) int { return cmp.Compare(a.rank, b.rank) })
		} else {
			i := rng.IntN(len(sorted)) * rng.IntN(2)
			l.Leave(sorted[i].Waiter)
			sorted = slices.Delete(sorted, i, i+1)
			if wake := sorted[0].Wait(0).Wake; i == 0 {
				require.Len(t, wake, 1)
				<-wake
			}
		}
		require.Equal(t, len(sorted), l.Len())
		for i, e := range sorted {
			require.Equal(t, i == 0, e.IsHead())
			require.Empty(t, e.Wait(0).Wake)
		}
	}
}

func TestSpacerKeepsItsRateWithLateTimers(t *testing.T) {
	const gap = 100 * time.Microsecond
	var s line.Spacer
	var turns int
	start := clock.Start / 2
	for now := start; now.Sub(start) < time.Second; now = now.Add(time.Millisecond) {
		for ; s.Until(now, gap) == 0; turns++ {
			s.Take(now, gap)
		}
	}
	assert.InEpsilon(t, 10_000, turns, 0.01)
}
