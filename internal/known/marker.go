package known

import "time"

// A Marker wraps an error with what its author knows about it, and leaves its
// text alone. Package retry makes markers for users; adapters may read them.
type Marker struct {
	Err      error
	Wait     time.Duration
	Kind     Kind // Unknown if the marker only says NoEffect
	NoEffect bool
}

func (m *Marker) Error() string { return m.Err.Error() }
func (m *Marker) Unwrap() error { return m.Err }

// PresumedPermanent wraps an error that is permanent unless a marker or a
// user's classifier says otherwise, or the attempt's context has ended. Where a
// Marker overrules every classifier, it changes only the default one's answer.
type PresumedPermanent struct{ Err error }

func (p *PresumedPermanent) Error() string { return p.Err.Error() }
func (p *PresumedPermanent) Unwrap() error { return p.Err }
