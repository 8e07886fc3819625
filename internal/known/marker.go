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
