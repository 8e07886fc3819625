package retrygrpc

import (
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/metadata"
)

const (
	attemptsKey    = "retry-attempts"
	outcomeKey     = "retry-outcome"
	outcomeUnknown = "unknown"
	pushbackKey    = "grpc-retry-pushback-ms"

	maxAttempts = 1000 // a higher count is absurd
	maxPushback = int64(math.MaxInt64 / time.Millisecond)
)

// A report is what a server says about a failed call in its trailer.
type report struct {
	attempts int           // made further down; not 0 only if the handler ran
	unknown  bool          // something further down may have taken effect
	stop     bool          // the server forbids a retry
	pushback bool          // the server names a wait, which may be 0
	wait     time.Duration // that wait
}

func readTrailer(md metadata.MD) report {
	r := report{unknown: slices.Contains(md[outcomeKey], outcomeUnknown)}
	for _, value := range md[attemptsKey] {
		n, err := strconv.Atoi(value)
		if err != nil || n > maxAttempts {
			n = 1 // the count is ignored, but not that there is one
		}
		r.attempts = max(r.attempts, n, 1)
	}
	if values := md[pushbackKey]; len(values) > 0 {
		ms, err := strconv.ParseInt(values[0], 10, 64)
		if r.stop = err != nil || ms < 0 || len(values) > 1; !r.stop {
			r.pushback, r.wait = true, time.Duration(min(ms, maxPushback))*time.Millisecond
		}
	}
	return r
}

func (r report) trailer() metadata.MD {
	md := metadata.MD{}
	if r.attempts > 0 {
		md.Set(attemptsKey, strconv.Itoa(min(r.attempts, maxAttempts)))
	}
	if r.unknown {
		md.Set(outcomeKey, outcomeUnknown)
	}
	switch {
	case r.stop:
		md.Set(pushbackKey, "-1")
	case r.pushback:
		ms := r.wait.Milliseconds()
		if r.wait%time.Millisecond > 0 {
			ms++ // a wait is a floor
		}
		md.Set(pushbackKey, strconv.FormatInt(ms, 10))
	}
	return md
}
