package retryhttp

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/retry/retry"
)

const (
	headerAttempts = "Retry-Attempts"
	headerOutcome  = "Retry-Outcome"
	outcomeUnknown = "unknown"
	// A higher count is taken for a mistake, and so is never written.
	maxReported = 1000
)

// A report says what was spent on a response further down.
type report struct {
	attempts int
	unknown  bool
}

// readReport reads the report in h, and ignores what is malformed or absurd.
func readReport(h http.Header) report {
	var r report
	for _, value := range h[headerAttempts] {
		if n, err := strconv.Atoi(value); err == nil && digits(value) && n <= maxReported {
			r.attempts = max(r.attempts, n)
		}
	}
	for _, value := range h[headerOutcome] {
		r.unknown = r.unknown || value == outcomeUnknown
	}
	return r
}

// reportOf reads the report in the verdict of a transport further down.
func reportOf(err error) report {
	r := report{unknown: errors.Is(err, retry.ErrOutcomeUnknown)}
	if e := (*retry.Error)(nil); errors.As(err, &e) {
		r.attempts = e.Attempts
	}
	return r
}

func (r report) merge(other report) report {
	return report{attempts: max(r.attempts, other.attempts), unknown: r.unknown || other.unknown}
}

// write replaces the report in h.
func (r report) write(h http.Header) {
	delete(h, headerAttempts)
	delete(h, headerOutcome)
	if r.attempts > 0 {
		h.Set(headerAttempts, strconv.Itoa(min(r.attempts, maxReported)))
	}
	if r.unknown {
		h.Set(headerOutcome, outcomeUnknown)
	}
}
