// Package known recognises the errors of the standard library and of common
// drivers and clients, none of which it imports.
package known

import "time"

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

// A Sign is what an error shows about the SQL transaction in which it arose.
type Sign uint8

// The signs.
const (
	NoSign       Sign = iota
	Rejected          // the database refused; from COMMIT, proof that nothing was committed
	Disconnected      // the connection to a database is gone
	Broken            // some connection failed, not necessarily a database's
	Ended             // the transaction had been committed or rolled back already
)

// A Fact is what an error says about itself.
type Fact struct {
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
	// Attempts is how many attempts a client's own retrier made.
	Attempts int
	Kind     Kind
	Sign     Sign
	// Refused is set when a client's own retry budget was empty.
	Refused bool
	// Interrupted is set on a permanent error that a driver also returns when
	// its context ends, in which case it is no answer from the server.
	Interrupted bool
	doubt       doubt
	status      bool // a gRPC status has been read
}

// A doubt lets a more telling error elsewhere in the chain overrule this one.
type doubt uint8

const (
	vague      doubt = iota + 1 // as a failed dial is, when it wraps a bad certificate
	incidental                  // as a first try is, when it is joined with its fallback
)

var (
	permanent   = Fact{Kind: Permanent}
	transient   = Fact{Kind: Transient}
	throttled   = Fact{Kind: Throttled}
	conflict    = Fact{Kind: Conflict}
	broken      = Fact{Kind: Transient, Sign: Broken, doubt: vague}
	interrupted = Fact{Kind: Permanent, Interrupted: true, doubt: vague}
)

// Recognize returns what is known about err and the errors that it wraps. Of the
// errors that are least in doubt, the outermost gives the kind and the sign.
func Recognize(err error) Fact {
	var f Fact
	f.gather(err)
	return f
}

func (f *Fact) gather(err error) {
	for err != nil {
		f.add(recognizeOne(err, f.status))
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
	if g.Kind != Unknown && (f.Kind == Unknown || g.doubt < f.doubt) {
		f.Kind, f.Sign, f.Interrupted, f.doubt = g.Kind, g.Sign, g.Interrupted, g.doubt
	}
	f.Wait = max(f.Wait, g.Wait)
	f.Attempts = max(f.Attempts, g.Attempts)
	f.Refused = f.Refused || g.Refused
	f.status = f.status || g.status
}

// recognizeOne looks at err alone, not at what it wraps. Reading a gRPC status is
// slow, and as in gRPC only the first counts, so pastStatus skips the rest.
func recognizeOne(err error, pastStatus bool) Fact {
	if TextOnly(err) {
		return byText(err.Error())
	}
	switch err.(type) {
	case *Marker:
		return Fact{}
	case *PresumedPermanent:
		return Fact{Kind: Permanent, Interrupted: true}
	}
	if f := bySystemType(err); f.Kind != Unknown {
		return f
	}
	if f := byMethod(err); f.Kind != Unknown {
		return f
	}
	if f := byReflection(err); f != (Fact{}) || pastStatus {
		return f
	}
	return grpcStatus(err)
}
