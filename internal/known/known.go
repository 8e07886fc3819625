// Package known recognises the errors of the standard library and of common
// drivers and clients, none of which it imports.
package known

import (
	"reflect"
	"time"
)

// A Kind says whether and how an error is worth retrying. It is retry.Class,
// declared here so that both packages can use it.
type Kind uint8

// The kinds.
const (
	Unknown Kind = iota
	Permanent
	Transient
	Throttled
	Conflict
	Pending
)

// A Fact is what an error says about itself.
type Fact struct {
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
	// Attempts is how many attempts a client's own retrier made.
	Attempts int
	Kind     Kind
	// Refused is set when a client's own retry budget was empty.
	Refused bool
	// Interrupted is set on a permanent error that a driver also returns when
	// its context ends, in which case it is no answer from the server.
	Interrupted bool
	// vague is set when a more telling error elsewhere in the chain overrules
	// this one, as a bad certificate does the failed dial that wraps it.
	vague bool
}

var (
	permanent   = Fact{Kind: Permanent}
	transient   = Fact{Kind: Transient}
	throttled   = Fact{Kind: Throttled}
	conflict    = Fact{Kind: Conflict}
	broken      = Fact{Kind: Transient, vague: true}
	interrupted = Fact{Kind: Permanent, Interrupted: true, vague: true}
)

// Recognize returns what is known about err and the errors that it wraps. The
// outermost error that is not vague gives the kind.
func Recognize(err error) Fact {
	var f Fact
	f.gather(err)
	return f
}

func (f *Fact) gather(err error) {
	for err != nil {
		f.add(recognizeOne(err))
		switch e := err.(type) {
		case interface{ Unwrap() error }:
			err = e.Unwrap()
		case interface{ Unwrap() []error }:
			for _, branch := range e.Unwrap() {
				f.gather(branch)
			}
			return
		default:
			return
		}
	}
}

func (f *Fact) add(g Fact) {
	if g.Kind != Unknown && (f.Kind == Unknown || f.vague && !g.vague) {
		f.Kind, f.Interrupted, f.vague = g.Kind, g.Interrupted, g.vague
	}
	f.Wait = max(f.Wait, g.Wait)
	f.Attempts = max(f.Attempts, g.Attempts)
	f.Refused = f.Refused || g.Refused
}

// recognizeOne looks at err alone, not at what it wraps.
func recognizeOne(err error) Fact {
	if t := reflect.TypeOf(err); t == plainError || t == wrappedError {
		return byText(err.Error())
	}
	if f := bySystemType(err); f.Kind != Unknown {
		return f
	}
	if f := byMethod(err); f.Kind != Unknown {
		return f
	}
	return byReflection(err)
}
