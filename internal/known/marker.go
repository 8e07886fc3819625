package known

import (
	"time"

	"github.com/retry/retry/internal/writes"
)

// A Marker wraps an error with what its author knows about it, and leaves its
// text alone.
type Marker struct {
	Err      error
	Wait     time.Duration
	Attempts int   // made by a lower layer
	Class    Class // Unknown if the marker sets none
	NoEffect bool
	// Proven and Unproven say, for the call that added the marker and whatever Err
	// says, whether there is proof that it had no effect.
	Proven, Unproven bool
	Progress         bool
	// Relayed says that the marker comes from a lower layer, so that neither it
	// nor any within it is the word of the operation that returned it.
	Relayed bool
}

func (m *Marker) Error() string { return Text(m.Err) }
func (m *Marker) Unwrap() error { return m.Err }

// markerOf returns the marker that err is, or that it stands for in another
// retry library.
func markerOf(err error) (Marker, bool) {
	if m, ok := err.(*Marker); ok {
		return *m, true
	}
	if read := lookUp(foreignMarkers, err); read != nil {
		return read(err), true
	}
	return Marker{}, false
}

// foreignMarkers are those of other retry libraries.
var foreignMarkers = []row[Marker]{
	{"cenkalti/backoff", "PermanentError", always(Marker{Class: Permanent})},
	{"cenkalti/backoff", "permanent", always(Marker{Class: Permanent})},
	{"cenkalti/backoff", "RetryAfterError", cenkaltiRetryAfter},
	{"cenkalti/backoff", "RetryError", cenkaltiGaveUp},
	{"avast/retry-go", "unrecoverableError", always(Marker{Class: Permanent})},
	{"sethvargo/go-retry", "retryableError", always(Marker{Class: Transient})},
}

func cenkaltiRetryAfter(err error) Marker {
	return Marker{Class: Throttled, Wait: time.Duration(get(err, "Duration").int())}
}

// cenkaltiGaveUp restores the Permanent marker that backoff.Retry takes off.
func cenkaltiGaveUp(err error) Marker {
	if cause := to[error](get(err, "Cause")); TextOnly(cause) && cause.Error() == "backoff: permanent error" {
		return Marker{Relayed: true, Class: Permanent}
	}
	return Marker{Relayed: true}
}

// avastGaveUp reads a slice that has the error of each attempt.
func avastGaveUp(err error) Fact {
	return Fact{Attempts: len(to[[]error](get(err))), notes: history}
}

// Marks are what the markers in an error come to.
type Marks struct {
	// Class is that of the outermost marker, or of the most cautious among
	// errors that are joined.
	Class Class
	// Own says that the operation itself has given a class to all of the error,
	// and NoEffect that it has marked all of it so.
	Own, NoEffect bool
	// Progress says that the operation itself has reported some.
	Progress bool
	// Halted says that the call must not be made again: the error says so with
	// ErrOutcomeUnknown or in a client's own terms, or is too large to read.
	Halted bool
	// Effect is what the error says of the writes that were made or may have been.
	Effect writes.Effect
	// Proven says that all of the error is a refusal, or is marked as having had no effect.
	Proven bool
}

// A marking is what the markers above an error have said about it.
type marking struct{ classed, own, noEffect, relayed, proven, unproven bool }

// add takes in a marker, and updates p for what it wraps.
func (m *Marks) add(k Marker, p *marking) {
	p.relayed = p.relayed || k.Relayed
	p.noEffect = p.noEffect || k.NoEffect && !p.relayed
	if !p.proven && !p.unproven {
		p.proven, p.unproven = k.NoEffect || k.Proven, k.Unproven
	}
	if k.Class != Unknown && !p.classed {
		p.classed, p.own = true, !p.relayed
		m.Progress = m.Progress || k.Progress && p.own
		if caution[k.Class] > caution[m.Class] {
			m.Class = k.Class
		}
	}
}
