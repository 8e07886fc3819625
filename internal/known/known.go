// Package known reads errors: the markers of this library and of others, and the
// errors of the standard library and of common drivers and clients, none of which
// it imports.
//
// walk.go visits a tree of errors, clients.go finds the reader for each one, and
// read.go weighs what they say. The other files are the readers.
package known

import "time"

// A Fact is what an error says about itself.
type Fact struct {
	Class Class
	Sign  Sign
	// NoEffect is set only for a refusal: a reply that its maker's docs define as
	// one, or a failure that comes before anything is sent. Any other error, however
	// permanent, may follow an operation that took effect.
	NoEffect bool
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
	// Attempts is how many attempts a client's own retrier made.
	Attempts int
	// Exhausted is set when a client's own retry budget was empty.
	Exhausted bool
	// Interrupted is set on a permanent error that a driver also returns when
	// its context ends, in which case it is no answer from the server.
	Interrupted bool
	// Unresolved is set on a permanent error for a name that does not resolve.
	Unresolved bool

	rank  rank
	notes notes
}

// A rank says how telling an error is. The lowest in a tree gives its class.
type rank uint8

const (
	precise    rank = iota // a type or a code that has one meaning
	byStatus               // an HTTP status, within which a service's own code says more
	byName                 // a sentinel, or the text of an error that wraps nothing
	vague                  // as a failed dial is, when it wraps a bad certificate
	incidental             // text that was put around another error
)

// notes say how a fact bears on the rest of the tree.
type notes uint8

const (
	oneRoute       notes = 1 << iota // it rules out one way to the server, not those joined with it
	history                          // it wraps the errors of successive attempts
	batch                            // it wraps the errors of those items of a batch that failed
	ofDatabase                       // what it wraps is a database driver's
	rpcStatus                        // as in gRPC, a status within it does not count
	outcomeUnknown                   // it is a client's own word for ErrOutcomeUnknown
)

// Refusals.
var (
	rejected    = Fact{Class: Permanent, NoEffect: true}
	unreachable = Fact{Class: Permanent, NoEffect: true, notes: oneRoute}
	unavailable = Fact{Class: Transient, NoEffect: true}
	throttled   = Fact{Class: Throttled, NoEffect: true}
	conflict    = Fact{Class: Conflict, NoEffect: true}
)

// Failures that may follow an effect.
var (
	permanent   = Fact{Class: Permanent}
	transient   = Fact{Class: Transient}
	overloaded  = Fact{Class: Throttled}
	lostCommit  = Fact{Class: Transient, notes: outcomeUnknown}
	broken      = Fact{Class: Transient, Sign: Broken, rank: vague}
	badConn     = Fact{Class: Transient, Sign: Disconnected, rank: vague}
	interrupted = Fact{Class: Permanent, Interrupted: true, rank: vague}
)

// atBest returns f with a rank no better than r.
func (f Fact) atBest(r rank) Fact {
	if f.Class != Unknown {
		f.rank = max(f.rank, r)
	}
	return f
}

// unproven returns f for an operation of which some part may have taken effect.
func (f Fact) unproven() Fact {
	if f.NoEffect = false; f.Sign.IsRejection() {
		f.Sign = NoSign
	}
	return f
}

// after returns f with the wait that the server asked for.
func (f Fact) after(wait time.Duration) Fact {
	f.Wait = wait
	return f
}
