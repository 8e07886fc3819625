// Package duration has arithmetic that saturates where time.Duration overflows.
// No argument may be negative, but the second of Add.
package duration

import (
	"math"
	"time"
)

// Forever is the longest duration.
const Forever = time.Duration(math.MaxInt64)

// Add returns a + b.
func Add(a, b time.Duration) time.Duration { return a + min(b, Forever-a) }

// Of converts nanoseconds.
func Of(ns float64) time.Duration {
	if ns >= float64(Forever) {
		return Forever
	}
	return time.Duration(ns)
}
