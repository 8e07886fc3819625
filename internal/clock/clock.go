// Package clock reads the time for the loop, and tells real time from a test's.
package clock

import (
	"time"

	"github.com/retry/retry/internal/duration"
)

// A Time is a reading of the monotonic clock. Every attempt is timed, and this
// costs far less to read, keep and compare than a [time.Time]. It is not for
// comparing with a deadline. The zero Time is long ago.
type Time int64

// Start is when the program began. It leaves 146 years on either side, as the time
// in a testing/synctest bubble is in the past.
const Start Time = 1 << 62

var start = time.Now()

// After returns the time that it will be in d.
func After(d time.Duration) Time { return (Start + Time(time.Since(start))).Add(d) }

// Add returns t + d, or the last Time if that is sooner.
func (t Time) Add(d time.Duration) Time { return Time(duration.Add(time.Duration(t), d)) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Rewound reports whether now belongs to another clock than last, an earlier
// reading. That happens when a policy goes on to a new testing/synctest bubble.
// Real readings are merely out of order, since callers take them before they get a lock.
func Rewound(last, now Time) bool { return now < last && now < Start }
