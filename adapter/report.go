package adapter

import (
	"context"
	"slices"
	"strconv"

	"github.com/retry/retry/internal/record"
	"github.com/retry/retry/internal/writes"
)

// The headers or trailers that carry a [Report].
const (
	AttemptsKey = "retry-attempts"
	OutcomeKey  = "retry-outcome"
)

const (
	outcomeUnknown = "unknown"
	maxReported    = 1000 // a higher count is taken for a mistake, and so is never written
)

// A Report is what a server tells its client about a failed request, so that
// attempts add up across services. It can only make the client retry less.
type Report struct {
	// Attempts is the most that any one call further down made before giving
	// up. If it is not 0 the handler has run, so the failure is no refusal.
	Attempts int
	// Unknown says that a write further down may have taken effect, and must not be repeated.
	Unknown bool
}

// ReadReport reads a report through a method such as http.Header.Values. Of a
// count that is malformed or above 1,000, it believes only that there is one.
func ReadReport(values func(key string) []string) Report {
	r := Report{Unknown: slices.Contains(values(OutcomeKey), outcomeUnknown)}
	for _, value := range values(AttemptsKey) {
		n, err := strconv.ParseUint(value, 10, 16)
		if err != nil || n > maxReported {
			n = 1
		}
		r.Attempts = max(r.Attempts, int(n), 1)
	}
	return r
}

// Write writes r through a method such as http.Header.Set.
func (r Report) Write(set func(key, value string)) {
	if r.Attempts > 0 {
		set(AttemptsKey, strconv.Itoa(min(r.Attempts, maxReported)))
	}
	if r.Unknown {
		set(OutcomeKey, outcomeUnknown)
	}
}

// Merge returns the report that covers both r and other.
func (r Report) Merge(other Report) Report {
	return Report{max(r.Attempts, other.Attempts), r.Unknown || other.Unknown}
}

// A Tally gathers a Report while a handler runs. It is safe for concurrent use.
type Tally struct{ record *record.Record }

// NewTally returns a Tally, and the context for the handler.
func NewTally(parent context.Context) (context.Context, Tally) {
	r := record.New(parent, record.Request, 0)
	return r, Tally{r}
}

// Report returns what the calls under the handler's context have come to. After
// a write it counts one attempt at least, to show that the handler has run.
func (t Tally) Report() Report {
	f := t.record.Peek()
	if f.Unsafe >= writes.Applied {
		f.Attempts = max(f.Attempts, 1)
	}
	return Report{f.Attempts, f.Halted}
}
